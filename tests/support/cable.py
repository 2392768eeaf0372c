"""A serial cable between two pseudo-terminals."""

import os
import select
import threading
import tty
from contextlib import suppress


class Cable:
    """Forwards between `port` and `far_port` through `byte_filter`; `sent` logs the host's."""

    def __init__(self):
        self.byte_filter = bytes
        self.sent = []
        self._ends = [os.openpty(), os.openpty()]
        for master, slave in self._ends:
            tty.setraw(slave)
            os.set_blocking(master, False)
        self.port, self.far_port = (os.ttyname(slave) for _, slave in self._ends)
        self._stop_pipe = os.pipe()
        self._thread = threading.Thread(target=self._forward_bytes, daemon=True)
        self._thread.start()

    def disconnect(self):
        if self._thread.is_alive():
            os.write(self._stop_pipe[1], b"x")
            self._thread.join()
            for descriptor in (*self._ends[0], *self._ends[1], *self._stop_pipe):
                os.close(descriptor)

    def _forward_bytes(self):
        (host_descriptor, _), (device_descriptor, _) = self._ends
        while self._stop_pipe[0] not in (
            ready := select.select(
                [host_descriptor, device_descriptor, self._stop_pipe[0]], [], []
            )[0]
        ):
            data = os.read(ready[0], 4096)
            if ready[0] == host_descriptor:
                self.sent.append(data)
            with suppress(BlockingIOError):
                os.write(
                    device_descriptor if ready[0] == host_descriptor else host_descriptor,
                    self.byte_filter(data),
                )
