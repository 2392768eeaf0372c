"""The names of the files in an inspection directory."""

import re
from collections.abc import Iterable

RECORDING_FILE = "recording.sqlite"
RESULT_FILE = "result.json"
MAPS_FILE = "maps.npz"
PHOTO_FILE = "photo.jpg"
EDITS_FILE = "edits.json"
FINDINGS_FILE = "findings.csv"
STRUCTURES_FILE = "structures.csv"
REPORT_FILE = "report.html"
CHECKSUMS_FILE = "SHA256SUMS"

ARCHIVED_EDITS_PATTERN = "edits-????????????.json"
REPORT_PATTERN = "reports/report-*.html"
UNTRACKED_REPORT_PATTERN = "reports/found-*.html"

# Only what Thermart writes, since the directory may hold other files. Map images are additional.
FILE_PATTERNS = (
    RECORDING_FILE,
    RESULT_FILE,
    MAPS_FILE,
    PHOTO_FILE,
    EDITS_FILE,
    FINDINGS_FILE,
    REPORT_FILE,
    ARCHIVED_EDITS_PATTERN,
    REPORT_PATTERN,
    UNTRACKED_REPORT_PATTERN,
)

# Bookkeeping of the station: it has no checksum and is not offered to subscribers.
FAILURE_FILE = ".analysis-failure.json"

# In the data directory, beside the inspection directories.
HEAT_LOG_FILE = "heat-log.jsonl"

# These exist only during a write, and after an interrupted one.
STAGING_DIRECTORY = ".thermart-staging"
COMMIT_DIRECTORY = ".thermart-commit"
LEGACY_SAVE_MARKER = ".thermart-saving"


def get_map_file_names(map_names: Iterable[str]) -> set[str]:
    """The PNG and TIFF file of each map, and the table that accompanies `structures`."""
    names = set(map_names)
    images = {file for name in names for file in (get_png_name(name), get_tiff_name(name))}
    return images | {STRUCTURES_FILE} if "structures" in names else images


def get_png_name(map_name: str) -> str:
    return f"{map_name}.png"


def get_tiff_name(map_name: str) -> str:
    return f"{map_name}.tif"


def get_report_name(number: int) -> str:
    return REPORT_PATTERN.replace("*", str(number))


def parse_report_number(name: str) -> int | None:
    """The inverse of `get_report_name`; None for any other file name."""
    match = re.fullmatch(r"reports/report-([0-9]{1,9})\.html", name)
    return int(match[1]) if match else None


def get_untracked_report_name(sha256: str) -> str:
    return UNTRACKED_REPORT_PATTERN.replace("*", sha256[:12])


def get_archived_edits_name(sha256: str) -> str:
    return ARCHIVED_EDITS_PATTERN.replace("?" * 12, sha256[:12])
