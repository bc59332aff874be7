"""The page to try a model, and POST /predict. Nothing here opens a path that a client names."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from PIL import Image
from starlette.applications import Starlette
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message

from cond_attention.data.labels.text_files import decoded
from cond_attention.data.pixels.images import open_pages
from cond_attention.errors import InputError, suggest
from cond_attention.inference.model import Model
from cond_attention.inference.prediction import as_json
from cond_attention.runtime.console import held_notes
from cond_attention.runtime.process import drop_damaged_cache_entry, release_freed_memory
from cond_attention.shipping.page_answers import TOP, for_page

MOST_BYTES = 32_000_000  # Of a whole request.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'"
)
_TRUTH = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}
_FIELDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "top": (int, "a whole number"),
    "min_confidence": (float, "a number"),
    "diverse": (lambda text: _TRUTH[text.lower()], "true or false"),
    "pattern": (str, ""),
    "prefix": (str, ""),
    "lexicon": (str.splitlines, ""),  # The entries themselves.
}


def application(model: Model, name: str) -> Starlette:
    one_at_a_time = anyio.CapacityLimiter(1)  # So only one photo is ever decoded.

    def post(pictured: bool) -> Callable[[Request], Any]:
        async def respond(request: Request) -> Response:
            async with _limited(request).form(max_files=4, max_part_size=MOST_BYTES) as form:
                work = functools.partial(_answer, model, form, pictured)
                return JSONResponse(await anyio.to_thread.run_sync(work, limiter=one_at_a_time))

        return respond

    def fixed(file: str, kind: str) -> Callable[[Request], Response]:
        content = Path(__file__).with_name(file).read_bytes()
        return lambda _: Response(content, 200, {"Content-Security-Policy": _POLICY}, kind)

    about = {"name": name, "most_bytes": MOST_BYTES, "top": TOP} | model.predictor.usage()._asdict()
    routes = [
        Route("/", fixed("page.html", "text/html")),
        Route("/page.js", fixed("page.js", "text/javascript")),
        Route("/camera.js", fixed("camera.js", "text/javascript")),
        Route("/page/about", lambda _: JSONResponse(about)),
        Route("/page/predict", post(pictured=True), methods=["POST"]),
        Route("/predict", post(pictured=False), methods=["POST"]),
    ]
    refusals = dict.fromkeys((InputError, HTTPException, ClientDisconnect), _refusal)
    return Starlette(routes=routes, exception_handlers=refusals)


def warm_up(model: Model) -> None:
    """Answers as the page will ask, so that no client waits for the compiler."""
    blank = Image.new("RGB", (64, 64))
    _, option, example, _ = model.predictor.usage()
    for given in ({}, {option: example} if option else {}):
        with contextlib.suppress(InputError):  # A caption may be too short for any prefix.
            _predict(model, blank, "", {"top": TOP, **given}, pictured=True)


def _limited(request: Request) -> Request:
    """Starlette's own limit answers in plain text, where a client expects JSON."""
    stated, received = int(request.headers.get("content-length", 0)), 0

    def check(size: int) -> None:
        if size > MOST_BYTES:
            raise HTTPException(
                413, f"A request may hold {MOST_BYTES // 10**6} MB; shrink the image."
            )

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(stated)
    return Request(request.scope, receive)


def _refusal(_: Request, error: Exception) -> Response:
    status, reason = getattr(error, "status_code", 400), getattr(error, "detail", str(error))
    return JSONResponse({"error": reason}, status, getattr(error, "headers", None))


def _answer(model: Model, form: FormData, pictured: bool) -> dict[str, Any]:
    if len(uploads := form.getlist("image")) != 1 or not isinstance(uploads[0], UploadFile):
        raise InputError("Send one file as the field `image`, as in curl -F image=@photo.jpg.")
    name, options = uploads[0].filename or "image", _options(form)
    try:
        return _predict(model, uploads[0].file.read(), name, options, pictured)
    finally:
        release_freed_memory()


def _predict(
    model: Model, content: bytes | Image.Image, name: str, options: dict[str, Any], pictured: bool
) -> dict[str, Any]:
    """Returns the first page's answer, with any warnings and the answers for all pages."""
    pages, extras = [], {}
    # These two are not safe among threads, but the server answers one request at a time.
    with held_notes() as notes, warnings.catch_warnings(record=True) as warned:
        warnings.filterwarnings("always", module="cond_attention")
        for image, number in open_pages(content, name):
            [prediction] = model.predict([image], **options)
            pages.append(
                as_json(prediction, name, "top" in options) | ({"page": number} if number else {})
            )
            if pictured and len(pages) == 1:
                extras = for_page(prediction, image)
    notes += [str(x.message) for x in warned if not drop_damaged_cache_entry(str(x.message))]
    extras |= {"warnings": list(dict.fromkeys(notes))} if notes else {}
    return pages[0] | extras | ({"pages": pages} if len(pages) > 1 else {})


def _options(form: FormData) -> dict[str, Any]:
    """An empty field is as good as none."""
    options: dict[str, Any] = {}
    for given, value in form.items():
        if (key := given.replace("-", "_")) == "image":
            continue
        if key not in _FIELDS:
            raise InputError(f"There is no field {given!r}; {suggest(key, _FIELDS)}")
        is_file, (read, wanted) = isinstance(value, UploadFile), _FIELDS[key]
        text = (
            decoded(value.file.read(), "", key).content if isinstance(value, UploadFile) else value
        )
        try:
            options |= {key: read(text)} if text or is_file else {}
        except (ValueError, KeyError):
            raise InputError(f"{key} is {text[:80]!r}; give {wanted}.") from None
    return options
