"""The models that come with the package."""

from pathlib import Path

BUNDLED = {path.name: path for path in (Path(__file__).resolve().parents[1] / "bundled").glob("*")}


def bundled_folder(name: str) -> Path | None:
    return BUNDLED.get(name.replace("_", "-"))
