"""Registration of a photograph to the camera's view, by a homography from point pairs.

Points are (N, 2) arrays of (x, y), in fractions of their image's width and height.
"""

import cv2
import numpy as np

from thermart.domain.arrays import Float64Array, UInt8Image
from thermart.errors import ThermartError
from thermart.imaging.photographs import MAX_PHOTO_SIDE_PX

_MAX_REPROJECTION_ERROR = 0.04
_MIN_TRANSVERSE_STD = 0.01
_BORDER_RGB = (128, 128, 128)


def fit_homography(view_points: Float64Array, photo_points: Float64Array) -> Float64Array:
    """Return the 3 × 3 matrix that maps `view_points` to `photo_points` (at least four pairs).

    Raises ThermartError if the points are collinear, mirrored, out of order or inconsistent.
    """
    if len(view_points) != len(photo_points):
        raise ThermartError("each point on the photograph needs its partner in the infrared view")
    if min(map(_compute_transverse_std, (view_points, photo_points))) < _MIN_TRANSVERSE_STD:
        raise ThermartError("the points lie nearly on a line; choose some near each corner")
    matrix = cv2.findHomography(view_points, photo_points)[0]
    # In a real photograph, the whole view is in front of the camera and is not mirrored.
    corners = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])
    if matrix is None or (corners @ matrix[2]).min() <= 0 or np.linalg.det(matrix) <= 1e-9:
        raise ThermartError("the points do not match; click the same places in the same order")
    reprojected = cv2.perspectiveTransform(photo_points[None], np.linalg.inv(matrix))[0]
    if np.hypot(*(reprojected - view_points).T).max() > _MAX_REPROJECTION_ERROR:
        raise ThermartError("one pair of points does not fit the others; undo it and click again")
    return np.asarray(matrix, np.float64)


def warp_photo(
    photo: UInt8Image, homography: Float64Array, view_shape: tuple[int, int]
) -> UInt8Image:
    """Resample `photo` to the view, with a longer side of `MAX_PHOTO_SIDE_PX`.

    `homography` is from `fit_homography`. Pixels outside the photograph are grey.
    """
    width, height = (
        max(1, round(side * MAX_PHOTO_SIDE_PX / max(view_shape))) for side in view_shape[::-1]
    )
    pixel_homography = (
        _create_pixel_transform(*photo.shape[1::-1])
        @ homography
        @ np.linalg.inv(_create_pixel_transform(width, height))
    )
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    size = width, height
    warped = cv2.warpPerspective(photo, pixel_homography, size, None, flags, 0, _BORDER_RGB)
    return np.asarray(warped, np.uint8)


def _compute_transverse_std(points: Float64Array) -> float:
    """Return the standard deviation about the best line, minimized over omitting one point."""
    subsets = (np.delete(points, index, axis=0) for index in range(len(points)))
    return min(float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(subset.T))[0]))) for subset in subsets)


def _create_pixel_transform(width: int, height: int) -> Float64Array:
    """Return the matrix from fractions of an image to the coordinates of its pixel centres."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
