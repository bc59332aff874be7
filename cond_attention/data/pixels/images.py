"""Opens any image that a user supplies as the upright RGB image that a viewer would show."""

import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Collection, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from cond_attention.data.pixels.pdf import pdf_pages
from cond_attention.data.pixels.values import from_high_bit_depth, remove_transparency, to_uint8
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike

ImageLike = PathLike | Image.Image | np.ndarray

MAX_PIXELS = 100_000_000
_MAX_SIDE = 100_000  # Resizing takes memory for every row, however narrow the image is.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
SUFFIXES |= {".avif", ".heic", ".heif"}
_SUBFILE_TYPE = ExifTags.Base.NewSubfileType
_THUMBNAIL_OR_MASK = 0b101  # The bits of that TIFF tag which mark a thumbnail or a mask.
_DAMAGE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, KeyError)

pillow_heif.register_heif_opener()


class Page(NamedTuple):
    image: Image.Image
    number: int | None  # The page number, from 1, or None if the file has only one page.


def open_image(source: ImageLike | bytes, name: str = "The image") -> Image.Image:
    """Opens an image, or the first page of a file with several.

    Error messages use `name` for a source that is not a path.
    """
    with contextlib.closing(open_pages(source, name)) as pages:
        image, number = next(pages)
        if number and number > 1:
            # The first page is damaged. Reading past the last page raises the error that says so.
            all(pages)
    if number:
        warnings.warn(
            "A file has several pages, and only its first is used; save each as a file of its own.",
            stacklevel=1,
        )
    return image


def open_pages(source: ImageLike | bytes, name: str = "The image") -> Generator[Page, None, None]:
    """Yields each page of a TIFF or PDF file in turn. Any other image is a single page.

    Damaged pages are skipped, and an error that names them is raised after the last good page.
    """
    if not isinstance(source, bytes | str | os.PathLike):
        given = source if isinstance(source, Image.Image) else _from_array(source)
        _check_sides(given, name)
        yield Page(_as_viewed(ImageOps.exif_transpose(given), name, bool(given.format)), None)
        return
    file = source if isinstance(source, bytes) else Path(os.path.expanduser(source))
    if _is_pdf(file):
        yield from itertools.starmap(
            Page, pdf_pages(file, name if file is source else os.fsdecode(source))
        )
        return
    with _open_file(source, name) as (image, name):
        frames = _page_frames(image, name)
        damaged = []
        for number, frame in enumerate(frames, start=1):
            try:
                image.seek(frame)
                _check_size(image, name)
                ImageOps.exif_transpose(image, in_place=True)
                viewed = _as_viewed(image, name, is_file=True)
            except _DAMAGE_ERRORS as error:
                if len(frames) == 1 or isinstance(error, InputError):
                    raise
                damaged.append(str(number))
                continue
            yield Page(viewed, number if len(frames) > 1 else None)
        if damaged:
            raise InputError(f"{name} is truncated or damaged on page {', '.join(damaged[:10])}")


def _is_pdf(source: Path | bytes) -> bool:
    if isinstance(source, bytes):
        return source.startswith(b"%PDF-")
    return source.suffix.lower() == ".pdf" and os.access(source, os.R_OK) and source.is_file()


def _page_frames(image: Image.Image, name: str) -> list[int]:
    """Returns the indices of the frames that count as pages.

    A TIFF's thumbnails and masks are not pages, nor are the depth maps in a phone's JPEG.
    """
    if image.format == "TIFF":
        return list(_tiff_pages(image)) or [0]
    first = image.tell()
    if image.format != "MPO" and getattr(image, "is_animated", False):
        warnings.warn(f"{name} has several frames, and only one is read.", stacklevel=1)
    return [first]


