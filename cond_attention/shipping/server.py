"""The page to try a model, and POST /predict. Nothing here opens a path that a client names."""

import functools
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

from cond_attention.data.images import open_image
from cond_attention.data.text_files import decoded
from cond_attention.errors import InputError, suggest
from cond_attention.reading.direction import seen_order
from cond_attention.views.model import Model
from cond_attention.views.pictures import data_url, one_map
from cond_attention.views.prediction import as_json

MOST_BYTES = 32_000_000  # Of a whole request.
_SHOWN = 720, 480  # The page's pictures fit in this.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'"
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

    about = {"name": name, "captions": "decode" in model.config, "most_bytes": MOST_BYTES}
    routes = [
        Route("/", fixed("page.html", "text/html")),
        Route("/page.js", fixed("page.js", "text/javascript")),
        Route("/page/about", lambda _: JSONResponse(about)),
        Route("/page/predict", post(pictured=True), methods=["POST"]),
        Route("/predict", post(pictured=False), methods=["POST"]),
    ]
    refusals = dict.fromkeys((InputError, HTTPException, ClientDisconnect), _refusal)
    return Starlette(routes=routes, exception_handlers=refusals)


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
    image = open_image(uploads[0].file.read(), name)
    [prediction] = model.predict([image], **options)
    answer = as_json(prediction, name, top="top" in options)
    if not pictured:
        return answer
    backdrop = prediction._backdrop._replace(picture=_shown(image))
    count = len(prediction.tokens)
    maps = (one_map(backdrop, prediction.attention, token) for token in range(count))
    return answer | {
        "picture": data_url(backdrop.outlined(prediction.box)),
        "maps": list(map(data_url, maps)) if prediction.attention else [],
        "layers": list(prediction.attention),
        "order": None if "decode" in model.config else seen_order(prediction.text),
    }


def _shown(image: Image.Image) -> Image.Image:
    scale = min(_SHOWN[0] / image.width, _SHOWN[1] / image.height)
    size = max(round(image.width * scale), 8), max(round(image.height * scale), 8)
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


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
