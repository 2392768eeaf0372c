"""The detector's recipe: simulate, train, and calibrate."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from thermart.errors import ThermartError
from thermart_training.checkpoint import CHECKPOINT_NAME, Checkpoint, build_network, load_checkpoint
from thermart_training.detector.calibration import calibrate_detector
from thermart_training.detector.calibration_set import (
    CalibrationRecording,
    simulate_calibration_recording,
)
from thermart_training.detector.dataset import simulate_examples
from thermart_training.detector.task import DetectorTask
from thermart_training.process_pool import map_in_processes
from thermart_training.settings import DetectorSettings
from thermart_training.trainer import EpochCallback, train_network

_PANELS_PER_CALIBRATION_RECORDING = 8
_MAX_CALIBRATION_COUNT = 1000

type PanelCallback = Callable[[int, int], None]


def _report_items[Item](
    items: Iterable[Item], total: int, on_item: PanelCallback
) -> Iterator[Item]:
    for completed, item in enumerate(items, 1):
        on_item(completed, total)
        yield item


def calibrate_checkpoint(
    checkpoint: Checkpoint, recordings: Iterable[CalibrationRecording]
) -> Checkpoint:
    """Return `checkpoint` with the calibration on `recordings` in its card."""
    calibration = calibrate_detector(build_network(checkpoint), recordings)
    card = msgspec.structs.replace(checkpoint.card, facts=msgspec.to_builtins(calibration))
    return msgspec.structs.replace(checkpoint, card=card)


def train_detector(
    settings: DetectorSettings,
    directory: Path,
    *,
    resume: bool = False,
    on_epoch: EpochCallback | None = None,
    on_panel: PanelCallback = lambda completed, total: None,
) -> Checkpoint:
    """Train and calibrate in `directory`.

    `on_panel` receives the completed and total counts of the calibration's recordings.
    """
    has_checkpoint = (directory / CHECKPOINT_NAME).exists()
    if has_checkpoint and load_checkpoint(directory).architecture == "DetectorNet":
        raise ThermartError(
            f"{directory} holds a detector of an earlier release, which can be exported but not "
            "resumed; choose another --out to train a new one"
        )
    simulate_panel = partial(simulate_examples, settings.seed)
    with map_in_processes(simulate_panel, range(settings.panels)) as examples:
        trained = train_network(
            partial(DetectorTask, examples, settings),
            settings,
            directory,
            resume=resume,
            on_epoch=on_epoch,
        )
    count = min(
        max(settings.panels // _PANELS_PER_CALIBRATION_RECORDING, 1), _MAX_CALIBRATION_COUNT
    )
    simulate_recording = partial(simulate_calibration_recording, settings.seed)
    with map_in_processes(simulate_recording, range(count)) as recordings:
        calibrated = calibrate_checkpoint(trained, _report_items(recordings, count, on_panel))
    calibrated.save(directory)
    return calibrated
