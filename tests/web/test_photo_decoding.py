"""The same colours, saved in each way that studios and cameras save them, decode to one sRGB."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from thermart import ThermartError
from thermart.imaging.photographs import decode_photo

COLOURS = [(200, 40, 30), (30, 90, 160), (60, 140, 70), (240, 235, 220), (12, 14, 20), (128,) * 3]
SRGB = np.array([COLOURS], np.uint8).repeat(16, axis=0).repeat(16, axis=1)
ENCODED = SRGB / 255
LINEAR = np.where(ENCODED <= 0.04045, ENCODED / 12.92, ((ENCODED + 0.055) / 1.055) ** 2.4)
# The published matrices, so that the expected values do not come from the library under test.
XYZ_D50 = LINEAR @ np.transpose(
    [
        [0.4360747, 0.3850649, 0.1430804],
        [0.2225045, 0.7168786, 0.0606169],
        [0.0139322, 0.0971045, 0.7141733],
    ]
)
PROPHOTO_LINEAR = XYZ_D50 @ np.transpose(
    [[1.3459433, -0.2556075, -0.0511118], [-0.5445989, 1.5081673, 0.0205351], [0, 0, 1.2118128]]
)
PROPHOTO = PROPHOTO_LINEAR ** (1 / 1.8)
ADOBE = (LINEAR @ np.transpose([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]])) ** (1 / 2.2)


def create_prophoto_profile(gamma=1.8):
    primaries = (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3457, 0.3585), primaries=primaries, gamma=gamma
    )


def quantize_values(values, bits):
    return np.round(values * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def encode_tiff(samples, photometric="rgb", **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, photometric=photometric, **options)
    return file.getvalue()


def encode_with_pillow(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def encode_prophoto(file_format, **options):
    image = Image.fromarray(quantize_values(PROPHOTO, 8))
    return encode_with_pillow(image, file_format, icc_profile=create_prophoto_profile(), **options)


def encode_lab(bits):
    ratio = XYZ_D50 / (0.9642, 1, 0.8249)
    x, y, z = np.where(ratio > 0.008856, np.cbrt(ratio), 7.787 * ratio + 16 / 116).transpose(
        2, 0, 1
    )
    chroma = np.round(np.dstack([500 * (x - y), 200 * (y - z)]) * 2 ** (bits - 8))
    unsigned = chroma.astype(f"i{bits // 8}").view(f"u{bits // 8}")
    return encode_tiff(np.dstack([quantize_values(1.16 * y - 0.16, bits), unsigned]), "cielab")


def encode_camera_adobe_rgb():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"}}
    return encode_with_pillow(
        Image.fromarray(quantize_values(ADOBE, 8)), "JPEG", exif=exif, quality=100
    )


def encode_float_with_outliers():
    samples = ENCODED.astype(np.float32)
    samples[0, 0] = np.nan, np.inf, 40
    return encode_tiff(samples)


ENCODERS = {
    "prophoto-8": lambda: encode_prophoto("TIFF", compression="tiff_lzw"),
    "prophoto-16": lambda: encode_tiff(
        quantize_values(PROPHOTO, 16), iccprofile=create_prophoto_profile(), byteorder=">"
    ),
    "prophoto-linear-16": lambda: encode_tiff(
        quantize_values(PROPHOTO_LINEAR, 16),
        iccprofile=create_prophoto_profile(1),
        compression="zlib",
    ),
    "prophoto-linear-float": lambda: encode_tiff(
        PROPHOTO_LINEAR.astype(np.float32), iccprofile=create_prophoto_profile(1)
    ),
    "prophoto-jpeg": lambda: encode_prophoto("JPEG", quality=100, keep_rgb=True),
    "prophoto-png": lambda: encode_prophoto("PNG"),
    "prophoto-webp": lambda: encode_prophoto("WEBP", lossless=True),
    "camera-adobe-rgb": encode_camera_adobe_rgb,
    "12-bit-packed": lambda: encode_tiff(quantize_values(ENCODED, 12), bitspersample=12),
    "12-bit-in-16": lambda: encode_tiff(quantize_values(ENCODED, 12)),
    "14-bit-in-16": lambda: encode_tiff(quantize_values(ENCODED, 14)),
    "12-bit-png": lambda: cv2.imencode(".png", quantize_values(ENCODED, 12)[..., ::-1])[
        1
    ].tobytes(),
    "planar": lambda: encode_tiff(quantize_values(ENCODED, 16).transpose(2, 0, 1), planarconfig=2),
    "float": encode_float_with_outliers,
    "half-float": lambda: encode_tiff(ENCODED.astype(np.float16)),
    "float-to-255": lambda: encode_tiff(SRGB.astype(np.float64)),
    "lab-8": lambda: encode_lab(8),
    "lab-16": lambda: encode_lab(16),
    "cmyk-tiff": lambda: encode_with_pillow(Image.fromarray(SRGB).convert("CMYK"), "TIFF"),
    "cmyk-jpeg": lambda: encode_with_pillow(Image.fromarray(SRGB).convert("CMYK"), "JPEG"),
    "palette": lambda: encode_with_pillow(Image.fromarray(SRGB).quantize(), "TIFF"),
    "jpeg-in-tiff": lambda: encode_tiff(SRGB, compression="jpeg"),
    "alpha": lambda: encode_with_pillow(Image.fromarray(SRGB).convert("RGBA"), "TIFF"),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_colours_decode_to_srgb(name):
    decoded = decode_photo(ENCODERS[name]())
    assert (decoded.shape, decoded.dtype) == (SRGB.shape, np.uint8)
    np.testing.assert_allclose(decoded[8, 8::16].astype(int), COLOURS, atol=3)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (quantize_values(ENCODED, 16), {}),
        (quantize_values(ENCODED, 12), {"bitspersample": 12}),
        (ENCODED.astype(np.float32), {}),
        (quantize_values(1 - ENCODED, 8), {"photometric": "miniswhite"}),
        (quantize_values(LINEAR, 16), {"iccprofile": imagecodecs.cms_profile("gray", gamma=1)}),
        (SRGB, {"iccprofile": create_prophoto_profile()}),
    ],
)
def test_grey_scans_keep_their_tones(samples, options):
    decoded = decode_photo(encode_tiff(samples[..., 0], **{"photometric": "minisblack"} | options))
    np.testing.assert_allclose(decoded.astype(int), SRGB[..., :1].repeat(3, axis=2), atol=1)


@pytest.mark.parametrize(("file_format", "mode"), [("JPEG", "RGB"), ("TIFF", "RGB"), ("TIFF", "P")])
def test_orientation_is_applied_once_and_size_is_limited(file_format, mode):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.fromarray(SRGB).quantize().convert(mode)
    decoded = decode_photo(encode_with_pillow(image, file_format, exif=exif), 48)
    assert decoded.shape == (48, 8, 3)
    np.testing.assert_allclose(decoded[4::8, 4].astype(int), COLOURS, atol=6)


def test_png_compressed_tiff_never_reaches_the_banned_decoder(monkeypatch):
    files = [encode_tiff(quantize_values(ENCODED, bits), compression="png") for bits in (8, 16)]
    monkeypatch.setattr(imagecodecs, "png_decode", lambda *_, **__: pytest.fail("banned decoder"))
    for data in files:
        np.testing.assert_array_equal(decode_photo(data), SRGB)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7", "not a readable"),
        (b"II*\0", "not a readable"),
        (encode_tiff(SRGB)[:-500], "not a readable"),
        (encode_tiff(SRGB, iccprofile=create_prophoto_profile()[:200]), "colour profile"),
    ],
    ids=["pdf", "header", "truncated", "profile"],
)
def test_corrupt_files_are_refused(data, cause):
    with pytest.raises(ThermartError, match=cause):
        decode_photo(data)
