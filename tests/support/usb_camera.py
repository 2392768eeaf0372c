"""A USB camera behind the kernel's V4L2 ioctls, served over a socket to any process.

`python usb_camera.py ARGS` runs the `thermart` command with `FakeV4l2Driver` instead of the kernel.
"""

import errno
import hashlib
import mmap
import os
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Listener
from pathlib import Path

import numpy as np

from thermart_hardware.cameras import v4l2_capture

KERNEL_BUFFERS = 4
# From linux/videodev2.h, on a 64-bit machine.
G_FMT, S_FMT, REQBUFS, QUERYBUF = 0xC0D05604, 0xC0D05605, 0xC0145608, 0xC0585609
QBUF, DQBUF, STREAMON, STREAMOFF = 0xC058560F, 0xC0585611, 0x40045612, 0x40045613
BUFFER_FLAG_ERROR = 0x40


@dataclass
class Transfer:
    """The bytes of one image that reached the kernel, and the flags that it set."""

    data: bytes
    flags: int = 0


class UsbCamera:
    """Sends `generate_words(time_s)` at `fps`, in one of `formats`, each a (fourcc, height, width).

    `generate_words` returns an image or a `Transfer`. Each row is followed by `padding_words`.
    """

    def __init__(self, path, formats, generate_words, *, fps):
        self.path, self.formats, self.generate_words, self.fps = (
            Path(path),
            formats,
            generate_words,
            fps,
        )
        self.padding_words = 0
        self.streaming = threading.Event()
        self.streaming.set()
        self._unplugged = threading.Event()

    def __enter__(self):
        self.path.touch()
        self._listener = Listener(_get_socket_address(self.path))
        self._thread = threading.Thread(target=self._serve_clients, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc):
        self.unplug()

    def unplug(self):
        if not self._unplugged.is_set():
            self._unplugged.set()
            self.streaming.set()
            with suppress(OSError):
                Client(_get_socket_address(self.path)).close()
            self.path.unlink()
            self._thread.join(30)

    def _serve_clients(self):
        with self._listener:
            while not self._unplugged.is_set():
                with self._listener.accept() as link, suppress(OSError, EOFError):
                    link.send((self.formats, self.padding_words))
                    self._stream_images(link)

    def _stream_images(self, link):
        filled_timestamps_s, due_s = [], time.monotonic()
        while not self._unplugged.is_set():
            if not link.poll(0.2):
                continue
            link.recv()
            if not self.streaming.is_set():
                self.streaming.wait()
                filled_timestamps_s, due_s = [], time.monotonic()
            time.sleep(0 if filled_timestamps_s else max(0, due_s - time.monotonic()))
            while due_s <= time.monotonic():
                # As in the kernel, it is the newest images that are lost when the buffers are full.
                filled_timestamps_s = [*filled_timestamps_s, due_s][:KERNEL_BUFFERS]
                due_s += 1 / self.fps
            timestamp_s = filled_timestamps_s.pop(0)
            if not self._unplugged.is_set():
                image = self.generate_words(timestamp_s)
                if not isinstance(image, Transfer):
                    padded = np.pad(image.astype("<u2"), ((0, 0), (0, self.padding_words)))
                    image = Transfer(padded.tobytes())
                link.send((timestamp_s, image.data, image.flags))


@dataclass
class FileState:
    link: object
    formats: list
    padding_words: int
    buffer_size: int = 0
    queued_indices: deque = field(default_factory=deque)
    is_image_requested: bool = False


class FakeV4l2Driver:
    """Replaces the `fcntl` module. The device is a regular file, which holds the buffers."""

    def __init__(self):
        self._files = {}

    def ioctl(self, descriptor, request, argument):
        if request == STREAMOFF:
            if state := self._files.pop(descriptor, None):
                state.link.close()
            return
        try:
            if descriptor not in self._files:
                link = Client(_get_socket_address(Path(f"/proc/self/fd/{descriptor}").readlink()))
                self._files[descriptor] = FileState(link, *link.recv())
            self._handle_request(descriptor, request, memoryview(argument).cast("B"))
        except ConnectionError, EOFError:
            raise _create_os_error(errno.ENODEV) from None

    def _handle_request(self, descriptor, request, argument):
        state = self._files[descriptor]
        if request == S_FMT:
            # Like the kernel, choose the nearest format without reporting an error.
            width, height, fourcc = struct.unpack_from("II4s", argument, 8)
            fourcc, height, width = max(
                state.formats,
                key=lambda candidate: (
                    candidate[0] == fourcc.decode(),
                    candidate[1] == height,
                    candidate[2] == width,
                ),
            )
            row_size = 2 * (width + state.padding_words)
            fields = width, height, fourcc.encode(), 1, row_size, height * row_size
            struct.pack_into("II4sIII", argument, 8, *fields)
            state.buffer_size = (height * row_size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        elif request == REQBUFS:
            struct.pack_into("I", argument, 0, KERNEL_BUFFERS)
            os.ftruncate(descriptor, KERNEL_BUFFERS * state.buffer_size)
        elif request == QUERYBUF:
            (index,) = struct.unpack_from("I", argument)
            struct.pack_into("QI", argument, 64, index * state.buffer_size, state.buffer_size)
        elif request == QBUF:
            state.queued_indices += struct.unpack_from("I", argument)
        elif request == DQBUF:
            self._dequeue_buffer(descriptor, argument)
        elif request not in (G_FMT, STREAMON):
            raise _create_os_error(errno.ENOTTY)

    def _dequeue_buffer(self, descriptor, argument):
        state = self._files[descriptor]
        if not state.is_image_requested:
            state.link.send(None)
            state.is_image_requested = True
        # poll() returns at once on a regular file, so the waiting happens here.
        if not state.link.poll(0.1):
            raise _create_os_error(errno.EAGAIN)
        timestamp_s, data, flags = state.link.recv()
        state.is_image_requested = False
        index = state.queued_indices.popleft()
        # After a short transfer, the rest of the buffer still holds an older image.
        # Unlike write(), a mapping is not subject to the RLIMIT_FSIZE that imitates a full disk.
        with mmap.mmap(descriptor, state.buffer_size, offset=index * state.buffer_size) as buffer:
            buffer.write(data)
        timeval = divmod(int(1e6 * timestamp_s), 10**6)
        struct.pack_into("IIIII4xqq", argument, 0, index, 1, len(data), flags, 1, *timeval)


def encode_lepton_image(image, *, tlinear=True, fine=True, status=0x30, frame_counter=0):
    telemetry = np.zeros(320, np.uint16)
    telemetry[[3, 24, 208, 209]] = status, 30_000, tlinear, fine
    telemetry[[21, 20]] = divmod(frame_counter % 2**32, 2**16)
    return np.vstack([np.rint(image).astype(np.uint16), telemetry.reshape(2, 160)])


def _create_os_error(code):
    return OSError(code, os.strerror(code))


def _get_socket_address(path):
    # An abstract name, since a socket's path would be too long under pytest's directories.
    return f"\0usb-camera-{hashlib.sha256(bytes(path.resolve())).hexdigest()}"


if __name__ == "__main__":
    from thermart.cli import main

    v4l2_capture.fcntl = FakeV4l2Driver()
    main()
