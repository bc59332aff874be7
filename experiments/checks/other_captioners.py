"""Scores and times our captioners beside SmolVLM-256M, on the same photos.

    python -m experiments.checks.other_captioners CAPTIONED TAGGED [--photos=200] [--model=MODEL]...

CAPTIONED is a data set with a test split. TAGGED has a subfolder of photos for each thing to name,
as `experiments.tagged_photos` writes it. It needs `pip install torch transformers`.
Each captioner reads the photos from their files in batches, on the cores that this process has.
"""

import argparse
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
from PIL import Image

import cond_attention
from cond_attention.captioning.metrics.scores import caption_scores
from cond_attention.data.pixels.images import find_images
from cond_attention.data.records import chunks
from cond_attention.runtime.console import say
from cond_attention.runtime.process import tune_for_jax
from cond_attention.storage.models import read_model

_SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_PROMPT = "Write a short caption for this photo, in one sentence."
_BATCH_SIZE = 8


class Contender(NamedTuple):
    """One of the captioners that are compared."""

    name: str
    megabytes: float  # Of the weights as they are stored, including the image encoder's.
    caption: Callable[[list[str]], list[str]]  # Returns the caption of each image file.


def ours(name: str, dtype: str) -> Contender:
    model = cond_attention.load(name, dtype=dtype)
    stored = sum(array.size for array in read_model(name)[1].values())
    total = sum(array.size for array in jax.tree.leaves(model.variables))
    # A compact export has its decoder in 16 bits, and the hub has the encoder in 32.
    size = 2 * stored + 4 * (total - stored) if stored < total else 4 * total
    return Contender(name, size / 1e6, lambda files: [each.text for each in model.predict(files)])


def smolvlm(dtype: str) -> Contender:
    """Loads SmolVLM, which sees one view of 512 pixels and decodes greedily, its fastest way."""
    import torch
    import transformers

    processor: Any = transformers.AutoProcessor.from_pretrained(_SMOLVLM, do_image_splitting=False)
    loader: Any = transformers.AutoModelForImageTextToText
    model = loader.from_pretrained(_SMOLVLM, dtype=getattr(torch, dtype))
    content = [{"type": "image"}, {"type": "text", "text": _PROMPT}]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    prompt += " A"  # Without a first word, it mostly begins with "In this image, we can see".

    def caption_batch(files: list[str]) -> list[str]:
        images = [[Image.open(file).convert("RGB")] for file in files]
        inputs = processor(text=[prompt] * len(files), images=images, return_tensors="pt")
        stops = [processor.tokenizer.convert_tokens_to_ids(x) for x in (".", "<end_of_utterance>")]
        ids = model.generate(**inputs.to(model.dtype), max_new_tokens=30, eos_token_id=stops)
        texts = processor.batch_decode(
            ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
        )
        return [f"A{text}" for text in texts]

    def caption(files: list[str]) -> list[str]:
        return [text for batch in chunks(files, _BATCH_SIZE) for text in caption_batch(batch)]

    return Contender("SmolVLM-256M", 2 * model.num_parameters() / 1e6, caption)


def names(caption: str, thing: str) -> bool:
    """Returns whether a caption has the thing's name or its plural. Synonyms do not count."""
    plural = re.sub("y$", "ie", thing)
    return bool(re.search(rf"\b({thing}|{thing}es|{thing}s|{plural}s)\b", caption.lower()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captioned", type=Path)
    parser.add_argument("tagged", type=Path)
    parser.add_argument("--photos", type=int, default=200, help="how many test photos to caption")
    parser.add_argument("--dtype", default="float32", choices=("float32", "bfloat16"))
    parser.add_argument("--model", action="append", help="one of our models; the default: captions")
    args = parser.parse_args()
    tune_for_jax()
    records = list(cond_attention.load("captions").open_split(args.captioned, "test").records())
    records = records[:: max(len(records) // args.photos, 1)][: args.photos]
    files = [record.origin for record in records]
    tagged = list(find_images(args.tagged))
    shares = "CIDEr", "Bleu_4", "invented_objects", "invented_people"
    say(f"| captioner | {' | '.join(shares)} | named | seconds a photo | MB |")
    say("|---" * (len(shares) + 4) + "|")
    our_models = (ours(name, args.dtype) for name in args.model or ["captions"])
    for name, megabytes, caption in (*our_models, smolvlm(args.dtype)):
        # Naming comes first, so that the timed captions need no compiling.
        texts = caption([str(file) for file in tagged])
        named = sum(map(names, texts, (file.parent.name for file in tagged))) / len(tagged)
        start = time.perf_counter()
        texts = caption(files)
        seconds = (time.perf_counter() - start) / len(files)
        scores = caption_scores(texts, [record.texts for record in records])
        cells = " | ".join(
            f"{100 * value:.1f}" for value in (*map(scores.__getitem__, shares), named)
        )
        say(f"| {name} | {cells} | {seconds:.3f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
