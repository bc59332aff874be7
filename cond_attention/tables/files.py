"""A table's Markdown, CSV and chart."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Chart

from cond_attention.runtime.console import metric_name
from cond_attention.storage.files import write_atomically
from cond_attention.tables.definitions import Row, Table
from cond_attention.tables.statistics import Estimate, Interval, Seeds, difference, estimate

Results = Mapping[str, Seeds]  # By config.
_UNCHECKED = (
    "\n\\* From a release that did not record the test data; only its size is known to match. "
    "Running the row scores it again, if its run was kept.\n"
)


def markdown(header: Sequence[object], *rows: Sequence[object]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    text = ([re.sub(r"[|<\n]", lambda x: f"&#{ord(x[0])};", str(c)) for c in x] for x in lines)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in text)


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet takes no cell for a formula."""
    plain = ([re.sub(r"^(?=[=+@]|-\D)", "'", str(cell)) for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(plain)
    return text.getvalue()


def write_scores(
    stem: Path, table: Table, setting: str, results: Results, reasons: Mapping[str, str]
) -> str:
    """Returns the Markdown. `reasons` says why a row cannot be run."""
    shown, stored = [], []
    for row in table.rows:
        outcomes, cells = results[row.config], []
        status = "" if outcomes else reasons.get(row.config, "not run yet")
        run = (outcomes[0]["rate"], round(outcomes[0]["seconds"] / 60, 1)) if outcomes else ("", "")
        for metric in table.metrics:
            ours, published = estimate(outcomes, metric), _published(table, row, metric)
            cells.append(f"{shown_figure(ours)} / {published or '-'}")
            numbers = (ours.mean, *(ours.interval or ())) if ours else ()
            three = [*(f"{x:.2f}" for x in numbers), "", "", ""][:3]
            stored.append([*row[:2], metric, *three, published or "", len(outcomes), *run, status])
        name = row.name + "\\*" * any("unchecked" in outcome for outcome in outcomes)
        shown.append([name, *cells, len(outcomes) or status, *run])

    text = (
        f"# {table.title}\n\n{setting} A cell has **ours**, with its 95% bootstrap interval "
        f"over the images, and then the published figure, all times 100. {table.note}\n\n"
    )
    text += markdown(["row", *map(metric_name, table.metrics), "seeds", "rate", "minutes"], *shown)
    text += _UNCHECKED * any("unchecked" in x for outcomes in results.values() for x in outcomes)
    if compared := list(comparisons(table, results)):
        text += f"\nPaired differences in {metric_name(table.headline)}, with 95% intervals:\n\n"
        header = ["does", "beat", "by", "each seed", "over images", "over seeds", "answer"]
        text += markdown(header, *compared)
    columns = "row config metric ours low high published seeds rate minutes status"
    write_atomically(stem.with_suffix(".md"), text)
    write_atomically(stem.with_suffix(".csv"), as_csv([columns.split(), *stored]))
    write_atomically(stem.with_suffix(".png"), _chart(table, setting, results))
    return text


def _published(table: Table, row: Row, metric: str) -> float | None:
    return dict(zip(table.metrics, row.published, strict=False)).get(metric)


def shown_figure(ours: Estimate | None) -> str:
    if not ours:
        return "-"
    return f"**{ours.mean:.1f}**" + (f" ({_span(ours.interval, '')})" if ours.interval else "")


def _span(interval: Interval | None, sign: str = "+") -> str:
    return " to ".join(f"{end:{sign}.1f}" for end in interval) if interval else "-"


def comparisons(table: Table, results: Results) -> Iterable[list[str]]:
    names = {row.config: row.name for row in table.rows}
    for first, second in table.comparisons:
        if found := difference(results[first], results[second], table.headline):
            seeds = ", ".join(f"{x:+.1f}" for x in found.by_seed)
            spans = _span(found.over_images), _span(found.over_seeds)
            mean = f"{np.mean(found.by_seed):+.1f}"
            yield [names[first], names[second], mean, seeds, *spans, found.verdict]


def _chart(table: Table, setting: str, results: Results) -> bytes:
    """Two panels with their own scales, because the data and the sizes may differ."""
    chart = Chart(figsize=(10, 1.6 + 0.35 * len(table.rows)), layout="constrained")
    axes: Any = chart.subplots(1, 2, sharey=True)
    for place, row in enumerate(table.rows):
        if (ours := estimate(results[row.config], table.headline)) and ours.interval:
            axes[0].plot(ours.interval, [place] * 2, color="C0")
            axes[0].plot(ours.mean, place, "o", color="C0")
        if published := _published(table, row, table.headline):
            axes[1].plot(published, place, "s", color="0.35")
    names = (row.name + " (not run)" * (not results[row.config]) for row in table.rows)
    axes[0].set_yticks(range(len(table.rows)), list(names), parse_math=False)
    axes[0].set_ylim(len(table.rows) - 0.5, -0.5)
    for panel, title in zip(axes, ("Ours, with 95% intervals", "Published"), strict=True):
        panel.set(title=title, xlabel=f"{metric_name(table.headline)}, times 100")
        panel.grid(alpha=0.3)
    chart.suptitle(f"{table.title}\n{textwrap.fill(setting, 140)}", fontsize=10, parse_math=False)
    chart.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()
