"""A model file's metadata (the card) and its checksum (the seal)."""

import hashlib
import re
from typing import Any

import msgspec

from thermart.errors import ThermartError
from thermart.utils.serialization import decode_versioned

CARD_FORMAT = 1
CARD_KEY = "thermart"
SEAL_KEY = "thermart_seal"
BLANK_SEAL = "sha256=" + "0" * 64
_SEAL_PATTERN = re.compile(rb"thermart_seal..(sha256=[0-9a-f]{64})", re.DOTALL)


class TrainingSource(msgspec.Struct, frozen=True):
    """A training sequence's name and the SHA-256 of its frames."""

    name: str
    sha256: str


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """A model's purpose and provenance, kept as JSON in the ONNX metadata.

    Attributes
    ----------
    kind : str
        "cae", "generator" or "detector".
    unit : str or None
        Unit of the input frames; None for any.
    settings : dict
        The training settings.
    facts : dict
        Metadata for this `kind`: a detector's calibration or a generator's scene signature.
    parity : float
        Largest difference between torch and ONNX Runtime at export.
    """

    format: int = CARD_FORMAT
    kind: str
    unit: str | None = None
    sources: tuple[TrainingSource, ...] = ()
    settings: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    versions: dict[str, str] = {}
    parity: float = 0.0


def decode_card(text: str, name: str) -> ModelCard:
    """Decode the card of the model file `name`, ignoring unknown fields."""
    return decode_versioned(
        text, ModelCard, max_version=CARD_FORMAT, name=name, version_field="format"
    )


def apply_seal(content: bytes) -> bytes:
    """Return `content` with its seal set to the SHA-256 of the file with a blank seal.

    ONNX has no checksum, and a file with corrupt weights loads and runs without an error.
    """
    match = _SEAL_PATTERN.search(content)
    if match is None:
        raise ValueError(f"content has no {SEAL_KEY} metadata entry")
    before, after = content[: match.start(1)], content[match.end(1) :]
    digest = hashlib.sha256(before + BLANK_SEAL.encode() + after).hexdigest()
    return before + f"sha256={digest}".encode() + after


def check_seal(content: bytes, name: str) -> None:
    """Raise a `ThermartError` unless `content` is byte-identical to what was exported."""
    if not _SEAL_PATTERN.search(content):
        raise ThermartError(
            f"{name} is truncated or is not a Thermart model; make one with `thermart export`"
        )
    if apply_seal(content) != content:
        raise ThermartError(
            f"{name} is corrupt: its checksum does not match; copy or export it again"
        )
