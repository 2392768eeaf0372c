"""The set-up and plan of one run, validated against the station's config and rig."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import msgspec
from msgspec.structs import replace

from thermart.domain.arrays import UInt8Image
from thermart.domain.inspection import Inspection, RecordedLimits, Region, Setup
from thermart.domain.plan import Plan
from thermart.domain.support import validate_support
from thermart.domain.units import validate_pitch_mm
from thermart.errors import ThermartError
from thermart.station.config.schema import Config
from thermart.station.devices import Rig
from thermart.storage.repository import generate_inspection_id

_MAX_NAME_LENGTH = 500
_MIN_REGION_SIDE = 16


@dataclass(frozen=True)
class RunRequest:
    setup: Setup
    plan: Plan
    photo: UInt8Image | None = None

    @classmethod
    def from_setup(
        cls, config: Config, rig: Rig, setup: Setup, photo: UInt8Image | None = None
    ) -> Self:
        """Validate `setup` and resolve its plan, or raise `ThermartError`."""
        names = {"object": setup.object, "inventory": setup.inventory, "operator": setup.operator}
        for field_name, name in names.items():
            if len(name) > _MAX_NAME_LENGTH:
                raise ThermartError(
                    f"the {field_name} is longer than {_MAX_NAME_LENGTH} characters: "
                    f"it has {len(name)}"
                )
        validate_pitch_mm(setup.pitch_mm)
        validate_support(setup.support)
        if setup.region:
            _validate_region(setup.region, rig.camera.info.shape)
        plan = config.resolve_plan(setup.plan, is_open_loop=rig.source.is_open_loop)
        return cls(setup, rig.source.adapt_plan(plan), photo)

    def create_inspection(self, config: Config, rig: Rig) -> Inspection:
        """Return the metadata of a run that starts now."""
        started = datetime.now(UTC)
        pitch_mm = self.setup.pitch_mm or rig.pitch_mm
        return Inspection(
            id=generate_inspection_id(started),
            started_utc=started.isoformat(timespec="seconds"),
            setup=replace(self.setup, plan=self.plan.name, pitch_mm=pitch_mm),
            plan=rig.source.describe_plan(self.plan),
            limits=msgspec.convert(config.limits, RecordedLimits, from_attributes=True),
            rig=rig.describe(),
            simulated=rig.simulated,
        )


def _validate_region(region: Region, shape: tuple[int, int]) -> None:
    if min(region.height, region.width) < _MIN_REGION_SIDE:
        raise ThermartError(
            f"a region needs at least {_MIN_REGION_SIDE} pixels each way, but this one is "
            f"{region.height} high and {region.width} wide"
        )
    region.validate_bounds(shape)
