"""An export's README.md, which the model hub shows as its card."""

import json
import re

from cond_attention.engine.exporter import CardFacts
from cond_attention.runtime.console import metric_name, metric_value, one_line
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import NOTICES, terms_text

CARD_FILE = "README.md"
_SHOWN = 300  # Tokens.


def card(name: str, spec: Spec, task: CardFacts) -> str:
    """Of a spec that has no paths. What came from the user's data is set as code, to stay text."""
    config, scores = spec.config, dict(spec.scores or {})
    split, data = scores.pop("split", ""), spec.data_name or "not recorded"
    start = config.init_from
    tokens = _code("".join(spec.vocabulary[:_SHOWN]))
    if len(spec.vocabulary) > _SHOWN:
        tokens += " ..."
    facts = {
        "Task": task.task,
        "Model": _code(config.model.name) + (f", tuned from {_code(start)}" if start else ""),
        "Data": _code(data),
        "Input": f"Any image, resized to {config.data.height}x{config.data.width} pixels",
        task.vocabulary_title: task.vocabulary_summary or tokens,
    }
    metrics = [{"type": key, "value": value} for key, value in scores.items() if value is not None]
    result = {
        "task": {"type": "image-to-text"},
        "dataset": {"name": data, "type": "custom", "split": split},
        "metrics": [metric for metric in metrics if metric["type"] != "examples"],
    }
    metadata = {
        "library_name": "cond-attention",
        "pipeline_tag": "image-to-text",
        "tags": ["jax", "flax", "attention", task.tag],
    } | ({"model-index": [{"name": name, "results": [result]}]} if result["metrics"] else {})
    rows = (f"| {metric_name(key)} | {metric_value(key, value)} |" for key, value in scores.items())
    terms = {source: text.partition(NOTICES)[0] for source, text in (spec.terms or {}).items()}
    parts = [
        "\n".join(["---", *(f"{k}: {json.dumps(v)}" for k, v in metadata.items()), "---"]),
        f"# {_code(name)}",
        "A cond-attention model, which can also show where it looked.",
        "\n".join(f"- **{key}:** {value}" for key, value in facts.items()),
        "## Use",
        _USE,
        "## Scores",
        "\n".join([f"| metric | {split} |", "|---|---|", *rows]) if scores else "None were stored.",
        *(["## Terms", terms_text(terms)] if terms else []),
    ]
    return "\n\n".join(parts) + "\n"


def _code(text: str) -> str:
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    return (
        f"{fence} {one_line(text)} {fence}" if "`" in text or " " in text else f"`{one_line(text)}`"
    )


_USE = """\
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
