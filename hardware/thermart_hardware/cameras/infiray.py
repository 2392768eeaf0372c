"""InfiRay P2 Pro and Topdon TC001. Their shutter cannot be controlled through V4L2."""

from thermart_hardware.cameras.averaging import Sample, Words
from thermart_hardware.cameras.v4l2 import V4l2Camera

_PREVIEW_ROWS = 192


class InfiRay(V4l2Camera):
    driver = "infiray"
    model = "InfiRay P2 Pro or Topdon TC001"
    _SUPPORTS_TEMPERATURES = True
    _FOURCC = "YUYV"
    _SHAPES = ((384, 256),)

    def _decode_image(self, words: Words, time_s: float) -> Sample:
        return Sample(words[_PREVIEW_ROWS:], time_s, kelvin_per_count=1 / 64)
