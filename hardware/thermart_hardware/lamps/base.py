"""The interface of lamp boards."""

from abc import abstractmethod
from dataclasses import dataclass
from enum import StrEnum

from thermart_hardware.device import Device

LampPair = tuple[bool, bool]

BOTH_OFF: LampPair = (False, False)
BOTH_ON: LampPair = (True, True)
MAX_LEASE_S = 3.0


class CutoffReason(StrEnum):
    """The reason why a board turned the lamps off by itself, or would keep them off."""

    LEASE_EXPIRED = "the lamp lease lapsed"
    INTERLOCK = "the stop switch was opened"
    CAP = "the lamp board reached its own cap on lamp time"
    RESET = "the lamp board restarted"


@dataclass(frozen=True, kw_only=True)
class LampStatus:
    """The state that the board reports.

    Attributes
    ----------
    lamps_on : (bool, bool)
        The outputs that are on. A welded contact does not show here.
    cutoff_reason : CutoffReason or None
        Latched until `turn_off`, whose status reports it a last time. It blocks `turn_on`.
    interlock_open : bool
        The stop switch is open at this moment.
    button_pressed : bool
        Start was pressed. Only `poll_status` reports it: once, and never for a stale press.
    """

    lamps_on: LampPair
    cutoff_reason: CutoffReason | None = None
    interlock_open: bool = False
    button_pressed: bool = False


@dataclass(frozen=True, kw_only=True)
class LampsInfo:
    """`cap_s` is the board's own cap on lamp time; `controls` are button, stop switch, buzzer."""

    driver: str
    model: str
    real: bool
    cap_s: float | None
    controls: bool


class Lamps(Device):
    """Two lamps that are off on opening and closing, and on only under a lease.

    Deadlines are times on the station's clock, clamped to `MAX_LEASE_S` from now, so a host that
    stalls before sending does not extend the lamp time. All methods are thread-safe.
    """

    info: LampsInfo

    @abstractmethod
    def turn_on(self, lamps: LampPair, *, until_s: float) -> LampStatus:
        """Start a lease until `until_s`. The status shows whether `lamps` turned on."""

    @abstractmethod
    def renew_lease(self, *, until_s: float) -> LampStatus:
        """Move the deadline of an active lease to `until_s`. This never turns a lamp on."""

    @abstractmethod
    def turn_off(self) -> LampStatus: ...

    @abstractmethod
    def poll_status(self) -> LampStatus: ...

    @abstractmethod
    def set_alarm(self, enabled: bool) -> None: ...
