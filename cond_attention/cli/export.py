"""`cond-attention export`: writes a model as a folder of weights, or as an ONNX file."""

from argparse import Namespace
from pathlib import PurePath

from cond_attention.engine.task import Task
from cond_attention.errors import InputError, needing_extra
from cond_attention.runtime.console import note, say
from cond_attention.shipping.card import CARD_FILE, card
from cond_attention.storage.exports import write_export
from cond_attention.storage.files import Location, location, write_atomically
from cond_attention.storage.local_paths import split_paths
from cond_attention.storage.models import read_model
from cond_attention.storage.spec import Spec
from cond_attention.storage.terms import TERMS_FILE, terms_of, terms_text
from cond_attention.storage.trees import NamedArrays
from cond_attention.tasks import task_for


def run(args: Namespace) -> None:
    if args.compact and args.format == "onnx":
        raise InputError("--compact is not for ONNX; leave it out.")
    folder = location(args.out_dir)
    spec, weights = read_model(args.model)
    terms = terms_of(spec)
    spec = spec._replace(terms=terms)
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
    """Writes the model's weights, its spec and its model card."""
    task = task_for(spec.config)
    weights = task.exporter.with_encoder_weights(spec, weights)
    spec = spec._replace(encoder=None, data_name=spec.data_name or _data_name(task))
    if compact:
        spec, weights = task.exporter.without_encoder_weights(spec, weights)
    write_export(folder, spec, weights, compact)
    spec_without_paths, _ = split_paths(spec)
    card_text = card(folder.name, spec_without_paths, task.exporter.card_facts(spec))
    _write_if_absent(folder / CARD_FILE, card_text)


def _write_if_absent(path: Location, text: str) -> None:
    """Writes a file unless it exists, and tells the user if the existing file differs."""
    if not path.exists():
        write_atomically(path, text)
    elif path.read_bytes() != text.encode():
        note(f"{path} is kept, so the export's own is not written.")


def _data_name(task: Task) -> str:
    """Returns the data set's name for the model card.

    A table with a generic name, such as labels.csv, is named after its folder.
    """
    path = PurePath(task.config.data.path)
    name = path.parent.name if path.stem.lower() in ("labels", "metadata", "gt") else path.name
    if task.has_synthetic_data:
        return "synthetic images" + (f"; scored on {name}" if name else "")
    return name
