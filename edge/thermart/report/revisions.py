"""Saving a result and issuing its reports, each as one transaction.

Every report stays in `reports/`; `report.html` is a copy of the newest.
"""

import hashlib
import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec

from thermart import __version__
from thermart.domain import manifest
from thermart.imaging.codecs import encode_jpeg
from thermart.imaging.photographs import limit_size
from thermart.report import html_report
from thermart.report.findings_csv import encode_findings_csv, encode_structures_csv
from thermart.report.map_files import encode_map_png, encode_map_tiff
from thermart.report.review import Review, build_review
from thermart.storage.checksums import is_intact, read_checksums
from thermart.storage.inspection_directory import (
    ConflictError,
    InspectionDirectory,
    InspectionVersion,
    list_reports,
)
from thermart.storage.replacement import apply_stored_overrides
from thermart.storage.result_data import ResultData
from thermart.storage.transaction import Transaction
from thermart.utils.files import compute_sha256
from thermart.utils.parallel import run_parallel

MAX_STORED_PHOTO_PX = 2400


def save_result(path: Path, result: ResultData, default_fields: Collection[str] = ()) -> Review:
    """Replace the result in the directory `path`, with its map images, table and report.

    `apply_stored_overrides` documents `default_fields`.
    """
    directory = InspectionDirectory(path)
    with directory.open_transaction(create=True) as transaction:
        if default_fields:
            result = apply_stored_overrides(transaction, result, default_fields)
        photo = result.photo
        photo_jpeg = None if photo is None else encode_jpeg(limit_size(photo, MAX_STORED_PHOTO_PX))
        review = build_review(directory.stage_result(transaction, result, photo_jpeg))
        maps, summary = review.build_maps(), review.summary

        def write_images(name: str, png_path: Path, tiff_path: Path) -> None:
            png_path.write_bytes(encode_map_png(name, maps, summary))
            tiff_path.write_bytes(encode_map_tiff(maps[name], summary.input.pitch_mm))

        stage_path = transaction.stage_path
        jobs = [
            partial(
                write_images,
                name,
                stage_path(manifest.get_png_name(name)),
                stage_path(manifest.get_tiff_name(name)),
            )
            for name in maps
        ]
        run_parallel(html_report.load_template, *jobs)
        _stage_report(transaction, review)
    return review


def issue_report(path: Path, *, expected_version: InspectionVersion | None = None) -> Path:
    """Report on the result and the edits in `path`. If neither changed, the last report is kept.

    Raises `ConflictError` if the analysis or the edits differ from `expected_version`.
    """
    directory = InspectionDirectory(path)
    with directory.open_transaction() as transaction:
        snapshot = directory.load_snapshot(transaction)
        if expected_version and tuple(expected_version[:2]) != snapshot.version[:2]:
            raise ConflictError("this inspection has just changed; check it, then issue the report")
        review = build_review(snapshot)
        _stage_changed_images(transaction, review)
        return path / _stage_report(transaction, review)


def _stage_changed_images(transaction: Transaction, review: Review) -> None:
    """Stage the images that the edits change: the label maps, and the scale in each TIFF."""
    maps, checksums = review.build_maps(), read_checksums(transaction)
    images = {
        manifest.get_png_name(name): encode_map_png(name, maps, review.summary)
        for name in ("findings", "structures")
        if name in maps
    }
    for name in filter(str.isidentifier, maps):
        images[manifest.get_tiff_name(name)] = encode_map_tiff(maps[name], review.details.pitch_mm)
    for name, data in images.items():
        if checksums.get(name) != hashlib.sha256(data).hexdigest():
            transaction.write_bytes(name, data)


def _stage_report(transaction: Transaction, review: Review) -> str:
    """Stage the tables and the report, and return the report's name in `reports/`."""
    _stage_if_changed(transaction, manifest.FINDINGS_FILE, encode_findings_csv(review))
    if "structures" in review.snapshot.result.maps:
        _stage_if_changed(transaction, manifest.STRUCTURES_FILE, encode_structures_csv(review))
    names = (manifest.RESULT_FILE, manifest.MAPS_FILE, manifest.PHOTO_FILE)
    hashes = {
        name: compute_sha256(transaction.get_path(name))
        for name in filter(transaction.exists, names)
    }
    edits = review.snapshot.edits
    content = [hashes, review.details, review.items, edits.photo, review.has_photo, __version__]
    fingerprint = hashlib.sha256(msgspec.json.encode(content)).hexdigest()
    checksums = read_checksums(transaction)
    _archive_untracked_report(transaction, checksums)
    # The number of a missing report is not used again.
    listed_numbers = filter(None, map(manifest.parse_report_number, checksums))
    number = max([*list_reports(transaction), *listed_numbers], default=0)
    name = manifest.get_report_name(number)
    html = transaction.read_bytes(name) if is_intact(transaction, name, checksums) else b""
    if fingerprint.encode() not in html:
        revision = html_report.ReportRevision(
            number + 1, datetime.now(UTC).isoformat(), fingerprint
        )
        html = html_report.render_report(review, hashes, revision).encode()
        name = manifest.get_report_name(number + 1)
        transaction.write_bytes(name, html)
    _stage_if_changed(transaction, manifest.REPORT_FILE, html)
    return name


def _stage_if_changed(transaction: Transaction, name: str, data: bytes) -> None:
    """Without changes nothing is written, so that issuing then works on read-only media."""
    is_listed = read_checksums(transaction).get(name) == hashlib.sha256(data).hexdigest()
    if not (is_listed and transaction.exists(name) and transaction.read_bytes(name) == data):
        transaction.write_bytes(name, data)


def _archive_untracked_report(transaction: Transaction, checksums: dict[str, str]) -> None:
    """Keep a `report.html` that has no copy in `reports/`, before it is replaced."""
    html = transaction.exists(manifest.REPORT_FILE) and transaction.read_bytes(manifest.REPORT_FILE)
    if not html:
        return
    names = [*reversed(list_reports(transaction).values())]
    names += transaction.glob(manifest.UNTRACKED_REPORT_PATTERN)
    if any(transaction.read_bytes(name) == html for name in names):
        return
    sha256 = hashlib.sha256(html).hexdigest()
    name = manifest.get_untracked_report_name(sha256)
    if match := re.search(rb'name="thermart-report" content="([0-9]{1,9}) ', html):
        original_name = manifest.get_report_name(int(match[1]))
        if not transaction.exists(original_name) and checksums.get(original_name, sha256) == sha256:
            name = original_name
    transaction.write_bytes(name, html)
