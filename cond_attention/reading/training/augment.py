"""Data augmentation for readers. It runs on the device, inside the compiled training step."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8
from ml_collections import ConfigDict

from cond_attention.layers.bilinear import sample_bilinear
from cond_attention.layers.windows import centre_crop, random_crop
from cond_attention.reading.preprocessing import standardise

StoredPixels = UInt8[Array, "stored_height stored_width 3"]
View = Float[Array, "height width 3"]


def augmented_input(
    pixels: StoredPixels, key: PRNGKeyArray, trim: int, settings: ConfigDict
) -> View:
    """Returns a randomly augmented and standardised view of one stored image.

    If the settings ask for no warp, the view is a random crop, as in the paper.
    """
    geometry_key, order_key, sign_key = jax.random.split(key, 3)
    if any(settings[name] for name in ("zoom", "rotate", "shear", "keep_whole", "wear")):
        height, width, _ = centre_crop(pixels, trim).shape
        view = standardise(_warp(pixels, geometry_key, (height, width), settings))
    else:
        view = standardise(random_crop(pixels, geometry_key, trim))
    view = _degrade(view, jax.random.fold_in(key, 3), settings.wear) if settings.wear else view
    return _recolour(view, order_key, sign_key) if settings.colours else view


def lengthen_text(
    pixels: StoredPixels, key: PRNGKeyArray, length: int
) -> Float[Array, "height width 3"]:
    """Makes an image of `length` characters show a text that is longer than that.

    It repeats a random vertical strip, about one or two characters wide, and squeezes the result
    back to the image's width.
    """
    size, offset = jax.random.uniform(key, (2,))
    width = pixels.shape[1]
    margin = 0.12
    # The margin and the strip are measured in fractions of the image's width.
    strip_width = (1 - 2 * margin) / length * (0.9 + 1.3 * size**2)
    strip_end = margin + strip_width + offset * (1 - 2 * margin - strip_width)
    x = (jnp.arange(width) + 0.5) / width * (1 + strip_width)
    sources = (jnp.where(x < strip_end, x, x - strip_width) * width - 0.5).clip(0, width - 1)
    weights = jax.nn.relu(1 - abs(sources[:, None] - jnp.arange(width)))
    return jnp.einsum("xs,hsc->hxc", weights, pixels.astype(jnp.float32))


def random_framing(
    pixels: StoredPixels, box: Float[Array, "4"], key: PRNGKeyArray, colours: bool
) -> tuple[View, Float[Array, "4"]]:
    """Returns a random view that contains the whole box, and the box's coordinates in that view.

    Boxes are in fractions of their image. Each side of the view lies somewhere between the box and
    well beyond the image's edge.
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
        # The triangular filter widens with the step between samples, so that shrinking the image
        # does not cause aliasing.
        weights = jax.nn.relu(jnp.maximum(length, 1) - abs(sources[:, None] - jnp.arange(count)))
        weights /= weights.sum(axis=1, keepdims=True)
        view = jnp.moveaxis(jnp.tensordot(weights, view, (1, axis)), 0, axis)
    view = standardise(view)
    view = _recolour(view, order_key, sign_key) if colours else view
    return view, jnp.concatenate([(corner - start) / extent, size / extent])


def _recolour(view: View, order_key: PRNGKeyArray, sign_key: PRNGKeyArray) -> View:
    """Shuffles the colour channels, and inverts the image half of the time."""
    sign = jax.random.rademacher(sign_key, ())  # Light on dark reads like dark on light.
    return sign * view[..., jax.random.permutation(order_key, 3)]


def _degrade(view: View, key: PRNGKeyArray, wear: float) -> View:
    """Adds blur, a ghost image, uneven lighting, stains and grain, each at a random strength."""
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
    # The factor is needed because `standardise` has a minimum standard deviation in pixel values.
    return standardise(255 * view)


def _smooth_noise(key: PRNGKeyArray, shape: tuple[int, ...], spacing: int) -> Array:
    """Returns Gaussian noise that is interpolated from a grid about `spacing` pixels apart."""
    knots = (shape[0] // spacing + 2, shape[1] // spacing + 2, shape[2])
    return jax.image.resize(jax.random.normal(key, knots), shape, "linear")


def _warp(
    pixels: StoredPixels, key: PRNGKeyArray, shape: tuple[int, int], settings: ConfigDict
) -> View:
    """Resamples an image to `shape` through a random affine map, and bends it if `wear` is set.

    Points are (row, column), measured from the centre of each image.
    """
    angle, shear, *draws = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    zoom, shift = jnp.array(draws).reshape(2, 2)
    angle = angle * jnp.deg2rad(settings.rotate)
    rotation = jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])
    forward = rotation.at[1].add(shear * settings.shear * rotation[0])
    source_centre = (jnp.array(pixels.shape[:2]) - 1) / 2
    target_centre = (jnp.array(shape) - 1) / 2
    if settings.keep_whole:
        # Shrink each axis until the corners fit, and move only within the room that is left.
        scale = 1 - settings.zoom * jnp.abs(zoom)
        forward *= (scale * target_centre / (jnp.abs(forward) * source_centre).sum(axis=1))[:, None]
        shift *= (1 - scale) * target_centre
    else:
        forward *= (1 + settings.zoom * zoom)[:, None]
        shift *= source_centre - target_centre

    # The inverse map is applied elementwise, because a TPU rounds the inputs of a matrix
    # multiplication to 16 bits.
    (a, b), (c, d) = forward / (forward[0, 0] * forward[1, 1] - forward[0, 1] * forward[1, 0])
    y, x = jnp.mgrid[: shape[0], : shape[1]] - (target_centre + shift)[:, None, None]
    if settings.wear:  # This makes the spacing uneven and the baseline wavy.
        bend = 2.5 * settings.wear * _smooth_noise(jax.random.fold_in(key, 1), (*shape, 2), 28)
        y, x = y + 0.6 * bend[..., 0], x + bend[..., 1]
    rows = d * y - b * x + source_centre[0]
    columns = a * x - c * y + source_centre[1]
    return sample_bilinear(pixels.astype(jnp.float32), rows, columns)
