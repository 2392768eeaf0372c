"""The base class of cameras and lamp boards."""

from abc import ABC, abstractmethod
from typing import Self


class Device(ABC):
    """Open for the duration of its `with` block. Every failure is a `DeviceError`."""

    @abstractmethod
    def open(self) -> None:
        """Connect. A device that was closed, or has failed and been closed, may be opened again."""

    @abstractmethod
    def close(self) -> None:
        """Put the device in a safe state and release it, from any state, without raising."""

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()
