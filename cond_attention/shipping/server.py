"""The HTTP server, which has a web page for trying a model and answers POST /predict.

The server never opens a path that a client names.
"""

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
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from cond_attention.data.labels.text_files import decoded
from cond_attention.data.pixels.images import open_pages
from cond_attention.errors import InputError, suggest
from cond_attention.inference.model import Model
from cond_attention.inference.prediction import as_json
from cond_attention.runtime.console import held_notes
from cond_attention.runtime.process import drop_damaged_cache_entry, release_freed_memory
from cond_attention.shipping.page_answers import TOP, for_page
from cond_attention.shipping.routes import (
    ERROR_HANDLERS,
    MAX_REQUEST_BYTES,
    static_file,
    with_size_limit,
)

_BOOLEANS = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}
# For each form field, its parser, and what an error message asks for if the parser fails.
_FIELDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "top": (int, "a whole number"),
    "min_confidence": (float, "a number"),
    "diverse": (lambda text: _BOOLEANS[text.lower()], "true or false"),
    "pattern": (str, ""),
    "prefix": (str, ""),
    "lexicon": (str.splitlines, ""),  # The field holds the entries, never a path.
}


def application(model: Model, name: str) -> Starlette:
    """Returns the ASGI application for a model. The web page shows `name` as its heading."""
    one_at_a_time = anyio.CapacityLimiter(1)  # Only one decoded photo is in memory at a time.

    def predict_handler(with_pictures: bool) -> Callable[[Request], Any]:
        async def respond(request: Request) -> Response:
            async with with_size_limit(request).form(
                max_files=4, max_part_size=MAX_REQUEST_BYTES
            ) as form:
                work = functools.partial(_answer, model, form, with_pictures)
                return JSONResponse(await anyio.to_thread.run_sync(work, limiter=one_at_a_time))

        return respond

    about = {
        "name": name,
        "most_bytes": MAX_REQUEST_BYTES,
        "top": TOP,
    } | model.predictor.usage()._asdict()
    routes = [
        static_file("/", Path(__file__).with_name("page.html")),
        *(static_file(f"/{script.name}", script) for script in Path(__file__).parent.glob("*.js")),
        Route("/page/about", lambda _: JSONResponse(about)),
        Route("/page/predict", predict_handler(with_pictures=True), methods=["POST"]),
        Route("/predict", predict_handler(with_pictures=False), methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)


def warm_up(model: Model) -> None:
    """Runs the requests that the web page makes, so that no client waits for compilation."""
    blank = Image.new("RGB", (64, 64))
    _, option, example, _ = model.predictor.usage()
    for options in ({}, {option: example} if option else {}):
        with contextlib.suppress(InputError):  # A caption may be too short for any prefix.
            _predict(model, blank, "", {"top": TOP, **options}, with_pictures=True)


def _answer(model: Model, form: FormData, with_pictures: bool) -> dict[str, Any]:
    """Returns the JSON response for a posted form."""
    uploads = form.getlist("image")
    if len(uploads) != 1 or not isinstance(uploads[0], UploadFile):
        raise InputError("Send one file as the field `image`, as in curl -F image=@photo.jpg.")
    name = uploads[0].filename or "image"
    options = _parse_options(form)
    try:
        return _predict(model, uploads[0].file.read(), name, options, with_pictures)
    finally:
        release_freed_memory()


def _predict(
    model: Model,
    content: bytes | Image.Image,
    name: str,
    options: dict[str, Any],
    with_pictures: bool,
) -> dict[str, Any]:
    """Returns the first page's prediction, with any warnings, and all the pages if there are more.

    If `with_pictures` is true, the result also has what the web page needs to show the first page.
    """
    pages = []
    extras = {}
    # These context managers are not thread-safe, but the server answers one request at a time.
    with held_notes() as notes, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", module="cond_attention")
        for image, number in open_pages(content, name):
            [prediction] = model.predict([image], **options)
            pages.append(
                as_json(prediction, name, "top" in options) | ({"page": number} if number else {})
            )
            if with_pictures and len(pages) == 1:
                extras = for_page(prediction, image)
    notes += [
        str(warning.message)
        for warning in caught
        if not drop_damaged_cache_entry(str(warning.message))
    ]
    if notes:
        extras["warnings"] = list(dict.fromkeys(notes))
    if len(pages) > 1:
        extras["pages"] = pages
    return pages[0] | extras


def _parse_options(form: FormData) -> dict[str, Any]:
    """Returns a form's fields as arguments of `Model.predict`, ignoring empty text fields."""
    options: dict[str, Any] = {}
    for field, value in form.items():
        key = field.replace("-", "_")
        if key == "image":
            continue
        if key not in _FIELDS:
            raise InputError(f"There is no field {field!r}; {suggest(key, _FIELDS)}")
        is_file = isinstance(value, UploadFile)
        parse, expected = _FIELDS[key]
        text = (
            decoded(value.file.read(), "", key).content if isinstance(value, UploadFile) else value
        )
        try:
            if text or is_file:
                options[key] = parse(text)
        except (ValueError, KeyError):
            raise InputError(f"{key} is {text[:80]!r}; give {expected}.") from None
    return options
