# The remote tests join two network namespaces with a virtual cable, and the privacy tests trace
# what a process connects to.
apt-get install -y -qq --no-install-recommends iproute2 util-linux strace
