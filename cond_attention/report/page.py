"""One HTML file about a model. It has no script and loads nothing, and all its text is escaped."""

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
from cond_attention.storage.spec import ROWS_FILE
from cond_attention.views.pictures import data_url, one_map

_CARDS = 12


def write_report(
    model: Model, folder: Location, data: str | None, split: str, out: str | None
) -> Output:
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    opening = template.partition("$title")[0].encode()
    own = folder if (folder / ROWS_FILE).exists() else location(".")
    output = Output(out or own / "report.html", "report", lambda old: old.startswith(opening))
    predictor, data_name = model.predictor, Path(data or model.config.data.path).name
    scorer = model.task.scorer
    source = f"The {split_name(split)} split of {data_name or 'its own data'}."
    source = (not data and scorer.use_synthetic_data(model.config)) or source
    scores, answers, examples = model.evaluation(data, split)

    wrong = scorer.mistakes(answers, examples.texts)
    wrong = sorted(wrong, key=lambda index: -answers[index].confidence)[:_CARDS]
    spaced = np.unique(np.linspace(0, len(answers) - 1, _CARDS).astype(int)).tolist()
    keys = {
        index: (examples.names[index], tuple(examples.texts[index])) for index in wrong + spaced
    }
    cards, crop = {}, model.task.record_format.crop
    for record in model.open_split(data, split).records():
        if (record.name, record.texts) in keys.values():
            [prediction] = predictions(predictor, [record.picture(crop)])
            cards[record.name, record.texts] = _card(
                record, prediction, scorer, predictor.usage().token
            )

    rows = (
        f"<th>{metric_name(key)}</th><td>{metric_value(key, value)}</td><td>{scorer.meanings[key]}</td>"
        for key, value in scores.items()
    )
    page = string.Template(template).substitute(
        title=html.escape(f"{folder.name}: {model.config.model.name}"),
        data=html.escape(source),
        scores="".join(f"<tr>{row}</tr>" for row in rows),
        curves=_curves(read_log(folder)),
        mistaken=scorer.mistakes_caption if wrong else "There are none.",
        pointing=_pointing(prediction),
        mistakes="".join(cards[keys[index]] for index in wrong),
        examples="".join(cards[keys[index]] for index in spaced),
    )
    output.write(page.encode(errors="replace"))
    return output


def _pointing(prediction: Prediction) -> str:
    if not prediction.attention:
        return "This model has no attention."
    how = "Point at a character or word, or reach it with Tab, to see"
    if list(prediction.attention) == ["channels"]:
        return f"{how} its mask. That is over channels, not places: red is above 1, blue below."
    return f"{how} where the model looked."


def _card(record: Record, prediction: Prediction, scorer: Scorer, unit: str) -> str:
    tokens = []
    for index, token in enumerate(prediction.tokens):
        text = html.escape(token.text.replace(" ", "␣"))
        if prediction.attention:
            looked = one_map(prediction._backdrop, prediction.attention, index)
            picture = _image(looked, f"Attention for {token.text}", "map")
            text = f'<button title="Probability {token.probability:.2f}">{text}</button>{picture}'
        tokens.append(text)
    direction = "auto"
    if len(tokens) == len(prediction.text):  # A browser would not keep a number's buttons in order.
        tokens, direction = [tokens[index] for index in visual_order(prediction.text)], "ltr"
    picture = _image(prediction._backdrop.outlined(prediction.box), record.name)
    token_texts = [token.text for token in prediction.tokens]
    said, *labels = map(marked_html, scorer.differences(prediction.text, token_texts, record.texts))
    rows = [("Model", said), *(("Label", label) for label in labels)]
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
        visible = regex.sub(r"\p{C}", lambda x: f"[U+{ord(x[0]):04X}]", piece).replace(" ", "␣")
        return f"<mark>{html.escape(visible)}</mark>"

    return "".join(highlighted(x) if x and is_marked else html.escape(x) for x, is_marked in text)


def _image(picture: Image.Image, alt: str, kind: str = "") -> str:
    return _embedded(data_url(picture), alt, kind)


def _embedded(source: str, alt: str, kind: str = "") -> str:
    return f'<img class="{kind}" alt="{html.escape(alt)}" src="{source}">'


def _curves(rows: list[dict[str, Any]]) -> str:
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
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return _embedded(source, "The training loss and validation scores, by step")
