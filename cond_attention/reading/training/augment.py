"""What a reader sees of the stored pixels. This runs on the device, inside the compiled step."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray, UInt8
from ml_collections import ConfigDict

from cond_attention.layers.windows import centre_crop, random_crop
from cond_attention.reading.preprocessing import standardise

Stored = UInt8[Array, "stored_height stored_width 3"]
View = Float[Array, "height width 3"]


def augmented_input(pixels: Stored, key: PRNGKeyArray, trim: int, settings: ConfigDict) -> View:
    """A reader's view for training. With no warp in the settings it is the paper's random crop."""
    place_key, order_key, sign_key = jax.random.split(key, 3)
    if any(settings[name] for name in ("zoom", "rotate", "shear", "keep_whole", "wear")):
        height, width, _ = centre_crop(pixels, trim).shape
        view = standardise(_warp(pixels, place_key, (height, width), settings))
    else:
        view = standardise(random_crop(pixels, place_key, trim))
    view = _worn(view, jax.random.fold_in(key, 3), settings.wear) if settings.wear else view
    return _recolour(view, order_key, sign_key) if settings.colours else view


def overlong(pixels: Stored, key: PRNGKeyArray, length: int) -> Float[Array, "height width 3"]:
    """Repeats a stretch of one or two characters' width, in a picture of `length` characters."""
    size, place = jax.random.uniform(key, (2,))
    width, margin = pixels.shape[1], 0.12
    repeated = (1 - 2 * margin) / length * (0.9 + 1.3 * size**2)  # In shares of the width.
    end = margin + repeated + place * (1 - 2 * margin - repeated)
    across = (jnp.arange(width) + 0.5) / width * (1 + repeated)
    sources = (jnp.where(across < end, across, across - repeated) * width - 0.5).clip(0, width - 1)
    weights = jax.nn.relu(1 - abs(sources[:, None] - jnp.arange(width)))
    return jnp.einsum("xs,hsc->hxc", weights, pixels.astype(jnp.float32))


def random_framing(
    pixels: Stored, box: Float[Array, "4"], key: PRNGKeyArray, colours: bool
) -> tuple[View, Float[Array, "4"]]:
    """A view with the whole box in it, and the box there. Boxes are in shares of their picture.

    Each side of the view lies between the box and well beyond the picture's edge.
    """
    sides_key, zoom_key, order_key, sign_key = jax.random.split(key, 4)
    zoom = jax.random.uniform(zoom_key, minval=-0.7, maxval=1.0)
    before, after = jnp.exp(jax.random.uniform(sides_key, (2, 2), minval=-1, maxval=0.7) + zoom)
    corner, size = box[:2], box[2:]
    start = corner - before * jnp.maximum(corner, 0.02)
    extent = corner + size + after * jnp.maximum(1 - corner - size, 0.02) - start
    view = pixels.astype(jnp.float32)
    for axis, first, length in zip((1, 0), start, extent, strict=True):
        count = pixels.shape[axis]
        sources = (first * count + (jnp.arange(count) + 0.5) * length - 0.5).clip(0, count - 1)
        # A tent as wide as the step between sources, so that a shrunken picture does not alias.
        weights = jax.nn.relu(jnp.maximum(length, 1) - abs(sources[:, None] - jnp.arange(count)))
        weights /= weights.sum(axis=1, keepdims=True)
        view = jnp.moveaxis(jnp.tensordot(weights, view, (1, axis)), 0, axis)
    view = standardise(view)
    view = _recolour(view, order_key, sign_key) if colours else view
    return view, jnp.concatenate([(corner - start) / extent, size / extent])


def _recolour(view: View, order_key: PRNGKeyArray, sign_key: PRNGKeyArray) -> View:
    sign = jax.random.rademacher(sign_key, ())  # Light on dark reads like dark on light.
    return sign * view[..., jax.random.permutation(order_key, 3)]


def _worn(view: View, key: PRNGKeyArray, wear: float) -> View:
    """With blur, a ghost of itself, uneven light, stains and grain, each by its own amount."""
    amounts_key, ghost_key, light_key, stain_key, grain_key = jax.random.split(key, 5)
    blur, ghost, light, stain, grain = wear * jax.random.uniform(amounts_key, (5,)) ** 2
    height, width, _ = view.shape
    small = jax.image.resize(view, (height // 2, width // 2, 3), "linear")
    view += blur * (jax.image.resize(small, view.shape, "linear") - view)
    offset = jax.random.randint(ghost_key, (2,), 0, jnp.array([height, width]))
    view += 0.4 * ghost * jnp.roll(view[::-1], offset, (0, 1))
    view *= jnp.exp(0.6 * light * _smooth_noise(light_key, (height, width, 1), 24))
    view += 0.8 * stain * _smooth_noise(stain_key, view.shape, 12)
    view += 0.2 * grain * jax.random.normal(grain_key, view.shape)
    return standardise(255 * view)  # Its floor on the deviation is in pixel values.


def _smooth_noise(key: PRNGKeyArray, shape: tuple[int, ...], spacing: int) -> Array:
    knots = (shape[0] // spacing + 2, shape[1] // spacing + 2, shape[2])
    return jax.image.resize(jax.random.normal(key, knots), shape, "linear")


def _warp(pixels: Stored, key: PRNGKeyArray, shape: tuple[int, int], settings: ConfigDict) -> View:
    """A random affine map. Points are (row, column), measured from the middle of each picture."""
    angle, shear, *draws = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    zoom, shift = jnp.array(draws).reshape(2, 2)
    angle = angle * jnp.deg2rad(settings.rotate)
    rotation = jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])
    forward = rotation.at[1].add(shear * settings.shear * rotation[0])
    source, target = (jnp.array(pixels.shape[:2]) - 1) / 2, (jnp.array(shape) - 1) / 2
    if settings.keep_whole:
        # Shrink each axis until the corners fit, and move only within the room that is left.
        scale = 1 - settings.zoom * jnp.abs(zoom)
        forward *= (scale * target / (jnp.abs(forward) * source).sum(axis=1))[:, None]
        shift *= (1 - scale) * target
    else:
        forward *= (1 + settings.zoom * zoom)[:, None]
        shift *= source - target

    # Written out, because a TPU rounds a matrix product's inputs to 16 bits.
    (a, b), (c, d) = forward / (forward[0, 0] * forward[1, 1] - forward[0, 1] * forward[1, 0])
    y, x = jnp.mgrid[: shape[0], : shape[1]] - (target + shift)[:, None, None]
    if settings.wear:  # Uneven spacing, and a line that wanders.
        bend = 2.5 * settings.wear * _smooth_noise(jax.random.fold_in(key, 1), (*shape, 2), 28)
        y, x = y + 0.6 * bend[..., 0], x + bend[..., 1]
    points = [d * y - b * x + source[0], a * x - c * y + source[1]]
    sample = jax.vmap(lambda channel: map_coordinates(channel, points, 1, "nearest"), 2, 2)
    return sample(pixels.astype(jnp.float32))
