"""A compact export names its encoder's weights on the model hub instead of holding them."""

import jax

from cond_attention.encoders.registry import build_encoder, find_encoder, weights_source
from cond_attention.encoders.weights import DownloadError, load_weights, pinned
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images
from cond_attention.runtime.console import note
from cond_attention.storage.hub import failure
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import NamedArrays, checksum, join_parts, to_named


def fetch(spec: Spec, view: Images) -> NamedArrays:
    """The arrays that the spec names, if any."""
    if not spec.encoder:
        return {}
    source = spec.encoder["source"]
    try:
        arrays = _published(spec, source, view)
    except DownloadError as error:
        reason = failure(error.__cause__ or error)
        raise DownloadError(
            f"Could not download this model's encoder, {source}: {reason}. Or on a machine that "
            "can, `cond-attention export` the model, which then holds its encoder, and copy that."
        ) from error
    if checksum(arrays) != spec.encoder["checksum"]:
        raise InputError(
            f"{source} is not the encoder that this model was trained with; remove it from the "
            "hub's cache, to download it again."
        )
    return arrays


def leave_out(spec: Spec, weights: NamedArrays, view: Images) -> tuple[Spec, NamedArrays]:
    own = {name: array for name, array in weights.items() if name.split("/")[1] == "encoder"}
    source = pinned(weights_source(spec.config.encoder))
    if not (source and checksum(_published(spec, source, view)) == checksum(own)):
        note("The encoder is kept, since the model hub does not have these very weights.")
        return spec, weights
    rest = {name: array for name, array in weights.items() if name not in own}
    return spec._replace(encoder={"source": source, "checksum": checksum(own)}), rest


def _published(spec: Spec, source: str, view: Images) -> NamedArrays:
    settings = spec.config.encoder
    like = jax.eval_shape(lambda: build_encoder(settings).init(jax.random.key(0), view, False))
    return to_named(
        join_parts(encoder=load_weights(source, like, find_encoder(settings.name).names))
    )
