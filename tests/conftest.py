import signal
from pathlib import Path

import pytest
from hypothesis import settings

from support.peers import require_dependency

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The directory of public samples and reference panels, beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    require_dependency(directory.is_dir(), "the ../shared directory")
    return directory
