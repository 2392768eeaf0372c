import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.polling import wait_until
from thermart.utils.temporary_files import create_temporary_directory, open_temporary_file


class Owner:
    pass


@pytest.mark.parametrize("is_tmpdir_set", [False, True])
def test_temporary_file_is_unnamed_on_disk_and_closed_with_its_owner(
    tmp_path, monkeypatch, is_tmpdir_set
):
    monkeypatch.setenv("TMPDIR", str(tmp_path) if is_tmpdir_set else "")
    owner = Owner()
    file = open_temporary_file(owner)
    directory = Path(f"/proc/self/fd/{file.fileno()}").readlink().parent
    assert directory == (tmp_path if is_tmpdir_set else Path("/var/tmp")).resolve()
    assert os.fstat(file.fileno()).st_nlink == 0
    del owner
    assert file.closed


def test_temporary_directory_is_removed_on_exit():
    with create_temporary_directory() as path:
        (path / "frames").touch()
    assert not path.exists()


def test_temporary_directory_is_removed_after_sigkill(tmp_path):
    script = """
from thermart.utils.temporary_files import create_temporary_directory
with create_temporary_directory() as path:
    (path / "frames").touch()
    print(path, flush=True)
    input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as process:
        path = Path(process.stdout.readline().strip())
        assert list(tmp_path.rglob("frames")) == [path / "frames"]
        process.kill()
    wait_until(lambda: not path.exists(), f"the removal of {path}")
