"""`analyze` and `Result`: the pipeline, joined to storage and the report."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from thermart.domain.inspection import Region
from thermart.domain.manifest import REPORT_FILE
from thermart.domain.methods import DEFAULT_METHODS
from thermart.domain.sequence import Sequence
from thermart.report.revisions import save_result
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.storage.result_data import ResultData

if TYPE_CHECKING:
    from thermart.models.model_set import ModelSet


@dataclass(frozen=True)
class Result(ResultData):
    """The outcome of `analyze`.

    Attributes
    ----------
    summary : Summary
        The content of `result.json`.
    maps : dict
        (k, H, W) for each method and for `slices`, and (H, W) `defects`, `contrast`, `findings`,
        `structures` and `visible`.
    photo : (h, w, 3) or None
    """

    _default_fields: tuple[str, ...] = ()

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Read the automatic result that `save` wrote."""
        result = InspectionDirectory(Path(directory)).read_result()
        return cls(result.summary, result.maps, result.photo)

    def save(self, directory: str | os.PathLike[str]) -> Path:
        """Write the result to `directory`, and return the path of its report.

        A previous result there is replaced. Its recording, edits and issued reports are kept, and
        for the same source its photograph and scale too, unless the caller gave new ones. Edits of
        another source raise a `UserWarning`.
        """
        for notice in save_result(Path(directory), self, self._default_fields).snapshot.notices:
            warnings.warn(notice, stacklevel=2)
        return Path(directory) / REPORT_FILE


def analyze(
    sequence: Sequence | str | os.PathLike[str],
    methods: Iterable[str] = DEFAULT_METHODS,
    *,
    models: ModelSet | Iterable[str | os.PathLike[str]] = (),
    components: int = 8,
    region: Region | None = None,
    support: str | None = None,
    progress: Callable[[int], object] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Result:
    """Find defects in a sequence, and make the maps of each method.

    Parameters
    ----------
    sequence : Sequence or path
        A path is opened with `load`.
    methods : names
        Any of "pct", "cpct", "spct", "gpct", "ppt" and "tsr".
    models : paths, or a ModelSet
        ONNX files to use in place of the shipped CAE and detector, or the generator for "gpct".
        A CAE's or generator's file adds its method.
    components : int
        Number of maps for each method.
    region : Region, optional
        The part of the view to analyse. By default, the one that the inspection was set up with.
    support : {"panel", "canvas", "wall"}, optional
        By default, the one that the inspection was set up with. Otherwise it is inferred from the
        frames, and if that fails the findings have no depths or gaps.
    progress : callable, optional
        Called after each frame with the number of frames processed.
    settings : mapping, optional
        Stored with the result's settings.
    """
    # `Result.load` needs neither the models' runtime nor the readers.
    from thermart.pipeline import offline
    from thermart.recordings.loader import load

    if isinstance(sequence, str | os.PathLike):
        sequence = load(sequence)
    result = offline.analyze(
        sequence,
        methods,
        models=models,
        components=components,
        region=region,
        support=support,
        progress=progress,
        settings=settings,
    )
    return Result(result.summary, result.maps, result.photo, tuple(sequence.list_default_fields()))
