"""Routes for synchronous functions: JSON in and out, a size limit, and errors as JSON."""

from collections.abc import Callable
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from thermart.errors import ThermartError
from thermart.imaging.colormaps import Palette, ValueRange, format_css_gradient
from thermart.utils.text import replace_surrogates

_MAX_JSON_BYTES = 16 * 2**20
_MAX_FILE_BYTES = 200 * 2**20

Handler = Callable[..., Any]


class _BodyTooLargeError(ThermartError):
    pass


def create_get_route(path: str, handler: Handler) -> Route:
    """`handler` takes the path's parameters."""
    return _create_route("GET", path, handler, None)


def create_post_route(path: str, handler: Handler, body_type: type | None = None) -> Route:
    """`handler` takes the body as `body_type` (JSON, or raw `bytes`), then path parameters."""
    return _create_route("POST", path, handler, body_type)


def encode_legend(palette: Palette, limits: ValueRange, unit: str) -> dict[str, Any]:
    """Return the fields from which the page draws a colour scale."""
    return {
        "gradient": format_css_gradient(palette),
        "low": limits[0],
        "high": limits[1],
        "unit": unit,
    }


def _create_route(method: str, path: str, handler: Handler, body_type: type | None) -> Route:
    async def handle_request(request: Request) -> Response:
        try:
            arguments = [] if body_type is None else [await _read_body(request, body_type)]
            result = await run_in_threadpool(handler, *arguments, **request.path_params)
        except (ThermartError, OSError, ClientDisconnect) as error:
            return _create_json_response(
                {"error": replace_surrogates(str(error))},
                413 if isinstance(error, _BodyTooLargeError) else 400,
            )
        return result if isinstance(result, Response) else _create_json_response(result)

    return Route(path, handle_request, methods=[method])


async def _read_body(request: Request, body_type: type) -> Any:
    max_bytes = _MAX_FILE_BYTES if body_type is bytes else _MAX_JSON_BYTES
    too_large = _BodyTooLargeError(f"the request is over the size limit of {max_bytes // 2**20} MB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > max_bytes:
            raise too_large
    try:
        return bytes(data) if body_type is bytes else msgspec.json.decode(data, type=body_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ThermartError(f"the request is invalid: {error}") from None


def _create_json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
