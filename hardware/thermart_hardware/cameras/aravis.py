"""The few calls of Aravis 0.8 that the GigE driver makes.

They go through ctypes, because PyGObject has no wheels and a station has no compiler.
"""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

from thermart_hardware.errors import DeviceError

# Aravis links GLib and GObject, so their functions are found through it.
LIBRARY = "libaravis-0.8.so.0"
_CONTINUOUS = 0
_NO_PACKET_SOCKET = 1
_FIXED_SOCKET_BUFFER = 0
_BUFFER_SUCCESS = 0


class AravisError(Exception):
    """The message of a failed Aravis call."""


class AravisImage(NamedTuple):
    is_complete: bool
    height: int = 0
    width: int = 0
    data: bytes = b""


class _GError(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


class _GObjectReference:
    """A GObject that is released once no thread refers to it."""

    def __init__(self, address: int) -> None:
        self._as_parameter_ = pointer = c_void_p(address)
        weakref.finalize(self, _call_function, None, "g_object_unref", pointer).atexit = False


class AravisStream(_GObjectReference):
    def pop_image(self, timeout_s: float) -> AravisImage | None:
        """Return a copy of the oldest image, or None if none arrives within `timeout_s`."""
        timeout_us = c_uint64(int(1e6 * timeout_s))
        buffer = c_void_p(
            _call_function(c_void_p, "arv_stream_timeout_pop_buffer", self, timeout_us)
        )
        if not buffer:
            return None
        try:
            if _call_function(c_int, "arv_buffer_get_status", buffer) != _BUFFER_SUCCESS:
                return AravisImage(is_complete=False)
            size = c_size_t()
            data = _call_function(c_void_p, "arv_buffer_get_data", buffer, byref(size))
            return AravisImage(
                is_complete=True,
                height=_call_function(c_int, "arv_buffer_get_image_height", buffer),
                width=_call_function(c_int, "arv_buffer_get_image_width", buffer),
                data=ctypes.string_at(data, size.value),
            )
        finally:
            _call_function(None, "arv_stream_push_buffer", self, buffer)


class AravisCamera(_GObjectReference):
    def __init__(self, source: str) -> None:
        super().__init__(_call_checked(c_void_p, "arv_camera_new", source))

    def get_model(self) -> str:
        return " ".join(map(self._call_string_method, ("get_vendor_name", "get_model_name")))

    def has_feature(self, feature: str) -> bool:
        return bool(self._call_method(c_int, "is_feature_available", feature))

    def get_float(self, feature: str) -> float:
        return float(self._call_method(c_double, "get_float", feature))

    def get_enum_entry(self, feature: str) -> str:
        return self._call_string_method("get_string", feature)

    def list_enum_entries(self, feature: str) -> list[str]:
        count = c_uint()
        names = self._call_method(
            POINTER(c_char_p), "dup_available_enumerations_as_strings", feature, byref(count)
        )
        entries = [name.decode(errors="replace") for name in names[: count.value]]
        _call_function(None, "g_free", names)
        return entries

    def set_enum_entry(self, feature: str, entry: str) -> None:
        self._call_method(None, "set_string", feature, entry)

    def execute_command(self, command: str) -> None:
        self._call_method(None, "execute_command", command)

    def start_acquisition(self, *, buffer_count: int, socket_bytes: int) -> AravisStream:
        if not _call_function(c_int, "arv_camera_is_gv_device", self):
            raise AravisError("it is not a GigE Vision camera")
        self._call_method(None, "set_acquisition_mode", _CONTINUOUS)
        _call_function(None, "arv_camera_gv_set_stream_options", self, _NO_PACKET_SOCKET)
        stream = AravisStream(self._call_method(c_void_p, "create_stream", None, None))
        _call_function(None, "g_object_set", stream, "socket-buffer", _FIXED_SOCKET_BUFFER, None)
        _call_function(None, "g_object_set", stream, "socket-buffer-size", socket_bytes, None)
        payload = c_size_t(self._call_method(c_uint, "get_payload"))
        for _ in range(buffer_count):
            buffer = c_void_p(_call_function(c_void_p, "arv_buffer_new_allocate", payload))
            _call_function(None, "arv_stream_push_buffer", stream, buffer)
        self._call_method(None, "start_acquisition")
        return stream

    def stop_acquisition(self) -> None:
        self._call_method(None, "stop_acquisition")

    def _call_method(self, result_type: Any, method: str, *arguments: object) -> Any:
        return _call_checked(result_type, f"arv_camera_{method}", self, *arguments)

    def _call_string_method(self, method: str, *arguments: object) -> str:
        return bytes(self._call_method(c_char_p, method, *arguments) or b"").decode(
            errors="replace"
        )


@cache
def _load_library(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise DeviceError("GigE cameras need Aravis: install libaravis-0.8-0") from error


def _call_function(result_type: Any, name: str, *arguments: object) -> Any:
    """A plain int is passed as C's int, so addresses and sizes need a ctypes type."""
    function = _load_library(LIBRARY)[name]
    function.restype = result_type
    return function(*(value.encode() if isinstance(value, str) else value for value in arguments))


def _call_checked(result_type: Any, name: str, *arguments: object) -> Any:
    """Call a function whose last parameter is a GError."""
    error = POINTER(_GError)()
    value = _call_function(result_type, name, *arguments, byref(error))
    if error:
        message = error.contents.message.decode(errors="replace")
        _call_function(None, "g_error_free", error)
        raise AravisError(message)
    if result_type is c_void_p and not value:
        raise AravisError(f"{name} returned NULL")
    return value
