"""The station of `thermart demo`: the real one, on virtual devices and a fast clock."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import override

import zmq
from msgspec.structs import replace

from thermart.domain.inspection import Setup
from thermart.domain.manifest import RECORDING_FILE, RESULT_FILE
from thermart.domain.methods import CPCT, GPCT, PCT, SPCT
from thermart.domain.plan import PLANS
from thermart.errors import ThermartError
from thermart.recordings.loader import load
from thermart.recordings.options import ReadOptions
from thermart.station.app import Station
from thermart.station.config import schema
from thermart.storage.repository import InspectionRepository
from thermart.utils.temporary_files import create_temporary_directory
from thermart.utils.text import replace_surrogates

# A run's real duration: long enough for a subscriber to connect, or for a person to watch.
_HEADLESS_DURATION_S, _INTERACTIVE_DURATION_S = 7.0, 28.0


class _DemoRepository(InspectionRepository):
    """The data directory is temporary, so it holds only symlinks to the inspections."""

    def __init__(self, data_directory: Path, output_directory: Path | None) -> None:
        super().__init__(data_directory)
        self._output_directory = output_directory
        self._first_id: str | None = None

    @override
    def get_path(self, inspection_id: str) -> Path:
        self._first_id = self._first_id or inspection_id
        if self._output_directory is None:
            return Path("inspections", inspection_id).absolute()
        if inspection_id == self._first_id:
            return self._output_directory
        return self._output_directory / inspection_id

    @override
    def create_directory(self, inspection_id: str) -> None:
        directory, symlink = self.get_path(inspection_id), self.data_directory / inspection_id
        directory.mkdir(parents=True, exist_ok=True)
        symlink.unlink(missing_ok=True)
        symlink.symlink_to(directory)


@contextmanager
def open_demo_station(
    output_directory: Path | None, replay_path: Path | None, options: ReadOptions, *, headless: bool
) -> Iterator[Station]:
    """Open a station with a pending set-up, at the default address if that is free."""
    if output_directory and any(
        (output_directory / name).exists() for name in (RECORDING_FILE, RESULT_FILE)
    ):
        raise ThermartError(
            f"{output_directory} already holds an inspection, which is never overwritten"
        )
    duration_s = _HEADLESS_DURATION_S if headless else _INTERACTIVE_DURATION_S
    config = _build_config(replay_path, options, duration_s)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        output_directory = output_directory.absolute()
    with ExitStack() as stack:
        data_directory = stack.enter_context(create_temporary_directory())
        config = replace(config, data_dir=str(data_directory))
        repository = _DemoRepository(data_directory, output_directory)
        try:
            station = stack.enter_context(Station(config, repository=repository))
        except ThermartError as error:
            if not isinstance(error.__cause__, zmq.ZMQError):
                raise
            config = replace(config, network=schema.NetworkConfig(publish="tcp://127.0.0.1:0"))
            station = stack.enter_context(Station(config, repository=repository))
        object_name = replace_surrogates(replay_path.name) if replay_path else "Demo painting"
        station.prepare_setup(Setup(object=object_name))
        yield station


def _build_config(
    replay_path: Path | None, options: ReadOptions, duration_s: float
) -> schema.Config:
    if replay_path is None:
        from thermart.models.generator import DEMO_GENERATOR

        plan = PLANS["paper"]
        return schema.Config(
            plan=schema.PlanConfig(name=plan.name),
            virtual=schema.VirtualConfig(speed=plan.duration_s / duration_s),
            analysis=schema.AnalysisConfig(methods=(PCT.name, CPCT.name, SPCT.name, GPCT.name)),
            models=schema.ModelsConfig(generator=str(DEMO_GENERATOR)),
        )
    times_s = load(replay_path, options).times_s
    return schema.Config(
        camera=schema.CameraConfig(driver="replay", source=str(replay_path), file=options),
        virtual=schema.VirtualConfig(speed=max(float(times_s[-1] - times_s[0]) / duration_s, 1.0)),
    )
