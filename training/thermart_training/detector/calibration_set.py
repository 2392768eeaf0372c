"""Held-out recordings, filmed frame by frame and passed through the station's preprocessor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thermart.analysis.detection.transfer import TransferAccumulator, TransferSums
from thermart.analysis.preprocessing.preprocessor import FramePreprocessor
from thermart.domain.arrays import Labels, Mask
from thermart_hardware.virtual.low_rank import record_schedule
from thermart_hardware.virtual.scene.structure import Defect
from thermart_hardware.virtual.schedules import draw_schedule
from thermart_training.detector.dataset import draw_object, draw_training_rise_k

SHAPE = (120, 160)
# Training seeds end in an implicit 0.
_SEED_SUFFIX = 1


@dataclass(frozen=True, kw_only=True)
class CalibrationRecording:
    """The part of an analysis that does not depend on the network, and the ground truth."""

    sums: TransferSums
    lamps_on: Mask
    pitch_mm: float
    support: str
    labels: Labels
    structures: NDArray[np.uint8]
    gilded: Mask
    defects: tuple[Defect, ...]


def simulate_calibration_recording(seed: int, index: int) -> CalibrationRecording:
    rng = np.random.default_rng([seed, index, _SEED_SUFFIX])
    panel = draw_object(rng, SHAPE)
    schedule = draw_schedule(rng, panel.support)
    recording = record_schedule(rng, panel, schedule, rise_k=draw_training_rise_k(rng))
    preprocessor, accumulator = FramePreprocessor(SHAPE, unit="kelvin"), TransferAccumulator(SHAPE)
    lamps_on = []
    for frame, time_s, is_on in zip(
        recording.frames, recording.times_s, recording.lamps, strict=True
    ):
        if (corrected := preprocessor.push(frame, time_s, bool(is_on))) is not None:
            accumulator.push(corrected, time_s)
            lamps_on.append(is_on)
    return CalibrationRecording(
        sums=accumulator.get_sums(),
        lamps_on=np.array(lamps_on),
        pitch_mm=panel.pitch_mm,
        support=panel.support,
        labels=panel.labels,
        structures=panel.structures,
        gilded=panel.gilded,
        defects=panel.defects,
    )
