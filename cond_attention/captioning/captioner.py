"""A trained captioner."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, PRNGKeyArray, PyTree, UInt8

from cond_attention.data.augment import centre
from cond_attention.data.vocabulary import SPECIAL, sentence
from cond_attention.decoding.beam_search import Step, beam_search
from cond_attention.decoding.sampling import sample
from cond_attention.errors import InputError, suggest
from cond_attention.inference.parts import joined, part
from cond_attention.inference.predictor import Answer, Predictor
from cond_attention.metrics.captions import caption_scores, meteor_jar
from cond_attention.models.decoder import EOS, Mask, Words
from cond_attention.models.encoders import build_encoder
from cond_attention.models.registry import build_model
from cond_attention.runtime import devices
from cond_attention.runtime.console import note
from cond_attention.storage.pretrained import IMAGENET_MEAN, IMAGENET_STD
from cond_attention.storage.spec import Spec

Pixels = UInt8[Array, "batch height width 3"]


def decoder_module(spec: Spec, axis_name: str | None = None) -> Any:
    dtype = devices.compute_dtype(spec.config.dtype)
    return build_model(
        spec.config, num_classes=len(spec.vocabulary), dtype=dtype, axis_name=axis_name
    )


class Captioner(Predictor):
    batch_size = 32

    def __init__(self, spec: Spec, variables: PyTree = None) -> None:
        super().__init__(spec, variables)
        self.encoder = build_encoder(spec.config.encoder, devices.compute_dtype(spec.config.dtype))
        self.decoder = decoder_module(spec)
        self._encode = jax.jit(self._stored_features)
        self._search = jax.jit(self._best_caption, static_argnames=list(spec.config.decode))

    def initial_variables(self, key: PRNGKeyArray) -> PyTree:
        encoder_key, decoder_key = jax.random.split(key)
        features, encoder = self.encoder.init_with_output(encoder_key, self.blank_view(), False)
        words = jnp.zeros((1, 1, 2), int)
        decoder = self.decoder.init(decoder_key, features, words, words == 0, train=True)
        return joined(encoder=encoder, decoder=decoder)

    def features(
        self, variables: PyTree, views: Pixels, train: bool = False
    ) -> Float[Array, "batch *places channels"]:
        images = (views / 255 - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_STD)
        return self.encoder.apply(part(variables, "encoder"), images, train)  # type: ignore[return-value]

    def encode(self, pixels: Pixels) -> Float16[Array, "batch *places channels"]:
        return self._encode(self.variables, pixels)

    def _stored_features(self, variables: PyTree, pixels: Pixels) -> Float16[Array, "batch ..."]:
        """Rounded to 16 bits even if never stored, so that `predict` agrees with `eval`."""
        features = self.features(variables, centre(pixels, self.config.data.trim))
        return features.astype(jnp.float32).clip(-65504, 65504).astype(jnp.float16)

    def decode(self, inputs: Array) -> dict[str, Any]:
        """Takes pixels, or what `encode` made of them."""
        features = self.encode(inputs) if inputs.dtype == jnp.uint8 else inputs
        return self._search(part(self.variables, "decoder"), features, **self.config.decode)

    def _started(self, variables: PyTree, features: Array) -> tuple[Step, PyTree]:
        run = functools.partial(self.decoder.apply, variables)
        memory, state = run(features, False, method="start")

        def step(state: PyTree, words: Array) -> tuple[PyTree, Array, PyTree]:
            embedding = run(words, method="embed")
            state, output, aux = run(memory, state, embedding, False, method="step")
            return state, run(output, False, method="readout"), aux.get("attention", {})

        return step, state

    def samples(
        self, variables: PyTree, features: Array, draws: Float[Array, "batch captions time"]
    ) -> tuple[Words, Mask]:
        return sample(*self._started(variables, features), draws)

    def _best_caption(self, variables: PyTree, features: Array, **settings: Any) -> dict[str, Any]:
        step, state = self._started(variables, features)
        ids, log_p, maps = beam_search(
            step, state, max_words=self.config.data.max_words, **settings
        )
        return {"ids": ids, "log_p": log_p, "length": (ids != EOS).sum(axis=1), "attention": maps}

    def join(self, tokens: Iterable[str]) -> str:
        return sentence(tokens)

    def announce_scores(self) -> None:
        meteor_jar()

    def scores(
        self, answers: Sequence[Answer], labels: Sequence[Sequence[str]], quick: bool
    ) -> dict[str, float]:
        texts = [answer.text for answer in answers]
        scored = [(text, refs) for text, refs in zip(texts, labels, strict=True) if refs]
        if len(scored) < len(texts) and not quick:
            note(f"{len(texts) - len(scored)} images have no references, and are not scored.")
        if not scored:
            return {"examples": len(texts)}
        captions, references = zip(*scored, strict=True)
        return caption_scores(captions, references, None if quick else meteor_jar())

    def neighbours(self, word: str, count: int) -> list[str]:
        """The words whose masks in W_c are nearest in Euclidean distance (Zhou, Table 4)."""
        if not self.config.model.get("conditional"):
            raise InputError(
                "This model has no trained text-conditional masks; use one such as "
                "coco_text_1gram, trained into its last stage."
            )
        words = self.spec.vocabulary[len(SPECIAL) :]
        if (word := word.lower()) not in words:
            raise InputError(f"{word!r} is not in the model's vocabulary; {suggest(word, words)}")
        masks = np.asarray(self.variables["params"]["decoder"]["text_mask"])[len(SPECIAL) :]
        order = np.linalg.norm(masks - masks[words.index(word)], axis=1).argsort(kind="stable")
        return [words[index] for index in order if words[index] != word][:count]
