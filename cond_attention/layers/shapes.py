"""Names for the shapes of the arrays that many layers pass on, and a check of a shape."""

from jaxtyping import Array, Float, UInt8

from cond_attention.errors import InputError

Scalar = Float[Array, ""]
Scalars = dict[str, Scalar]  # Loss terms or metrics, by name.
Pixels = UInt8[Array, "batch height width 3"]
Images = Float[Array, "batch height width 3"]  # Standardised to mean 0 and variance 1.
FeatureMap = Float[Array, "batch height width channels"]
Vectors = Float[Array, "batch channels"]


def check_shape(model: str, argument: str, array: Array, *shapes: str) -> None:
    """Raises an error unless the array has one of the shapes, such as "(batch, height, width, 3)".

    A named axis may have any size.
    """

    def fits(shape: str) -> bool:
        axes = shape.strip("()").split(", ")
        return len(axes) == array.ndim and all(
            not axis.isdecimal() or int(axis) == size
            for axis, size in zip(axes, array.shape, strict=True)
        )

    if not any(map(fits, shapes)):
        raise InputError(
            f"{model} takes {argument} of shape {' or '.join(shapes)}, but got {array.shape}."
        )
