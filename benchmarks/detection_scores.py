"""The measures that `detection.py` collects and prints."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from thermart.analysis import metrics
from thermart_hardware.virtual.scene.structure import StructureLabel

LARGE_FRACTION_RANGE = (0.1, 0.65)
SCORED_STRUCTURES = (StructureLabel.FILL, StructureLabel.NAIL, StructureLabel.KNOT)


def compute_mean_best_snr(maps, method_name: str, labels) -> float:
    """Return the mean over defects of the best SNR among a method's maps."""
    names = method_name, f"{method_name}_standardized"
    stack = np.concatenate([maps[name] for name in names if name in maps])
    return float(metrics.compute_best_snr(stack, labels).mean())


def format_count(flags) -> str:
    return f"{sum(flags)}/{len(flags)}" + (f" ({np.mean(flags):.0%})" if len(flags) else "")


def format_ranges(name: str, rows: list[tuple[float, float, float]]) -> str:
    """`rows` are (true, low, high). A range that was withheld is NaN, and counts as a miss."""
    true, low, high = np.array(rows).T
    factors = (high / np.maximum(low, 1e-3))[np.isfinite(low)]
    text = f"{name} range holds the truth {format_count((low <= true) & (true <= high))}"
    if len(factors):
        text += f"; ends a factor {np.median(factors):.1f} apart, at most {factors.max():.1f}"
    return f"{text}; {len(rows) - len(factors)} withheld"


@dataclass
class Scores:
    """Lists with one entry per recording, defect or structure."""

    latency_s: list[float] = field(default_factory=list)
    precision: list[float] = field(default_factory=list)
    found: list[bool] = field(default_factory=list)
    false_counts: list[int] = field(default_factory=list)
    visible: list[float] = field(default_factory=list)
    large_iou: list[float] = field(default_factory=list)
    depths: list[tuple[float, float, float]] = field(default_factory=list)
    gaps: list[tuple[float, float, float]] = field(default_factory=list)
    listed: list[bool] = field(default_factory=list)
    classified: list[bool] = field(default_factory=list)
    right_support: list[bool] = field(default_factory=list)
    found_within_reach: list[bool] = field(default_factory=list)
    found_beyond_reach: list[bool] = field(default_factory=list)
    slice_gain: list[float] = field(default_factory=list)
    cpct_gain: list[float] = field(default_factory=list)

    def extend(self, other: Scores) -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    def add_result(self, result, truth: dict, pitch_mm: float) -> None:
        """Score `result` against the arrays of a .truth.npz; gilded pixels hold no defect."""
        maps, summary = result.maps, result.summary
        gilded = truth.get("gilded", np.zeros(truth["labels"].shape, bool))
        structures = truth.get("structures", np.zeros(gilded.shape, np.uint8))
        self.false_counts.append(
            len(metrics.match_findings(maps["findings"], truth["labels"]).false)
        )
        self.visible.append(
            maps["visible"][~gilded & (structures != StructureLabel.SURROUND)].mean()
        )
        if "support" in truth:
            self.right_support.append(summary.support == truth["support"])
        self._add_structures(result, structures * ~gilded)
        if not (labels := truth["labels"] * ~gilded).any():
            return
        self.precision.append(metrics.compute_average_precision(maps["defects"], labels))
        self._add_defects(result, truth, labels, pitch_mm)
        min_fraction, max_fraction = LARGE_FRACTION_RANGE
        if min_fraction <= np.bincount(labels.ravel())[1:].max() / labels.size <= max_fraction:
            self.large_iou.append(metrics.compute_iou(maps["findings"], labels))
        pct_snr = compute_mean_best_snr(maps, "pct", labels)
        for name, gains in ("slices", self.slice_gain), ("cpct", self.cpct_gain):
            if name in maps:
                gains.append(compute_mean_best_snr(maps, name, labels) / pct_snr)

    def _add_defects(self, result, truth: dict, labels, pitch_mm: float) -> None:
        found_ids = metrics.match_findings(result.maps["findings"], labels).found
        findings, reach = {one.id: one for one in result.findings}, result.summary.reach
        for label in metrics.get_defect_ids(labels):
            finding = findings.get(found_ids.get(label))
            self.found.append(finding is not None)
            depth_mm = truth["depth_mm"][label - 1]
            if finding:
                self.depths.append((depth_mm, *(finding.depth_mm or (np.nan, np.nan))))
            if "gap_mm" not in truth:
                continue
            gap_mm = truth["gap_mm"][label - 1]
            if finding:
                self.gaps.append((gap_mm, *(finding.gap_mm or (np.nan, np.nan))))
            if reach.gap_mm is not None and gap_mm >= reach.gap_mm:
                diameter_mm = 2 * pitch_mm * np.sqrt(np.sum(labels == label) / np.pi)
                is_within = any(
                    depth_mm <= limit.depth_mm and diameter_mm >= limit.diameter_mm
                    for limit in reach.limits or ()
                )
                flags = self.found_within_reach if is_within else self.found_beyond_reach
                flags.append(finding is not None)

    def _add_structures(self, result, structures) -> None:
        """A true structure is listed if reported fills, nails or knots cover half of it."""
        reported = result.maps.get("structures", np.zeros(structures.shape, int))
        masks = {
            label: np.isin(
                reported,
                [one.id for one in result.summary.structures if one.kind == label.name.lower()],
            )
            for label in SCORED_STRUCTURES
        }
        listed = np.any(list(masks.values()), axis=0)
        for label, mask in masks.items():
            components, count = ndimage.label(structures == label, np.ones((3, 3)))
            for index in range(1, count + 1):
                self.listed.append(listed[components == index].mean() >= 0.5)
                self.classified.append(mask[components == index].mean() >= 0.5)

    def format_lines(self) -> Iterator[str]:
        view_count = len(self.false_counts)
        if self.precision:
            yield (
                f"average precision {np.mean(self.precision):.3f} (min {min(self.precision):.3f}); "
                f"found {format_count(self.found)}"
            )
        yield (
            f"{sum(self.false_counts)} false findings in {view_count} views "
            f"({np.mean(self.false_counts):.2f} each); {np.mean(self.visible):.1%} of the paint "
            f"visible; result at most {max(self.latency_s):.2f} s after the last frame"
        )
        if self.large_iou:
            yield (
                f"intersection over union of {len(self.large_iou)} large detachments "
                f"{np.mean(self.large_iou):.2f} (min {min(self.large_iou):.2f})"
            )
        if self.right_support:
            yield f"support inferred correctly {format_count(self.right_support)}"
        for name, rows in ("depth", self.depths), ("gap", self.gaps):
            if rows:
                yield format_ranges(name, rows)
        if self.listed:
            yield (
                f"fills, nails and knots listed {format_count(self.listed)}, "
                f"as the right kind {format_count(self.classified)}"
            )
        if self.found_within_reach or self.found_beyond_reach:
            yield (
                f"of gaps as thick as the reach's, found {format_count(self.found_within_reach)} "
                f"within it and {format_count(self.found_beyond_reach)} beyond it"
            )
        gains = {"best slice": self.slice_gain, "CPCT": self.cpct_gain}
        if texts := [f"{name} {np.mean(values):.2f}" for name, values in gains.items() if values]:
            yield f"SNR over the best PCT component's: {', '.join(texts)}"
