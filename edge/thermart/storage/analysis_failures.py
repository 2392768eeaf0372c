"""The cause and the attempt count of a station's failed analysis."""

from pathlib import Path

import msgspec

from thermart.domain.manifest import FAILURE_FILE
from thermart.utils.files import write_atomically

MAX_ATTEMPT_COUNT = 3


class AnalysisFailure(msgspec.Struct, frozen=True):
    """The default value stands for a recording whose analysis has not been attempted."""

    attempt_count: int = 0
    reason: str = "the station has not analysed it yet"


CANCELLED_BEFORE_HEATING = AnalysisFailure(MAX_ATTEMPT_COUNT, "it ended before the lamps were lit")


def read_failure(directory: Path) -> AnalysisFailure:
    try:
        return msgspec.json.decode((directory / FAILURE_FILE).read_bytes(), type=AnalysisFailure)
    except OSError, ValueError:
        return AnalysisFailure()


def write_failure(directory: Path, failure: AnalysisFailure) -> None:
    """Store `failure`; the default value removes the file."""
    if failure == AnalysisFailure():
        (directory / FAILURE_FILE).unlink(missing_ok=True)
        return
    with write_atomically(directory / FAILURE_FILE) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(failure))
