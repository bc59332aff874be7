"""Converts a predictor to one ONNX graph, from an image of any size to its token ids.

jax2onnx converts the predictor's `decode_for_export` method. In that graph each cropped and resized
view of the image is an input, and the window that the view is cropped from is an output. Nodes that
crop and resize as Pillow does are then added, to connect each window to its view.
"""

from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import onnx
import onnx_ir
from jax2onnx import to_onnx
from jaxtyping import Array
from onnx_ir.passes import common as passes

from cond_attention.data.pixels.crops import Box
from cond_attention.engine.predictor import Predictor

_OPSET = 21

# These templates are in ONNX's text syntax. N stands for the name of a template's result.
# The first gives the image's `shape`, its `size` as (width, height), and a `batch` of that image.
_IMAGE_SIZE = """
    shape = Shape <end = 2> (image)
    swap = Constant <value_ints = [1, 0]> ()
    sides = Gather (shape, swap)
    size = Cast <to = 6> (sides)
    front = Constant <value_ints = [0]> ()
    batch = Unsqueeze (image, front)
"""
# Crops one axis as `crops.cut` does: where the window leaves the image, the edge is repeated.
_CROP = """
    N_at = Constant <value_int = {start}> ()
    N_of = Constant <value_int = {extent}> ()
    N_axis = Constant <value_int = {axis}> ()
    N_zero = Constant <value_int = 0> ()
    N_one = Constant <value_int = 1> ()
    N_window = Cast <to = 7> ({window})
    N_first = Gather (N_window, N_at)
    N_count = Gather (N_window, N_of)
    N_stop = Add (N_first, N_count)
    N_side = Gather (shape, N_axis)
    N_last = Sub (N_side, N_one)
    N_places = Range (N_first, N_stop, N_one)
    N_inside = Clip (N_places, N_zero, N_last)
    N = Gather <axis = {batched}> ({source}, N_inside)
"""
# Resizes one axis. Resizing the width and then the height rounds as `crops.to_pixels` does.
_RESIZE = """
    N_side = Constant <value_ints = [{side}]> ()
    N = Resize <axes = [{axis}], mode = "linear", antialias = 1, exclude_outside = 1> \
        ({source}, "", "", N_side)
"""


def program(model: Predictor, unroll: bool) -> onnx.ModelProto:
    """Returns the ONNX model for a predictor. Its loops are written out if `unroll` is true."""
    # For each view, this lists whether it is cropped, its height and its width.
    view_specs: list[tuple[bool, int, int]] = []

    def record_view(window: Box | None, height: int, width: int) -> Array:
        """Records the shape of a view that the predictor asks for, and returns a blank one."""
        view_specs.append((window is not None, height, width))
        return jnp.zeros((1, height, width, 3), np.uint8)

    def run(size: Any, *views: Array) -> dict[str, Array]:
        """Returns the outputs for the given views, and the window that each is cropped from."""
        windows = {}
        remaining_views = iter(enumerate(views))

        def next_view(window: Box | None, *_: int) -> Array:
            index, view = next(remaining_views)
            if window:
                windows[f"window{index}"] = jnp.stack(window)
            return view

        return _outputs(model, next_view, tuple(size)) | windows

    size = jax.ShapeDtypeStruct((2,), np.int32)
    jax.eval_shape(lambda size: _outputs(model, record_view, tuple(size)), size)
    views = {
        f"view{index}": jax.ShapeDtypeStruct((1, height, width, 3), np.uint8)
        for index, (_, height, width) in enumerate(view_specs)
    }
    # jax2onnx fails on Flax's transforms, so the function is traced first.
    with jax.disable_jit(unroll):
        jaxpr, outputs = jax.make_jaxpr(run, return_shape=True)(size, *views.values())
    names = {"input_names": ["size", *views], "output_names": sorted(outputs)}
    function = jax.extend.core.jaxpr_as_fun(jaxpr)
    converted = to_onnx(function, [size, *views.values()], opset=_OPSET, **names)
    _add_image_input(converted.graph, view_specs)
    for output in [x for x in converted.graph.output if x.name.startswith("window")]:
        converted.graph.output.remove(output)
    ir_model = onnx_ir.from_proto(converted)
    for graph_pass in (
        passes.TopologicalSortPass(),
        passes.RemoveUnusedNodesPass(),
        passes.DeduplicateHashedInitializersPass(),
    ):
        graph_pass(ir_model)
    return onnx_ir.to_proto(ir_model)


def _outputs(model: Predictor, crop: Any, size: Any) -> dict[str, Array]:
    """Decodes one image, and returns the graph's outputs by name.

    Past the end of the text, the id is one beyond the vocabulary, which becomes an empty token.
    """
    decoded = model.decode_for_export(crop, size)
    in_text = jnp.arange(len(decoded.ids)) < decoded.length
    outputs = {
        "ids": jnp.where(in_text, decoded.ids, len(model.spec.vocabulary)),
        "probabilities": jnp.exp(decoded.log_p),
        "confidence": model.confidence(decoded),
        "seen": jnp.array(model.attended_area(decoded, size), float),
    } | {f"attention_{name}": maps.astype(float) for name, maps in decoded.attention.items()}
    if location := model.location(decoded, size):
        outputs["box"] = jnp.array(location[0]) * (decoded.length > 0)
    return outputs


def _add_image_input(graph: onnx.GraphProto, view_specs: list[tuple[bool, int, int]]) -> None:
    """Replaces the graph's inputs with one image, from which new nodes compute the old inputs."""

    def add(text: str, name: str, **values: Any) -> str:
        """Adds a template's nodes to the graph, with `name` in place of N, and returns `name`."""
        text = text.replace("N_", f"{name}_").replace("N =", f"{name} =").format_map(values)
        graph.node.extend(map(onnx.parser.parse_node, text.strip().splitlines()))
        return name

    add(_IMAGE_SIZE, "size")
    for index, (is_cropped, height, width) in enumerate(view_specs):
        source = "batch"
        for axis in (0, 1) if is_cropped else ():
            parts = {"axis": axis, "batched": axis + 1, "start": 1 - axis, "extent": 3 - axis}
            source = add(
                _CROP, f"cut{index}_{axis}", source=source, window=f"window{index}", **parts
            )
        source = add(_RESIZE, f"across{index}", source=source, axis=2, side=width)
        add(_RESIZE, f"view{index}", source=source, axis=1, side=height)
    del graph.input[:]
    shape = "height", "width", 3
    graph.input.append(onnx.helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, shape))
