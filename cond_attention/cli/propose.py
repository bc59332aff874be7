"""`cond-attention propose`: writes a table of model-labelled captions for a folder of photos."""

import os
from argparse import Namespace

from cond_attention.captioning.proposals.photos import as_teacher, open_photos, propose
from cond_attention.cli.loading import configured
from cond_attention.data.labels.text_files import read_text
from cond_attention.runtime.console import say
from cond_attention.runtime.precision import training_dtype
from cond_attention.storage.files import absolute
from cond_attention.storage.outputs import Output
from cond_attention.tables.files import as_csv


def run(args: Namespace) -> None:
    # An existing table is never replaced, because someone may have corrected it.
    output = Output(args.out, "empty table", is_ours=lambda _: False)
    args.dtype = training_dtype("auto")  # Training can then use the same cached features.
    model = as_teacher(configured(args).predictor, args.model)
    data = model.config.data
    sentences = None
    if args.sentences:
        lines = read_text(absolute(args.sentences), data.encoding).content.splitlines()
        sentences = list(filter(None, map(str.strip, lines)))
    photos = open_photos(absolute(args.photos), data, args.tags)
    rows = [
        (os.path.join(".", os.path.relpath(path, absolute(args.out).parent)), caption, "model")
        for path, captions in propose(model, photos, sentences)
        for caption in captions or [""]
    ]
    output.write(as_csv([("file", "text", "labelled_by"), *rows]).encode())
    if not output.is_stdout:
        say(f"Wrote {len(rows):,} model-labelled rows; train with --config.data.extra={args.out}")
