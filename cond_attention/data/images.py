"""Any image that a user brings, as the upright RGB picture that a viewer shows."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from cond_attention.data.pixel_values import eight_bits, flattened, from_deep
from cond_attention.errors import InputError
from cond_attention.storage.files import PathLike

ImageLike = PathLike | Image.Image | np.ndarray

MAX_PIXELS = 100_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
SUFFIXES |= {".avif", ".heic", ".heif"}

pillow_heif.register_heif_opener()


def open_image(source: ImageLike | bytes, name: str = "The image") -> Image.Image:
    """`name` stands in an error's message for a source that is no path."""
    if isinstance(source, Image.Image):
        return _as_viewed(ImageOps.exif_transpose(source), name, is_file=bool(source.format))
    if not isinstance(source, bytes | str | os.PathLike):
        return _as_viewed(_from_array(source), name, is_file=False)
    with _opened(source, name) as (image, name):
        ImageOps.exif_transpose(image, in_place=True)
        return _as_viewed(image, name, is_file=True)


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
        with _open_header(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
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
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError):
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
        with _open_header(path):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, RuntimeError):
        return False


def _open_header(path: Path | io.BytesIO) -> Image.Image:
    with warnings.catch_warnings(action="ignore"):  # Pillow's own size warning comes too early.
        return Image.open(path, formats=_FORMATS)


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
