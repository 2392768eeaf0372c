# systemd-analyze checks the units, and ShellCheck the installer.
apt-get install -y -qq --no-install-recommends systemd shellcheck
