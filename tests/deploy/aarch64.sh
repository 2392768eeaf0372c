#!/usr/bin/env bash
# Installs the arm64 bundle beside Debian's arm64 libraries, runs one inspection on an emulated
# Raspberry Pi 4 core, and compares the result with this machine's. It says nothing about speed.
# Needs root, debootstrap and qemu-user-static. MIRROR, if set, names Debian's mirror.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
root=${BUILD:-$PWD/build}/arm64
temporary_directory=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$temporary_directory"' EXIT

if [[ ! -d $root ]]; then
    mkdir -p "$root.part"
    debootstrap --arch arm64 --variant minbase --download-only \
        bookworm "$root.part" ${MIRROR:+"$MIRROR"} >/dev/null
    for package in "$root".part/var/cache/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$root.part"
    done
    mv "$root.part" "$root"
fi
# QEMU would show the host's /proc/cpuinfo, on which ONNX Runtime's arm64 build crashes.
mkdir -p "$root/proc"
for ((core = 0; core < $(nproc --all); core++)); do
    printf '%s\t: %s\n' processor $core Features "fp asimd crc32 cpuid" "CPU implementer" 0x41 \
        "CPU architecture" 8 "CPU variant" 0x0 "CPU part" 0xd08 "CPU revision" 3
    echo
done >"$root/proc/cpuinfo"
deploy/bundle.sh "$temporary_directory/bundle" arm64
cd "$temporary_directory"
tar --extract --file bundle/python.tar.gz

# Python takes this script for itself, so the station's analysis process is emulated too.
mkdir -p venv/bin
echo "home = $temporary_directory/python/bin" >venv/pyvenv.cfg
cat >venv/bin/python <<SCRIPT
#!/bin/sh
exec qemu-aarch64-static -cpu cortex-a72 -L "$root" -0 "\$0" "$temporary_directory/python/bin/python3" "\$@"
SCRIPT
chmod +x venv/bin/python
python=$temporary_directory/venv/bin/python
[[ $($python -c 'import platform; print(platform.machine())') == aarch64 ]]
PYTHONPATH=$(echo bundle/wheels/pip-*.whl) $python -m pip --isolated install --quiet --no-index \
    --no-compile --find-links bundle/wheels thermart

cat >station.toml <<'TOML'
[virtual]
height = 96
width = 128
speed = 20

[analysis]
timeout_s = 1800

[network]
publish = "tcp://127.0.0.1:0"
TOML
$python -m thermart station &
until [[ -S inspections/.station/control.sock ]]; do
    kill -0 $!
    sleep 1
done
$python -m thermart inspect --wait
kill $!
wait $!

"$checkout/.venv/bin/python" - inspections/2*/ <<'PYTHON'
import sys

import numpy as np
import thermart

emulated_maps = np.load(f"{sys.argv[1]}/maps.npz")
native_maps = thermart.analyze(thermart.load(sys.argv[1])).maps
for name in ("pct", "cpct", "defects", "contrast"):
    pairs = zip(*(maps[name].reshape(-1, 96 * 128) for maps in (native_maps, emulated_maps)), strict=True)
    min_correlation = min(abs(np.corrcoef(pair)[0, 1]) for pair in pairs)
    print(f"{name}: correlation {min_correlation:.6f} with this machine's")
    assert min_correlation > 0.999
assert 0 < emulated_maps["findings"].max() == native_maps["findings"].max()
print(f"Both have {native_maps['findings'].max()} findings.")
PYTHON
