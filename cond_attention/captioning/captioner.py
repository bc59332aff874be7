"""A trained captioner."""

import itertools
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float16, PRNGKeyArray, PyTree

from cond_attention.captioning.alternatives import next_best, rules_for_alternatives
from cond_attention.captioning.metrics.scripts import remove_segmentation_spaces
from cond_attention.captioning.models.decoder import Features, with_max_length
from cond_attention.captioning.models.image_captioner import (
    ImageCaptioner,
    decoder_input,
    start_decoding,
)
from cond_attention.captioning.vocabulary import SPECIAL, max_tokens, read_prefix, sentence
from cond_attention.data.pixels.crops import Size
from cond_attention.data.records import digest
from cond_attention.decoding.beam_search import (
    Hypotheses,
    Prefix,
    SearchRules,
    all_hypotheses,
    beam_search,
    greedy,
)
from cond_attention.decoding.words import EOS
from cond_attention.encoders.registry import build_encoder, is_built_in
from cond_attention.engine.inputs import Inputs, cached, weights_digest
from cond_attention.engine.predictor import (
    CropAndResize,
    Decoded,
    Predictor,
    Request,
    Search,
    Usage,
    padded_size,
)
from cond_attention.errors import InputError
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.layers.windows import centre_crop
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.settings.models import build_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

_BATCH = 8  # For each device. A CPU encodes fastest while a batch's activations fit its cache.


