"""The set-up of the next press of the button, kept in `.station/setup.json` across restarts.

A run claims the pending set-up when it starts. If the run is cancelled before heating, the set-up
becomes pending again; otherwise it is discarded. A change that was sent for the set-up before the
press, and arrives after it, is a correction to that run.
"""

import hashlib
import logging
import math
import secrets
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from thermart.domain.arrays import UInt8Image
from thermart.domain.inspection import Setup
from thermart.domain.plan import PLANS, Plan
from thermart.errors import ThermartError
from thermart.imaging.photographs import decode_photo
from thermart.station.config.schema import Config
from thermart.station.control.client import SetupChanges
from thermart.station.devices import Rig
from thermart.station.processing.run_request import RunRequest
from thermart.utils.files import write_atomically
from thermart.utils.serialization import decode_versioned

FORMAT_VERSION = 1
SETUP_FILE = "setup.json"
_NAME_FIELDS = ("object", "inventory")
_MILDEST_PLAN = min(PLANS.values(), key=lambda plan: plan.rise_k or math.inf).name

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SetupPhoto:
    """A photograph of the camera's view: the file as it was sent, and its pixels."""

    data: bytes
    sha256: str
    pixels: UInt8Image

    @classmethod
    def decode(cls, data: bytes) -> SetupPhoto:
        return cls(data, hashlib.sha256(data).hexdigest(), decode_photo(data))


@dataclass(frozen=True)
class SetupDraft:
    """`id` stays the same from the first change until a run has used the set-up.

    `is_skipped` is true if another object was inspected since the last change.
    """

    setup: Setup = field(default_factory=Setup)
    photo: SetupPhoto | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    is_skipped: bool = False

    @property
    def is_empty(self) -> bool:
        return self.setup == Setup() and self.photo is None


@dataclass(frozen=True)
class SetupClaim:
    """The set-up of a run in progress. `corrected_fields` changed after the run had started."""

    inspection_id: str
    draft: SetupDraft
    corrected_fields: frozenset[str] = frozenset()

    def get_corrected_details(self) -> dict[str, Any]:
        """The corrected names and scale. A run's plan, region and support cannot be corrected."""
        keys = self.corrected_fields - {"plan", "region", "support", "photo"}
        return {key: getattr(self.draft.setup, key) for key in keys}


class _StoredDraft(msgspec.Struct):
    id: str
    setup: Setup
    photo_sha256: str | None
    is_skipped: bool = False


class _StoredClaim(msgspec.Struct):
    inspection_id: str
    draft: _StoredDraft
    corrected_fields: frozenset[str]


class _StoredSetups(msgspec.Struct):
    format_version: int
    shape: tuple[int, int]
    pending: _StoredDraft
    claim: _StoredClaim | None


