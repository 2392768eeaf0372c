"""An area of the camera's view."""

from typing import Annotated

import msgspec

MAX_VERTEX_COUNT = 2000
MAX_HOLE_COUNT = 100

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Outline = Annotated[
    tuple[tuple[Fraction, Fraction], ...], msgspec.Meta(min_length=3, max_length=MAX_VERTEX_COUNT)
]
Holes = Annotated[tuple[Outline, ...], msgspec.Meta(max_length=MAX_HOLE_COUNT)]


class Polygon(msgspec.Struct, frozen=True):
    """The area inside `outline` and outside each of `holes`.

    A vertex is (x, y) in fractions of the view's width and height, from its top left corner.
    """

    outline: Outline
    holes: Holes = ()
