"""The routes of a finished inspection: its maps, curves, edits and reports.

Each JSON response is built from one snapshot and carries its analysis token as `analysis`, so that
a page never combines data of two analyses.
"""

import hashlib
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount

from thermart.domain.manifest import FINDINGS_FILE, STRUCTURES_FILE
from thermart.domain.methods import get_map_label
from thermart.errors import ThermartError
from thermart.imaging import overlays
from thermart.imaging.codecs import encode_jpeg, encode_png_data_uri
from thermart.imaging.colormaps import (
    apply_colormap,
    choose_map_scale,
    compute_robust_range,
    get_scale_name,
)
from thermart.report import formatting
from thermart.report.edit_operations import EditRequest, get_source_key
from thermart.report.findings_csv import encode_findings_csv, encode_structures_csv
from thermart.report.review import build_review
from thermart.storage.edits import Edits
from thermart.storage.inspection_directory import (
    InspectionDirectory,
    InspectionSnapshot,
    InspectionVersion,
)
from thermart.web.inspection_store import InspectionStore
from thermart.web.playback import QUANTITIES, PlaybackData, Quantity
from thermart.web.routing import create_get_route, create_post_route, encode_legend

# A report's own styles are inline. No script in a file of the inspection directory may run.
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_CONCURRENT_POLLS = 4

_Json = dict[str, Any]


class IssueRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The analysis token and the revision of the edits that the page shows."""

    analysis: str
    revision: int


class ReviewRoutes:
    def __init__(self, store: InspectionStore) -> None:
        self._store = store
        # Each instance caches its decoded result.
        self._get_directory = lru_cache(2)(InspectionDirectory)
        self._cached_playback: tuple[tuple[Path, str], PlaybackData] | None = None
        self._playback_lock = threading.Lock()
        self._poll_semaphore = threading.Semaphore(_MAX_CONCURRENT_POLLS)

    def create_routes(self) -> list[BaseRoute]:
        inspection_routes = [
            create_get_route("/version", self.get_version),
            create_get_route("/review", self.get_review),
            create_get_route("/layers", self.get_layers),
            create_get_route("/map/{method}/{index:int}", self.get_map),
            create_get_route("/playback", self.get_playback),
            create_get_route("/frame/{quantity}/{index:int}", self.get_frame),
            create_get_route("/curve/{row:int}/{column:int}", self.get_curve),
            create_get_route("/report/{number:int}", self.get_report),
            create_get_route(f"/{FINDINGS_FILE}", self.get_findings_csv),
            create_get_route(f"/{STRUCTURES_FILE}", self.get_structures_csv),
            create_post_route("/edits", self.apply_edit, EditRequest),
            create_post_route("/report", self.issue_report, IssueRequest),
        ]
        return [
            create_get_route("/inspections", self._store.list_inspections),
            Mount("/inspections/{name}", routes=inspection_routes),
        ]

    def get_version(self, name: str) -> _Json:
        # Polls that wait behind a long download must not use up the threads that a stop needs.
        if not self._poll_semaphore.acquire(blocking=False):
            raise ThermartError("Thermart is busy; try again")
        try:
            self._store.fetch_directory(name)
            return _encode_version(self._open_directory(name).read_version())
        finally:
            self._poll_semaphore.release()

    def get_review(self, name: str) -> _Json:
        self._store.fetch_directory(name)
        snapshot = self._read_snapshot(name)
        review = build_review(snapshot)
        summary, maps = review.summary, snapshot.result.maps
        return _encode_version(snapshot.version) | {
            "source_key": get_source_key(snapshot),
            "summary": summary,
            "details": review.details,
            "editable": self._store.editable,
            "inspected": summary.inspection
            and formatting.format_date(summary.inspection.started_utc),
            "items": [formatting.encode_reviewed_finding(review, item) for item in review.items],
            "headline": formatting.format_headline(review),
            "kind_labels": formatting.KIND_LABELS,
            "support": formatting.describe_support(summary),
            "slice_labels": formatting.format_slice_labels(review),
            "contrast_caption": formatting.describe_contrast(review),
            "reach_table": formatting.format_reach_table(summary.reach),
            "notices": [
                *filter(None, [formatting.describe_incomplete_run(summary)]),
                *snapshot.notices,
            ],
            "coverage": formatting.describe_coverage(summary),
            "scale_bar": formatting.compute_scale_bar(summary.input.width, review.details.pitch_mm),
            "photo_id": _compute_photo_id(snapshot.edits),
            "has_photo": review.has_photo,
            "has_edited_photo": snapshot.edits.photo is not None,
            "has_recorded_photo": snapshot.result.photo is not None,
            "methods": {
                key: {"label": get_map_label(key), "map_count": len(planes)}
                for key, planes in maps.items()
                if planes.ndim == 3 and key != "slices"
            },
        }

    def get_layers(self, name: str) -> _Json:
        snapshot = self._read_snapshot(name)
        result, defects = snapshot.result, snapshot.result.maps["defects"]
        return _encode_version(snapshot.version) | {
            "photo_id": _compute_photo_id(snapshot.edits),
            "background": encode_jpeg(build_review(snapshot).render_background()),
            "infrared": encode_png_data_uri(overlays.render_infrared(result.maps)),
            "hatching": encode_png_data_uri(
                overlays.render_hatching(result.maps["visible"].astype(bool))
            ),
            "defect_overlay": {
                "image": encode_png_data_uri(overlays.render_defect_overlay(defects)),
                "legend": encode_legend(*choose_map_scale("defects", defects), ""),
            },
        }

    def get_map(self, name: str, method: str, index: int) -> _Json:
        snapshot = self._read_snapshot(name)
        maps = snapshot.result.maps
        planes = maps[method].reshape(-1, *maps["defects"].shape) if method in maps else ()
        if index >= len(planes):
            raise ThermartError(f"this result has no map {index} of method {method!r}")
        scale_name = get_scale_name(method, maps)
        scale = choose_map_scale(scale_name, planes[index])
        unit = "standard deviations" if scale_name == "slices" else "relative"
        return _encode_version(snapshot.version) | {
            "image": encode_png_data_uri(apply_colormap(planes[index], *scale)),
            "legend": encode_legend(*scale, unit),
        }

    def get_playback(self, name: str) -> _Json:
        self._store.fetch_directory(name, recording=True)
        snapshot, playback = self._load_playback(name)
        initial_quantity, initial_index = playback.select_initial_frame()
        return _encode_version(snapshot.version) | {
            "times_s": playback.times_s.tolist(),
            "phases": playback.phases,
            "unit": playback.get_unit("difference"),
            "timed": playback.timed,
            "titles": {quantity: playback.get_title(quantity) for quantity in QUANTITIES},
            "initial_quantity": initial_quantity,
            "initial_index": initial_index,
        }

    def get_frame(self, name: str, quantity: Quantity, index: int) -> _Json:
        snapshot, playback = self._load_playback(name)
        if quantity not in QUANTITIES or index >= len(playback.frames):
            raise ThermartError(f"the recording has no frame {index} of quantity {quantity!r}")
        frame = playback.get_frame(quantity, index)
        limits = compute_robust_range(frame)
        return _encode_version(snapshot.version) | {
            "image": encode_png_data_uri(apply_colormap(frame, "inferno", limits)),
            "legend": encode_legend("inferno", limits, playback.get_unit(quantity)),
        }

    def get_curve(self, name: str, row: int, column: int) -> _Json:
        snapshot, playback = self._load_playback(name)
        maps = snapshot.result.maps
        if row >= playback.frames.shape[1] or column >= playback.frames.shape[2]:
            raise ThermartError(f"row {row}, column {column} is outside the view")
        reference_pixel = playback.find_reference_pixel((row, column), maps)
        return _encode_version(snapshot.version) | {
            "probe_curve": playback.compute_curve((row, column)),
            "is_visible": bool(maps["visible"][row, column]),
            "reference_pixel": reference_pixel,
            "reference_curve": reference_pixel and playback.compute_curve(reference_pixel),
        }

    def apply_edit(self, request: EditRequest, name: str) -> _Json:
        self._store.apply_edit(name, request)
        return self.get_review(name)

    def issue_report(self, request: IssueRequest, name: str) -> _Json:
        self._store.issue_report(name, InspectionVersion(request.analysis, request.revision, ()))
        return self.get_review(name)

    def get_report(self, name: str, number: int) -> Response:
        if (path := self._open_directory(name).list_reports().get(number)) is None:
            raise ThermartError(f"there is no report {number}")
        return FileResponse(path, headers={"Content-Security-Policy": _REPORT_POLICY})

    def get_findings_csv(self, name: str) -> Response:
        table = encode_findings_csv(build_review(self._read_snapshot(name)))
        return Response(table, media_type="text/csv")

    def get_structures_csv(self, name: str) -> Response:
        table = encode_structures_csv(build_review(self._read_snapshot(name)))
        return Response(table, media_type="text/csv")

    def _open_directory(self, name: str) -> InspectionDirectory:
        directory = self._get_directory(self._store.get_directory(name))
        if not directory.has_result():
            raise ThermartError("this inspection has no result")
        return directory

    def _read_snapshot(self, name: str) -> InspectionSnapshot:
        return self._open_directory(name).read_snapshot()

    def _load_playback(self, name: str) -> tuple[InspectionSnapshot, PlaybackData]:
        snapshot, path = self._read_snapshot(name), self._store.get_directory(name)
        key = path, snapshot.version.analysis_token
        with self._playback_lock:
            if self._cached_playback is None or self._cached_playback[0] != key:
                self._cached_playback = (
                    key,
                    PlaybackData.load_recording(path, snapshot.result.summary),
                )
            return snapshot, self._cached_playback[1]


def _encode_version(version: InspectionVersion) -> _Json:
    token, revision, report_numbers = version
    return {"analysis": token, "revision": revision, "reports": report_numbers}


def _compute_photo_id(edits: Edits) -> str:
    """Within one analysis, this changes whenever the background image does."""
    return f"{edits.photo_removed} {hashlib.sha256(edits.photo or b'').hexdigest()[:16]}"
