"""Reading ground-truth masks, and the maps that are scored against them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence
from scipy import ndimage

from thermart.analysis.metrics import MIN_SOUND_DISTANCE_PX, compute_background_mask
from thermart.domain.arrays import Labels
from thermart.errors import ThermartError
from thermart.recordings.readers.tiff import read_numeric_pages
from thermart.utils.text import replace_surrogates

_MAX_DEFECT_COUNT = 1000
_MAX_LEVEL_COUNT = 32


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Return the arrays of an .npz file by name, or the one array of an .npy or image file."""
    if not path.is_file():
        raise ThermartError(f"there is no file {path}")
    try:
        if path.suffix.lower() not in (".npz", ".npy"):
            pages = _read_pages(path)
            return {replace_surrogates(path.stem): pages[0] if len(pages) == 1 else pages}
        with path.open("rb") as file:
            content = np.load(file)
            arrays = (
                {replace_surrogates(path.stem): content}
                if isinstance(content, np.ndarray)
                else content
            )
            return {name: value for name, value in arrays.items() if isinstance(value, np.ndarray)}
    except MemoryError:
        raise
    except ThermartError as error:
        raise ThermartError(f"{path}: {error}") from error
    except Exception as error:  # NumPy and Pillow raise errors of any type on corrupt data.
        raise ThermartError(f"{path} is corrupt, or is not an .npz, .npy or image file") from error


def read_ground_truth(path: Path, shape: tuple[int, ...]) -> Labels:
    """Return (H, W) labels, 0 for sound, from an array `labels`, a single array, or an image.

    Small integers are used as labels. In any other mask, each connected region is one defect.
    """
    arrays = read_arrays(path)
    is_named = "labels" in arrays and path.suffix.lower() == ".npz"
    planes = [values for values in arrays.values() if values.ndim == 2]
    mask = arrays.get("labels", planes[0] if len(planes) == 1 else None)
    if mask is None or mask.dtype.kind not in "buif" or not (mask >= 0).all():
        raise ThermartError(
            f"{path}: expected one non-negative (H, W) array `labels`, with 0 for sound pixels"
        )
    if mask.shape != tuple(shape):
        sizes = [" × ".join(map(str, size)) for size in (mask.shape, shape)]
        raise ThermartError(f"{path}: expected {sizes[1]} pixels, got {sizes[0]}")
    levels = np.unique(mask[mask > 0])
    if len(levels) > 1 and levels[-1] < 128 and (levels % 1 == 0).all():
        labels = mask
    else:
        # Many distinct levels come from the anti-aliased edges of a drawn or compressed mask.
        is_defect = mask > (levels[-1] / 2 if len(levels) > _MAX_LEVEL_COUNT else 0)
        labels, region_count = ndimage.label(is_defect, np.ones((3, 3)))
        if region_count > _MAX_DEFECT_COUNT:
            raise ThermartError(
                f"{path}: expected a mask with at most {_MAX_DEFECT_COUNT} regions, got"
                f" {region_count}"
            )
    defect_fraction = np.mean(labels > 0)
    if defect_fraction > 0.5 and not is_named:
        raise ThermartError(
            f"{path} marks {defect_fraction:.0%} of its pixels as defects and may be inverted:"
            " sound must be 0, or black; if it is right, save it as the array `labels` of an .npz"
        )
    if compute_background_mask(labels, MIN_SOUND_DISTANCE_PX).sum() < 2:
        raise ThermartError(
            f"{path} marks {defect_fraction:.0%} of its pixels as defects, which leaves too"
            " few sound ones; sound must be 0, or black"
        )
    return labels.astype(np.int32)


def _read_pages(path: Path) -> NDArray[Any]:
    """Return every page of an image file, as (k, H, W)."""
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    if is_tiff and (pages := read_numeric_pages(path)) is not None:
        return pages
    with Image.open(path) as image:
        # A JPEG's further images are previews.
        frames = ImageSequence.Iterator(image) if is_tiff else [image]
        return np.stack([_compute_brightness(frame) for frame in frames])


def _compute_brightness(image: Image.Image) -> NDArray[Any]:
    if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    colours = np.asarray(image.convert("RGBA"))
    return np.asarray(colours[..., :3].max(axis=2) * (colours[..., 3] > 127))
