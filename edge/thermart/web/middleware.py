"""Access control: each request needs a loopback Host, a matching Origin and the access token."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is accepted, since a tunnel's local port may differ from the server's.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none';"
    " form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessMiddleware:
    """`token` is the first path segment. A cookie would be sent to every port of this host."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        denial_reason = self._get_denial_reason(scope)
        app = PlainTextResponse(denial_reason, 403) if denial_reason else self._app
        await app(scope, receive, send_with_headers)

    def _get_denial_reason(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return "This page answers only as 127.0.0.1 or localhost. From a tablet, use a tunnel."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other pages may not use this one."
        request_token = scope["path"].lstrip("/").partition("/")[0]
        if not secrets.compare_digest(request_token.encode(errors="replace"), self._token):
            return "Open the whole address that Thermart printed. It changes with every launch."
        return None
