"""`init_from`: starts a run from the weights of another model, wherever they fit."""

from collections.abc import Callable

from jaxtyping import PyTree

from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import from_named, to_named

# Arrays with one entry for each word, and the axis that those lie along.
_WORD_AXES = {
    "params/decoder/embedding/embedding": 0,
    "params/decoder/text_mask": 0,
    **{
        f"params/decoder/{layer}/{leaf}": -1
        for layer in ("classifier", "backward_classifier")
        for leaf in ("kernel", "bias")
    },
}


def _encoder(spec: Spec) -> tuple[str, bool] | None:
    """Only VGG has other layers when its output is a vector."""
    encoder = spec.config.get("encoder")
    return (
        (encoder.name, encoder.name == "vgg16" and encoder.output == "vector") if encoder else None
    )


def warm_start(variables: PyTree, spec: Spec, pretrained: Callable[[PyTree], PyTree]) -> PyTree:
    """`pretrained` fills in a published encoder, unless `init_from` has the same one."""
    if not (source := spec.config.init_from):
        return pretrained(variables)
    theirs, stored = read_model(source)
    fresh = to_named(variables)
    old_ids = {word: index for index, word in enumerate(theirs.vocabulary)}
    shared = {new: old_ids[word] for new, word in enumerate(spec.vocabulary) if word in old_ids}
    for name in _WORD_AXES.keys() & fresh.keys() & stored.keys():
        old, new = (x[name].swapaxes(0, _WORD_AXES[name]).copy() for x in (stored, fresh))
        if old.shape[1:] == new.shape[1:]:
            new[list(shared)] = old[list(shared.values())]
            stored[name] = new.swapaxes(0, _WORD_AXES[name])

    if _encoder(spec) != _encoder(theirs):
        # A deeper ResNet has every layer of a shallower one, so names and shapes cannot tell.
        stored = {name: array for name, array in stored.items() if "/encoder/" not in name}
        fresh = to_named(pretrained(variables))
    fitting = {k: v for k, v in stored.items() if k in fresh and v.shape == fresh[k].shape}
    if not fitting:
        raise InputError(f"init_from: no weight of {source} fits this model; use the same model.*.")
    rest = sorted(fresh.keys() - fitting.keys())
    say(
        f"Loaded {len(fitting)} of {len(fresh)} arrays from {source}. "
        f"Not loaded: {', '.join(rest) or 'none'}"
    )
    if len(shared) < len(spec.vocabulary):
        note(f"{len(spec.vocabulary) - len(shared)} tokens are new to {source}.")
    return from_named(fresh | fitting, like=variables)
