"""Writes a report about a model as one HTML file.

The file has no scripts and loads nothing from elsewhere, and all the text in it is escaped.
"""

import base64
import html
import io
import string
from pathlib import Path
from typing import Any

import numpy as np
import regex
from matplotlib.figure import Figure
from PIL import Image

from cond_attention.data.records import Record, split_name
from cond_attention.engine.scorer import MarkedText, Scorer
from cond_attention.inference.model import Model
from cond_attention.inference.prediction import Prediction, predictions
from cond_attention.reading.decoding.direction import visual_order
from cond_attention.runtime.console import metric_name, metric_value
from cond_attention.storage.files import Location, location
from cond_attention.storage.metric_log import read_log
from cond_attention.storage.outputs import Output
from cond_attention.storage.spec import METRICS_FILE
from cond_attention.views.pictures import data_url

_CARDS_PER_SECTION = 12


def write_report(
    model: Model, folder: Location, data: str | None, split: str, out: str | None
) -> Output:
    """Scores the model on a split, writes the report, and returns the output that was written.

    `folder` is where the model is stored. If `out` is not given, the report goes in that folder if
    it is a workdir, and otherwise in the current folder.
    """
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    # An existing file is replaced only if it begins as a report does.
    opening = template.partition("$title")[0].encode()
    default_folder = folder if (folder / METRICS_FILE).exists() else location(".")
    output = Output(
        out or default_folder / "report.html", "report", lambda old: old.startswith(opening)
    )
    predictor = model.predictor
    data_name = Path(data or model.config.data.path).name
    scorer = model.task.scorer
    data_description = f"The {split_name(split)} split of {data_name or 'its own data'}."
    if not data:
        data_description = scorer.use_synthetic_data(model.config) or data_description
    scores, answers, examples = model.evaluation(data, split)

    mistakes = scorer.mistakes(answers, examples.texts)
    mistakes = sorted(mistakes, key=lambda index: -answers[index].confidence)[:_CARDS_PER_SECTION]
    evenly_spaced = np.unique(
        np.linspace(0, len(answers) - 1, _CARDS_PER_SECTION).astype(int)
    ).tolist()
    keys = {
        index: (examples.names[index], tuple(examples.texts[index]))
        for index in mistakes + evenly_spaced
    }
    # The chosen examples are found again in the raw data by their names and labels.
    cards = {}
    crop = model.task.record_format.crop
    for record in model.open_split(data, split).records():
        if (record.name, record.texts) in keys.values():
            [prediction] = predictions(predictor, [record.picture(crop)])
            cards[record.name, record.texts] = _card(
                record, prediction, scorer, predictor.usage().token
            )

    rows = (
        f"<th>{metric_name(key)}</th><td>{metric_value(key, value)}</td>"
        f"<td>{scorer.meanings[key]}</td>"
        for key, value in scores.items()
    )
    page = string.Template(template).substitute(
        title=html.escape(f"{folder.name}: {model.config.model.name}"),
        data=html.escape(data_description),
        scores="".join(f"<tr>{row}</tr>" for row in rows),
        curves=_curves(read_log(folder)),
        mistaken=scorer.mistakes_caption if mistakes else "There are none.",
        pointing=_attention_hint(prediction),
        mistakes="".join(cards[keys[index]] for index in mistakes),
        examples="".join(cards[keys[index]] for index in evenly_spaced),
    )
    output.write(page.encode(errors="replace"))
    return output


def _attention_hint(prediction: Prediction) -> str:
    """Returns the sentence that tells the user how to see a token's attention."""
    if not prediction.attention:
        return "This model has no attention."
    start = "Point at a character or word, or reach it with Tab, to see"
    if list(prediction.attention) == ["channels"]:
        return (
            f"{start} its mask. That is over channels, not spatial positions: "
            "red is above 1, blue below."
        )
    return f"{start} where the model looked."


def _card(record: Record, prediction: Prediction, scorer: Scorer, unit: str) -> str:
    """Returns the HTML for one example: its image, the model's text, its labels and its attention.

    `unit` is the name of a token, "character" or "word".
    """
    outlined, parts, maps = prediction._parts(prediction._backdrop)
    tokens = []
    for index, token in enumerate(parts):
        text = html.escape(
            token.text.replace(" ", "␣") if parts is prediction.tokens else token.text
        )
        if maps:
            picture = _picture_tag(maps[index], f"Attention for {token.text}", "map")
            text = f'<button title="Probability {token.probability:.2f}">{text}</button>{picture}'
        tokens.append(text)
    direction = "auto"
    # If the tokens are characters, they are put in visual order here. In right-to-left text, a
    # browser would not keep the buttons of a number's digits in order.
    if len(tokens) == len(prediction.text):
        tokens = [tokens[index] for index in visual_order(prediction.text)]
        direction = "ltr"
    picture = _picture_tag(outlined, record.name)
    token_texts = [token.text for token in prediction.tokens]
    predicted, *labels = map(
        marked_html, scorer.differences(prediction.text, token_texts, record.texts)
    )
    rows = [("Model", predicted), *(("Label", label) for label in labels)]
    texts = "".join(
        f"<dt>{name}</dt><dd><bdi>{text or '(no text)'}</bdi></dd>" for name, text in rows
    )
    buttons = f"<p dir={direction}>{' '.join(tokens)}</p>" if prediction.attention else ""
    return (
        f"<figure>{picture}<figcaption>{buttons}<dl class={unit}s>{texts}</dl>"
        f"<p>Confidence {prediction.confidence:.3g}</p>"
        f"<p><small>{html.escape(record.name)}</small></p></figcaption></figure>"
    )


def marked_html(text: MarkedText) -> str:
    """Highlights the marked pieces, and makes any spaces and control characters in them visible."""

    def highlighted(piece: str) -> str:
        visible = regex.sub(r"\p{C}", lambda match: f"[U+{ord(match[0]):04X}]", piece)
        visible = visible.replace(" ", "␣")
        return f"<mark>{html.escape(visible)}</mark>"

    return "".join(
        highlighted(piece) if piece and is_marked else html.escape(piece)
        for piece, is_marked in text
    )


def _picture_tag(picture: Image.Image, alt: str, css_class: str = "") -> str:
    return _img_tag(data_url(picture), alt, css_class)


def _img_tag(source: str, alt: str, css_class: str = "") -> str:
    return f'<img class="{css_class}" alt="{html.escape(alt)}" src="{source}">'


def _curves(rows: list[dict[str, Any]]) -> str:
    """Returns the HTML for a chart of the training and validation metrics in a run's log."""
    if not rows:
        return "<p>Only a workdir has training curves.</p>"
    metrics = ("box_iou", "word_f1", "sequence_accuracy", "digit_accuracy", "Bleu_4", "CIDEr")
    panels = {
        "Training": ["loss", "reward"],
        "Validation": [f"validation/{name}" for name in metrics],
    }
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for axes, (title, keys) in zip(np.ravel(figure.subplots(1, 2)), panels.items(), strict=True):
        for key in keys:
            if points := [(row["step"], row[key]) for row in rows if key in row]:
                axes.plot(*np.transpose(points), ".-", label=metric_name(key.split("/")[-1]))
                axes.legend()
        axes.set(title=title, xlabel="step")
    file = io.BytesIO()
    figure.savefig(file, format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return _img_tag(source, "The training loss and validation scores, by step")