class Captioner(Predictor):
    batch_size = max_pending_images = 32

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.decoder, self._encode = self.build(), jax.jit(self._stored_features)
        encoder = build_encoder(self.config.encoder, dtype=self.dtype)
        self.module = ImageCaptioner(encoder, self.decoder, self.config.encoder.output == "vector")
        self._search = jax.jit(self._best_caption, static_argnames="rules")
        self._finished = jax.jit(self._every_caption, static_argnames="rules")

    def build(self, axis_name: str | None = None) -> Any:
        count = len(self.spec.vocabulary)
        decoder = build_model(self.config, num_classes=count, dtype=self.dtype, axis_name=axis_name)
        return with_max_length(decoder, max_tokens(self.config.data))

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        encoder_key, decoder_key = jax.random.split(key)
        view, words = self.blank_input(), jnp.zeros((1, 1, 2), int)
        encoder = build_encoder(self.config.encoder, dtype=self.dtype).init(
            encoder_key, view, False
        )
        features, _ = self.features(join_parts(encoder=encoder), view)
        decoder = self.decoder.init(decoder_key, features, words, words == 0, train=True)
        return join_parts(encoder=encoder, decoder=decoder)

    def module_inputs(self, inputs: Sequence[Any]) -> Images:
        return self._standardised(centre_crop(jnp.stack(inputs), self.config.data.trim))

    def _standardised(self, pixels: Pixels) -> Images:
        settings = self.config.encoder
        return (pixels / 255 - jnp.array(settings.mean)) / jnp.array(settings.std)

    def features(self, variables: PyTree, views: Pixels, rngs: Any = None) -> tuple[Features, Any]:
        """Returns the features and the encoder's updated batch statistics. `rngs` means training."""
        settings, own, train = self.config.encoder, get_part(variables, "encoder"), rngs is not None
        encoder = build_encoder(settings, dtype=self.dtype, axis_name=AXIS if train else None)
        images = self._standardised(views)
        mutable = [kind for kind in own if train and kind != "params"]
        found, changed = encoder.apply(own, images, train, rngs=rngs, mutable=mutable)
        return decoder_input(found, pooled=settings.output == "vector"), changed

    def _stored_features(self, variables: PyTree, pixels: Pixels) -> Float16[Array, "batch ..."]:
        """Rounded to 16 bits even if never stored, so that `predict` agrees with `eval`."""
        features, _ = self.features(variables, centre_crop(pixels, self.config.data.trim))
        return features.astype(jnp.float32).clip(-65504, 65504).astype(jnp.float16)

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        """The cache holds the encoder's features."""
        if not cache:
            return examples.pixels

        def encoded(indices: list[int]) -> Generator[np.ndarray, None, None]:
            size, running = _BATCH * jax.local_device_count(), None
            for pixels in examples.pixel_batches(indices, size):
                earlier, running = (
                    running,
                    self._encode(self.variables, devices.pad_and_shard(pixels, size)),
                )
                if earlier is not None:  # The devices go on while it is fetched and stored.
                    yield np.asarray(earlier)
            yield np.asarray(running)[: len(pixels)]

        encoder, one = self.config.encoder, jax.ShapeDtypeStruct((1, *examples.shape, 3), np.uint8)
        traced = self._encode.trace(self.variables, one)
        code = "" if is_built_in(encoder) else traced.lower().as_text()  # Its author may edit it.
        weights = weights_digest(get_part(self.variables, "encoder"))
        view = examples.shape, self.config.data.trim, encoder.mean, encoder.std, str(self.dtype)
        name = f"features_{digest([(examples.key, weights, code, encoder.output, view)])}"
        row = jax.ShapeDtypeStruct(traced.out_info.shape[1:], np.float16)
        return cached(name, len(examples), row, encoded, "Encoding")

    def _encoded(self, inputs: Array) -> Array:
        """Takes pixels, or their cached features."""
        return self._encode(self.variables, inputs) if inputs.dtype == jnp.uint8 else inputs

    def _rules(self) -> SearchRules:
        settings = self.config.decode.to_dict()
        words = set(settings.pop("never_last").lower().split())
        ids = tuple(i for i, word in enumerate(self.spec.vocabulary) if word in words)
        return SearchRules(max_words=max_tokens(self.config.data), never_last=ids, **settings)

    def decode(self, inputs: Array, prefix: Prefix | None = None) -> Decoded:
        decoder = get_part(self.variables, "decoder")
        return self._search(decoder, self._encoded(inputs), self._rules(), prefix)

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        size = pad_to or padded_size(len(inputs), self.batch_size)
        return devices.run_batch(self.decode, np.asarray(inputs), size)

    def set_beam_size(self, beam_size: int) -> None:
        if beam_size < 1:
            raise InputError("--beam-size needs a number above 0.")
        self.config.decode.beam_size = beam_size

    def search(self, request: Request) -> Search:
        words, prefix = read_prefix(request.prefix, self.spec.vocabulary, self.config.data)
        decoder, rules = (
            get_part(self.variables, "decoder"),
            rules_for_alternatives(self._rules(), request),
        )

        def decode(pixels: Pixels) -> tuple[Decoded, Array]:
            features = self._encoded(pixels)
            return self.decode(features, prefix), features

        def captions(best: Decoded, features: np.ndarray) -> list[Decoded]:
            others = []
            if request.top > 1:  # One image at a time, since the beam is wide.
                found = jax.device_get(self._finished(decoder, features[None], rules, prefix))
                others = next_best(best, found, request, len(words))
            return [decoded._replace(details=words) for decoded in (best, *others)]

        def run(inputs: Any) -> list[list[Decoded]]:
            found = devices.run_batch(
                decode, np.asarray(inputs), padded_size(len(inputs), self.batch_size)
            )
            return list(itertools.starmap(captions, found))

        return run

    def traced(self, crop: CropAndResize, size: Size) -> Decoded:
        pixels = crop(None, self.config.data.height, self.config.data.width)
        features = self._stored_features(self.variables, pixels)
        found = greedy(
            *start_decoding(self.decoder, get_part(self.variables, "decoder"), features),
            self._rules(),
        )
        words, log_p, maps = jax.tree.map(lambda x: x[0], found)
        return Decoded(words, log_p, (words != EOS).sum(), maps)

    def _best_caption(
        self, variables: PyTree, features: Array, rules: SearchRules, prefix: Prefix | None
    ) -> Decoded:
        found = beam_search(*start_decoding(self.decoder, variables, features), rules, prefix)
        return Decoded(found.words, found.log_p, (found.words != EOS).sum(axis=1), found.aux)

    def _every_caption(
        self, variables: PyTree, features: Array, rules: SearchRules, prefix: Prefix | None
    ) -> Hypotheses:
        return all_hypotheses(*start_decoding(self.decoder, variables, features), rules, prefix)

    def tokens(self, decoded: Decoded) -> list[str]:
        """Its details are the user's own first words, of which the model may know only some."""
        given = decoded.details or []
        return [*given, *super().tokens(decoded)[len(given) :]]

    def prefix_length(self, decoded: Decoded) -> int:
        return len(decoded.details or [])

    def usage(self) -> Usage:
        words = self.spec.vocabulary[len(SPECIAL) :]  # The commonest is first.
        limits = (
            f"up to {max_tokens(self.config.data)} words, from the {len(words):,} that it knows"
        )
        return Usage("word", "prefix", words[0], f"This model writes captions of {limits}.")

    def join(self, tokens: Iterable[str]) -> str:
        text = sentence(tokens)
        return remove_segmentation_spaces(text) if self.config.data.tokens == "characters" else text
