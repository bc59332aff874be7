"""Runs the Colab notebook headless. This module imports only what a fresh Colab runtime has."""

import os
from pathlib import Path
from typing import Any

import nbclient
import nbformat

ROOT = Path(__file__).resolve().parents[2]
# Config overrides that make the notebook's readers train in moments.
TINY = {
    "model.widths": (8, 8, 8, 8),
    "model.depths": (2, 2, 2, 1),
    "model.pools": (2, 2, 2, 2),
    "model.attend": ("conv2_2", "conv3_2"),
    "model.hidden": 8,
    "data.rendered": 24,
    "train.steps": 2,
}


def run_notebook(machine: Path, **settings: Any) -> list[Any]:
    """Runs the notebook, and returns its cells with their outputs.

    `settings` override the variables in its parameters cell. `machine` is a new folder that stands
    in for the runtime's local disk.
    """
    notebook = nbformat.read(ROOT / "experiments" / "colab.ipynb", as_version=4)
    [cell] = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in settings.items())
    machine.mkdir()
    # Without JAX_PLATFORMS, JAX would look for a TPU by querying the cloud's metadata server.
    environment = {"JAX_PLATFORMS": "cpu", "TMPDIR": str(machine), "XDG_CACHE_HOME": str(machine)}
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": machine}})
    return client.execute(env=os.environ | environment).cells


def printed(cells: list[Any]) -> str:
    """Returns all the text that the cells printed."""
    return "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", ()))
