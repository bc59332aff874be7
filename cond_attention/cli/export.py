"""`cond-attention export`."""

from argparse import Namespace
from pathlib import PurePath

from cond_attention.engine.task import Task
from cond_attention.errors import InputError, needing_extra
from cond_attention.runtime.console import note, say
from cond_attention.shipping.card import CARD_FILE, card
from cond_attention.storage.exports import write_export
from cond_attention.storage.files import Location, location, write_atomically
from cond_attention.storage.models import read_model
from cond_attention.storage.own_paths import split_paths
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import TERMS_FILE, terms_of, terms_text
from cond_attention.storage.trees import NamedArrays
from cond_attention.tasks import task_for


def run(args: Namespace) -> None:
    if args.compact and args.format == "onnx":
        raise InputError("--compact is not for ONNX; leave it out.")
    folder, (spec, weights) = location(args.out_dir), read_model(args.model)
    spec = spec._replace(terms=(terms := terms_of(spec)))
    if args.format == "onnx":
        _as_onnx(folder, spec, weights)
    else:
        _as_safetensors(folder, spec, weights, args.compact)
    if terms:
        _write_if_absent(folder / TERMS_FILE, terms_text(terms) + "\n")
    say(f"Exported to {folder}")


def _as_onnx(folder: Location, spec: Spec, weights: NamedArrays) -> None:
    with needing_extra("onnx"):
        from cond_attention.shipping.onnx_export import write_onnx

        write_onnx(folder, spec, weights)


def _as_safetensors(folder: Location, spec: Spec, weights: NamedArrays, compact: bool) -> None:
    task = task_for(spec.config)
    weights = task.exporter.with_encoder_weights(spec, weights)
    spec = spec._replace(encoder=None, data_name=spec.data_name or _data_name(task))
    if compact:
        spec, weights = task.exporter.without_encoder_weights(spec, weights)
    write_export(folder, spec, weights, compact)
    _write_if_absent(
        folder / CARD_FILE, card(folder.name, split_paths(spec)[0], task.exporter.card_facts(spec))
    )


def _write_if_absent(path: Location, text: str) -> None:
    if not path.exists():
        write_atomically(path, text)
    elif path.read_bytes() != text.encode():
        note(f"{path} is kept, so the export's own is not written.")


def _data_name(task: Task) -> str:
    """A table such as labels.csv is known by its folder."""
    place = PurePath(task.config.data.path)
    name = place.parent.name if place.stem.lower() in ("labels", "metadata", "gt") else place.name
    if task.has_synthetic_data:
        return "images that the package draws" + f"; scored on {name}" * bool(name)
    return name
