"""One HTML file about a model. It has no script and loads nothing, and all its text is escaped."""

import base64
import contextlib
import html
import io
import json
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from cond_attention.data.records import Record
from cond_attention.inference.captioner import Captioner
from cond_attention.inference.evaluation import evaluate, open_split, split_name
from cond_attention.inference.loading import load
from cond_attention.inference.pictures import mask_colours, overlay
from cond_attention.inference.prediction import Prediction
from cond_attention.inference.predictor import Answer
from cond_attention.metrics.captions import corpus_of
from cond_attention.runtime.console import metric_name, metric_value
from cond_attention.storage.files import Location, location, write_atomically
from cond_attention.storage.models import find_model

_CARDS = 12


def write_report(name: str, data: str | None, split: str, out: str | None) -> Location:
    model, folder = load(name), find_model(name)
    data_name = Path(data or model.config.data.path).name or "its own data"
    source = f"The {split_name(split)} split of {data_name}."
    if not (data or model.config.data.path) and model.config.data.get("extra_rendered"):
        model.config.data.rendered = 2400
        source = (
            "Numbers that the package renders, which are easier than photos; --data takes others."
        )
    scores, _, answers, examples = evaluate(model, data, split)

    captioning = isinstance(model, Captioner)
    wrong = (_poor_captions if captioning else _misread)(answers, examples.texts)
    wrong = sorted(wrong, key=lambda index: -answers[index].confidence)[:_CARDS]
    spaced = np.unique(np.linspace(0, len(answers) - 1, _CARDS).astype(int)).tolist()
    wanted = {(examples.names[i], tuple(examples.texts[i])): i for i in wrong + spaced}
    cards, predictions = {}, []
    for record in open_split(model, data, split).records():
        if (record.name, record.texts) in wanted:
            predictions += model.predictions(
                [record.picture(model.config.data.get("crop", "none"))]
            )
            cards[record.name, record.texts] = _card(record, predictions[-1])

    def shown(indices: list[int]) -> str:
        return "".join(cards[examples.names[i], tuple(examples.texts[i])] for i in indices)

    page = string.Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        title=html.escape(f"{folder.name}: {model.config.model.name}"),
        data=html.escape(source),
        scores="".join(
            f"<tr><th>{metric_name(k)}</th><td>{metric_value(k, v)}</td></tr>"
            for k, v in scores.items()
        ),
        curves=_curves(folder / "metrics.jsonl"),
        mistaken="There are none."
        if not wrong
        else "Of the tenth with the lowest CIDEr." * captioning,
        pointing=_pointing(predictions[0]),
        mistakes=shown(wrong),
        examples=shown(spaced),
    )
    own = folder if (folder / "metrics.jsonl").exists() else location(".")
    write_atomically(
        path := location(out) if out else own / "report.html", page.encode(errors="replace")
    )
    return path


def _misread(answers: Sequence[Answer], labels: Sequence[Sequence[str]]) -> list[int]:
    return [index for index, answer in enumerate(answers) if answer.text not in labels[index]]


def _poor_captions(answers: Sequence[Answer], references: Sequence[Sequence[str]]) -> list[int]:
    if not (scored := [index for index, texts in enumerate(references) if texts]):
        return []
    corpus, *_ = corpus_of([answers[i].text for i in scored], [references[i] for i in scored])
    return [scored[i] for i in np.argsort(corpus.ciders())[: -(-len(scored) // 10)]]


def _pointing(prediction: Prediction) -> str:
    if not prediction.attention:
        return "This model has no attention."
    how = "Point at a character or word, or reach it with Tab, to see"
    if list(prediction.attention) == ["channels"]:
        return f"{how} its mask. That is over channels, not places: red is above 1, blue below."
    return f"{how} where the model looked."


def _card(record: Record, prediction: Prediction) -> str:
    tokens = []
    for index, token in enumerate(prediction.tokens):
        text = html.escape(token.text)
        if prediction.attention:
            picture = _image(_attention(prediction, index), f"Attention for {token.text}", "map")
            text = f'<button title="Probability {token.probability:.2f}">{text}</button>{picture}'
        tokens.append(text)
    picture = _image(prediction._backdrop.outlined(prediction.box), record.name)
    return (
        f"<figure>{picture}<figcaption><p>{' '.join(tokens)}</p>"
        f"<p>Confidence {prediction.confidence:.3g}</p>"
        f"<p>Label: {html.escape(' | '.join(record.texts[:2]) or 'none')}</p>"
        f"<p><small>{html.escape(record.name)}</small></p></figcaption></figure>"
    )


def _attention(prediction: Prediction, token: int) -> Image.Image:
    if maps := [maps for name, maps in prediction.attention.items() if name != "channels"]:
        return overlay(prediction._backdrop, min(maps, key=np.size)[token])  # The deepest layer.
    colours, _ = mask_colours(prediction.attention["channels"])
    return Image.fromarray(colours[token][None]).resize((768, 96), Image.Resampling.NEAREST)


def _image(picture: Image.Image, alt: str, kind: str = "") -> str:
    picture.save(file := io.BytesIO(), "JPEG", quality=88)
    return _embedded(file.getvalue(), "jpeg", alt, kind)


def _embedded(content: bytes, form: str, alt: str, kind: str = "") -> str:
    source = f"data:image/{form};base64,{base64.b64encode(content).decode()}"
    return f'<img class="{kind}" alt="{html.escape(alt)}" src="{source}">'


def _curves(log: Location) -> str:
    rows: list[dict[str, Any]] = []
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with contextlib.suppress(ValueError):  # A run may be writing this line.
            rows.append(json.loads(line))
    if not rows:
        return "<p>Only a workdir has training curves.</p>"
    validated = ("box_iou", "sequence_accuracy", "digit_accuracy", "Bleu_4", "CIDEr")
    panels = {"Training": ["loss", "reward"], "Validation": [f"validation/{k}" for k in validated]}
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, (title, keys) in zip(np.ravel(figure.subplots(1, 2)), panels.items(), strict=True):
        for key in keys:
            if points := [(row["step"], row[key]) for row in rows if key in row]:
                axes.plot(*np.transpose(points), ".-", label=metric_name(key.split("/")[-1]))
                axes.legend()
        axes.set(title=title, xlabel="step")
    figure.savefig(file := io.BytesIO(), format="svg")
    return _embedded(file.getvalue(), "svg+xml", "The training loss and validation scores, by step")
