"""The predictor for captioning, which runs an encoder and a decoder with their weights."""

import itertools
from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float16, PRNGKeyArray, PyTree

from cond_attention.captioning.alternatives import next_best, rules_for_alternatives
from cond_attention.captioning.confidence import confidence
from cond_attention.captioning.english import with_articles, with_plurals
from cond_attention.captioning.metrics.scripts import remove_segmentation_spaces
from cond_attention.captioning.models.attribute import AttributeCaptioner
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
    BestCaptions,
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
    run_padded,
)
from cond_attention.errors import InputError
from cond_attention.layers.matmul import with_rounded_kernels
from cond_attention.layers.shapes import Images, Pixels
from cond_attention.layers.windows import centre_crop
from cond_attention.runtime import devices
from cond_attention.runtime.devices import AXIS
from cond_attention.settings.models import build_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.trees import get_part, join_parts

if TYPE_CHECKING:
    from cond_attention.data.preparation.prepared import Prepared

# The images that each device encodes at once. A CPU is fastest if the activations fit its cache.
ENCODER_BATCH_SIZE = 8
_Found = TypeVar("_Found", BestCaptions, Hypotheses)


class Captioner(Predictor):
    """Encodes images into features, and decodes the features into captions by beam search."""

    batch_size = max_pending_images = 32

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.decoder = self.build()
        self._encode = self.jit(self._stored_features)
        # The model's variables, and the encoder's part of them in the form that is fastest to run.
        self._encoder_variables: tuple[PyTree, PyTree] = None, None
        encoder = build_encoder(self.config.encoder, dtype=self.dtype)
        self.module = ImageCaptioner(encoder, self.decoder, self.config.encoder.output == "vector")
        self._search = self.jit(self._best_caption, static_argnames="rules")
        self._search_all = self.jit(self._every_caption, static_argnames="rules")

    def build(self, axis_name: str | None = None) -> Any:
        """Returns the decoder module. `axis_name` is the axis of devices in a training step."""
        count = len(self.spec.vocabulary)
        decoder = build_model(self.config, num_classes=count, dtype=self.dtype, axis_name=axis_name)
        return with_max_length(decoder, max_tokens(self.config.data))

    def build_for_training(self, axis_name: str | None = None) -> Any:
        """Returns the decoder without the bonus for copying, which training would learn to undo."""
        decoder = self.build(axis_name)
        return decoder.clone(copy_bonus=0.0) if isinstance(decoder, AttributeCaptioner) else decoder

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        encoder_key, decoder_key = jax.random.split(key)
        image = self.blank_input()
        words = jnp.zeros((1, 1, 2), int)
        encoder = build_encoder(self.config.encoder, dtype=self.dtype).init(
            encoder_key, image, False
        )
        features, _ = self.features(join_parts(encoder=encoder), image)
        decoder = self.decoder.init(decoder_key, features, words, words == 0, train=True)
        return join_parts(encoder=encoder, decoder=decoder)

    def module_inputs(self, inputs: Sequence[Any]) -> Images:
        return self._standardised(centre_crop(jnp.stack(inputs), self.config.data.trim))

    def _standardised(self, pixels: Pixels) -> Images:
        settings = self.config.encoder
        return (pixels / 255 - jnp.array(settings.mean)) / jnp.array(settings.std)

    def features(self, variables: PyTree, crops: Pixels, rngs: Any = None) -> tuple[Features, Any]:
        """Returns the features of cropped images, and the encoder's updated batch statistics.

        The encoder runs in training mode if `rngs` is given.
        """
        settings = self.config.encoder
        encoder_variables = get_part(variables, "encoder")
        train = rngs is not None
        encoder = build_encoder(settings, dtype=self.dtype, axis_name=AXIS if train else None)
        images = self._standardised(crops)
        mutable = [kind for kind in encoder_variables if train and kind != "params"]
        encoded, updates = encoder.apply(
            encoder_variables, images, train, rngs=rngs, mutable=mutable
        )
        return decoder_input(encoded, pooled=settings.output == "vector"), updates

    def _stored_features(self, variables: PyTree, pixels: Pixels) -> Float16[Array, "batch ..."]:
        """Returns the features of the images' centre crops in float16, as the cache stores them.

        Features that are never cached are rounded too, so that `predict` agrees with `eval`.
        """
        features, _ = self.features(variables, centre_crop(pixels, self.config.data.trim))
        return features.astype(jnp.float32).clip(-65504, 65504).astype(jnp.float16)

    def inputs(self, examples: "Prepared", cache: bool = True) -> Inputs:
        """Returns a loader of the examples' cached features, or of their pixels if not `cache`."""
        if not cache:
            return examples.pixels

        def encoded(indices: list[int]) -> Generator[np.ndarray, None, None]:
            """Yields each batch's features, while the devices already encode the next batch."""
            size = ENCODER_BATCH_SIZE * jax.local_device_count()
            current = None
            for pixels in examples.pixel_batches(indices, size):
                previous = current
                current = self.encoded(devices.pad_and_shard(pixels, size))
                if previous is not None:
                    yield np.asarray(previous)
            yield np.asarray(current)[: len(pixels)]

        encoder = self.config.encoder
        one_image = jax.ShapeDtypeStruct((1, *examples.shape, 3), np.uint8)
        traced = self._encode.trace(self.variables, one_image)
        # A user may edit their own encoder, so its code is part of the cache's key.
        code = "" if is_built_in(encoder) else traced.lower().as_text()
        weights = weights_digest(get_part(self.variables, "encoder"))
        trim = self.config.data.trim
        preprocessing = examples.shape, trim, encoder.mean, encoder.std, str(self.precision)
        # The key leaves out the captions, so editing them does not encode the images again.
        key = digest([(examples.contents, weights, code, encoder.output, preprocessing)])
        row = jax.ShapeDtypeStruct(traced.out_info.shape[1:], np.float16)
        return cached(f"features_{key}", len(examples), row, encoded, "Encoding")

    def encoded(self, inputs: Array) -> Array:
        """Encodes the inputs if they are pixels, and returns cached features unchanged."""
        if inputs.dtype != jnp.uint8:
            return inputs
        if self._encoder_variables[0] is not self.variables:
            variables = join_parts(encoder=get_part(self.variables, "encoder"))
            if self.precision.rounds_matmuls and is_built_in(self.config.encoder):
                variables = with_rounded_kernels(variables)
            self._encoder_variables = self.variables, variables
        return self._encode(self._encoder_variables[1], inputs)

    def rules(self) -> SearchRules:
        """Returns the beam search settings from the config's `decode` section."""
        settings = self.config.decode.to_dict()
        words = set(settings.pop("never_last").lower().split())
        ids = tuple(i for i, word in enumerate(self.spec.vocabulary) if word in words)
        english = settings.pop("english")
        data = self.config.data
        rules = SearchRules(
            max_words=max_tokens(data), never_last=ids, allow_empty=data.blanks > 0, **settings
        )
        return with_plurals(rules, self.spec.vocabulary) if english else rules

    def decode(self, inputs: Array, prefix: Prefix | None = None) -> Decoded:
        """Returns the best captions for a batch of pixels or of cached features."""
        decoder = get_part(self.variables, "decoder")
        return self._search(decoder, self.encoded(inputs), self.rules(), prefix)

    def run(self, inputs: Any, pad_to: int = 0) -> list[Decoded]:
        return run_padded(self.decode, inputs, self.batch_size, pad_to)

    def set_beam_size(self, beam_size: int) -> None:
        if beam_size < 1:
            raise InputError("--beam-size needs a number above 0.")
        self.config.decode.beam_size = beam_size

    def search(self, request: Request) -> Search:
        words, prefix = read_prefix(request.prefix, self.spec.vocabulary, self.config.data)
        decoder = get_part(self.variables, "decoder")
        rules = rules_for_alternatives(self.rules(), request)

        def decode(pixels: Pixels) -> tuple[Decoded, Array]:
            features = self.encoded(pixels)
            return self.decode(features, prefix), features

        def captions(best: Decoded, features: np.ndarray) -> list[Decoded]:
            """Returns one image's best caption, followed by any requested alternatives."""
            best = best._replace(details=words)
            alternatives = []
            if request.top > 1:  # This searches one image at a time, because the beam is wide.
                hypotheses = self._search_all(decoder, features[None], rules, prefix)
                alternatives = next_best(best, jax.device_get(hypotheses), request, self.confidence)
            return [best, *alternatives]

        def run(inputs: Any) -> list[list[Decoded]]:
            best_and_features = run_padded(decode, inputs, self.batch_size)
            return list(itertools.starmap(captions, best_and_features))

        return run

    def decode_for_export(self, crop: CropAndResize, size: Size) -> Decoded:
        """Decodes one image greedily, in a form that can be exported to ONNX."""
        pixels = crop(None, self.config.data.height, self.config.data.width)
        features = self._stored_features(self.variables, pixels)
        step, state = start_decoding(self.decoder, get_part(self.variables, "decoder"), features)
        rules = self.rules()
        best = self._spelt(greedy(step, state, rules), rules)
        words, log_p, maps = jax.tree.map(lambda x: x[0], best)
        return Decoded(words, log_p, (words != EOS).sum(), maps)

    def _best_caption(
        self, variables: PyTree, features: Array, rules: SearchRules, prefix: Prefix | None
    ) -> Decoded:
        best = beam_search(*start_decoding(self.decoder, variables, features), rules, prefix)
        best = self._spelt(best, rules)
        return Decoded(best.words, best.log_p, (best.words != EOS).sum(axis=1), best.aux)

    def _every_caption(
        self, variables: PyTree, features: Array, rules: SearchRules, prefix: Prefix | None
    ) -> Hypotheses:
        found = all_hypotheses(*start_decoding(self.decoder, variables, features), rules, prefix)
        return self._spelt(found, rules)

    def _spelt(self, found: _Found, rules: SearchRules) -> _Found:
        """Returns a search's result with the right articles, if the rules know of articles."""
        if not rules.articles:
            return found
        return found._replace(words=with_articles(found.words, self.spec.vocabulary))

    def tokens(self, decoded: Decoded) -> list[str]:
        """Returns the caption's tokens, starting with the user's prefix if there is one.

        The prefix's words come from `decoded.details`, because some may not be in the vocabulary.
        """
        prefix = decoded.details or []
        return [*prefix, *super().tokens(decoded)[len(prefix) :]]

    def prefix_length(self, decoded: Decoded) -> int:
        return len(decoded.details or [])

    def confidence(self, decoded: Decoded) -> Any:
        """Returns the confidence of the words after any prefix, and of the caption's end."""
        start = self.prefix_length(decoded)
        return confidence(decoded.log_p[start:], self.config.model.calibration)

    def usage(self) -> Usage:
        words = self.spec.vocabulary[len(SPECIAL) :]  # The most frequent word is first.
        limits = (
            f"up to {max_tokens(self.config.data)} words, from the {len(words):,} that it knows"
        )
        return Usage("word", "prefix", words[0], f"This model writes captions of {limits}.")

    def join(self, tokens: Iterable[str]) -> str:
        text = sentence(tokens)
        return remove_segmentation_spaces(text) if self.config.data.tokens == "characters" else text