class SetupStore:
    """Only the constructor and `save` use the disk, so the control loop may call all the rest.

    `revision` increases with each change.
    """

    def __init__(self, config: Config, rig: Rig) -> None:
        self._config, self._rig = config, rig
        self._directory = config.private_dir
        self._state_lock, self._file_lock = threading.Lock(), threading.Lock()
        self.pending = SetupDraft()
        self.claim: SetupClaim | None = None
        self.revision = self._saved_revision = 0
        try:
            self._load_from_disk()
        except FileNotFoundError:
            pass
        except (OSError, ValueError, ThermartError) as error:
            # The lost set-up may have requested less heat than the config's plan.
            self.pending = SetupDraft(Setup(plan=_MILDEST_PLAN))
            log.warning("cannot restore %s (%s); the plan is %s", SETUP_FILE, error, _MILDEST_PLAN)

    def build_request(self, draft: SetupDraft) -> RunRequest:
        """Validate `draft` against this station."""
        return RunRequest.from_setup(
            self._config, self._rig, draft.setup, draft.photo.pixels if draft.photo else None
        )

    def merge_options(self, options: Setup) -> SetupDraft | None:
        """The pending set-up overridden by those of `inspect`, or None if they name another object.

        Without a plan in `options`, the pending plan applies only if it is milder than the default.
        A skipped set-up applies only if `options` name its object, and then without its geometry.
        """
        pending = self.pending
        names = ((getattr(options, key), getattr(pending.setup, key)) for key in _NAME_FIELDS)
        if any(requested and requested != stored for requested, stored in names):
            return None
        if pending.is_skipped:
            if not (options.object or options.inventory):
                return None
            # The camera has viewed another object since the region, scale and photograph were set.
            setup = msgspec.structs.replace(pending.setup, region=None, pitch_mm=None)
            pending = replace(pending, setup=setup, photo=None)
        overrides = {key: value for key, value in msgspec.structs.asdict(options).items() if value}
        if not _is_milder(self.build_request(pending).plan, self.build_request(SetupDraft()).plan):
            overrides.setdefault("plan", None)
        return replace(pending, setup=msgspec.structs.replace(pending.setup, **overrides))

    def update(self, changes: SetupChanges, photo: SetupPhoto | None, setup_id: str | None) -> None:
        """Change the claimed set-up if it has `setup_id`, or else the pending one."""
        values: dict[str, Any] = {
            key: value
            for key, value in msgspec.structs.asdict(changes).items()
            if value is not UNSET
        }
        fields = frozenset(values)
        values.pop("photo", None)
        with self._state_lock:
            claim = self.claim if self.claim and self.claim.draft.id == setup_id else None
            draft = claim.draft if claim else self.pending
            draft = SetupDraft(
                msgspec.structs.replace(draft.setup, **values),
                photo if "photo" in fields else draft.photo,
                draft.id,
            )
            self.build_request(draft)
            if claim:
                self.claim = SetupClaim(claim.inspection_id, draft, claim.corrected_fields | fields)
            else:
                self.pending = draft
            self.revision += 1

    def skip_pending(self) -> None:
        """Record that a run started without the pending set-up."""
        with self._state_lock:
            self.pending = replace(self.pending, is_skipped=not self.pending.is_empty)
            self.revision += 1

    def claim_pending(self, inspection_id: str) -> None:
        with self._state_lock:
            self.claim, self.pending = SetupClaim(inspection_id, self.pending), SetupDraft()
            self.revision += 1

    def release_claim(self, inspection_id: str, *, restore: bool) -> SetupClaim | None:
        """End that inspection's claim. `restore` makes it pending, unless a newer set-up is."""
        with self._state_lock:
            claim = self.claim
            if claim is None or claim.inspection_id != inspection_id:
                return None
            if restore and self.pending.is_empty:
                self.pending = claim.draft
            self.claim = None
            self.revision += 1
            return claim

    def save(self) -> None:
        """Write the current state to the disk, unless it is there already."""
        with self._file_lock:
            with self._state_lock:
                pending, claim, revision = self.pending, self.claim, self.revision
            if revision == self._saved_revision:
                return
            photos = [pending.photo, claim.draft.photo if claim else None]
            files = {self._get_photo_path(photo.sha256): photo.data for photo in photos if photo}
            document = _StoredSetups(
                FORMAT_VERSION,
                self._rig.camera.info.shape,
                _encode_draft(pending),
                _StoredClaim(
                    claim.inspection_id, _encode_draft(claim.draft), claim.corrected_fields
                )
                if claim
                else None,
            )
            for path, data in files.items():
                if not path.exists():
                    _write_file(path, data)
            _write_file(self._directory / SETUP_FILE, msgspec.json.encode(document))
            self._saved_revision = revision
            for path in set(self._directory.glob(self._get_photo_path("*").name)) - files.keys():
                path.unlink()

    def _load_from_disk(self) -> None:
        data = (self._directory / SETUP_FILE).read_bytes()
        document = decode_versioned(
            data, _StoredSetups, max_version=FORMAT_VERSION, name=SETUP_FILE
        )
        self.pending = self._decode_draft(document.pending, document.shape)
        if claim := document.claim:
            draft = self._decode_draft(claim.draft, document.shape)
            self.claim = SetupClaim(claim.inspection_id, draft, claim.corrected_fields)

    def _decode_draft(self, stored: _StoredDraft, shape: tuple[int, int]) -> SetupDraft:
        draft = SetupDraft(stored.setup, None, stored.id, stored.is_skipped)
        if shape != self._rig.camera.info.shape:
            # The region, scale and photograph describe another camera's view.
            setup = msgspec.structs.replace(stored.setup, region=None, pitch_mm=None)
            draft = replace(draft, setup=setup)
        elif stored.photo_sha256:
            path = self._get_photo_path(stored.photo_sha256)
            try:
                draft = replace(draft, photo=SetupPhoto.decode(path.read_bytes()))
            except (OSError, ThermartError) as error:
                log.warning("cannot restore the set-up's photograph %s: %s", path, error)
        self.build_request(draft)
        return draft

    def _get_photo_path(self, sha256: str) -> Path:
        return self._directory / f"setup-photo-{sha256}"


def _is_milder(plan: Plan, other: Plan) -> bool:
    rise_k, other_rise_k = plan.rise_k or math.inf, other.rise_k or math.inf
    return plan.heat_s <= other.heat_s and rise_k <= other_rise_k


def _encode_draft(draft: SetupDraft) -> _StoredDraft:
    photo_sha256 = draft.photo.sha256 if draft.photo else None
    return _StoredDraft(draft.id, draft.setup, photo_sha256, draft.is_skipped)


def _write_file(path: Path, data: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)
