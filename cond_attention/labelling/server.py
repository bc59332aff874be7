"""The HTTP routes of the labelling page. A client can name no file but the folder's own images."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from cond_attention.data.pixels.crops import Box
from cond_attention.errors import InputError
from cond_attention.labelling.entries import NO_TEXT, from_json
from cond_attention.labelling.folder import ConflictError
from cond_attention.labelling.labeller import Labeller
from cond_attention.runtime.console import metric_name, metric_value
from cond_attention.shipping.routes import ERROR_HANDLERS, static_file, with_size_limit

_PAGE = Path(__file__).with_name("page")
_RESERVED_SECONDS = 300  # An image that one tab has is not offered to another for this long.
Json = dict[str, Any]


class _Calls:
    """The calls that the page makes. Each takes and returns a JSON object."""

    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller
        self._reserved: dict[str, tuple[str, float]] = {}  # Each image's tab, and since when.

    def next(self, request: Json) -> Json:
        """Returns the next image that the tab does not hold and has not skipped, if any."""
        tab, taken, now = request["tab"], set(request["taken"]), time.monotonic()
        self._reserved = {
            name: x for name, x in self._reserved.items() if now - x[1] < _RESERVED_SECONDS
        }
        of_others = {name for name, (holder, _) in self._reserved.items() if holder != tab}
        while name := self._labeller.next_name(taken | of_others) or self._labeller.next_name(
            taken
        ):
            self._reserved[name] = tab, now
            try:
                return {"item": self._labeller.item(name)}
            except InputError as error:
                self._labeller.leave_out(name, error)
        return {"item": None}

    def item(self, request: Json) -> Json:
        return {"item": self._labeller.item(request["name"])}

    def read(self, request: Json) -> Json:
        return self._labeller.proposal(request["name"], Box(*map(float, request["box"])))

    def save(self, request: Json) -> Json:
        name, entries = request["name"], request["entries"]
        label = from_json((entry["text"], entry["box"]) for entry in entries) or NO_TEXT
        origins = [entry["origin"] for entry in entries] or [0]
        try:
            return {"shown": self._labeller.save(name, label, origins, from_json(request["shown"]))}
        except ConflictError as error:
            return {"conflict": str(error), "shown": error.current}

    def tune(self, request: Json) -> Json:
        self._labeller.tune()
        return self.status(request)

    def restore(self, request: Json) -> Json:
        self._labeller.restore()
        return self.status(request)

    def status(self, _: Json) -> Json:
        labeller = self._labeller
        status = labeller.status()
        about = {"folder": labeller.folder.path.name, "whole_images": labeller.whole_images}
        return status | about | {"scores": describe_round(status.pop("round"))}


def describe_round(result: Json) -> str:
    """Returns a sentence with the scores before and after tuning, or "" if there are none."""
    if "after" not in result:
        return f"Tuned on {result['labels']} labels, with none held out yet." if result else ""
    key = result["metric"]
    before, after = (metric_value(key, result[when]) for when in ("before", "after"))
    return (
        f"With {result['labels']:,} labels, the {metric_name(key)} on {result['held_out']:,} "
        f"held-out images is {before} before tuning and {after} after."
    )


def application(labeller: Labeller) -> Starlette:
    calls = _Calls(labeller)
    one_at_a_time = anyio.CapacityLimiter(1)

    def route(call: Callable[[Json], Json], limiter: anyio.CapacityLimiter | None) -> Route:
        async def respond(request: Request) -> Response:
            try:
                work = functools.partial(call, await with_size_limit(request).json())
                return JSONResponse(await anyio.to_thread.run_sync(work, limiter=limiter))
            except InputError:
                raise
            except OSError as error:
                raise HTTPException(507, str(error)) from error
            except (ValueError, LookupError, TypeError) as error:
                raise InputError(f"The request is malformed ({error!r}).") from error

        return Route(f"/label/{call.__name__}", respond, methods=["POST"])

    routes = [static_file("/", _PAGE / "page.html")]
    routes += [static_file(f"/{script.name}", script) for script in _PAGE.glob("*.js")]
    # A label is saved without waiting for the calls that run the model.
    routes += [route(call, one_at_a_time) for call in (calls.next, calls.item, calls.read)]
    routes += [route(call, None) for call in (calls.save, calls.tune, calls.restore, calls.status)]
    return Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)