def _tiff_pages(image: Image.Image) -> Iterator[int]:
    """Yields the index of each frame of a TIFF file that is not a thumbnail or a mask."""
    for frame in itertools.count():
        try:
            image.seek(frame)
        except EOFError:
            return
        except _DAMAGE_ERRORS:
            # A damaged frame counts as a page, so that it is reported. No later frame is reachable.
            yield frame
            return
        if not image.getexif().get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
            yield frame


def _check_size(image: Image.Image, name: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    _check_sides(image, name)


def _check_sides(image: Image.Image, name: str) -> None:
    if max(image.size) > _MAX_SIDE:
        raise InputError(f"{name} is {image.width}x{image.height}: over {_MAX_SIDE:,} pixels long")


def upright_size(source: str | bytes | Image.Image, name: str) -> tuple[int, int]:
    """Returns an image's width and height after EXIF rotation, reading only the file's header."""
    if isinstance(source, Image.Image):
        return source.size
    with _open_file(source, name) as (image, _):
        # A PNG may have its EXIF at the end, so its own `getexif` would decode all of it.
        sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


@contextlib.contextmanager
def _open_file(source: PathLike | bytes, name: str) -> Iterator[tuple[Image.Image, str]]:
    """Yields an opened image file and its name for messages.

    Errors from opening the file, or from decoding it in the `with` block, become an `InputError`.
    """
    if isinstance(source, bytes):
        file: Path | io.BytesIO = io.BytesIO(source)
    else:
        file, name = Path(os.path.expanduser(source)), os.fspath(source)
    try:
        with Image.open(file, formats=_FORMATS) as image:
            _check_size(image, name)
            yield image, name
        return
    except InputError:
        raise
    except Image.DecompressionBombError:
        problem = "is above 100 megapixels"
    except (FileNotFoundError, NotADirectoryError):
        problem = "is missing"
    except IsADirectoryError:
        problem = "is a folder, where an image file is needed"
    except PermissionError:
        problem = "may not be read"
    except Image.UnidentifiedImageError:
        problem = f"is empty or not an image ({', '.join(_FORMATS)})"
    except _DAMAGE_ERRORS:
        problem = "is truncated or damaged"
    raise InputError(f"{name} {problem}")


def find_images(folder: Path, other_suffixes: Collection[str] = ()) -> Iterator[Path]:
    """Yields the image files in a folder and its subfolders, skipping hidden ones.

    A file with an image's extension counts even if it is damaged.
    """
    suffixes = {*SUFFIXES, *other_suffixes}
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if not path.is_symlink():
                yield from find_images(path, other_suffixes)
        elif path.suffix.lower() in suffixes or _has_image_header(path):
            yield path


def _has_image_header(path: Path) -> bool:
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, RuntimeError):
        return False


def _as_viewed(image: Image.Image, name: str, is_file: bool) -> Image.Image:
    """Converts an image of any mode to 8-bit RGB, as a viewer would show it."""
    if image.mode.startswith(("I", "F")):
        image = from_high_bit_depth(image, name, is_file)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        with contextlib.suppress(ImageCms.PyCMSError):  # A viewer also ignores a broken profile.
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
    return remove_transparency(image) if image.has_transparency_data else image.convert("RGB")


def _from_array(source: object) -> Image.Image:
    """Converts a greyscale or colour array, with or without alpha, to an 8-bit image."""
    try:
        array = np.asarray(source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"This {type(source).__name__} gives no NumPy array ({error}).") from error
    if array.dtype.kind in "OSUcmM" or array.dtype.names:
        raise InputError(f"A {type(source).__name__} is no image; give a path, picture or array.")
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[-1] <= 4))):
        raise InputError(f"An array of shape {array.shape} is no image; give (height, width, 3).")
    has_alpha = array.ndim == 3 and array.shape[-1] % 2 == 0 and array.dtype != np.uint8
    # The colour channels and the alpha channel may have different ranges, so each is scaled alone.
    parts = np.split(array, [-1], axis=-1) if has_alpha else [array]
    return Image.fromarray(np.concatenate([to_uint8(part, "An image array") for part in parts], -1))
