"""Analysing several files into result directories, with one set of options."""

import dataclasses
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

import msgspec

from thermart.domain.inspection import Region
from thermart.domain.manifest import PHOTO_FILE, RECORDING_FILE
from thermart.domain.sequence import Sequence
from thermart.domain.summary import Summary
from thermart.domain.support import SUPPORTS
from thermart.domain.units import validate_pitch_mm
from thermart.errors import ThermartError
from thermart.imaging.photographs import decode_photo
from thermart.models.model_set import ModelSet
from thermart.pipeline.offline import analyze
from thermart.recordings.loader import open_sequence
from thermart.recordings.options import ReadOptions
from thermart.report.review import Review
from thermart.report.revisions import MAX_STORED_PHOTO_PX, save_result
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.storage.result_data import ResultData
from thermart.storage.source_identity import get_source_identity
from thermart.utils.files import compute_sha256
from thermart.utils.text import replace_surrogates

_MAX_PHOTO_STRETCH = 1.03


def assign_directories(files: Iterable[Path], output_directory: Path) -> dict[Path, Path]:
    """Each file's result directory: `output_directory` for one file, else a subdirectory of it."""
    files = list(dict.fromkeys(files))
    if len(files) == 1:
        return {files[0]: output_directory}
    directories, used_names = {}, set[str]()
    for file in files:
        path = file.absolute()
        path = path.parent if path.name == RECORDING_FILE else path
        stem = (path.resolve().name if path.is_dir() else path.stem).strip(".") or "result"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        # FAT ignores letter case.
        name = next(name for name in names if name.casefold() not in used_names)
        used_names.add(name.casefold())
        directories[file] = output_directory / name
    return directories


