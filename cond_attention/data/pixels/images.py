"""Any image that a user brings, as the upright RGB picture that a viewer shows."""

import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from cond_attention.data.pixels.values import eight_bits, flattened, from_deep
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike

ImageLike = PathLike | Image.Image | np.ndarray

MAX_PIXELS = 100_000_000
_MAX_SIDE = 100_000  # Resizing takes memory for every row, however narrow the image is.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
SUFFIXES |= {".avif", ".heic", ".heif"}
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = ExifTags.Base.NewSubfileType, 0b101
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, KeyError)

pillow_heif.register_heif_opener()


class Page(NamedTuple):
    image: Image.Image
    number: int | None  # From 1, in a file that has several.


def open_image(source: ImageLike | bytes, name: str = "The image") -> Image.Image:
    """Opens one picture. `name` stands in an error's message for a source that is no path."""
    with contextlib.closing(open_pages(source, name)) as pages:
        image, number = next(pages)
        if number and number > 1:
            all(pages)  # After the last page, this raises the error that names the first.
    if number:
        warnings.warn(
            "A file has several pages, and only its first is used; save each as a file of its own.",
            stacklevel=1,
        )
    return image


def open_pages(source: ImageLike | bytes, name: str = "The image") -> Generator[Page, None, None]:
    """Opens each page of a TIFF file in turn. Any other image is one page.

    Damaged pages are passed over, and an error names them after the last good one.
    """
    if not isinstance(source, bytes | str | os.PathLike):
        given = source if isinstance(source, Image.Image) else _from_array(source)
        _check_sides(given, name)
        yield Page(_as_viewed(ImageOps.exif_transpose(given), name, bool(given.format)), None)
        return
    with _opened(source, name) as (image, name):
        frames, damaged = _page_frames(image, name), []
        for number, frame in enumerate(frames, start=1):
            try:
                image.seek(frame)
                _check_size(image, name)
                ImageOps.exif_transpose(image, in_place=True)
                viewed = _as_viewed(image, name, is_file=True)
            except _DAMAGE as error:
                if len(frames) == 1 or isinstance(error, InputError):
                    raise
                damaged.append(str(number))
                continue
            yield Page(viewed, number if len(frames) > 1 else None)
        if damaged:
            raise InputError(f"{name} is truncated or damaged on page {', '.join(damaged[:10])}")


def _page_frames(image: Image.Image, name: str) -> list[int]:
    """A TIFF's thumbnails and masks are no pages, nor are the depth maps in a phone's JPEG."""
    if image.format == "TIFF":
        return list(_tiff_pages(image)) or [0]
    first = image.tell()
    if image.format != "MPO" and getattr(image, "is_animated", False):
        warnings.warn(f"{name} has several frames, and only one is read.", stacklevel=1)
    return [first]


def _tiff_pages(image: Image.Image) -> Iterator[int]:
    for frame in itertools.count():
        try:
            image.seek(frame)
        except EOFError:
            return
        except _DAMAGE:
            yield frame  # It counts as a page, so that it is reported. It leads to no other.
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
    """From a file's header alone."""
    if isinstance(source, Image.Image):
        return source.size
    with _opened(source, name) as (image, _):
        # A PNG may have its EXIF at the end, so its own `getexif` would decode all of it.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned and image.format != "TIFF" else image.size


@contextlib.contextmanager
def _opened(source: PathLike | bytes, name: str) -> Iterator[tuple[Image.Image, str]]:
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
    except _DAMAGE:
        problem = "is truncated or damaged"
    raise InputError(f"{name} {problem}")


def find_images(folder: Path) -> Iterator[Path]:
    """The images in and below a folder. A file named like an image counts, even broken."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else find_images(path)
        elif path.suffix.lower() in SUFFIXES or _has_image_header(path):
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
    if image.mode.startswith(("I", "F")):
        image = from_deep(image, name, is_file)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        with contextlib.suppress(ImageCms.PyCMSError):  # A viewer also ignores a broken profile.
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
    return flattened(image) if image.has_transparency_data else image.convert("RGB")


def _from_array(source: object) -> Image.Image:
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
    parts = np.split(array, [-1], axis=-1) if has_alpha else [array]  # Each has its own white.
    return Image.fromarray(np.concatenate([eight_bits(x, "An image array") for x in parts], -1))
