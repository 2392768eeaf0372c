#!/usr/bin/env bash
# Installs, upgrades or removes the station, from a checkout or from a directory made by bundle.sh.
#
# Each release is a directory under /opt/thermart, named by the hash of its bundle. It holds its own
# Python, its libraries, and the `system` tree that is copied to /usr/local when it becomes current.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022

SCRIPT_DIRECTORY=$(cd "$(dirname "$0")" && pwd -P)
RELEASES=$(readlink -m /opt/thermart) CURRENT=/opt/thermart/current
CONFIG=/etc/thermart/station.toml DATA=/var/lib/thermart
UNITS=(thermart-station.service thermart-page.service)
RIGS=$(basename --suffix .toml "$SCRIPT_DIRECTORY"/rigs/*.toml | xargs)

rig=''                  # the requested example config
temporary_directory=''
previous=''             # the release that was current
release=''              # the release being installed
active_units=''         # the units that were active before
is_changing=''          # set from stopping the units until the change is complete

exit_with_error() {
    echo "install.sh: $1" >&2
    exit 1
}

# False in a chroot, where the units are enabled for the first boot and nothing is started.
is_booted() { [[ -d /run/systemd/system ]]; }

check_machine() {
    [[ -f /etc/debian_version && -x /usr/bin/systemctl ]] ||
        exit_with_error "this needs Debian or Raspberry Pi OS, with systemd"
    [[ $(dpkg --print-architecture) =~ ^(arm64|amd64)$ ]] ||
        exit_with_error "this needs a 64-bit system; on a Raspberry Pi, install the 64-bit Raspberry Pi OS"
}

# Returns once no inspection is being recorded or analysed.
wait_until_idle() {
    local status is_announced=
    while status=$("$CURRENT/venv/bin/thermart" status --config $CONFIG --json 2>&1); do
        "$CURRENT/venv/bin/python" -I -c \
            'import json, sys; sys.exit(json.load(sys.stdin)["state"] not in ("idle", "fault"))' \
            <<<"$status" && return
        [[ $is_announced ]] || echo "An inspection is running. Waiting for its end; Ctrl-C changes nothing."
        is_announced=yes
        sleep 2
    done
    if is_booted && systemctl --quiet is-active thermart-station; then
        exit_with_error "cannot tell whether an inspection is running ($status); if none is, run \`systemctl stop thermart-station\` first"
    fi
}

# The station stays down meanwhile: an inspection must not share its disk with an installation.
stop_units() {
    wait_until_idle
    is_changing=yes
    is_booted || return 0
    for unit in "${UNITS[@]}"; do
        case $(systemctl is-active "$unit") in
        active) active_units+=" $unit" ;&
        activating) systemctl stop "$unit" ;;
        esac
    done
}

# Fails only for a unit that was active before: a station may never have had its camera.
start_units() {
    is_booted || return 0
    local unit since status=0
    for unit in "${UNITS[@]}"; do
        [[ $active_units == *$unit* ]] || systemctl --quiet is-enabled "$unit" || continue
        since=@$(date +%s)
        systemctl start "$unit" 2>/dev/null && continue
        echo "$unit did not start, and tries again every 10 s:" >&2
        journalctl --unit "$unit" --since "$since" --output cat --no-pager | tail -n 12 >&2
        [[ $active_units != *$unit* ]] || status=1
    done
    return $status
}

# Sets `bundle` to a verified bundle for this architecture.
find_bundle() {
    bundle=$SCRIPT_DIRECTORY
    if [[ ! -d $SCRIPT_DIRECTORY/wheels ]]; then
        bundle=$temporary_directory/bundle
        if ! python3 -I -c 'import ensurepip' 2>/dev/null; then
            apt-get update -qq
            DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv >/dev/null
        fi
        echo "Downloading Python and the libraries."
        TMPDIR=$temporary_directory bash "$SCRIPT_DIRECTORY/bundle.sh" "$bundle" >/dev/null
    fi
    [[ $(<"$bundle/TARGET") == "$(uname -m)" ]] ||
        exit_with_error "$bundle is for $(<"$bundle/TARGET"), and this is $(uname -m); make it again with bundle.sh"
    (cd "$bundle" && sha256sum --quiet --check SHA256SUMS) ||
        exit_with_error "$bundle is corrupt or incomplete; copy it again"
}

build_release() {
    echo "Installing into $release."
    rm -rf "$release"
    mkdir -p "$release"
    # Only the listed files: a USB drive may hold others, and FAT keeps no modes.
    local file wheels=()
    while read -r _ file; do
        case $file in
        ./python.tar.gz) tar --extract --file "$bundle/$file" --directory "$release" ;;
        ./wheels/pip-*) ;;
        ./wheels/*) wheels+=("$bundle/$file") ;;
        ./install.sh | ./system/bin/*) install -D --mode 755 "$bundle/$file" "$release/$file" ;;
        *) install -D --mode 644 "$bundle/$file" "$release/$file" ;;
        esac
    done <"$bundle/SHA256SUMS"
    # The station may not write there, and would otherwise compile the library at every start.
    "$release/python/bin/python3" -I -m compileall -qq -j 0 "$release/python/lib"
    "$release/python/bin/python3" -I -m venv --without-pip "$release/venv"
    PYTHONPATH=$(echo "$bundle"/wheels/pip-*.whl) "$release/venv/bin/python" -P -m pip --isolated \
        install --quiet --no-index --no-cache-dir "${wheels[@]}"
}

# Before it replaces anything, a release must read the config and analyse a small simulated panel.
test_release() {
    echo "Trying it."
    local bin=$release/venv/bin
    "$bin/python" -I - $CONFIG <<'PYTHON'
import sys
from pathlib import Path

import thermart.station.app
import thermart.web.server
from thermart.station.config.loader import load_config

if (path := Path(sys.argv[1])).exists():
    try:
        load_config(path)
    except thermart.ThermartError as error:
        sys.exit(f"thermart: {error}")
PYTHON
    "$bin/thermart" simulate "$temporary_directory/panel.npz" --height 64 --width 64 --no-mishaps >/dev/null
    "$bin/thermart" analyze "$temporary_directory/panel.npz" --out "$temporary_directory/result" >/dev/null
    sync --file-system "$release"
}

list_system_files() { find "$1/system" -type f -printf '%P\n'; }

reload_system() {
    is_booted || return 0
    systemctl daemon-reload
    /usr/lib/systemd/systemd-sysctl --prefix /net/core/rmem_max
    if systemctl --quiet is-active systemd-udevd; then
        udevadm control --reload
        udevadm trigger --settle --subsystem-match video4linux --subsystem-match tty
    fi
}

# Writes only what differs, so that a rollback works on a full disk too.
activate_release() {
    local file old
    old=$(readlink -e $CURRENT || true)
    for file in $(list_system_files "$1"); do
        cmp -s "$1/system/$file" "/usr/local/$file" && continue
        mkdir -p "$(dirname "/usr/local/$file")"
        cp --preserve=mode "$1/system/$file" "/usr/local/$file.new" || return
        sync "/usr/local/$file.new"
        mv "/usr/local/$file.new" "/usr/local/$file"
    done
    for file in $([[ -z $old ]] || list_system_files "$old"); do
        [[ -e $1/system/$file ]] || rm -f "/usr/local/$file"
    done
    systemd-sysusers thermart.conf
    systemd-tmpfiles --create thermart.conf
    [[ $old ]] || systemctl --quiet enable "${UNITS[@]}"
    if [[ $old != "$1" ]]; then
        ln -sfn "$(basename "$1")" $CURRENT.new || return
        mv -T $CURRENT.new $CURRENT
        sync "$RELEASES"
    fi
    reload_system
}

# Removes every release but those given, and nothing else in their directory.
remove_releases_except() {
    local directory
    for directory in "$RELEASES"/*; do
        [[ ! $directory =~ /[0-9a-f]{12}$ || " $* " == *" $directory "* ]] || rm -rf "$directory"
    done
}

write_config() {
    if [[ ! -e $CONFIG ]]; then
        install --mode 644 "$release/rigs/${rig:-virtual}.toml" $CONFIG
        echo "Wrote $CONFIG for the rig ${rig:-virtual}."
    elif [[ $rig ]] && ! cmp -s "$release/rigs/$rig.toml" $CONFIG; then
        echo "Kept $CONFIG. To replace it, copy $CURRENT/rigs/$rig.toml over it."
    fi
}

install_release() {
    check_machine
    temporary_directory=$(mktemp -d /var/tmp/thermart-install.XXXXXX)
    stop_units
    find_bundle
    release=$RELEASES/$(sha256sum <"$bundle/SHA256SUMS" | cut -c 1-12)
    if [[ $release != "$previous" ]]; then
        build_release
        test_release
    fi
    activate_release "$release"
    write_config
    start_units || exit_with_error "the new release does not run"
    is_changing=
    # The previous release is kept, as a command may still be running from it.
    [[ $release == "$previous" ]] || remove_releases_except "$release" "$previous"
    echo "Installed $("$CURRENT/venv/bin/thermart" --version)."
    [[ $previous ]] || echo "Next: \`sudo adduser NAME thermart\` for each operator, who logs in again and runs \`thermart-page\`."
}

uninstall() {
    [[ $previous ]] || exit_with_error "Thermart is not installed"
    stop_units
    systemctl --quiet disable "${UNITS[@]}"
    is_changing=
    for file in $(list_system_files "$previous"); do
        rm -f "/usr/local/$file"
    done
    rmdir --ignore-fail-on-non-empty /usr/local/lib/systemd/system/thermart-.service.d
    rm $CURRENT
    remove_releases_except
    rmdir --ignore-fail-on-non-empty "$RELEASES"
    reload_system
    echo "Removed Thermart. Kept $DATA, $(dirname $CONFIG), and the user thermart that owns them."
}

# If the script exits during a change, this restores and starts the previous release.
roll_back_on_exit() {
    local status=$?
    set +e
    trap '' HUP INT TERM PIPE
    rm -rf "$temporary_directory"
    if [[ $is_changing && $previous ]]; then
        if [[ $(readlink -e $CURRENT) != "$previous" ]] && is_booted; then
            # The new station may be up, with only its page failing.
            (wait_until_idle)
            systemctl stop "${UNITS[@]}"
        fi
        [[ $release == "" || $release == "$previous" ]] || { activate_release "$previous" && rm -rf "$release"; }
        start_units
        echo "The release from before is still in place." >&2
    elif [[ $is_changing && ! -e $CURRENT ]]; then
        rm -rf "$release"
    fi
    exit "$status"
}

action=install_release
case $#:${1-} in
0:) ;;
1:--uninstall) action=uninstall ;;
2:--rig)
    rig=${2,,}
    [[ $rig =~ ^[a-z0-9]+$ && -f $SCRIPT_DIRECTORY/rigs/$rig.toml ]] || exit_with_error "there is no rig $2; choose from $RIGS"
    ;;
1:-h | 1:--help)
    echo "usage: install.sh [--rig NAME | --uninstall]"
    echo "Installs or upgrades the station. NAME chooses a first config: $RIGS."
    exit
    ;;
*) exit_with_error "give no option, --rig NAME or --uninstall" ;;
esac
((EUID == 0)) || exit_with_error "run this with sudo"
exec 9>/run/thermart-install.lock
flock --nonblock 9 || exit_with_error "another install.sh is running"
previous=$(readlink -e $CURRENT || true)
trap roll_back_on_exit EXIT
trap 'exit 1' HUP INT TERM PIPE
$action
