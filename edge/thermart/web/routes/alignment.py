"""The routes that decode a photograph and align it to the camera's view."""

from typing import Annotated

import msgspec
import numpy as np
from starlette.routing import BaseRoute

from thermart.domain.polygon import Fraction
from thermart.imaging.codecs import encode_jpeg
from thermart.imaging.photographs import decode_photo
from thermart.imaging.registration import fit_homography, warp_photo
from thermart.web.routing import create_post_route

# Larger than the warped image, since the view is often only a part of the photograph.
_MAX_SOURCE_SIDE_PX = 3600

_Points = Annotated[list[tuple[Fraction, Fraction]], msgspec.Meta(min_length=4, max_length=50)]
_Side = Annotated[int, msgspec.Meta(ge=1, le=20_000)]


class AlignmentRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Points are (x, y) in fractions of their image. `shape` is the view's (height, width)."""

    photo: bytes
    photo_points: _Points
    view_points: _Points
    shape: tuple[_Side, _Side]


def create_routes() -> list[BaseRoute]:
    return [
        create_post_route("/photo", _convert_photo, bytes),
        create_post_route("/align", _align_photo, AlignmentRequest),
    ]


def _convert_photo(data: bytes) -> bytes:
    return encode_jpeg(decode_photo(data, _MAX_SOURCE_SIDE_PX))


def _align_photo(request: AlignmentRequest) -> bytes:
    photo = decode_photo(request.photo, _MAX_SOURCE_SIDE_PX)
    homography = fit_homography(np.array(request.view_points), np.array(request.photo_points))
    return encode_jpeg(warp_photo(photo, homography, request.shape))
