"""Renders the pages of a PDF file, with PDFium."""

import contextlib
import math
import threading
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from cond_attention.errors import InputError

_DOTS_PER_INCH = 200
_MAX_PIXELS = 40_000_000  # A larger page, such as a plan, is rendered at a lower resolution.
_LOCK = threading.Lock()  # PDFium must not be called from two threads at once.


def pdf_pages(source: Path | bytes, name: str) -> Iterator[tuple[Image.Image, int | None]]:
    """Yields each page with its number from 1, or with None if it is the only page."""
    try:
        import pypdfium2
    except ImportError:
        raise InputError(
            f"{name} is a PDF file, which needs pip install 'cond-attention[pdf]'"
        ) from None

    try:
        with _LOCK:
            document = pypdfium2.PdfDocument(source)
            document.init_forms()  # Without this, what was typed into a form is not drawn.
            count = len(document)
        try:
            for index in range(count):
                with _LOCK, contextlib.closing(document[index]) as page:
                    scale = min(
                        _DOTS_PER_INCH / 72, math.sqrt(_MAX_PIXELS / math.prod(page.get_size()))
                    )
                    with contextlib.closing(page.render(scale=scale)) as bitmap:
                        image = bitmap.to_pil().convert("RGB")
                yield image, index + 1 if count > 1 else None
        finally:
            with _LOCK:
                document.close()
    except pypdfium2.PdfiumError as error:
        problem = "needs a password" if "password" in str(error) else "is truncated or damaged"
        raise InputError(f"{name} {problem}") from None
