#!/usr/bin/env bash
# Prepares a directory from which install.sh works without a network.
set -euo pipefail

usage="usage: bundle.sh DIRECTORY [arm64|amd64]
Without an architecture, the directory is for this machine."

exit_with_error() {
    echo "bundle.sh: $1" >&2
    exit 1
}

case $#:${1-} in
*:-h | *:--help) echo "$usage" && exit ;;
[12]:[!-]*) directory=$1 ;;
*) exit_with_error "give a directory, and for another machine its architecture: bundle.sh stick arm64" ;;
esac
case ${2-} in
"") machine=$(uname -m) ;;
arm64 | aarch64) machine=aarch64 ;;
amd64 | x86_64) machine=x86_64 ;;
*) exit_with_error "the architecture is arm64 or amd64, not $2" ;;
esac
[[ ! -e $directory || (-d $directory && -z $(ls -A "$directory")) ]] || exit_with_error "$directory is not an empty directory; name a new one"

script_directory=$(cd "$(dirname "$0")" && pwd)
python=$(<"$script_directory/../.python-version")
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
python3 -m venv "$temporary_directory/tools"
pip=("$temporary_directory/tools/bin/pip" --quiet --disable-pip-version-check)
wheels=$temporary_directory/bundle/wheels

"${pip[@]}" install uv 'py-rattler~=0.30.2'
"${pip[@]}" wheel --no-deps --ignore-requires-python --wheel-dir "$wheels" "$script_directory/.."

# pip would choose the dependencies by this machine's Python, not the station's; uv does not.
# The wheels may ask for any glibc up to Debian 12's.
"$temporary_directory/tools/bin/uv" pip compile --quiet --no-cache --only-binary :all: --python "$temporary_directory/tools/bin/python" \
    --python-version "$python" --python-platform "$machine-manylinux_2_36" \
    --output-file "$temporary_directory/pinned.txt" "$script_directory/../pyproject.toml"
download_options=(--no-deps --requirement "$temporary_directory/pinned.txt" --python-version "$python")
for tag in manylinux_2_{36..17} manylinux2014; do
    download_options+=(--platform "${tag}_$machine")
done
"${pip[@]}" download --only-binary :all: --dest "$wheels" "${download_options[@]}" pip

# Debian's Python is too old, so the station gets its own. It is an archive because FAT may
# keep neither links nor modes, and one without dates so that the same files give the same release.
"$temporary_directory/tools/bin/python" "$script_directory/fetch_python.py" "$python" "$machine" "$temporary_directory/python" "$temporary_directory/cache"
tar --create --directory "$temporary_directory" --sort name --mtime @0 --owner 0 --group 0 --mode u=rwX,go=rX \
    --exclude conda-meta --exclude __pycache__ --hard-dereference python |
    gzip --fast >"$temporary_directory/bundle/python.tar.gz"

cp -R "$script_directory"/{install.sh,rigs,system} "$script_directory/../docs/deploy.md" "$temporary_directory/bundle"
echo "$machine" >"$temporary_directory/bundle/TARGET"
(cd "$temporary_directory/bundle" && find . -type f | LC_ALL=C sort | xargs sha256sum) >"$temporary_directory/SHA256SUMS"
mkdir -p "$directory"
cp -R "$temporary_directory"/bundle/* "$temporary_directory/SHA256SUMS" "$directory"
echo "$directory holds Thermart for $(<"$directory/TARGET")."
