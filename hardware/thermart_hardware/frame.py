"""One frame from a camera."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]

PERIOD_S = 1.0


@dataclass(frozen=True, slots=True)
class Frame:
    """The mean of the sensor's images during one period.

    Attributes
    ----------
    pixels : (H, W) ndarray
        In the camera's unit; NaN where the sensor gave no reading.
    time_s : float
        The mean time of the samples, so a real camera's frame is half a period old on arrival.
    frozen : bool
        The period had no new image, as while the shutter is closed.
    sample_count : int
        The number of sensor images that were averaged.
    lamp : bool or None
        The lamp state that a replayed file records for this frame.
    """

    pixels: Pixels
    time_s: float
    frozen: bool = False
    sample_count: int = 1
    lamp: bool | None = None
