"""Keeps other web sites from using the server through a visitor's browser.

Any page may post a form to this machine, and then names itself in the Origin header. A page whose
own name resolves to this machine (DNS rebinding) has that name in the Host header.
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
    """`host` is what the server listens on, and `allowed` has further names that it goes by."""

    def __init__(self, app: ASGIApp, host: str, allowed: Iterable[str]) -> None:
        self._app, self._is_private = app, _is_loopback(host.lower())
        self._allowed = {_name(address) for address in allowed} - {""}
        self._names = {host.lower(), *self._allowed}
        if not self._is_private:
            self._names.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else ""
        answer = JSONResponse({"error": refusal}, 403) if refusal else self._app
        await answer(scope, receive, send)

    def _refusal(self, headers: Headers) -> str:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _name(host)
        # Unlike a name, an address cannot be made to point here.
        by_address = not self._is_private and _address(name)
        if not (name in self._names or _is_loopback(name) or by_address):
            return f"This server is not {name}; if it is, start it with --allow-host={name}."
        is_own = origin is None or origin.lower().partition("://")[2] == host.lower()
        if not (is_own or _name(origin or "") in self._allowed):
            return f"Pages from {origin} may not use this server, unless --allow-host names them."
        return ""


def _name(address: str) -> str:
    """Returns the host's name in a URL or in HOST:PORT."""
    with contextlib.suppress(ValueError):
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(name)
    return None


def _is_loopback(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name == "localhost"
