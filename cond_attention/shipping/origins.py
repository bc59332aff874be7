"""Keeps other web sites from using the server through a visitor's browser.

Any web page can post a form to this machine, but the browser then names that page's site in the
Origin header. A site can also make its own name resolve to this machine (DNS rebinding), but that
name then appears in the Host header. So both headers are checked.
"""

import contextlib
import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class OwnOriginOnly:
    """ASGI middleware that refuses requests with an unknown Host or Origin header.

    `host` is the address that the server listens on. `allowed` lists further host names, which are
    accepted in both headers.
    """

    def __init__(self, app: ASGIApp, host: str, allowed: Iterable[str]) -> None:
        self._app = app
        self._is_local_only = _is_loopback(host.lower())
        self._allowed = {_host_name(address) for address in allowed} - {""}
        self._names = {host.lower(), *self._allowed}
        if not self._is_local_only:
            self._names.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else ""
        handler = JSONResponse({"error": refusal}, 403) if refusal else self._app
        await handler(scope, receive, send)

    def _refusal(self, headers: Headers) -> str:
        """Returns the reason to refuse a request, or an empty string if it is allowed."""
        host = headers.get("host", "")
        origin = headers.get("origin")
        name = _host_name(host)
        # Unlike a name, an IP address cannot be rebound to this machine, so it is safe to accept.
        by_address = not self._is_local_only and _ip_address(name)
        if not (name in self._names or _is_loopback(name) or by_address):
            return f"This server is not {name}; if it is, start it with --allow-host={name}."
        is_same_origin = origin is None or origin.lower().partition("://")[2] == host.lower()
        if not (is_same_origin or _host_name(origin or "") in self._allowed):
            return f"Pages from {origin} may not use this server, unless --allow-host names them."
        return ""


def _host_name(address: str) -> str:
    """Returns the host name in a URL or in HOST:PORT, or an empty string if it is malformed."""
    with contextlib.suppress(ValueError):
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    return ""


def _ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parses a host name as an IP address, and returns None if it is not one."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(name)
    return None


def _is_loopback(name: str) -> bool:
    address = _ip_address(name)
    return address.is_loopback if address else name == "localhost"
