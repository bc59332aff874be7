"""Writes a table's Markdown file, CSV file and chart."""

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
from cond_attention.tables.statistics import Estimate, Interval, SeedOutcomes, difference, estimate

Results = Mapping[str, SeedOutcomes]  # Each row's outcomes, by the row's config.
_UNCHECKED_FOOTNOTE = (
    "\n\\* From a release that did not record the test data; only its size is known to match. "
    "Running the row scores it again, if its run was kept.\n"
)


def markdown(header: Sequence[object], *rows: Sequence[object]) -> str:
    """Returns a Markdown table. Characters that would break a cell or begin a tag are escaped."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(_escape_cell, cells))} |\n" for cells in lines)


def _escape_cell(cell: object) -> str:
    return re.sub(r"[|<\n]", lambda match: f"&#{ord(match[0])};", str(cell))


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Returns the rows as CSV, with an apostrophe before any cell that looks like a formula.

    This stops a spreadsheet from evaluating the cell.
    """
    escaped = ([re.sub(r"^(?=[=+@]|-\D)", "'", str(cell)) for cell in row] for row in rows)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(escaped)
    return text.getvalue()


def write_scores(
    stem: Path, table: Table, setting: str, results: Results, reasons: Mapping[str, str]
) -> str:
    """Writes a table of scores as Markdown, CSV and a chart, and returns the Markdown.

    `reasons` maps the config of each row that could not be run to the reason.
    """
    markdown_rows = []
    csv_rows = []
    for row in table.rows:
        outcomes = results[row.config]
        cells = []
        status = "" if outcomes else reasons.get(row.config, "not run yet")
        run_cells = (
            (outcomes[0]["rate"], round(outcomes[0]["seconds"] / 60, 1)) if outcomes else ("", "")
        )
        for metric in table.metrics:
            ours = estimate(outcomes, metric)
            published = _published(table, row, metric)
            cells.append(f"{format_estimate(ours)} / {published or '-'}")
            numbers = (ours.mean, *(ours.interval or ())) if ours else ()
            # The mean and both ends of its interval get a column each, blank if they are missing.
            figures = [*(f"{number:.2f}" for number in numbers), "", "", ""][:3]
            csv_rows.append(
                [*row[:2], metric, *figures, published or "", len(outcomes), *run_cells, status]
            )
        is_unchecked = any("unchecked" in outcome for outcome in outcomes)
        name = row.name + ("\\*" if is_unchecked else "")
        markdown_rows.append([name, *cells, len(outcomes) or status, *run_cells])

    text = (
        f"# {table.title}\n\n{setting} A cell has **ours**, with its 95% bootstrap interval "
        f"over the images, and then the published figure, all times 100. {table.note}\n\n"
    )
    text += markdown(
        ["row", *map(metric_name, table.metrics), "seeds", "rate", "minutes"], *markdown_rows
    )
    if any("unchecked" in outcome for outcomes in results.values() for outcome in outcomes):
        text += _UNCHECKED_FOOTNOTE
    if compared := list(comparisons(table, results)):
        text += f"\nPaired differences in {metric_name(table.headline)}, with 95% intervals:\n\n"
        header = ["does", "beat", "by", "each seed", "over images", "over seeds", "answer"]
        text += markdown(header, *compared)
    columns = "row config metric ours low high published seeds rate minutes status"
    write_atomically(stem.with_suffix(".md"), text)
    write_atomically(stem.with_suffix(".csv"), as_csv([columns.split(), *csv_rows]))
    write_atomically(stem.with_suffix(".png"), _chart(table, setting, results))
    return text


def _published(table: Table, row: Row, metric: str) -> float | None:
    """Returns the paper's figure for a row and a metric, if there is one."""
    return dict(zip(table.metrics, row.published, strict=False)).get(metric)


def format_estimate(ours: Estimate | None) -> str:
    """Formats an estimate for a Markdown cell: the mean in bold, then any interval."""
    if not ours:
        return "-"
    interval = f" ({_format_interval(ours.interval, sign='')})" if ours.interval else ""
    return f"**{ours.mean:.1f}**{interval}"


def _format_interval(interval: Interval | None, sign: str = "+") -> str:
    return " to ".join(f"{end:{sign}.1f}" for end in interval) if interval else "-"


def comparisons(table: Table, results: Results) -> Iterable[list[str]]:
    """Yields a row of cells for each of the table's comparisons that the results allow."""
    names = {row.config: row.name for row in table.rows}
    for first, second in table.comparisons:
        if paired := difference(results[first], results[second], table.headline):
            seeds = ", ".join(f"{value:+.1f}" for value in paired.by_seed)
            intervals = _format_interval(paired.over_images), _format_interval(paired.over_seeds)
            mean = f"{np.mean(paired.by_seed):+.1f}"
            yield [names[first], names[second], mean, seeds, *intervals, paired.verdict]


def _chart(table: Table, setting: str, results: Results) -> bytes:
    """Returns a PNG chart of the headline metric, with our figures beside the published ones.

    The two panels have separate scales, because the data and the model sizes may differ.
    """
    chart = Chart(figsize=(10, 1.6 + 0.35 * len(table.rows)), layout="constrained")
    axes: Any = chart.subplots(1, 2, sharey=True)
    for y, row in enumerate(table.rows):
        ours = estimate(results[row.config], table.headline)
        if ours and ours.interval:
            axes[0].plot(ours.interval, [y] * 2, color="C0")
        if ours:
            axes[0].plot(ours.mean, y, "o", color="C0")
        if published := _published(table, row, table.headline):
            axes[1].plot(published, y, "s", color="0.35")
    names = (row.name + ("" if results[row.config] else " (not run)") for row in table.rows)
    axes[0].set_yticks(range(len(table.rows)), list(names), parse_math=False)
    axes[0].set_ylim(len(table.rows) - 0.5, -0.5)
    for panel, title in zip(axes, ("Ours, with 95% intervals", "Published"), strict=True):
        panel.set(title=title, xlabel=f"{metric_name(table.headline)}, times 100")
        panel.grid(alpha=0.3)
    chart.suptitle(f"{table.title}\n{textwrap.fill(setting, 140)}", fontsize=10, parse_math=False)
    png = io.BytesIO()
    chart.savefig(png, format="png")
    return png.getvalue()
