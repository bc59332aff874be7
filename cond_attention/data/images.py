"""Any image that a user brings, as the upright RGB picture that a viewer shows."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from cond_attention.errors import InputError

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_PIXELS = 100_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".avif"}


def open_image(source: ImageLike | bytes, name: str = "The image") -> Image.Image:
    """`name` stands in an error's message for a source that is no path."""
    if isinstance(source, Image.Image):
        return _as_viewed(ImageOps.exif_transpose(source))
    if isinstance(source, bytes):
        file: Path | io.BytesIO = io.BytesIO(source)
    elif isinstance(source, str | os.PathLike):
        file, name = Path(os.path.expanduser(source)), os.fspath(source)
    else:
        return _as_viewed(_from_array(np.asarray(source)))
    try:
        with _open_header(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return _as_viewed(image)
    except Image.DecompressionBombError:
        problem = "is above 100 megapixels"
    except FileNotFoundError:
        problem = "is missing"
    except PermissionError:
        problem = "may not be read"
    except Image.UnidentifiedImageError:
        problem = f"is empty or not an image ({', '.join(_FORMATS)})"
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        problem = "is truncated or damaged"
    raise InputError(f"{name} {problem}")


def find_images(folder: Path) -> Iterator[Path]:
    """The images in and below a folder. A file named like an image counts, even broken."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else find_images(path)
        elif path.suffix.lower() in _SUFFIXES or _has_image_header(path):
            yield path


def _has_image_header(path: Path) -> bool:
    try:
        with _open_header(path):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def _open_header(path: Path | io.BytesIO) -> Image.Image:
    with warnings.catch_warnings(action="ignore"):  # Pillow's own size warning comes too early.
        return Image.open(path, formats=_FORMATS)


def _as_viewed(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        values = np.asarray(image)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        grey = np.where(values == image.info.get("transparency"), 1, values / white)
        image = Image.fromarray(np.rint(grey.clip(0, 1) * 255).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        with contextlib.suppress(ImageCms.PyCMSError):  # A viewer also ignores a broken profile.
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[-1] <= 4))):
        raise InputError(f"An array of shape {array.shape} is no image; give (height, width, 3).")
    if array.dtype == np.uint16:
        array = array / 65535
    elif array.dtype.kind in "fb" and array.max() <= 1:
        array = array.astype(np.float32)
    else:
        array = array / 255
    if not (array.min() >= 0 and array.max() <= 1):
        raise InputError("An image array needs values from 0 to 255, or floats from 0 to 1.")
    return Image.fromarray(np.rint(array * 255).astype(np.uint8))
