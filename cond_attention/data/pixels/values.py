"""From numbers of any type, and from transparency, to the 8-bit picture that was meant."""

import warnings

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import Image

from cond_attention.errors import InputError

_OVERSHOOT = 0.25  # Resampling and sharpening leave values this far past black or white.
_DARK = 1 / 16  # Of white. A picture with nothing brighter is as good as black.
_FAINT = 192  # A picture with no grey below this is as good as white.


def eight_bits(values: Shaped[np.ndarray, "*shape"], name: str) -> UInt8[np.ndarray, "*shape"]:
    """A number's type does not say what white is, so the largest value does."""
    if values.dtype == np.uint8 and values.max() > 1:
        return values
    whole_type, values = values.dtype.kind in "iub", values.astype(np.float32)
    low, high = values.min(), values.max()
    if high <= 1 + _OVERSHOOT:
        white = 1
    elif whole_type and high > 255:  # Cameras put 10, 12 or 16 bits there.
        white = 65535 if high >= 2**13 else 2 ** int(high).bit_length() - 1
    else:
        white = 255
    unclear = 0 < high < (_DARK * white if white > 1 else 1.01 / 255) and (values % 1).any()
    if unclear or not (-_OVERSHOOT * white <= low and high <= (1 + _OVERSHOOT) * white):
        raise InputError(
            f"{name} has values from {low:.4g} to {high:.4g}, where a picture has 0 to 255, 0 to "
            "65535 in whole numbers, or 0 to 1"
        )
    return np.rint((values / white).clip(0, 1) * 255).astype(np.uint8)


def from_deep(image: Image.Image, name: str, is_file: bool) -> Image.Image:
    """Pillow's own conversion of 16 and 32 bits clips at 255."""
    values = np.asarray(image)
    if is_file and image.mode != "F" and 255 < values.max() <= 65535:  # As a viewer shows it.
        if values.max() < _DARK * 65535:
            warnings.warn("A 16-bit file is nearly black; scale its values to 65535.", stacklevel=1)
        grey = np.rint(values.clip(0) / 257).astype(np.uint8)
    else:
        grey = eight_bits(values, name)
    return Image.fromarray(np.where(values == image.info.get("transparency"), np.uint8(255), grey))


def flattened(image: Image.Image) -> Image.Image:
    """Over white; or over black, if on white nothing would be seen."""
    image = image.convert("RGBA")

    def over(colour: str) -> Image.Image:
        return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")

    area = image.width * image.height
    if not (visible := area - image.getchannel("A").histogram()[0]):
        warnings.warn("An image is wholly transparent, and is read as blank.", stacklevel=1)
    light = over("white")
    specks = visible / 100 if 2 * visible < area else 0
    blank = visible and sum(light.convert("L").histogram()[:_FAINT]) <= specks
    return over("black") if blank else light
