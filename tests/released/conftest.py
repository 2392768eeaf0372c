import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def extract_archive():
    """Return a function that extracts the archive `name` of this directory into `destination`."""

    def extract(name, destination):
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            archive.extractall(destination, filter="data")
        return destination

    return extract
