"""Decoding of photographs of any bit depth and colour space to upright 8-bit sRGB."""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from thermart.domain.arrays import Float32Array, UInt8Image
from thermart.errors import ThermartError
from thermart.utils.tiff import open_tiff_file

MAX_PHOTO_SIDE_PX = 1600

_MAX_PIXEL_COUNT = 150_000_000
_MAX_DECODED_BYTES = 2**31
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_BIT_DEPTH_OFFSET = 24
_TIFF_COLORSPACES: dict[int, str] = {
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_PILLOW_COLORSPACES = {"L": "gray", "LA": "gray", "RGB": "rgb", "RGBA": "rgb", "CMYK": "cmyk"}
_CHANNEL_COUNTS = {"gray": 1, "rgb": 3, "lab": 3, "cmyk": 4}
_BACKGROUND_LEVEL = 128 / 255


@dataclass(frozen=True)
class _Raster:
    """`samples` is (H, W, C) in [0, 1]: the channels of `colorspace`, then optionally alpha."""

    samples: Float32Array
    colorspace: str
    profile: bytes | None
    orientation: int


def decode_photo(data: bytes, max_side_px: int = MAX_PHOTO_SIDE_PX) -> UInt8Image:
    """Decode a JPEG, PNG, TIFF or WebP file to (H, W, 3) sRGB, at most `max_side_px` a side."""
    try:
        raster = _read_tiff(data, max_side_px) if data.startswith(_TIFF_SIGNATURES) else None
        raster = raster or _read_with_pillow(data, max_side_px)
    except ThermartError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise ThermartError("the photograph is over 150 megapixels; use a smaller copy") from None
    except Exception as error:
        # The decoders raise errors of any type on corrupt data.
        raise ThermartError("the photograph is not a readable JPEG, PNG, TIFF or WebP") from error
    image = Image.fromarray(_convert_to_srgb(raster))
    image.getexif()[ExifTags.Base.Orientation] = raster.orientation
    return np.asarray(ImageOps.exif_transpose(image))


def limit_size[Sample: np.generic](image: NDArray[Sample], max_side_px: int) -> NDArray[Sample]:
    """Downscale `image` if one of its sides is longer than `max_side_px`."""
    factor = max_side_px / max(image.shape[:2])
    if factor >= 1:
        return image
    width, height = (max(1, round(side * factor)) for side in image.shape[1::-1])
    resized = cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(resized, image.dtype).reshape(height, width, *image.shape[2:])


def _read_tiff(data: bytes, max_side_px: int) -> _Raster | None:
    """Read the first page. Return None for palette, bilevel and YCbCr pages, which Pillow reads."""
    with open_tiff_file(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        colorspace = _TIFF_COLORSPACES.get(page.photometric)
        if colorspace is None or page.bitspersample == 1:
            return None
        if page.imagewidth * page.imagelength > _MAX_PIXEL_COUNT:
            raise Image.DecompressionBombError
        if page.nbytes > _MAX_DECODED_BYTES:
            raise ThermartError("the photograph is over 2 GiB uncompressed; use a smaller copy")
        # The axes are planar sample, depth, row, column and contiguous sample.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        channel_count = _CHANNEL_COUNTS[colorspace]
        if samples.shape[2] < channel_count:
            raise ValueError(f"expected {channel_count} channels, got {samples.shape[2]}")
        has_alpha = page.extrasamples[:1] == (EXTRASAMPLE.UNASSALPHA,)
        samples = samples[..., : channel_count + has_alpha]
        full_scale = None
        if colorspace == "lab":
            # a* and b* are signed; flipping their top bit gives the offset encoding of ICC.
            full_scale = 255 * 2 ** (page.bitspersample - 8)
            samples[..., 1:3] ^= 2 ** (page.bitspersample - 1)
        elif samples.dtype.kind == "u" and page.bitspersample not in (16, 32):
            full_scale = 2**page.bitspersample - 1
        elif samples.dtype.kind == "u" and (maximum := page.tags.valueof("MaxSampleValue")):
            full_scale = int(np.max(maximum)) if np.max(maximum) in (1023, 4095, 16383) else None
        profile = page.iccprofile
        normalized = _normalize_samples(samples, colorspace, profile, max_side_px, full_scale)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            normalized[..., 0] = 1 - normalized[..., 0]
        return _Raster(normalized, colorspace, profile, int(page.tags.valueof("Orientation", 1)))


def _read_with_pillow(data: bytes, max_side_px: int) -> _Raster:
    with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "TIFF", "WEBP"]) as image:
        if image.width * image.height > _MAX_PIXEL_COUNT:
            raise Image.DecompressionBombError
        image.draft(None, (max_side_px, max_side_px))
        image.load()
        # Read after loading: Pillow then has applied a TIFF's orientation and removed the tag.
        exif = image.getexif()
        profile = image.info.get("icc_profile") or _get_dcf_profile(exif)
        if image.format == "PNG" and data[_PNG_BIT_DEPTH_OFFSET] == 16 and "A" not in image.mode:
            # Pillow keeps only the high byte of 16-bit colour.
            samples, full_scale = np.atleast_3d(imagecodecs.spng_decode(data)), None
            colorspace = "gray" if samples.shape[2] == 1 else "rgb"
        else:
            converted = image if image.mode in _PILLOW_COLORSPACES else image.convert("RGBA")
            samples, full_scale = np.atleast_3d(np.asarray(converted)), 255
            colorspace = _PILLOW_COLORSPACES[converted.mode]
        normalized = _normalize_samples(samples, colorspace, profile, max_side_px, full_scale)
        return _Raster(normalized, colorspace, profile, int(exif.get(ExifTags.Base.Orientation, 1)))


