# Aravis with its fake GigE camera, and the tools to give it a network of its own.
apt-get install -y -qq --no-install-recommends \
    gcc libc6-dev gir1.2-aravis-0.8 libgirepository1.0-dev libcairo2-dev pkg-config iproute2
# The tests work the fake through PyGObject, which from 3.51 on needs a newer GLib than Debian 12's.
.venv/bin/pip install --quiet 'PyGObject<3.51'
