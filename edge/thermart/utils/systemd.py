"""Running as a systemd service: readiness, the watchdog and the journal. See sd_notify(3).

Outside systemd nothing is sent, and logs are formatted for a terminal.
"""

import logging
import os
import queue
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener

_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}


def notify_systemd(message: str) -> None:
    """Send `message`, such as "READY=1". Never blocks: it is dropped if the socket is full."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.setblocking(False)
            connection.sendto(
                message.encode(), f"\0{address[1:]}" if address[0] == "@" else address
            )


class Watchdog:
    """Call `send_keepalive` often, from the loop whose hang should restart the service."""

    def __init__(self) -> None:
        self._interval_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 4e6 or float("inf")
        self._last_sent_s = time.monotonic()

    def send_keepalive(self) -> None:
        if (now_s := time.monotonic()) - self._last_sent_s >= self._interval_s:
            self._last_sent_s = now_s
            notify_systemd("WATCHDOG=1")


class _JournalFormatter(logging.Formatter):
    """The journal timestamps each line itself, and takes its priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _SYSLOG_PRIORITIES.get(record.levelno, 6)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


@contextmanager
def configure_service_logging() -> Iterator[None]:
    """Log to stderr from another thread, so that a paused terminal blocks no caller."""
    stderr = os.fstat(sys.stderr.fileno())
    handler = logging.StreamHandler()
    if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
        handler.setFormatter(_JournalFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    listener = QueueListener(records, handler)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[QueueHandler(records)])
    listener.start()
    try:
        yield
    finally:
        listener.stop()
