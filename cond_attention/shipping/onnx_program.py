"""A predictor as one ONNX graph, from an image of any size to its tokens.

jax2onnx converts the predictor's own `traced`, in which each resized view of the image is an input
and its window an output. Nodes that crop and resize as Pillow does then join the two.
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
_SIZE = """
    shape = Shape <end = 2> (image)
    swap = Constant <value_ints = [1, 0]> ()
    sides = Gather (shape, swap)
    size = Cast <to = 6> (sides)
    front = Constant <value_ints = [0]> ()
    batch = Unsqueeze (image, front)
"""
# As `crops.cut`, on one axis: where the window leaves the picture, the edge is repeated.
_CUT = """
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
# One axis at a time, across and then down, so that it rounds as `crops.to_pixels` does.
_RESIZE = """
    N_side = Constant <value_ints = [{side}]> ()
    N = Resize <axes = [{axis}], mode = "linear", antialias = 1, exclude_outside = 1> \
        ({source}, "", "", N_side)
"""


def program(model: Predictor) -> onnx.ModelProto:
    looks: list[tuple[bool, int, int]] = []  # Whether it has a window, and its height and width.

    def blank(window: Box | None, height: int, width: int) -> Array:
        looks.append((window is not None, height, width))
        return jnp.zeros((1, height, width, 3), np.uint8)

    def run(size: Any, *views: Array) -> dict[str, Array]:
        windows, unseen = {}, iter(enumerate(views))

        def look(window: Box | None, *_: int) -> Array:
            index, view = next(unseen)
            windows.update({f"window{index}": jnp.stack(window)} if window else {})
            return view

        return _outputs(model, look, tuple(size)) | windows

    size = jax.ShapeDtypeStruct((2,), np.int32)
    jax.eval_shape(lambda size: _outputs(model, blank, tuple(size)), size)
    views = {
        f"view{i}": jax.ShapeDtypeStruct((1, *x[1:], 3), np.uint8) for i, x in enumerate(looks)
    }
    # Traced beforehand and with its scans unrolled, since jax2onnx fails on Flax's.
    with jax.disable_jit():
        flat, outputs = jax.make_jaxpr(run, return_shape=True)(size, *views.values())
    names = {"input_names": ["size", *views], "output_names": sorted(outputs)}
    function = jax.extend.core.jaxpr_as_fun(flat)
    found = to_onnx(function, [size, *views.values()], opset=_OPSET, **names)
    _take_an_image(found.graph, looks)
    _give_tokens(found.graph, [*model.spec.vocabulary, ""])
    tidy = onnx_ir.from_proto(found)
    for step in (
        passes.TopologicalSortPass(),
        passes.RemoveUnusedNodesPass(),
        passes.DeduplicateHashedInitializersPass(),
    ):
        step(tidy)
    return onnx_ir.to_proto(tidy)


def _outputs(model: Predictor, look: Any, size: Any) -> dict[str, Array]:
    decoded = model.traced(look, size)
    own = jnp.arange(len(decoded.ids)) < decoded.length
    outputs = {
        "ids": jnp.where(own, decoded.ids, len(model.spec.vocabulary)),
        "probabilities": jnp.exp(decoded.log_p),
        "confidence": jnp.exp(decoded.log_p.sum()),
        "seen": jnp.array(model.attended_area(decoded, size), float),
    } | {f"attention_{name}": maps.astype(float) for name, maps in decoded.attention.items()}
    if found := model.location(decoded, size):
        outputs["box"] = jnp.array(found[0]) * (decoded.length > 0)
    return outputs


def _take_an_image(graph: onnx.GraphProto, looks: list[tuple[bool, int, int]]) -> None:
    def add(text: str, name: str, **values: Any) -> str:
        text = text.replace("N_", f"{name}_").replace("N =", f"{name} =").format_map(values)
        graph.node.extend(map(onnx.parser.parse_node, text.strip().splitlines()))
        return name

    add(_SIZE, "size")
    for index, (windowed, height, width) in enumerate(looks):
        source = "batch"
        for axis in (0, 1) if windowed else ():
            parts = {"axis": axis, "batched": axis + 1, "start": 1 - axis, "extent": 3 - axis}
            source = add(
                _CUT, f"cut{index}_{axis}", source=source, window=f"window{index}", **parts
            )
        source = add(_RESIZE, f"across{index}", source=source, axis=2, side=width)
        add(_RESIZE, f"view{index}", source=source, axis=1, side=height)
    del graph.input[:]
    shape = "height", "width", 3
    graph.input.append(onnx.helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, shape))


def _give_tokens(graph: onnx.GraphProto, vocabulary: list[str]) -> None:
    words = onnx.numpy_helper.from_array(np.array(vocabulary, object), "vocabulary")
    graph.initializer.append(words)
    graph.node.append(onnx.helper.make_node("Gather", ["vocabulary", "ids"], ["tokens"]))
    old = {x.name: x for x in graph.output if not x.name.startswith("window")}
    tokens = old.pop("ids")
    tokens.name, tokens.type.tensor_type.elem_type = "tokens", onnx.TensorProto.STRING
    ordered = [tokens, old.pop("probabilities"), old.pop("confidence"), *old.values()]
    del graph.output[:]
    graph.output.extend(ordered)
