"""Writes the text of an export's README.md, which the model hub shows as the model card."""

import json
import re

from cond_attention.engine.exporter import CardFacts
from cond_attention.runtime.console import metric_name, metric_value, one_line
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import NOTICES, terms_text

CARD_FILE = "README.md"
_MAX_TOKENS_SHOWN = 300


def card(name: str, spec: Spec, task_facts: CardFacts) -> str:
    """Returns the model card as Markdown. The spec must already have had its paths removed.

    Anything that came from the user's data is formatted as code, so that it is not read as markup.
    """
    config = spec.config
    scores = dict(spec.scores or {})
    split = scores.pop("split", "")
    data_name = spec.data_name or "not recorded"
    tuned_from = f", tuned from {_code(config.init_from)}" if config.init_from else ""
    tokens = _code("".join(spec.vocabulary[:_MAX_TOKENS_SHOWN]))
    if len(spec.vocabulary) > _MAX_TOKENS_SHOWN:
        tokens += " ..."
    facts = {
        "Task": task_facts.task,
        "Model": _code(config.model.name) + tuned_from,
        "Data": _code(data_name),
        "Input": f"Any image, resized to {config.data.height}x{config.data.width} pixels",
        task_facts.vocabulary_title: task_facts.vocabulary_summary or tokens,
    }
    metrics = [{"type": key, "value": value} for key, value in scores.items() if value is not None]
    result = {
        "task": {"type": "image-to-text"},
        "dataset": {"name": data_name, "type": "custom", "split": split},
        "metrics": [metric for metric in metrics if metric["type"] != "examples"],
    }
    metadata: dict[str, object] = {
        "library_name": "cond-attention",
        "pipeline_tag": "image-to-text",
        "tags": ["jax", "flax", "attention", task_facts.tag],
    }
    if result["metrics"]:
        metadata["model-index"] = [{"name": name, "results": [result]}]
    rows = (f"| {metric_name(key)} | {metric_value(key, value)} |" for key, value in scores.items())
    terms = {source: text.partition(NOTICES)[0] for source, text in (spec.terms or {}).items()}
    parts = [
        "\n".join(["---", *(f"{k}: {json.dumps(v)}" for k, v in metadata.items()), "---"]),
        f"# {_code(name)}",
        "A cond-attention model, which can also show where it looked.",
        "\n".join(f"- **{key}:** {value}" for key, value in facts.items()),
        "## Use",
        _USAGE,
        "## Scores",
        "\n".join([f"| metric | {split} |", "|---|---|", *rows]) if scores else "None were stored.",
        *(["## Terms", terms_text(terms)] if terms else []),
    ]
    return "\n\n".join(parts) + "\n"


def _code(text: str) -> str:
    """Returns text as a Markdown code span, with a fence longer than any run of backticks in it."""
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    return (
        f"{fence} {one_line(text)} {fence}" if "`" in text or " " in text else f"`{one_line(text)}`"
    )


_USAGE = """\
MODEL is this folder, or `hf://OWNER/NAME` once it is on the hub.

```sh
cond-attention predict MODEL image.jpg --attention=maps
cond-attention serve MODEL
```

```python
import cond_attention

[prediction] = cond_attention.load("MODEL").predict(["image.jpg"])
print(prediction.text, prediction.confidence)
```"""