class BatchAnalyzer:
    """Opens the models and the photograph once, so that an invalid one is refused first."""

    def __init__(
        self,
        methods: tuple[str, ...],
        models: Iterable[Path],
        options: ReadOptions,
        photo: Path | None,
        region: Region | None,
        width_mm: float | None,
        component_count: int,
        *,
        support: str | None = None,
    ) -> None:
        self._models = ModelSet.from_files(methods, models)
        self._methods = methods + self._models.methods
        self._photo = decode_photo(photo.read_bytes(), MAX_STORED_PHOTO_PX) if photo else None
        self._options, self._region, self._support = options, region, support
        self._width_mm, self._component_count = width_mm, component_count

    def analyze_file(
        self, file: Path, output_directory: Path, progress: Callable[[int, int], None]
    ) -> tuple[Review, list[str]]:
        """Analyse `file` into `output_directory`. Return the review, and notices for the user."""
        sequence = self._apply_options(open_sequence(file, self._options))
        is_source_directory = (
            output_directory.resolve() == (file if file.is_dir() else file.parent).resolve()
        )
        is_own_directory = is_source_directory and (output_directory / RECORDING_FILE).exists()
        if is_source_directory and file.is_dir() and not is_own_directory:
            raise ThermartError(
                f"{output_directory} holds the frames; choose another directory for the result"
            )
        directory = InspectionDirectory(output_directory)
        directory.check_replaceable(sequence.inspection, self._methods)
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        file_sha256 = compute_sha256(file) if file.is_file() else None
        source = {
            "path": replace_surrogates(str(file.resolve())),
            "uri": file.resolve().as_uri(),
            "options": msgspec.to_builtins(self._options),
            "sha256": file_sha256,
        }

        def analyze_sequence(sequence: Sequence, support: str | None) -> ResultData:
            return analyze(
                sequence,
                self._methods,
                models=self._models,
                components=self._component_count,
                region=self._region,
                support=support,
                progress=lambda frame_count: progress(frame_count, len(sequence.frames)),
                settings={} if is_own_directory else {"source": source},
            )

        # Scale and support affect detection, but only the result can prove the source is the same.
        previous = directory.read_previous_summary()
        inherited_sequence = previous and self._inherit_previous(
            sequence, previous, directory, file_sha256
        )
        inherited_support = previous and self._inherit_support(sequence, previous)
        result = analyze_sequence(
            inherited_sequence or sequence, inherited_support or self._support
        )
        notices = []
        if previous and not directory.has_same_source(result):
            if inherited_sequence or inherited_support:
                result = analyze_sequence(sequence, self._support)
            if previous.settings.get("photo") or previous.input.pitch_mm or inherited_support:
                notices.append(
                    f"The previous result was of another recording ({previous.input.name}), so no "
                    "photograph or scale is kept from it, nor its support."
                )
        elif inherited_support:
            notices.append(f"The previous analysis's support is kept: {inherited_support}.")
        review = save_result(output_directory, result)
        return review, notices + self._list_notices(sequence, review)

    @property
    def _has_scale_option(self) -> bool:
        return self._width_mm is not None or self._options.pitch_mm is not None

    def _inherit_previous(
        self,
        sequence: Sequence,
        previous: Summary,
        directory: InspectionDirectory,
        file_sha256: str | None,
    ) -> Sequence | None:
        """`sequence` with the previous analysis's scale and photograph; None if that is no change.

        They replace the file's own only if the file is unchanged: options must have given them.
        """
        source, pitch_mm = get_source_identity(previous), previous.input.pitch_mm
        if sorted(source.shape) != sorted(sequence.frames.shape):
            return None
        if sequence.inspection:
            is_unchanged = sequence.inspection.id == source.inspection_id
        else:
            is_unchanged = file_sha256 == source.file_sha256
        inherited_sequence = sequence
        may_replace_pitch = not self._has_scale_option and (is_unchanged or not sequence.pitch_mm)
        if may_replace_pitch and pitch_mm not in (None, sequence.pitch_mm):
            inherited_sequence = dataclasses.replace(inherited_sequence, pitch_mm=pitch_mm)
        has_own_photo = self._photo is None and sequence.photo is not None
        if has_own_photo and is_unchanged and directory.has_intact_file(PHOTO_FILE):
            # A result without a photograph keeps the stored file.
            inherited_sequence = dataclasses.replace(inherited_sequence, photo=None)
        return None if inherited_sequence is sequence else inherited_sequence

    def _inherit_support(self, sequence: Sequence, previous: Summary) -> str | None:
        """The support that an option gave the previous analysis; None if that is no change."""
        support = previous.settings.get("support")
        setup_support = sequence.inspection and sequence.inspection.setup.support
        is_inherited = self._support is None and support in SUPPORTS and support != setup_support
        return support if is_inherited else None

    def _list_notices(self, sequence: Sequence, review: Review) -> list[str]:
        result, edits = review.snapshot.result, review.snapshot.edits
        notices = list(review.snapshot.notices)
        if (pitch_mm := result.summary.input.pitch_mm) != sequence.pitch_mm:
            notices.append(f"The previous analysis's scale is kept: {pitch_mm:.3g} mm per pixel.")
        if review.details.pitch_mm != pitch_mm:
            notices.append(
                f"The scale corrected in the review applies: {review.details.pitch_mm:.3g} mm per "
                "pixel. Change it in `thermart report --web`."
            )
        if self._photo is not None and (edits.photo or edits.photo_removed):
            notices.append(
                "The review replaced or removed the photograph, so --photo is not shown. "
                "Change that in `thermart report --web`."
            )
        return notices

    def _apply_options(self, sequence: Sequence) -> Sequence:
        _, height, width = sequence.frames.shape
        if self._width_mm is not None:
            validate_pitch_mm(self._width_mm / width, name="--width-mm / width in pixels")
            sequence = dataclasses.replace(sequence, pitch_mm=self._width_mm / width)
        if self._photo is None:
            return sequence
        aspect_ratio_factor = (self._photo.shape[1] / self._photo.shape[0]) / (width / height)
        if max(aspect_ratio_factor, 1 / aspect_ratio_factor) > _MAX_PHOTO_STRETCH:
            raise ThermartError(
                f"the photograph has other proportions than the view of {width} × {height} "
                "pixels; crop it, or leave it out and align it in `thermart report --web`"
            )
        return dataclasses.replace(sequence, photo=self._photo)
