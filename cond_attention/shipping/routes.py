"""What the servers of `serve` and `label` share: their static files, size limit and errors."""

from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message

from cond_attention.errors import InputError

MAX_REQUEST_BYTES = 32_000_000
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'"
)
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript"}


def static_file(url: str, file: Path) -> Route:
    content = file.read_bytes()
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    return Route(url, lambda _: Response(content, 200, headers, _MEDIA_TYPES[file.suffix]))


def with_size_limit(request: Request) -> Request:
    """Returns a request that raises an HTTP 413 error if its body is too large.

    Starlette has a limit of its own, but that answers in plain text where clients expect JSON.
    """
    declared_size = int(request.headers.get("content-length", 0))
    received = 0

    def check(size: int) -> None:
        if size > MAX_REQUEST_BYTES:
            raise HTTPException(
                413, f"A request may hold {MAX_REQUEST_BYTES // 10**6} MB; shrink the image."
            )

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(declared_size)
    return Request(request.scope, receive)


def _error_response(_: Request, error: Exception) -> Response:
    """Returns an error as JSON, with status 400 unless the error has its own status."""
    status = getattr(error, "status_code", 400)
    reason = getattr(error, "detail", str(error))
    return JSONResponse({"error": reason}, status, getattr(error, "headers", None))


ERROR_HANDLERS: dict[Any, Any] = dict.fromkeys(
    (InputError, HTTPException, ClientDisconnect), _error_response
)
