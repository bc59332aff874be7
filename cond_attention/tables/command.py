"""`cond-attention tables NAME`: trains what is missing, and writes the table after each run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.errors import InputError
from cond_attention.models.encoders import weights_source
from cond_attention.runtime import devices
from cond_attention.runtime.console import note, say
from cond_attention.storage.files import remove_partials, write_atomically
from cond_attention.storage.pretrained import DownloadError, find_weights
from cond_attention.tables import estimate, files
from cond_attention.tables.definitions import Row, Table, get_table, row_config
from cond_attention.tables.products import PRODUCTS
from cond_attention.tables.runs import Runs, trials
from cond_attention.training.run import task_for


def make_table(
    name: str, scale: str, workdir: Path, rows: str, seeds: int, overrides: Mapping[str, str]
) -> int:
    """Returns the exit status. A row that fails is named, and the others are still run."""
    table, stem = get_table(name), workdir / name
    selected = table.select(rows)
    configs = {row.config: row_config(row, scale, overrides) for row in table.rows}
    # The labels name the folder, so that moved data keeps its runs and other data gets its own.
    task = task_for(configs[selected[0].config])
    remove_partials(workdir, older_than=3600)  # Other jobs may be writing here.
    runs = Runs(workdir / f"data_{task.spec.labels}", search=scale == "small")
    setting = _setting(task.spec.config, scale, {k: len(v) for k, v in task.prepared.items()})
    if changes := [f"{key}={text}" for key, text in overrides.items() if key != "data.path"]:
        setting += f" Changed in every row: {', '.join(changes)}."
    reasons: dict[str, str] = {}

    def write() -> str:
        results = {name: runs.outcomes(config) for name, config in configs.items()}
        return files.write_scores(stem, table, setting, results, reasons)

    if table.product != "scores":
        cells = PRODUCTS[table.product](stem, table, lambda row: runs.model(configs[row.config]))
        text = f"# {table.title}\n\n{setting} {table.note}\n\n"
        text += files.markdown(list(map(str, cells[0])), cells[1:])
        write_atomically(stem.with_suffix(".csv"), files.as_csv(cells))
        write_atomically(stem.with_suffix(".md"), text)
        say(f"\n{text}\nWritten to {stem}.md and .csv")
        return 0

    for row in selected:
        say(f"\n{name}, {row.name}: {row.config}")
        try:
            if len(runs.outcomes(configs[row.config])) < seeds:
                _fetch_encoder(configs[row.config])
            for _ in runs.train(configs[row.config], seeds):
                write()
        except DownloadError as error:
            reasons[row.config] = "not run: no weights"
            note(f"{row.name} is not run. {error}")
        except InputError as error:
            reasons[row.config] = "failed"
            note(f"Error: {row.name}: {error}")
    say(f"\n{write()}\nWritten to {stem}.md, .csv and .png")
    return 2 * ("failed" in reasons.values())


def _fetch_encoder(config: ConfigDict) -> None:
    if "encoder" in config and (source := weights_source(config.encoder)) != "random":
        find_weights(source)


def _setting(config: ConfigDict, scale: str, sizes: Mapping[str, int]) -> str:
    split = "test" if "test" in sizes else "validation"
    data = f"on {Path(config.data.path).name or 'the default data'}"
    data += f" ({sizes['train']:,} training and {sizes[split]:,} {split} images)"
    if scale == "full":
        return f"Ours: each config's own setting, {data}."
    steps = f"{config.train.steps:,} steps of {config.train.batch_size} images"
    return f"Ours: small models, {steps}, {data}; not comparable with the published figures."


def dry_run(
    table: Table, rows: Sequence[Row], scale: str, seeds: int, overrides: Mapping[str, str]
) -> str:
    rate, cells, seconds = estimate.matmul_rate(), [], 0.0
    for row in rows:
        config = row_config(row, scale, overrides)
        searched = sum(trial.train.steps for trial in trials(config)) if scale == "small" else 0
        cost, steps = estimate.cost(config, scale, rate), seeds * config.train.steps + searched
        times = steps / config.train.steps
        seconds += (own := times * cost.seconds + 40 * seeds)  # And to compile and score.
        sizes = (f"{size / 1e9:.2f} GB" for size in (seeds * cost.run_bytes, cost.cache_bytes))
        cells.append(
            [
                row.name,
                row.config,
                f"{steps:,}",
                f"{times * cost.flops / 1e15:,.3f}",
                *sizes,
                _duration(own),
            ]
        )
    header = ["row", "config", "steps", "PFLOP", "disk", "shared cache", "estimated time"]
    return (
        f"{table.title}, at {scale} scale. {devices.describe()}, {rate / 1e9:,.0f} GFLOP/s.\n\n"
        f"{files.markdown(header, cells)}\n"
        f"About {_duration(seconds)} in all, if no run is done or shared yet. "
        "Preparing the data comes on top."
    )


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} h"
