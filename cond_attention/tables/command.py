"""`cond-attention tables`: trains what is missing, and writes the table after each run."""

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
    table: Table
    rows: Sequence[Row]  # Those to run.
    scale: str
    seeds: int
    overrides: Mapping[str, str]
    workdir: Path
    command: str


def make_table(request: Request) -> int:
    """Returns the exit status. A row that fails is named, and the others are still run."""
    table, rows, _, seeds, _, workdir, command = request
    _refuse_foreign_files(stem := workdir / table.name)
    runs, task = _open_runs(request)
    setting = _setting(request, task)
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
        results = {config: own.outcomes() for config, own in runs.items()}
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
    return 2 * ("failed" in reasons.values())


def _refuse_foreign_files(stem: Path) -> None:
    """The page is written first, and vouches for the files beside it."""
    page, *others = (stem.with_suffix(suffix) for suffix in (".md", ".csv", ".png"))
    taken = [file.name for file in (page, *others) if file.exists()]
    if taken and not (page.exists() and b"\n\nOurs: " in page.read_bytes()):
        raise InputError(
            f"{stem.parent} has {', '.join(taken)}, which is no earlier table and would be "
            "replaced; move it, or choose another --workdir."
        )


def _open_runs(request: Request) -> tuple[dict[str, Runs], Task]:
    """By config; and the first chosen row's task. The data is prepared, to know what it holds."""
    table, rows, scale, _, overrides, workdir, _ = request
    if table.product not in ("scores", *PRODUCTS):
        raise InputError(f"{table.name}: a product is one of scores, {', '.join(PRODUCTS)}.")
    configs = {row.config: row_config(row, scale, overrides) for row in [*rows, *table.rows]}
    if len({config.task for config in configs.values()}) > 1:
        raise InputError(f"The rows of {table.name} must be all readers or all captioners.")
    remove_partials(workdir, older_than=3600)  # Other jobs may be writing here.
    prepared: dict[str, Task] = {}
    runs = {}
    for name, config in configs.items():
        data = repr([x for x in config.data.items() if x[0] not in ("height", "width", "trim")])
        if data not in prepared:
            prepared[data] = task_for(config)
            prepared[data].prepare()
        search, task = scale == "small", prepared[data]
        runs[name] = Runs(
            workdir, table.name, Path(name).stem, config, search, data_of(task, config)
        )
        runs[name].import_format_1(task, overrides)
    return runs, next(iter(prepared.values()))


def _setting(request: Request, task: Task) -> str:
    train, split = task.config.train, task.last_split
    sizes = f"{len(task.prepared['train']):,} training and {len(task.prepared[split]):,} {split}"
    data = f"on {Path(task.config.data.path).name or 'the default data'} ({sizes} images)"
    text = f"Ours: each config's own setting, {data}."
    if request.scale == "small":
        steps = f"{train.steps:,} steps of {train.batch_size} images"
        text = f"Ours: small models, {steps}, {data}; not comparable with the published figures."
    changes = [f"{key}={value}" for key, value in request.overrides.items() if key != "data.path"]
    return text + f" Changed in every row: {', '.join(changes)}." * bool(changes)
