"""A convolutional autoencoder, run on each frame in turn."""

from pathlib import Path

import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.sequence import Frames
from thermart.errors import ThermartError
from thermart.models.runtime import SHIPPED_DIRECTORY, OnnxModel

SHIPPED_CAE = SHIPPED_DIRECTORY / "cae.onnx"


class Cae(OnnxModel):
    """The shipped denoising CAE, or one from `thermart train cae` and `thermart export`."""

    def __init__(self, path: Path | None = None, *, threads: int = 1) -> None:
        super().__init__(path or SHIPPED_CAE, kind="cae", threads=threads)

    def check_input(self, shape: tuple[int, ...], unit: str) -> None:
        """Raise a `ThermartError` if the model does not support `unit`. Any `shape` is valid."""
        self.check_unit(unit)

    def create_stream(self, shape: tuple[int, ...], unit: str) -> CaeStream:
        """Return the recurrent state for a new sequence."""
        self.check_input(shape, unit)
        return CaeStream(self)

    def denoise_frames(self, frames: Frames, unit: str) -> Float32Array:
        """Denoise a (T, H, W) sequence, with the same result as the station's streaming."""
        stream = self.create_stream(frames.shape[1:], unit)
        denoised = np.empty(frames.shape, np.float32)
        for index in range(len(frames)):
            denoised[index] = stream.push(frames[index])
        return denoised


class CaeStream:
    """The recurrent state of a CAE for one sequence.

    Inputs other than `frame` are state: initially zeros, then the previous call's extra outputs.
    """

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._memory: dict[str, Float32Array] = {
            name: np.zeros([size if isinstance(size, int) else 1 for size in shape], np.float32)
            for name, shape in model.input_shapes.items()
            if name != "frame"
        }

    def push(self, frame: Float32Array) -> Float32Array:
        """Return the reconstruction of the next (H, W) frame, which must be finite."""
        frame = np.asarray(frame, np.float32)
        denoised, *memory = self._model.run_inference(frame=frame[None, None], **self._memory)
        if not np.isfinite(denoised).all():
            raise ThermartError(f"{self._model.name} gave values that are not finite")
        self._memory = dict(zip(self._memory, memory, strict=True))
        return np.reshape(denoised, frame.shape)
