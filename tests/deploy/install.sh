#!/usr/bin/env bash
# Installs from the checkout into a fresh Debian root, then boots that in a container without a
# network and runs booted.sh there. Needs root, debootstrap and systemd-container.
# SUITE names Debian's release, and MIRROR, if set, its mirror.
set -euo pipefail
cd "$(dirname "$0")/../.."
suite=${SUITE:-bookworm}
fresh=${BUILD:-$PWD/build}/$suite
root=$fresh-installed

# The container gets a cgroup of its own, mounted where only this script sees it.
[[ ${1-} == unshared ]] || exec unshare --mount tests/deploy/install.sh unshared
mount -t cgroup2 none /sys/fs/cgroup
cgroup=/sys/fs/cgroup/thermart-test-$$
mkdir $cgroup

clean_up() {
    jobs -p | xargs --no-run-if-empty kill
    wait
    find $cgroup -depth -type d -delete
}
trap clean_up EXIT

if [[ ! -d $fresh ]]; then
    mkdir -p "$fresh.part"
    debootstrap --variant minbase --include systemd,systemd-sysv,dbus,udev,ca-certificates \
        "$suite" "$fresh.part" ${MIRROR:+"$MIRROR"} >/dev/null
    mv "$fresh.part" "$fresh"
fi
rm -rf "$root"
cp -a "$fresh" "$root"
mkdir "$root/checkout"
git ls-files --cached --others --exclude-standard | tar --create --ignore-failed-read --files-from - |
    tar --extract --directory "$root/checkout"

# Replaces the shell that calls it.
exec_container() {
    echo $BASHPID >$cgroup/cgroup.procs
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec systemd-nspawn --quiet --register no --keep-unit \
        --link-journal no --directory "$root" "$@"
}

# Downloads trust there what they trust here.
cp /etc/ssl/certs/ca-certificates.crt "$root/trusted.crt"
# shellcheck disable=SC2016
(exec_container --pipe --resolv-conf copy-host --setenv PIP_CERT=/trusted.crt \
    --setenv SSL_CERT_FILE=/trusted.crt bash -euc '
    echo "== Install from the checkout, twice"
    /checkout/deploy/install.sh
    before=$(stat -c "%N %Z" /opt/thermart/*/venv/pyvenv.cfg /etc/thermart/station.toml)
    /checkout/deploy/install.sh
    test "$before" = "$(stat -c "%N %Z" /opt/thermart/*/venv/pyvenv.cfg /etc/thermart/station.toml)"
    sed -i -E "s/^(version|__version__) = .*/\1 = \"99.0\"/" /checkout/{pyproject.toml,edge/thermart/__init__.py}
    /checkout/deploy/bundle.sh "/media/a stick"
    apt-get install -y -qq --no-install-recommends curl libaravis-0.8-0 >/dev/null
    apt-get purge -y -qq --autoremove "python3*" >/dev/null
    test ! -e /usr/bin/python3
')

exec_container --boot --private-network --console passive --kill-signal SIGRTMIN+3 &
until init=$(pgrep --parent $! --exact systemd); do
    kill -0 $!
    sleep 1
done
nsenter --target "$init" --mount --uts --ipc --net --pid --root --wd \
    env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 bash /checkout/tests/deploy/booted.sh
