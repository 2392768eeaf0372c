#!/usr/bin/env bash
# Tests the life cycle of an installed station. install.sh runs this inside its container, and only there.
set -Eeuo pipefail
[[ -d /checkout && $(systemd-detect-virt --container) == systemd-nspawn ]] ||
    { echo "run tests/deploy/install.sh instead" >&2 && exit 1; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
trap '(($? == 0)) || journalctl --unit "thermart-*" --lines 40 --no-pager' EXIT

bundle="/media/a stick"
config=/etc/thermart/station.toml
units=(thermart-station thermart-page)

run_as() { runuser --user "$1" -- "${@:2}"; }
expect_output() { grep -- "$1" <<<"$("${@:2}")" >/dev/null; }
get_unit_property() { systemctl get_unit_property --value --property "$2" "$1"; }
are_units_active() { systemctl --quiet is-active thermart-station && systemctl --quiet is-active thermart-page; }
request_api() { curl --silent --fail "$(run_as ana thermart-page)api/$1" "${@:2}"; }
hash_user_files() { find /etc/thermart /var/lib/thermart/2* -type f -exec sha256sum {} + | sort; }
get_latest_id() { basename "$(printf '%s\n' /var/lib/thermart/2* | tail -n 1)"; }

wait_until() {
    for _ in {1..600}; do
        "$@" 2>/dev/null && return
        sleep 1
    done
    return 1
}

expect_error() {
    local output
    output=$("${@:2}" 2>&1) && return 1
    grep -- "$1" <<<"$output" || { echo "$output" && return 1; }
}

# Copies the bundle, runs a command in the copy, and updates its checksums.
copy_modified_bundle() {
    rm -rf /media/changed
    cp -r "$bundle" /media/changed
    (cd /media/changed && "$@" && cut -c 67- SHA256SUMS | xargs sha256sum >../sums && mv ../sums SHA256SUMS)
}

echo "== Both units come up at boot, as their own user"
wait_until are_units_active
for unit in "${units[@]}"; do
    [[ $(stat -c %U "/proc/$(get_unit_property "$unit" MainPID)") == thermart ]]
    grep -qx 'Seccomp:.2' "/proc/$(get_unit_property "$unit" MainPID)/status"
done

echo "== Only the group reaches the station and the page"
useradd --create-home --groups thermart ana
useradd --create-home guest
expect_output "State *idle" run_as ana thermart status
expect_error "only the station's user and group" run_as guest thermart inspect
expect_error "only the group thermart" run_as guest thermart-page
expect_output "<html" curl --silent --fail "$(run_as ana thermart-page)"
expect_error "^0$" grep --count -F "$(basename "$(thermart-page)")" <(journalctl; systemctl status "${units[@]}")

echo "== Keys, and the doctor, through sudo"
sed -i 's/^# keys/keys/; s/127.0.0.1/0.0.0.0/' $config
printf '\n[virtual]\nheight = 96\nwidth = 128\nspeed = 10\n' >>$config
chmod 700 /home/ana
run_as ana thermart keys create ana --dir /home/ana
thermart keys create station --config $config
thermart keys admit /home/ana/ana.pub --config $config
systemctl stop "${units[@]}"
thermart doctor
[[ -z $(find /var/lib/thermart /etc/thermart/keys ! -user thermart) ]]
systemctl start "${units[@]}"
run_as ana thermart watch 127.0.0.1 --stop --key /home/ana/ana.key --server-key /etc/thermart/keys/station.pub

echo "== An upgrade from a bundle waits for the inspection"
run_as ana thermart inspect --object "Test panel"
chmod -R a-x+X "$bundle"
output=$(bash "$bundle/install.sh")
grep "An inspection is running" <<<"$output"
expect_output 99.0 thermart --version
are_units_active
(cd "/var/lib/thermart/$(get_latest_id)" && run_as ana sha256sum --quiet --check SHA256SUMS && test -s report.html)
run_as ana thermart info "/var/lib/thermart/$(get_latest_id)"
expect_output complete run_as ana thermart heat-log

echo "== The confined page reviews it and issues a report"
wait_until expect_output '"editable":true' request_api "inspections/$(get_latest_id)/review"
for part in layers playback frame/difference/20 curve/10/10 map/pct/0; do
    request_api "inspections/$(get_latest_id)/$part" --output /dev/null
done
version=$(request_api "inspections/$(get_latest_id)/version" | sed 's/,"reports".*/}/')
request_api "inspections/$(get_latest_id)/report" --json "$version"
expect_output "<html" request_api "inspections/$(get_latest_id)/report/1"
before=$(hash_user_files)

echo "== The watchdog leaves a healthy station alone, and restarts a hung one"
pid=$(get_unit_property thermart-station MainPID)
sleep 70
[[ $(get_unit_property thermart-station MainPID) == "$pid" ]]
kill -STOP "$pid"
wait_until expect_output "result 'watchdog'" journalctl --unit thermart-station
wait_until are_units_active
[[ $(get_unit_property thermart-station MainPID) != "$pid" ]]

echo "== A failed upgrade leaves the release working"
release=$(readlink /opt/thermart/current)
releases=$(ls /opt/thermart)
assert_release_unchanged() {
    are_units_active
    [[ $(readlink /opt/thermart/current) == "$release" && $(ls /opt/thermart) == "$releases" ]]
    diff -r "$bundle/system/lib/systemd" /usr/local/lib/systemd
}
copy_modified_bundle true
truncate --size -1 /media/changed/wheels/numpy-*
expect_error "corrupt" bash /media/changed/install.sh
assert_release_unchanged
copy_modified_bundle sed -i s/.*/riscv64/ TARGET
expect_error "is for riscv64" bash /media/changed/install.sh
assert_release_unchanged
copy_modified_bundle sed -i /scipy/d SHA256SUMS
expect_error "scipy" bash /media/changed/install.sh
assert_release_unchanged
copy_modified_bundle sed -i '/^ExecStart/s/ station / stationary /' system/lib/systemd/system/thermart-station.service
expect_error "does not run" bash /media/changed/install.sh
assert_release_unchanged
expect_error "still in place" timeout --signal INT 20 bash /media/changed/install.sh
assert_release_unchanged
expect_error "with sudo" run_as ana bash "$bundle/install.sh"
expect_error "no rig leptom" bash "$bundle/install.sh" --rig leptom

echo "== Uninstalling keeps recordings, config and keys"
/opt/thermart/current/install.sh --uninstall
[[ -z $(find /opt /usr/local /etc/systemd -name '*thermart*') && $(hash_user_files) == "$before" ]]
expect_error "inactive" systemctl is-active "${units[@]}"

echo "== A first installation without a network finds them again"
expect_output "Kept $config" bash "$bundle/install.sh" --rig lepton
are_units_active
[[ $(hash_user_files) == "$before" ]]
wait_until expect_output "Test panel" request_api inspections
expect_error "AravisError.*connect" /opt/thermart/current/venv/bin/python -c \
    'from thermart_hardware.cameras.aravis import Device; Device("127.0.0.1")'

echo "== The rules name a fake Uno, and only a camera's first node"
unshare --mount bash -eu <<'SYSFS'
mount -t tmpfs none /sys
mount -t tmpfs none /dev
mount -t tmpfs none /run
mkdir -p /sys/bus/usb /sys/class/{tty,video4linux}
add_device() { # vendor, product, class, node, major, index
    local usb=/sys/devices/usb1/$1 node=/sys/devices/usb1/$1/$3/$4
    mkdir -p $node
    echo $1 >$usb/idVendor && echo $2 >$usb/idProduct && echo $6 >$node/index
    echo DEVTYPE=usb_device >$usb/uevent
    printf 'MAJOR=%s\nMINOR=%s\nDEVNAME=%s\n' $5 $6 $4 >$node/uevent
    ln -sfn /sys/bus/usb $usb/subsystem && ln -s /sys/class/$3 $node/subsystem
    mknod /dev/$4 c 1 3
    SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test $node 2>/run/udev.log
}
add_device 2341 0243 tty ttyACM0 166 0 >/run/uno
add_device 1e4e 0100 video4linux video0 81 0 >/run/picture
add_device 1e4e 0100 video4linux video1 81 1 >/run/metadata
grep 'DEVLINKS=.*/dev/thermart/uno' /run/uno
grep ID_MM_DEVICE_IGNORE=1 /run/uno
grep 'DEVLINKS=.*/dev/thermart/lepton' /run/picture
grep DEVNAME=/dev/video1 /run/metadata
! grep thermart /run/metadata
SYSFS

echo "== A station without its devices says so, and can still be upgraded"
cp /opt/thermart/current/rigs/lepton.toml $config
expect_error "failed" systemctl restart "${units[@]}"
expect_output /dev/thermart/uno journalctl --unit thermart-station --lines 10
bash "$bundle/install.sh"
echo "All passed."
