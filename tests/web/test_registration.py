import cv2
import numpy as np
import pytest

from thermart import ThermartError
from thermart.imaging.registration import fit_homography, warp_photo

VIEW_POINTS = np.array([[0.1, 0.1], [0.9, 0.15], [0.85, 0.9], [0.1, 0.8], [0.5, 0.4]])
HOMOGRAPHY = np.array([[0.6, 0.1, 0.15], [-0.05, 0.7, 0.2], [0.1, 0.05, 1.0]])
PHOTO_POINTS = cv2.perspectiveTransform(VIEW_POINTS[None], HOMOGRAPHY)[0]
BLANK = np.zeros((900, 700, 3), np.uint8)


@pytest.mark.parametrize("pair_count", [4, 5])
def test_a_spot_on_a_skewed_photograph_is_warped_to_its_position_in_the_view(pair_count):
    x, y = cv2.perspectiveTransform(np.array([[[0.3, 0.6]]]), HOMOGRAPHY)[0, 0] * (700, 900) - 0.5
    photo = cv2.circle(BLANK.copy(), (round(x), round(y)), 5, (255, 0, 0), -1)
    homography = fit_homography(VIEW_POINTS[:pair_count], PHOTO_POINTS[:pair_count])
    warped = warp_photo(photo, homography, (240, 320))
    centre = np.argwhere(warped[..., 0] > 200).mean(axis=0) / warped.shape[:2]
    assert warped.shape == (1200, 1600, 3)
    assert centre == pytest.approx((0.6, 0.3), abs=0.002)


@pytest.mark.parametrize(
    ("photo_points", "cause"),
    [
        (PHOTO_POINTS[[1, 0, 2, 3]], "same order"),
        (PHOTO_POINTS[[1, 0, 3, 2]], "same order"),
        (np.array([[0.1, 0.1], [0.4, 0.4], [0.8, 0.8], [0.1, 0.9]]), "on a line"),
        (np.vstack([PHOTO_POINTS[:4], PHOTO_POINTS[4] + 0.1]), "does not fit"),
    ],
)
def test_points_that_cannot_match_are_refused(photo_points, cause):
    with pytest.raises(ThermartError, match=cause):
        fit_homography(VIEW_POINTS[: len(photo_points)], photo_points)
