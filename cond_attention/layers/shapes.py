"""Names for the arrays that many layers pass on."""

from jaxtyping import Array, Float, UInt8

Scalar = Float[Array, ""]
Scalars = dict[str, Scalar]  # Parts of a loss, or metrics, by name.
Pixels = UInt8[Array, "batch height width 3"]
Images = Float[Array, "batch height width 3"]  # Standardised.
FeatureMap = Float[Array, "batch height width channels"]
Vectors = Float[Array, "batch channels"]
