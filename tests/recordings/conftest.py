import pytest

import thermart


@pytest.fixture
def load_content(tmp_path):
    """Write `content`, bytes or text, to a file called `name`, and load it."""

    def load_content(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return thermart.load(tmp_path / name, **options)

    return load_content
