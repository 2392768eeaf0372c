from typing import Annotated

import msgspec
import pytest

from thermart.utils.serialization import (
    CorruptDocumentError,
    NewerFormatError,
    decode_versioned,
    format_validation_error,
)


class Document(msgspec.Struct):
    name: str
    sizes: list[Annotated[int, msgspec.Meta(gt=0)] | None] = []


def decode_document(data, **options):
    return decode_versioned(data, Document, max_version=1, name="a.json", **options)


def test_newer_version_is_refused_before_its_fields_are_validated():
    with pytest.raises(NewerFormatError, match=r"a\.json has format version 2"):
        decode_document('{"name": 5, "format": 2}', version_field="format")


def test_version_is_optional_only_with_a_default():
    data = memoryview(b'{"name": "Panel", "added_later": 1}')
    assert decode_document(data, default_version=1) == Document("Panel")
    with pytest.raises(CorruptDocumentError, match="format_version"):
        decode_document(data)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format_version": 1, "name": "\xff"}'])
def test_corrupt_document_is_named(data):
    with pytest.raises(CorruptDocumentError, match=r"a\.json is corrupt"):
        decode_document(data)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({}, "it needs a name"),
        ({"name": "", "sizes": [0]}, "sizes[0]: expected a whole number >= 1"),
        ({"name": "", "sizes": ["1"]}, "sizes[0]: expected a whole number, got text in quotes"),
    ],
)
def test_validation_error_names_the_field(value, expected):
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.convert(value, Document)
    assert format_validation_error(caught.value) == expected
