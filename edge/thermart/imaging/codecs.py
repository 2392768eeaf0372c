"""Encoding of images as PNG, JPEG and data URIs."""

import base64

import cv2

from thermart.domain.arrays import UInt8Image


def encode_png(image: UInt8Image) -> bytes:
    """Encode an RGB or RGBA image."""
    conversion = cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return cv2.imencode(".png", cv2.cvtColor(image, conversion))[1].tobytes()


def encode_jpeg(image: UInt8Image) -> bytes:
    """Encode an RGB image."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def encode_png_data_uri(image: UInt8Image) -> str:
    return _format_data_uri("image/png", encode_png(image))


def encode_jpeg_data_uri(image: UInt8Image) -> str:
    return _format_data_uri("image/jpeg", encode_jpeg(image))


def _format_data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
