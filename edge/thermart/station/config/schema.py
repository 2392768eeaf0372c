"""The schema of a station's config. Imports no NumPy, because `thermart stop` loads it."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from thermart.domain.methods import DEFAULT_METHODS
from thermart.domain.plan import (
    PLANS,
    BaselineSeconds,
    CoolSeconds,
    HeatSeconds,
    Limits,
    Plan,
    RiseKelvin,
)
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.wire.address import DEFAULT_PORT

_SideLength = Annotated[int, Meta(ge=24, le=1280)]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class CameraConfig(_Table, frozen=True, kw_only=True):
    driver: str
    source: str = ""
    radiometric: bool = True
    file: ReadOptions = ReadOptions()


class LampsConfig(_Table, frozen=True, kw_only=True):
    driver: str
    port: str = ""


class VirtualConfig(_Table, frozen=True, kw_only=True):
    speed: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    rise_k: Annotated[float, Meta(gt=0, le=100)] = 4.0
    height: _SideLength = 240
    width: _SideLength = 320


class PlanConfig(_Table, frozen=True, kw_only=True):
    """The default plan, and overrides of its fields, which also cap the other plans' heat."""

    name: str = "gentle"
    baseline_s: BaselineSeconds | None = None
    heat_s: HeatSeconds | None = None
    rise_k: RiseKelvin | None = None
    cool_s: CoolSeconds | None = None
    lamps: tuple[bool, bool] | None = None


class AnalysisConfig(_Table, frozen=True, kw_only=True):
    methods: tuple[str, ...] | str = DEFAULT_METHODS
    timeout_s: Annotated[float, Meta(ge=1, le=86400)] = 180.0


class ModelsConfig(_Table, frozen=True, kw_only=True):
    cae: str | None = None
    detector: str | None = None
    generator: str | None = None


class ControlConfig(_Table, frozen=True, kw_only=True):
    socket: str | None = None
    group: str | None = None


class NetworkConfig(_Table, frozen=True, kw_only=True):
    """`keys` is the directory that `thermart keys` writes."""

    publish: str = f"tcp://127.0.0.1:{DEFAULT_PORT}"
    keys: str | None = None


class StationPaths(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a config that locates the station's files and its control socket."""

    data_dir: str = "inspections"
    control: ControlConfig = ControlConfig()

    @property
    def private_dir(self) -> Path:
        return Path(self.data_dir, ".station")

    @property
    def control_socket(self) -> Path:
        return Path(self.control.socket or self.private_dir / "control.sock")


class Config(StationPaths, frozen=True, kw_only=True, forbid_unknown_fields=True):
    camera: CameraConfig = CameraConfig(driver="virtual")
    lamps: LampsConfig = LampsConfig(driver="virtual")
    virtual: VirtualConfig = VirtualConfig()
    plan: PlanConfig = PlanConfig()
    analysis: AnalysisConfig = AnalysisConfig()
    models: ModelsConfig = ModelsConfig()
    limits: Limits = Limits()
    network: NetworkConfig = NetworkConfig()

    def resolve_plan(self, name: str | None = None, *, is_open_loop: bool = False) -> Plan:
        """Return the plan `name`, or the default one, with the config's overrides applied.

        `is_open_loop` means that the camera gives no temperatures, which requires `plan.heat_s`.
        """
        name = (name or self.plan.name).strip().lower()
        if name not in PLANS:
            raise ThermartError(f"there is no plan {name!r}; choose from {', '.join(PLANS)}")
        plan = PLANS[name]
        if name == self.plan.name:
            overrides = msgspec.structs.asdict(self.plan).items()
            plan = replace(plan, **{key: value for key, value in overrides if value is not None})
        else:
            plan = replace(
                plan,
                heat_s=min(plan.heat_s, self.plan.heat_s or plan.heat_s),
                rise_k=min(filter(None, (plan.rise_k, self.plan.rise_k)), default=None),
                lamps=self.plan.lamps or plan.lamps,
            )
        if not is_open_loop:
            return plan
        if self.plan.heat_s is None:
            raise ThermartError(
                "this camera gives no temperatures, so only the lamp time protects the painting; "
                "set heat_s under [plan] in the config"
            )
        return replace(plan, rise_k=None)
