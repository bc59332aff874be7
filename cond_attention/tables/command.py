"""Runs `cond-attention tables`: trains the missing runs, and rewrites the table after each one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.encoders.weights import DownloadError
from cond_attention.engine.task import Task
from cond_attention.errors import InputError
from cond_attention.runtime.console import note, say
from cond_attention.storage.files import remove_partials, write_atomically
from cond_attention.tables.definitions import Row, Table, row_config
from cond_attention.tables.files import as_csv, markdown, write_scores
from cond_attention.tables.outcomes import data_of
from cond_attention.tables.products import PRODUCTS
from cond_attention.tables.runs import Runs
from cond_attention.tasks import task_for


class Request(NamedTuple):
    """The options of one `tables` command."""

    table: Table
    rows: Sequence[Row]  # The rows to run.
    scale: str  # "small" or "full".
    seeds: int  # The number of runs for each row.
    overrides: Mapping[str, str]
    workdir: Path
    command: str  # The command line, which is stored with each outcome.


def make_table(request: Request) -> int:
    """Trains the requested rows, writes the table's files, and returns the exit status.

    In a table of scores, a row that fails is reported, and the other rows are still run.
    """
    table, rows, _, seeds, _, workdir, command = request
    stem = workdir / table.name
    _refuse_foreign_files(stem)
    runs, task = _open_runs(request)
    setting = _describe_setting(request, task)
    if table.product != "scores":
        cells = PRODUCTS[table.product](stem, table, lambda row: runs[row.config].model(command))
        text = f"# {table.title}\n\n{setting} {table.note}\n\n{markdown(*cells)}"
        write_atomically(stem.with_suffix(".md"), text)
        write_atomically(stem.with_suffix(".csv"), as_csv(cells))
        say(f"\n{text}\nWritten to {stem}.md and .csv")
        return 0

    headline = table.headline or next(iter(table.metrics), task.best_by)
    table = table._replace(headline=headline, metrics=table.metrics or [headline])
    reasons: dict[str, str] = {}

    def write() -> str:
        results = {config: row_runs.outcomes() for config, row_runs in runs.items()}
        return write_scores(stem, table, setting, results, reasons)

    for row in rows:
        say(f"\n{table.name}, {row.name}: {row.config}")
        try:
            for _ in runs[row.config].train(seeds, command):
                write()
        except DownloadError as error:
            reasons[row.config] = "not run: no weights"
            note(f"{row.name} is not run. {error}")
        except InputError as error:
            reasons[row.config] = "failed"
            note(f"Error: {row.name}: {error}")
    say(f"\n{write()}\nWritten to {stem}.md, .csv and .png")
    return 2 if "failed" in reasons.values() else 0


def _refuse_foreign_files(stem: Path) -> None:
    """Raises an error if the table would replace files that this command did not write.

    Only the Markdown file is inspected. It is written first, so if it is ours then the CSV file and
    the chart beside it are taken to be ours too.
    """
    page, *others = (stem.with_suffix(suffix) for suffix in (".md", ".csv", ".png"))
    existing = [file.name for file in (page, *others) if file.exists()]
    if existing and not (page.exists() and b"\n\nOurs: " in page.read_bytes()):
        raise InputError(
            f"{stem.parent} has {', '.join(existing)}, which is no earlier table and would be "
            "replaced; move it, or choose another --workdir."
        )


def _open_runs(request: Request) -> tuple[dict[str, Runs], Task]:
    """Returns each row's runs by the row's config, and the task of the first requested row.

    This prepares the data, because a run is identified partly by the content of its data.
    """
    table, rows, scale, _, overrides, workdir, _ = request
    if table.product not in ("scores", *PRODUCTS):
        raise InputError(f"{table.name}: a product is one of scores, {', '.join(PRODUCTS)}.")
    configs = {row.config: row_config(row, scale, overrides) for row in [*rows, *table.rows]}
    if len({config.task for config in configs.values()}) > 1:
        raise InputError(f"The rows of {table.name} must be all readers or all captioners.")
    remove_partials(workdir, older_than=3600)  # Other jobs may be writing here.
    prepared_tasks: dict[str, Task] = {}
    runs = {}
    for name, config in configs.items():
        # Rows whose data differs only in the input size share the same prepared task.
        size_keys = ("height", "width", "trim")
        data_key = repr(
            [(key, value) for key, value in config.data.items() if key not in size_keys]
        )
        if data_key not in prepared_tasks:
            prepared_tasks[data_key] = task_for(config)
            prepared_tasks[data_key].prepare()
        search = scale == "small"
        task = prepared_tasks[data_key]
        runs[name] = Runs(
            workdir, table.name, Path(name).stem, config, search, data_of(task, config)
        )
        runs[name].import_format_1(task, overrides)
    return runs, next(iter(prepared_tasks.values()))


def _describe_setting(request: Request, task: Task) -> str:
    """Returns the sentences that say at what scale and on which data our runs were made."""
    train = task.config.train
    split = task.last_split
    sizes = f"{len(task.prepared['train']):,} training and {len(task.prepared[split]):,} {split}"
    data = f"on {Path(task.config.data.path).name or 'the default data'} ({sizes} images)"
    text = f"Ours: each config's own setting, {data}."
    if request.scale == "small":
        steps = f"{train.steps:,} steps of {train.batch_size} images"
        text = f"Ours: small models, {steps}, {data}; not comparable with the published figures."
    changes = [f"{key}={value}" for key, value in request.overrides.items() if key != "data.path"]
    if changes:
        text += f" Changed in every row: {', '.join(changes)}."
    return text
