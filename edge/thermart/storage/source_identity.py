"""Whether two analyses read the same source, whatever their reading options."""

import msgspec

from thermart.analysis import rank_sample
from thermart.domain.summary import Summary


class SourceIdentity(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a result states about its source. Results of 0.2.0 have no `rank_sample`."""

    name: str
    shape: tuple[int, int, int]
    data_sha256: str
    inspection_id: str | None = None
    file_sha256: str | None = None
    variable: str | None = None
    rank_sample: str | None = None

    @property
    def key(self) -> str:
        """The value of `Edits.recording`. Unlike the source, it changes with the options."""
        return self.inspection_id or self.data_sha256


def get_source_identity(summary: Summary) -> SourceIdentity:
    source, file = summary.input, summary.settings.get("source") or {}
    return SourceIdentity(
        name=source.name,
        shape=(source.frames, source.height, source.width),
        data_sha256=source.sha256,
        inspection_id=summary.inspection.id if summary.inspection else None,
        file_sha256=file.get("sha256"),
        variable=file.get("options", {}).get("variable"),
        rank_sample=summary.settings.get(rank_sample.SETTINGS_KEY),
    )


def is_same_source(first: SourceIdentity, second: SourceIdentity) -> bool | None:
    """None if the identities hold too little to decide."""
    if first.inspection_id and second.inspection_id:
        return first.inspection_id == second.inspection_id
    if first.data_sha256 == second.data_sha256 or _find_axis_order(first, second):
        return True
    is_same_file = first.file_sha256 is not None and first.file_sha256 == second.file_sha256
    # Two variables of one file may be two recordings.
    if is_same_file and first.variable == second.variable:
        return True
    if (first.rank_sample and second.rank_sample) or sorted(first.shape) != sorted(second.shape):
        return False
    return True if is_same_file and None in (first.variable, second.variable) else None


def is_transposed(first: SourceIdentity, second: SourceIdentity) -> bool:
    """Whether two readings of one source have their rows and columns exchanged."""
    if axes := _find_axis_order(first, second):
        return axes == (0, 2, 1)
    frame_count, height, width = first.shape
    return height != width and second.shape == (frame_count, width, height)


def _find_axis_order(first: SourceIdentity, second: SourceIdentity) -> tuple[int, ...] | None:
    if not (first.rank_sample and second.rank_sample):
        return None
    return rank_sample.find_axis_order(first.rank_sample, second.rank_sample)
