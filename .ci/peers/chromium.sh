# The browser that the page is tested in, and the tools that read its printed pages.
apt-get install -y -qq --no-install-recommends chromium poppler-utils fonts-dejavu-core
