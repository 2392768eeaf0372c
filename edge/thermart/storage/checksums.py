"""`SHA256SUMS`, in the format that `sha256sum -c` checks."""

from collections.abc import Iterable

from thermart.domain.manifest import CHECKSUMS_FILE
from thermart.storage.transaction import FileView, Transaction
from thermart.utils.files import compute_sha256


def read_checksums(files: FileView) -> dict[str, str]:
    """The listed SHA-256 of each file, by name."""
    if not files.exists(CHECKSUMS_FILE):
        return {}
    lines = files.get_path(CHECKSUMS_FILE).read_text("utf-8", "replace").splitlines()
    return {line[66:]: line[:64] for line in lines if len(line) > 66}


def stage_checksums(transaction: Transaction, rehashed_names: Iterable[str] = ()) -> None:
    """Update the entries of the files that `transaction` changes, and of `rehashed_names`.

    All other entries are kept, so that no write approves a file that is corrupt or missing.
    """
    listed = read_checksums(transaction)
    checksums = {name: listed[name] for name in listed.keys() - transaction.removed_names}
    for name in {*transaction.written_names, *rehashed_names}:
        checksums[name] = compute_sha256(transaction.get_path(name))
    if checksums != listed:
        lines = (f"{checksums[name]}  {name}\n" for name in sorted(checksums))
        transaction.write_bytes(CHECKSUMS_FILE, "".join(lines).encode())


def is_intact(files: FileView, name: str, checksums: dict[str, str]) -> bool:
    """Whether `name` exists, is not empty, and matches its entry in `checksums` if it has one."""
    path = files.get_path(name)
    if not path.is_file() or not path.stat().st_size:
        return False
    return name not in checksums or compute_sha256(path) == checksums[name]
