"""The table of analysis methods. Imports no NumPy, because `thermart status` loads it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from thermart.errors import ThermartError


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    """What the rest of the program must know about a method; `pipeline.methods` implements it.

    Attributes
    ----------
    name : str
        Used in options, in the config and as the key of the method's main map.
    label : str
        The title that a conservator sees.
    extra_map_labels : tuple of (str, str)
        The name and the label of each further map that the method writes.
    model_kind : str or None
        The kind of model file that the method runs.
    uses_generated_frames : bool
        Whether the maps include frames from a generator, and so are not evidence.
    is_default : bool
        Whether the method runs when none is named.
    """

    name: str
    label: str
    extra_map_labels: tuple[tuple[str, str], ...] = ()
    model_kind: Literal["cae", "generator"] | None = None
    uses_generated_frames: bool = False
    is_default: bool = False


PCT = MethodInfo(name="pct", label="PCT: principal components", is_default=True)
CPCT = MethodInfo(name="cpct", label="CPCT: after denoising", model_kind="cae", is_default=True)
SPCT = MethodInfo(name="spct", label="SPCT: sparse components")
GPCT = MethodInfo(
    name="gpct",
    label="GPCT: with generated frames (not evidence)",
    model_kind="generator",
    uses_generated_frames=True,
)
PPT = MethodInfo(
    name="ppt", label="PPT: pulsed phase", extra_map_labels=(("ppt_amplitude", "PPT: amplitude"),)
)
TSR = MethodInfo(
    name="tsr",
    label="TSR: first derivative",
    extra_map_labels=(("tsr_second", "TSR: second derivative"),),
)

METHODS: Mapping[str, MethodInfo] = {info.name: info for info in (PCT, CPCT, SPCT, GPCT, PPT, TSR)}
DEFAULT_METHODS = tuple(name for name, info in METHODS.items() if info.is_default)
MAX_COMPONENT_COUNT = 32
STANDARDIZED_SUFFIX = "_standardized"

_MAP_LABELS = {
    map_name: label
    for info in METHODS.values()
    for map_name, label in ((info.name, info.label), *info.extra_map_labels)
}


def get_map_label(map_name: str) -> str:
    """Return the title of a method's map, or `map_name` if no method writes it."""
    base_name = map_name.removesuffix(STANDARDIZED_SUFFIX)
    label = _MAP_LABELS.get(base_name, base_name)
    return label if base_name == map_name else f"{label}, standardised"


def parse_methods(names: Iterable[str] | str) -> tuple[str, ...]:
    """Return the methods in `names`, once each and in the order of `METHODS`.

    Names are case-insensitive, and may be separated by commas or spaces.
    """
    text = names if isinstance(names, str) else ",".join(names)
    requested = set(text.lower().replace(",", " ").split())
    if unknown := sorted(requested - set(METHODS)):
        raise ThermartError(f"there is no method {unknown[0]!r}; choose from {', '.join(METHODS)}")
    return tuple(name for name in METHODS if name in requested)
