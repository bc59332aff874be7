"""Rewrites the docs' generated tables: the models' keys, and our results in results/outcomes.

python -m experiments.docs
"""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path

import cond_attention.tasks  # noqa: F401  # Registers the models.
from cond_attention.runtime.console import metric_name
from cond_attention.settings.models import MODELS
from cond_attention.tables.definitions import get_table, row_config
from cond_attention.tables.files import comparisons, format_estimate, markdown
from cond_attention.tables.outcomes import DataHashes
from cond_attention.tables.runs import Runs
from cond_attention.tables.statistics import SeedOutcomes, estimate

ROOT = Path(__file__).resolve().parents[1]
# The hashes by which outcomes identify the SVHN subset, Flickr8k and the COCO part.
_DATA = {
    "reading": DataHashes("bed01ee6aa379b11", "99a1f7cc811d0b68"),
    "captioning": DataHashes("83354596089fdc3e", "307b3841f76e9b22"),
    "both_papers": DataHashes("35d0b53fd7321d1b", "5894876432a9e129"),
}
_OVERRIDES = {"both_papers": {"encoder.name": "siglip2", "encoder.output": "both"}}
_BLOCK = re.compile(r"(?s)(<!-- generated: (.*?) -->\n).*?(<!-- end -->)")


def model_keys(task: str) -> str:
    """Returns a table of keys for each model. A key's meaning is the comment beside its field."""
    text = ""
    for name, model in MODELS.items():
        if model.built_in and model.family.task == task:
            source, rows = "".join(map(inspect.getsource, model.built_in_bases)), []
            for key, field in model.fields.items():
                [meaning, *_] = re.findall(rf"(?m)^    {key}: .*  # (.*)\.$", source)
                rows.append(
                    [f"`{key}`", f"`{field.default}`" if field.default != "" else "empty", meaning]
                )
            file = Path(inspect.getfile(model.module)).relative_to(ROOT)
            text += (
                f"### [`{name}`](../{file})\n\n{markdown(['key', 'default', 'meaning'], *rows)}\n"
            )
    return text


@functools.cache
def _results(name: str) -> dict[str, SeedOutcomes]:
    results: dict[str, SeedOutcomes] = {}
    for row in get_table(name).rows:
        config = row_config(row, "small", _OVERRIDES.get(name, {}))
        data = _DATA.get(name, _DATA[config.task])
        results[row.config] = Runs(
            ROOT / "results", name, row.config, config, True, data
        ).outcomes()
    return results


def scores(name: str) -> str:
    """Returns the scores of a table's rows that have been run."""
    table, rows = get_table(name), []
    metrics = [
        table.headline,
        *(m for m in table.metrics if m not in (table.headline, "Bleu_1", "Bleu_2", "Bleu_3")),
    ]
    for row in table.rows:
        if outcomes := _results(name)[row.config]:
            first, *others = (estimate(outcomes, metric) for metric in metrics)
            means = [f"{found.mean:.1f}" if found else "" for found in others]
            rate = outcomes[0]["rate"]
            rows.append([row.name, format_estimate(first), *means, len(outcomes), rate])
    return markdown([f"`{name}`", *map(metric_name, metrics), "seeds", "rate"], *rows)


def answers(*names: str) -> str:
    """Returns a table of the comparisons in which both rows have several seeds."""
    rows = [
        [f"`{name}`", *row[:3], *row[4:]]
        for name in names
        for row in comparisons(get_table(name), _results(name))
        if "," in row[3]
    ]
    return markdown(["in", "does", "beat", "by", "over images", "over seeds", "answer"], *rows)


def pages() -> dict[Path, str]:
    makers: dict[str, Callable[..., str]] = {
        "keys": model_keys,
        "scores": scores,
        "answers": answers,
    }

    def block(found: re.Match[str]) -> str:
        kind, *arguments = found[2].split()
        return f"{found[1]}\n{makers[kind](*arguments).strip()}\n\n{found[3]}"

    paths = ROOT / "docs" / "models.md", ROOT / "docs" / "results.md"
    return {path: _BLOCK.sub(block, path.read_text()) for path in paths}


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content)