def _get_dcf_profile(exif: Image.Exif) -> bytes | None:
    """Cameras set to Adobe RGB embed no profile; they write the interoperability index R03."""
    if ExifTags.IFD.Interop not in exif.get_ifd(ExifTags.IFD.Exif):
        return None
    index = exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
    return imagecodecs.cms_profile("adobergb") if index == "R03" else None


def _normalize_samples(
    samples: NDArray[Any],
    colorspace: str,
    profile: bytes | None,
    max_side_px: int,
    full_scale: float | None,
) -> Float32Array:
    """Downscale `samples` and map them to [0, 1]. A `full_scale` of None is inferred."""
    is_float = samples.dtype.kind == "f"
    if full_scale is None and colorspace == "cmyk":
        # Small values are light tones here, so they tell nothing of the bit depth.
        full_scale = 1 if is_float else np.iinfo(samples.dtype).max
    if samples.dtype not in (np.uint8, np.uint16):
        with np.errstate(over="ignore"):
            samples = np.nan_to_num(samples.astype(np.float32, copy=False), posinf=0, neginf=0)
    channels = [limit_size(samples[..., index], max_side_px) for index in range(samples.shape[2])]
    resized = np.dstack(channels).astype(np.float32)
    if full_scale is None:
        colour = resized[..., : _CHANNEL_COUNTS[colorspace]]
        full_scale = _infer_full_scale(colour, is_float=is_float, has_profile=bool(profile))
    return np.asarray((resized / full_scale).clip(0, 1), np.float32)


def _infer_full_scale(samples: Float32Array, *, is_float: bool, has_profile: bool) -> float:
    """Return the value of white, which files with fewer bits than their container do not state."""
    # A percentile, since hot pixels and floating-point highlights exceed white.
    highlight = float(np.percentile(samples, 99.9))
    if is_float and highlight <= 8:
        return 1.0
    # A quarter of the 16-bit range is an ordinary maximum under a linear profile.
    bit_depths = (8, 12, 16) if has_profile else (8, 10, 12, 14, 16)
    candidates = (2.0**bits - 1 for bits in (*bit_depths, 32))
    return next((scale for scale in candidates if highlight <= scale + 0.5), highlight)


def _convert_to_srgb(raster: _Raster) -> UInt8Image:
    channel_count = _CHANNEL_COUNTS[raster.colorspace]
    colour, alpha = np.split(raster.samples, [channel_count], axis=2)
    profile = imagecodecs.cms_profile("lab4") if raster.colorspace == "lab" else raster.profile
    try:
        # As in other viewers, a profile left over from another colour space is ignored.
        if profile and imagecodecs.cms_info(profile)["colorspace"] == raster.colorspace:
            colour = _apply_profile(colour, raster.colorspace, profile)
        elif raster.colorspace == "cmyk":
            colour = (1 - colour[..., :3]) * (1 - colour[..., 3:])
    except imagecodecs.CmsError:
        raise ThermartError(
            "the photograph's colour profile is damaged; save it again, as sRGB"
        ) from None
    if alpha.size:
        colour = colour * alpha + _BACKGROUND_LEVEL * (1 - alpha)
    levels = (colour * 255 + 0.5).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(levels, (*levels.shape[:2], 3)))


def _apply_profile(colour: Float32Array, colorspace: str, profile: bytes) -> Float32Array:
    srgb = imagecodecs.cms_transform(
        (colour * 65535 + 0.5).astype(np.uint16),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=colorspace,
        planar=False,
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        # The optimised 16-bit path interpolates a coarse table, which shifts dark tones.
        flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION | imagecodecs.CMS.FLAGS.NOOPTIMIZE,
    )
    return np.asarray(srgb.reshape(*colour.shape[:2], 3) / np.float32(65535), np.float32)
