import pytest

from thermart.utils.files import lock_path


def test_non_blocking_lock_is_refused_only_while_held(tmp_path):
    path = tmp_path / "lock"
    with (
        lock_path(path, create=True),
        pytest.raises(BlockingIOError),
        lock_path(path, create=True, blocking=False),
    ):
        pass
    with lock_path(path, blocking=False):
        assert path.read_bytes() == b""
