"""A table, as a file of ours or of the user's describes it."""

import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cond_attention.engine.learning_rate import choose_learning_rate
from cond_attention.errors import InputError, suggest
from cond_attention.settings.config import Config, flatten
from cond_attention.settings.loading import (
    FOLDER,
    completed,
    find_file,
    names_in,
    read_config,
    split_preset,
)
from cond_attention.settings.models import TASK_KEYS, find_registered
from cond_attention.settings.overrides import override
from cond_attention.settings.user_code import blaming
from cond_attention.storage.files import absolute
from cond_attention.tasks import task_for

TABLES = FOLDER / "tables"


class Row(NamedTuple):
    name: str
    config: str  # A name or a file.
    published: Sequence[float | None] = ()  # Times 100, in the order of the table's metrics.


class Table(NamedTuple):
    name: str
    title: str
    rows: Sequence[Row]
    metrics: Sequence[str] = ()
    headline: str = ""  # The metric of the chart and of the comparisons.
    comparisons: Sequence[tuple[str, str]] = ()  # Does the first config beat the second?
    product: str = "scores"  # Or "neighbours", "ratings" or "submission".
    note: str = ""

    def select(self, names: str) -> tuple["Table", list[Row]]:
        """The rows with these names or configs, or all; and the table, with any that are new.

        A new row is compared with the table's own subject.
        """
        known = {key.casefold(): row for row in self.rows for key in (row.config, row.name)}
        chosen = []
        for name in filter(None, map(str.strip, names.split(","))):
            config = _resolved(name, Path())
            if not (row := known.get(config.casefold())):
                if (head := split_preset(config)[0]) not in names_in(FOLDER) and head[-3:] != ".py":
                    raise InputError(f"--rows: there is no row {name!r}; {suggest(name, known)}")
                row = known[config.casefold()] = Row(Path(head).stem, config)
            chosen.append(row)
        new = [row for row in dict.fromkeys(chosen) if row not in self.rows]
        pairs = [(row.config, first) for row in new for first, _ in self.comparisons[:1]]
        table = self._replace(rows=[*self.rows, *new], comparisons=[*self.comparisons, *pairs])
        return table, list(dict.fromkeys(chosen or self.rows))


def get_table(name: str) -> Table:
    path = find_file(name, TABLES, "table")
    with blaming(path):
        if not isinstance(values := runpy.run_path(str(path)).get("TABLE"), dict):
            raise ValueError("it needs a dict named TABLE; see docs/tables.md.")
        values.setdefault("title", path.stem)
        table = Table(path.stem.replace(".", "_"), **values)
        if not table.rows or any(isinstance(row, str) for row in table.rows):
            raise ValueError("give its rows as a list of (name, config).")
        rows = [Row(a, _resolved(b, path.parent), *map(tuple, rest)) for a, b, *rest in table.rows]
        pairs = [
            (_resolved(a, path.parent), _resolved(b, path.parent)) for a, b in table.comparisons
        ]
        if unknown := set().union(*pairs) - {row.config for row in rows}:
            raise ValueError(f"it compares {min(unknown)!r}, which is no row's config.")
    return table._replace(rows=rows, comparisons=pairs)


def _resolved(config: str, folder: Path) -> str:
    return str(absolute(folder / Path(config).expanduser())) if ".py" in config else config


def check_overrides(table: Table, scale: str, overrides: Mapping[str, str]) -> None:
    """A key under `model` applies to the rows whose model has it, so at least one row must."""
    configs = [_preset_config(row, scale) for row in table.rows]
    if unknown := set.intersection(*(_model_keys_lacking(x, overrides) for x in configs)):
        key, known = min(unknown), {key for config in configs for key in flatten(config)}
        raise InputError(f"No row has the config key {key!r}; {suggest(key, known)}")


def _model_keys_lacking(config: Config, overrides: Mapping[str, str]) -> set[str]:
    model = find_registered(overrides.get("model.name", config.model.name))
    known = {f"model.{key}" for key in [*model.fields, *TASK_KEYS & set(config.model)]}
    return {key for key in overrides if key.startswith("model.")} - known


def _preset_config(row: Row, scale: str) -> Config:
    return completed(read_config(row.config, if_any="small" if scale == "small" else ""))


def row_config(row: Row, scale: str, overrides: Mapping[str, str]) -> Config:
    """At small scale every row sees the same number of examples, with the same schedule."""
    config = _preset_config(row, scale)
    if scale == "small":
        config.update_from_flattened_dict(task_for(config).tables.small)
    if config.data.split_by == "auto":  # Stored outcomes are found by their split.
        config.data.split_by = "path"
    lacking = _model_keys_lacking(config, overrides)
    override(config, {key: text for key, text in overrides.items() if key not in lacking})
    task_for(config).check()
    choose_learning_rate(config)
    return config
