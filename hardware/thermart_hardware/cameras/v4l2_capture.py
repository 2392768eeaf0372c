"""Memory-mapped capture from a Video4Linux device, with the structures of linux/videodev2.h.

OpenCV's backend cannot be used: it ignores `bytesused` and `V4L2_BUF_FLAG_ERROR`, so an image
that lost a USB packet would look complete.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import time
from contextlib import suppress
from ctypes import c_char, c_long, c_uint32, c_ulong
from typing import NamedTuple

_SINGLE_PLANAR, _MULTI_PLANAR = 1, 9
_MEMORY_MMAP = 1
_BUFFER_FLAG_ERROR = 0x40
_BUFFER_COUNT = 4
_REQUESTED_RATE_HZ = 30

# The direction bits and the number of each VIDIOC_ request.
_WRITE, _READ_WRITE = 0x40005600, 0xC0005600
_G_FMT, _S_FMT, _S_PARM = _READ_WRITE | 4, _READ_WRITE | 5, _READ_WRITE | 22
_REQBUFS, _QUERYBUF = _READ_WRITE | 8, _READ_WRITE | 9
_QBUF, _DQBUF = _READ_WRITE | 15, _READ_WRITE | 17
_STREAMON, _STREAMOFF = _WRITE | 18, _WRITE | 19


class _Format(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("_union_alignment", c_ulong * 0),
        ("width", c_uint32),
        ("height", c_uint32),
        ("pixelformat", c_uint32),
        ("field", c_uint32),
        ("bytesperline", c_uint32),
        ("sizeimage", c_uint32),
        ("plane_bytesperline", c_uint32),  # pix_mp.plane_fmt[0].bytesperline
        ("_unused", c_char * 172),
    )


class _StreamParameters(ctypes.Structure):
    _fields_ = (
        ("type", c_uint32),
        ("_modes", c_uint32 * 2),
        ("interval_numerator", c_uint32),
        ("interval_denominator", c_uint32),
        ("_unused", c_char * 184),
    )


class _RequestBuffers(ctypes.Structure):
    _fields_ = (
        ("count", c_uint32),
        ("type", c_uint32),
        ("memory", c_uint32),
        ("_unused", c_uint32 * 2),
    )


class _Plane(ctypes.Structure):
    _fields_ = (
        ("bytesused", c_uint32),
        ("length", c_uint32),
        ("m", c_ulong),
        ("data_offset", c_uint32),
        ("_unused", c_uint32 * 11),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32),
        ("type", c_uint32),
        ("bytesused", c_uint32),
        ("flags", c_uint32),
        ("field", c_uint32),
        ("tv_sec", c_long),
        ("tv_usec", c_long),
        ("_timecode_and_sequence", c_uint32 * 5),
        ("memory", c_uint32),
        ("m", c_ulong),
        ("length", c_uint32),
        ("_unused", c_uint32 * 2),
    )


class ImageFormat(NamedTuple):
    fourcc: str
    shape: tuple[int, int]
    bytes_per_row: int


class CapturedImage(NamedTuple):
    """`data` holds only the bytes that arrived; `timestamp_s` is the kernel's."""

    data: bytes
    has_error_flag: bool
    timestamp_s: float


class V4l2Capture:
    """An open capture device. Every failure is an `OSError`."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._buffer_type = _SINGLE_PLANAR
        self._mappings: list[mmap.mmap] = []

    def set_format(self, fourcc: str, shape: tuple[int, int]) -> ImageFormat:
        """Request a format and return the one that the driver chose, which may differ."""
        try:
            self._call_ioctl(_G_FMT, _Format(type=self._buffer_type))
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTTY):
                raise
            self._buffer_type = _MULTI_PLANAR
        code = int.from_bytes(fourcc.encode(), "little")
        chosen = _Format(type=self._buffer_type, height=shape[0], width=shape[1], pixelformat=code)
        self._call_ioctl(_S_FMT, chosen)
        is_multi_planar = self._buffer_type == _MULTI_PLANAR
        return ImageFormat(
            chosen.pixelformat.to_bytes(4, "little").decode("latin-1"),
            (chosen.height, chosen.width),
            chosen.plane_bytesperline if is_multi_planar else chosen.bytesperline,
        )

    def start_streaming(self) -> None:
        parameters = _StreamParameters(
            type=self._buffer_type, interval_numerator=1, interval_denominator=_REQUESTED_RATE_HZ
        )
        # Drivers of fixed-rate cameras need not implement this request.
        with suppress(OSError):
            self._call_ioctl(_S_PARM, parameters)
        request = _RequestBuffers(count=_BUFFER_COUNT, type=self._buffer_type, memory=_MEMORY_MMAP)
        self._call_ioctl(_REQBUFS, request)
        for index in range(request.count):
            _, plane = self._call_buffer_ioctl(_QUERYBUF, index)
            self._mappings.append(mmap.mmap(self._descriptor, plane.length, offset=plane.m))
            self._call_buffer_ioctl(_QBUF, index)
        self._call_ioctl(_STREAMON, c_uint32(self._buffer_type))

    def read_image(self, timeout_s: float) -> CapturedImage | None:
        """Return a copy of the oldest image, or None if none arrives within `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        while (remaining_s := deadline_s - time.monotonic()) > 0:
            poller.poll(1000 * remaining_s)
            try:
                buffer, plane = self._call_buffer_ioctl(_DQBUF)
            except BlockingIOError:
                continue
            data = self._mappings[buffer.index][plane.data_offset : plane.bytesused]
            self._call_buffer_ioctl(_QBUF, buffer.index)
            timestamp_s = buffer.tv_sec + buffer.tv_usec / 1e6
            return CapturedImage(data, bool(buffer.flags & _BUFFER_FLAG_ERROR), timestamp_s)
        return None

    def close(self) -> None:
        # An unplugged device refuses every request.
        with suppress(OSError):
            self._call_ioctl(_STREAMOFF, c_uint32(self._buffer_type))
        for mapping in self._mappings:
            mapping.close()
        os.close(self._descriptor)

    def _call_buffer_ioctl(self, request: int, index: int = 0) -> tuple[_Buffer, _Plane]:
        """Return the buffer and its only plane, whichever API the driver implements."""
        buffer, plane = _Buffer(index=index, type=self._buffer_type, memory=_MEMORY_MMAP), _Plane()
        if self._buffer_type == _MULTI_PLANAR:
            buffer.m, buffer.length = ctypes.addressof(plane), 1
        self._call_ioctl(request, buffer)
        if self._buffer_type == _SINGLE_PLANAR:
            plane = _Plane(bytesused=buffer.bytesused, length=buffer.length, m=buffer.m)
        return buffer, plane

    def _call_ioctl(self, request: int, argument: ctypes.Structure | c_uint32) -> None:
        fcntl.ioctl(self._descriptor, request | ctypes.sizeof(argument) << 16, argument)
