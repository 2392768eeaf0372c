"""The network that segments detached paint."""

from pathlib import Path

import msgspec

from thermart.analysis.detection.calibration import DetectorCalibration
from thermart.analysis.detection.detector_inputs import INPUT_VERSION
from thermart.analysis.detection.version1.calibration import Version1Calibration
from thermart.errors import ThermartError
from thermart.models.runtime import SHIPPED_DIRECTORY, OnnxModel

STEP_DETECTOR = SHIPPED_DIRECTORY / "step-detector.onnx"


class Detector(OnnxModel):
    """A detector file with its calibration; the shipped one by default.

    `run_named_inference` is the `Network` of `segment_view`, unless the file has input version 1.
    """

    def __init__(self, path: Path | None = None, *, threads: int = 1) -> None:
        super().__init__(
            path or SHIPPED_DIRECTORY / "detector.onnx", kind="detector", threads=threads
        )
        facts = self.card.facts
        version = facts.get("features", INPUT_VERSION)
        if version not in (1, INPUT_VERSION):
            raise ThermartError(
                f"{self.name} was trained on feature version {version}, expected 1 or "
                f"{INPUT_VERSION}; train it again"
            )
        try:
            self.calibration: DetectorCalibration | Version1Calibration = (
                msgspec.convert(facts, Version1Calibration)
                if version == 1
                else msgspec.convert(facts, DetectorCalibration)
            )
        except msgspec.ValidationError as error:
            raise ThermartError(
                f"{self.name} is not calibrated; let `thermart train detector` finish, then export"
            ) from error
