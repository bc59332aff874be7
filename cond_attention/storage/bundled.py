"""The models that come with the package."""

from pathlib import Path

BUNDLED = {path.name: path for path in (Path(__file__).resolve().parents[1] / "bundled").glob("*")}


def bundled_folder(name: str) -> Path | None:
    """Returns the folder of the bundled model of this name, in which "_" may stand for "-"."""
    return BUNDLED.get(name.replace("_", "-"))
