"""Converts pixels of any dtype, and transparent images, to the 8-bit image that was intended."""

import warnings

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

from cond_attention.errors import InputError

_OVERSHOOT = 0.25  # Resampling and sharpening leave values this far past black or white.
_DARK = 1 / 16  # An image with nothing brighter than this fraction of white is nearly black.
_FAINT = 192  # An image with no grey level below this is nearly white.


def to_uint8(values: Shaped[np.ndarray, "*shape"], name: str) -> UInt8[np.ndarray, "*shape"]:
    """Scales pixel values to the range 0 to 255.

    The dtype does not say which value is white, so that is inferred from the largest value.
    """
    if values.dtype == np.uint8 and values.max() > 1:
        return values
    is_integer = values.dtype.kind in "iub"
    values = values.astype(np.float32)
    low, high = values.min(), values.max()
    if high <= 1 + _OVERSHOOT:
        white = 1
    elif is_integer and high > 255:  # Cameras store 10, 12 or 16 bits in such integers.
        white = 65535 if high >= 2**13 else 2 ** int(high).bit_length() - 1
    else:
        white = 255
    # Fractional values that would give a nearly black image are probably on some other scale.
    ambiguous = 0 < high < (_DARK * white if white > 1 else 1.01 / 255) and (values % 1).any()
    if ambiguous or not (-_OVERSHOOT * white <= low and high <= (1 + _OVERSHOOT) * white):
        raise InputError(
            f"{name} has values from {low:.4g} to {high:.4g}, where a picture has 0 to 255, 0 to "
            "65535 in whole numbers, or 0 to 1"
        )
    return np.rint((values / white).clip(0, 1) * 255).astype(np.uint8)


def from_high_bit_depth(image: Image.Image, name: str, is_file: bool) -> Image.Image:
    """Converts a 16-bit or 32-bit greyscale image to 8 bits.

    Pillow's own conversion would clip the values at 255.
    """
    values = np.asarray(image)
    if is_file and image.mode != "F" and 255 < values.max() <= 65535:
        # A viewer shows 65535 as white, whatever the file's largest value is.
        if values.max() < _DARK * 65535:
            warnings.warn("A 16-bit file is nearly black; scale its values to 65535.", stacklevel=1)
        grey = np.rint(values.clip(0) / 257).astype(np.uint8)
    else:
        grey = to_uint8(values, name)
    return Image.fromarray(np.where(values == image.info.get("transparency"), np.uint8(255), grey))


def remove_transparency(image: Image.Image) -> Image.Image:
    """Composites an image over white, or over black if nothing would be visible on white."""
    image = image.convert("RGBA")

    def over(colour: str) -> Image.Image:
        return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")

    area = image.width * image.height
    visible = area - image.getchannel("A").histogram()[0]
    if not visible:
        warnings.warn("An image is wholly transparent, and is read as blank.", stacklevel=1)
    over_white = over("white")
    # In a mostly transparent image, up to 1% of the visible pixels may be dark specks.
    allowed_dark_pixels = visible / 100 if 2 * visible < area else 0
    blank = visible and sum(over_white.convert("L").histogram()[:_FAINT]) <= allowed_dark_pixels
    return over("black") if blank else over_white
