"""The station's state, as sent in the `state` message and to `thermart status`."""

from typing import Literal

import msgspec

from thermart.domain.inspection import Event, Setup
from thermart.domain.plan import Limits

StationPhase = Literal["idle", "baseline", "heating", "cooling", "analysing", "fault"]


class Fault(msgspec.Struct, frozen=True):
    """A failure that latches until `reset`. `code` is for programs, `text` for people."""

    code: str
    text: str


class RunStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The inspection in progress, or the latest one.

    `phase_left_s` is an upper bound while heating, which ends when the paint is warm enough.
    `outcome` is None until the recording is closed, and `analysed` until the analysis has ended.
    `analysis_left_s` is an estimate, and `problem` is the reason if the run has no result.
    """

    id: str
    folder: str
    setup: Setup
    plan: str
    frames: int = 0
    elapsed_s: float = 0.0
    phase_left_s: float = 0.0
    lamp_s: float = 0.0
    target_rise_k: float | None = None
    events: tuple[Event, ...] = ()
    outcome: str | None = None
    analysed: bool | None = None
    analysis_left_s: int | None = None
    problem: str | None = None


class RecoveryStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The analysis, after a restart, of an inspection that had been left without a result.

    `analysed` is None until it has ended, and `problem` is the reason if it gave no result.
    """

    id: str
    object: str = ""
    analysed: bool | None = None
    problem: str | None = None


class StationState(msgspec.Struct, frozen=True, kw_only=True):
    """An immutable snapshot of a station.

    A fault during a run shows in `faults` at once, while `state` continues through "cooling" and
    "analysing" to "fault". `not_ready` is the reason why a start would be refused now. `refusal` is
    the reason why the latest start was, while it still applies. Temperatures are None if the camera
    gives none.
    """

    state: StationPhase
    lamps: tuple[bool, bool]
    rise_k: float | None
    peak_celsius: float | None
    warm_spot: tuple[int, int] | None
    limits: Limits
    faults: tuple[Fault, ...]
    not_ready: str | None
    refusal: str | None
    run: RunStatus | None
    next_setup: Setup | None
    next_has_photo: bool
    next_photo_sha256: str | None = None
    next_setup_id: str = ""
    setup_revision: int = 0
    recovery: RecoveryStatus | None = None
    plans: dict[str, str]
    default_plan: str
    shape: tuple[int, int]
    unit: str
    simulated: bool
    virtual_button: bool
    station_id: str
    address: str
    data_dir: str
    control_socket: str
