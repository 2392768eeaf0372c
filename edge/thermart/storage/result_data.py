"""The automatic result of one analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from thermart.domain.arrays import UInt8Image
from thermart.domain.polygon import Polygon
from thermart.domain.summary import Finding, Summary
from thermart.imaging.polygons import attach_polygons

Maps = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class ResultData:
    """The content of `result.json`, `maps.npz` and `photo.jpg`."""

    summary: Summary
    maps: Maps
    photo: UInt8Image | None = None

    def __post_init__(self) -> None:
        # Earlier releases stored no polygons.
        if any(finding.polygon is None for finding in self.findings):
            findings = attach_polygons(self.findings, np.asarray(self.maps["findings"], np.int32))
            object.__setattr__(self, "summary", replace(self.summary, findings=findings))
        if any(structure.polygon is None for structure in self.summary.structures):
            labels = np.asarray(self.maps["structures"], np.int32)
            structures = attach_polygons(self.summary.structures, labels)
            object.__setattr__(self, "summary", replace(self.summary, structures=structures))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.summary.findings

    @cached_property
    def polygons(self) -> dict[int, Polygon]:
        """The polygon of each finding by its id, and of each structure by its negated id.

        An item whose id is not in its label map is omitted.
        """
        polygons: dict[int, Polygon] = {}
        groups = (1, "findings", self.findings), (-1, "structures", self.summary.structures)
        for sign, name, items in groups:
            labels = set(np.unique(self.maps.get(name, ())).tolist())
            for item in items:
                if item.polygon and item.id in labels:
                    polygons[sign * item.id] = item.polygon
        return polygons
