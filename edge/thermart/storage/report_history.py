"""What the issued reports show about earlier analyses of a directory.

Edits of 0.2.0 identify their source only by a hash that depends on the reading options. But every
analysis issued a report with that hash, the source's name and size, and images of its data.
"""

import base64
import html
import io
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from thermart.domain import manifest
from thermart.domain.arrays import UInt8Image
from thermart.storage.map_similarity import MIN_SCENE_CORRELATION, compute_correlation
from thermart.storage.source_identity import SourceIdentity
from thermart.storage.transaction import FileView

# In the order of the report.
_FIELD_PATTERNS = (
    r'base64,(?P<background>[^"]*)" alt="The painting"',
    r"Defect map over the (?P<background_kind>photograph|infrared)",
    r"Nor can anything outside (?P<extent>[^.<]*)",
    r'base64,(?P<contrast>[^"]*)" alt="Contrast"',
    r"<dd>(?P<frames>\d{1,9}) frames of (?P<width>\d{1,9}) × (?P<height>\d{1,9}) pixels",
    r"<dt>(?P<kind>File|Inspection)</dt><dd>(?P<name>[^<]*)</dd>",
    r"<dt>Analysed data</dt><dd>(?P<sha256>[0-9a-f]{64})",
)
# On simulated panels, other reading options left 54-100% of the infrared image's pixels
# unchanged, and a second recording of the same panel 7-23%.
_MIN_EQUAL_FRACTION = 0.4
_SAME_IMAGE_CORRELATION = 0.9
_MAX_IMAGE_PX = 320


class _IssuedReport(NamedTuple):
    source: SourceIdentity
    background: UInt8Image
    contrast: UInt8Image
    has_photo: bool
    has_region: bool


class ReportHistory:
    """Parses the reports on first use."""

    def __init__(self, files: FileView) -> None:
        self._files = files

    def get_source_identity(self, key: str) -> SourceIdentity | None:
        """The source of the analysis whose edits have `key` as their `recording`."""
        report = self._reports.get(self.get_last_number(key))
        return report.source if report else None

    def get_last_number(self, key: str) -> int:
        """The number of the last report on the source `key`, or 0."""
        numbers = (number for number, report in self._reports.items() if report.source.key == key)
        return max(numbers, default=0)

    def shows_same_source(self, first: SourceIdentity, second: SourceIdentity) -> bool:
        """Whether some report on `first` and some report on `second` show one source."""
        reports, others = (
            [report for report in self._reports.values() if report.source.key == source.key]
            for source in (first, second)
        )
        return any(_show_same_source(report, other) for report in reports for other in others)

    @cached_property
    def _reports(self) -> dict[int, _IssuedReport]:
        reports = {}
        for name in self._files.glob(manifest.REPORT_PATTERN):
            path, number = self._files.get_path(name), manifest.parse_report_number(name)
            status = path.stat()
            if number and (report := _parse_report(path, status.st_size, status.st_mtime_ns)):
                reports[number] = report
        return reports


def _show_same_source(first: _IssuedReport, second: _IssuedReport) -> bool:
    has_same_name = first.source.name == second.source.name
    if first.source.shape[0] != second.source.shape[0]:
        # Another axis was read as time, so the images are unrelated.
        return has_same_name
    if _have_equal_pixels(first.contrast, second.contrast):
        return True
    is_transposed = first.source.shape != second.source.shape
    background_correlation, contrast_correlation = (
        compute_correlation(image.T if is_transposed else image, other)
        for image, other in (
            (first.background, second.background),
            (first.contrast, second.contrast),
        )
    )
    if not (first.has_photo or second.has_photo or is_transposed):
        if _have_equal_pixels(first.background, second.background):
            return True
        has_region = first.has_region or second.has_region
        if background_correlation > _SAME_IMAGE_CORRELATION and not has_region:
            # The same image with other noise is a second recording.
            return False
    return (
        has_same_name and max(background_correlation, contrast_correlation) > MIN_SCENE_CORRELATION
    )


def _have_equal_pixels(first: UInt8Image, second: UInt8Image) -> bool:
    """Ignores the most frequent value, which fills whatever lies outside a region."""
    if first.shape != second.shape:
        return False
    compared = first != np.bincount(first.ravel()).argmax()
    return bool(compared.any() and (first == second)[compared].mean() > _MIN_EQUAL_FRACTION)


@lru_cache(32)
def _parse_report(path: Path, size: int, mtime_ns: int) -> _IssuedReport | None:
    """`size` and `mtime_ns` only key the cache."""
    text, position = path.read_text("utf-8", "replace"), 0
    fields: dict[str, str] = {}
    for pattern in _FIELD_PATTERNS:
        if not (match := re.compile(pattern).search(text, position)):
            return None
        fields |= match.groupdict()
        position = match.end()
    name = html.unescape(fields["name"])
    source = SourceIdentity(
        name=name,
        shape=(int(fields["frames"]), int(fields["height"]), int(fields["width"])),
        data_sha256=fields["sha256"],
        inspection_id=name if fields["kind"] == "Inspection" else None,
    )
    try:
        background, contrast = (_decode_grey(fields[key]) for key in ("background", "contrast"))
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None
    has_photo, has_region = fields["background_kind"] == "photograph", "region" in fields["extent"]
    return _IssuedReport(source, background, contrast, has_photo, has_region)


def _decode_grey(text: str) -> UInt8Image:
    with Image.open(io.BytesIO(base64.b64decode(text)), formats=["JPEG", "PNG"]) as image:
        image.thumbnail((_MAX_IMAGE_PX, _MAX_IMAGE_PX), Image.Resampling.NEAREST)
        return np.asarray(image.convert("L"))
