"""The material under the paint, which sets the scale of depths."""

from thermart.errors import ThermartError

SUPPORTS = ("panel", "canvas", "wall")
"""In the order of the detector's `support` input and output."""


def validate_support(support: str | None) -> None:
    """Raise `ThermartError` unless `support` is one of `SUPPORTS`, or None for unknown."""
    if support is not None and support not in SUPPORTS:
        raise ThermartError(f"support must be one of {', '.join(SUPPORTS)}, not {support!r}")
