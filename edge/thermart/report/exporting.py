"""Exporting a reviewed result for other programs."""

from pathlib import Path

from thermart.domain.manifest import FINDINGS_FILE, STRUCTURES_FILE, get_tiff_name
from thermart.errors import ThermartError
from thermart.recordings.writers import validate_output_path
from thermart.report.findings_csv import encode_findings_csv, encode_structures_csv
from thermart.report.map_files import encode_map_tiff
from thermart.report.review import build_review
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.utils.files import write_atomically


def export_result(source: Path, target: Path, *, replace: bool = False) -> list[Path]:
    """Write the findings to a `.csv` file, or both tables and each map as a TIFF to a directory."""
    review = build_review(InspectionDirectory(source).read_snapshot())
    is_table = target.suffix.lower() == ".csv"
    table_path = target if is_table else target / FINDINGS_FILE
    if table_path.name == FINDINGS_FILE and InspectionDirectory(table_path.parent).has_result():
        raise ThermartError(
            f"{table_path.parent} holds a result, whose files `thermart report` updates; "
            "export to another directory"
        )
    contents = {}
    if not is_table:
        target.mkdir(parents=True, exist_ok=True)
        for name, values in review.build_maps().items():
            # The names come from a file, and must not lead out of the directory.
            path = target / get_tiff_name(name.replace("/", "_"))
            contents[path] = encode_map_tiff(values, review.details.pitch_mm)
        if review.structures or "structures" in review.snapshot.result.maps:
            contents[target / STRUCTURES_FILE] = encode_structures_csv(review)
    contents[table_path] = encode_findings_csv(review)
    for path in contents:
        validate_output_path(path, replace=replace)
    for path, data in contents.items():
        with write_atomically(path, replace=replace) as temporary_path:
            temporary_path.write_bytes(data)
    return list(contents)
