"""Access to the inspections that the page shows, and routing of edits to their writer."""

import threading
from pathlib import Path
from typing import Protocol

import msgspec

from thermart.domain.listing import Listing
from thermart.errors import ThermartError
from thermart.report.edit_operations import EditRequest, apply_edit_request
from thermart.report.revisions import issue_report
from thermart.station.control.client import ControlClient
from thermart.storage.inspection_directory import InspectionVersion
from thermart.utils.files import is_safe_filename
from thermart.web.station_monitor import StationMonitor
from thermart.wire.client import Client
from thermart.wire.fetching import fetch_inspection


class InspectionStore(Protocol):
    @property
    def editable(self) -> bool: ...
    def list_inspections(self) -> list[Listing]: ...
    def get_directory(self, name: str) -> Path: ...
    def fetch_directory(self, name: str, *, recording: bool = False) -> Path:
        """Return the inspection's directory, after updating it if it is a cached copy."""

    def apply_edit(self, name: str, request: EditRequest) -> None: ...
    def issue_report(self, name: str, expected_version: InspectionVersion) -> Path: ...


class LocalStore:
    """One inspection directory on this machine."""

    NAME = "result"
    editable = True

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def list_inspections(self) -> list[Listing]:
        return []

    def get_directory(self, name: str) -> Path:
        if name != self.NAME:
            raise ThermartError(f"there is no inspection {name!r} here")
        return self._directory

    def fetch_directory(self, name: str, *, recording: bool = False) -> Path:
        return self.get_directory(name)

    def apply_edit(self, name: str, request: EditRequest) -> None:
        apply_edit_request(self.get_directory(name), request)

    def issue_report(self, name: str, expected_version: InspectionVersion) -> Path:
        return issue_report(self.get_directory(name), expected_version=expected_version)


class StationStore:
    """A station's inspections: read directly on its host, or from a read-only cache elsewhere."""

    def __init__(self, client: Client, monitor: StationMonitor, cache_directory: Path) -> None:
        self._client = client
        self._monitor = monitor
        self._cache_directory = cache_directory
        self._fetch_lock = threading.Lock()

    @property
    def editable(self) -> bool:
        return self._monitor.get_control_client() is not None

    def list_inspections(self) -> list[Listing]:
        return self._client.inspections()

    def get_directory(self, name: str) -> Path:
        if not is_safe_filename(name):
            raise ThermartError(f"there is no inspection {name!r} here")
        return (self._get_data_directory() or self._cache_directory) / name

    def fetch_directory(self, name: str, *, recording: bool = False) -> Path:
        if self._get_data_directory() is None:
            with self._fetch_lock:
                fetch_inspection(self._client, name, self._cache_directory, recording=recording)
        return self.get_directory(name)

    def apply_edit(self, name: str, request: EditRequest) -> None:
        self._require_control_client().apply_edit(name, msgspec.to_builtins(request))

    def issue_report(self, name: str, expected_version: InspectionVersion) -> Path:
        return self._require_control_client().issue_report(name, expected_version)

    def _require_control_client(self) -> ControlClient:
        if (control := self._monitor.get_control_client()) is None:
            raise ThermartError("findings are reviewed at the station; from here you can read them")
        return control

    def _get_data_directory(self) -> Path | None:
        state = self._monitor.state
        return Path(state.data_dir) if state and self.editable else None
