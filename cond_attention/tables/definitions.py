"""Reads a table's definition from a built-in or a user's file, and builds its rows' configs."""

import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.engine.learning_rate import choose_learning_rate
from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import (
    CONFIGS_FOLDER,
    find_file,
    names_in,
    read_config,
    split_preset,
    with_defaults,
)
from cond_attention.settings.models import TASK_KEYS, find_registered
from cond_attention.settings.overrides import override
from cond_attention.settings.user_code import reporting_user_errors
from cond_attention.storage.files import absolute
from cond_attention.tasks import task_for

TABLES = CONFIGS_FOLDER / "tables"


class Row(NamedTuple):
    """One system in a table."""

    name: str
    config: str  # A config's name or file.
    published: Sequence[float | None] = ()  # The paper's figures times 100, ordered as `metrics`.


class Table(NamedTuple):
    """A table's definition, as the dict `TABLE` in its file gives it. See docs/tables.md."""

    name: str
    title: str
    rows: Sequence[Row]
    metrics: Sequence[str] = ()
    headline: str = ""  # The metric of the chart and of the comparisons.
    comparisons: Sequence[tuple[str, str]] = ()  # Pairs of configs: does the first beat the second?
    product: str = "scores"  # Or "neighbours", "ratings" or "submission".
    note: str = ""  # Text to add to the paragraph above the table.

    def select(self, names: str) -> tuple["Table", list[Row]]:
        """Returns the table with any new rows added, and the rows that `names` selects.

        `names` is a comma-separated list of row names and configs, and selects all the rows if it
        is empty. A config that the table lacks becomes a new row, which is compared with the first
        config of the table's first comparison.
        """
        known = {key.casefold(): row for row in self.rows for key in (row.config, row.name)}
        chosen = []
        for name in filter(None, map(str.strip, names.split(","))):
            config = _resolved(name, Path())
            row = known.get(config.casefold())
            if not row:
                base_name, _ = split_preset(config)
                if base_name not in names_in(CONFIGS_FOLDER) and not base_name.endswith(".py"):
                    raise InputError(f"--rows: there is no row {name!r}; {suggest(name, known)}")
                row = Row(Path(base_name).stem, config)
                known[config.casefold()] = row
            chosen.append(row)
        new_rows = [row for row in dict.fromkeys(chosen) if row not in self.rows]
        pairs = [(row.config, first) for row in new_rows for first, _ in self.comparisons[:1]]
        table = self._replace(rows=[*self.rows, *new_rows], comparisons=[*self.comparisons, *pairs])
        return table, list(dict.fromkeys(chosen or self.rows))


def get_table(name: str) -> Table:
    """Loads the built-in table of this name, or the table in this file."""
    path = find_file(name, TABLES, "table")
    with reporting_user_errors(path):
        values = runpy.run_path(str(path)).get("TABLE")
        if not isinstance(values, dict):
            raise ValueError("it needs a dict named TABLE; see docs/tables.md.")
        values.setdefault("title", path.stem)
        table = Table(path.stem.replace(".", "_"), **values)
        if not table.rows or any(isinstance(row, str) for row in table.rows):
            raise ValueError("give its rows as a list of (name, config).")
        rows = [
            Row(row_name, _resolved(config, path.parent), *map(tuple, published))
            for row_name, config, *published in table.rows
        ]
        pairs = [
            (_resolved(first, path.parent), _resolved(second, path.parent))
            for first, second in table.comparisons
        ]
        if unknown := set().union(*pairs) - {row.config for row in rows}:
            raise ValueError(f"it compares {min(unknown)!r}, which is no row's config.")
    return table._replace(rows=rows, comparisons=pairs)


def _resolved(config: str, folder: Path) -> str:
    """Returns a config file's absolute path, taken relative to `folder`. A name is unchanged."""
    return str(absolute(folder / Path(config).expanduser())) if ".py" in config else config


def check_overrides(table: Table, scale: str, overrides: Mapping[str, str]) -> None:
    """Raises an error if an override sets a key under `model` that no row's model has.

    Such a key applies only to the rows whose model has it, so one such row is enough.
    """
    configs = [_preset_config(row, scale) for row in table.rows]
    unknown = set.intersection(*(_model_keys_lacking(config, overrides) for config in configs))
    if unknown:
        key = min(unknown)
        known = {name for config in configs for name in flatten(config)}
        raise InputError(f"No row has the config key {key!r}; {suggest(key, known)}")


def _model_keys_lacking(config: Config, overrides: Mapping[str, str]) -> set[str]:
    """Returns the overridden keys under `model` that this config's model does not have."""
    model = find_registered(overrides.get("model.name", config.model.name))
    known = {f"model.{key}" for key in [*model.fields, *TASK_KEYS & set(config.model)]}
    return {key for key in overrides if key.startswith("model.")} - known


def _preset_config(row: Row, scale: str) -> Config:
    """Reads a row's config. At small scale it uses the preset `small`, if the config takes one."""
    return with_defaults(
        read_config(row.config, default_preset="small" if scale == "small" else "")
    )


def row_config(row: Row, scale: str, overrides: Mapping[str, str]) -> Config:
    """Returns a row's checked config at this scale, with the overrides applied.

    At small scale, every row trains on the same number of examples with the same schedule.
    """
    config = _preset_config(row, scale)
    if scale == "small":
        config.update_from_flattened_dict(task_for(config).tables.small)
    # Stored outcomes are looked up by hashes of their splits, which were made by path.
    if config.data.split_by == "auto":
        config.data.split_by = "path"
    lacking = _model_keys_lacking(config, overrides)
    override(config, {key: text for key, text in overrides.items() if key not in lacking})
    task_for(config).check()
    choose_learning_rate(config)
    return config
