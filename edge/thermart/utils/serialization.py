"""Decoding of versioned documents, and the text of validation errors."""

import re
from collections.abc import Buffer
from functools import cache
from typing import Any

import msgspec

from thermart.errors import ThermartError

_TYPE_DESCRIPTIONS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class NewerFormatError(ThermartError):
    """The document's format version is above the supported one."""


class CorruptDocumentError(ThermartError):
    """The document is not JSON of the expected type."""


def decode_versioned[Document](
    data: Buffer | str,
    document_type: type[Document],
    *,
    max_version: int,
    name: object,
    version_field: str = "format_version",
    default_version: int | None = None,
) -> Document:
    """Decode the JSON object `data`. Errors call it `name`.

    `version_field` is checked first, since the other fields of a newer format may mean something
    else. It is required unless `default_version` is given. Unknown fields are ignored.
    """
    try:
        header = msgspec.json.decode(data, type=_make_header_type(version_field, default_version))
        check_format_version(header.version, max_version=max_version, name=name)
        return msgspec.json.decode(data, type=document_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CorruptDocumentError(f"{name} is corrupt: {error}") from error


def check_format_version(version: int, *, max_version: int, name: object) -> None:
    """Raise `NewerFormatError` if the document `name` has a `version` above `max_version`."""
    if version > max_version:
        raise NewerFormatError(
            f"{name} has format version {version}, from a newer Thermart; this one reads up to "
            f"version {max_version}, so update Thermart"
        )


def format_validation_error(error: msgspec.ValidationError) -> str:
    """`error` as one line for users, such as "plan.heat_s: expected a number > 0.0"."""
    field_path, description = split_validation_error(error)
    return f"{field_path}: {description}" if field_path else description


def split_validation_error(error: msgspec.ValidationError) -> tuple[str, str]:
    """The path of the invalid field, empty for the root, and the description of the error."""
    # msgspec exposes the path and the types only as text.
    description, _, field_path = str(error).partition(" - at `$")
    description = re.sub(r"(Expected|, got) `([^`]+)`", _describe_types, description)
    description = description.replace("Object missing required field", "it needs a")
    return field_path.strip(".`"), description.replace("`", "")


def _describe_types(match: re.Match[str]) -> str:
    type_names = match[2].removesuffix(" | null").split(" | ")
    descriptions = (_TYPE_DESCRIPTIONS.get(name, name) for name in type_names)
    return f"{match[1].lower()} {' or '.join(descriptions)}"


@cache
def _make_header_type(version_field: str, default_version: int | None) -> Any:
    field = ("version", int) if default_version is None else ("version", int, default_version)
    return msgspec.defstruct("VersionHeader", [field], rename={"version": version_field})
