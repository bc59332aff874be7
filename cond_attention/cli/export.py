"""`cond-attention export`."""

from argparse import Namespace
from pathlib import PurePath

from ml_collections import ConfigDict

from cond_attention.errors import InputError, needing_extra
from cond_attention.runtime.console import note, say
from cond_attention.shipping.card import CARD_FILE, card
from cond_attention.storage.exports import write_export
from cond_attention.storage.files import Location, location, write_atomically
from cond_attention.storage.models import read_model, terms_of
from cond_attention.storage.own_paths import split_paths
from cond_attention.tasks import task_for


def run(args: Namespace) -> None:
    (_as_onnx if args.format == "onnx" else _as_safetensors)(args, folder := location(args.out_dir))
    say(f"Exported to {folder}")


def _as_onnx(args: Namespace, folder: Location) -> None:
    if args.compact:
        raise InputError("--compact is not for ONNX; leave it out.")
    with needing_extra("onnx"):
        from cond_attention.shipping.onnx_export import write_onnx

    write_onnx(folder, *read_model(args.model))


def _as_safetensors(args: Namespace, folder: Location) -> None:
    spec, weights = read_model(args.model)
    if args.compact or spec.encoder:  # Any other export needs none of a user's code.
        model = task_for(spec.config).predictor(spec)
        spec, weights = spec._replace(encoder=None), model.whole(weights)
        spec, weights = model.compact(weights) if args.compact else (spec, weights)
    spec = spec._replace(data_name=spec.data_name or _data_name(spec.config.data))
    write_export(folder, spec, weights, args.compact)
    if (folder / CARD_FILE).exists():
        note(f"{folder / CARD_FILE} is kept, so no model card is written.")
        return
    terms = terms_of(args.model) + terms_of(spec.config.init_from)
    write_atomically(folder / CARD_FILE, card(folder.name, split_paths(spec)[0], terms))


def _data_name(data: ConfigDict) -> str:
    """A table such as labels.csv is known by its folder."""
    place = PurePath(data.path)
    name = place.parent.name if place.stem.lower() in ("labels", "metadata", "gt") else place.name
    if data.get("corpus") or (data.rendered and not name):
        return "images that the package draws" + f"; scored on {name}" * bool(name)
    return name
