"""Joins ONNX graphs that each take one image into a graph that takes an image or a batch.

The new graph loops over the batch, and gives each image to the graph that suits its shape.
"""

import hashlib
from collections.abc import Iterator, Mapping

import onnx
from onnx import compose, helper, parser

# `leading` is the shape of the input's batch axis, which is empty for a single image.
_AS_BATCH = """
    leading = Shape <end = -3> (image)
    image_shape = Shape <start = -3> (image)
    any = Constant <value_ints = [-1]> ()
    batch_shape = Concat <axis = 0> (any, image_shape)
    images = Reshape (image, batch_shape)
    float_shape = Cast <to = 11> (image_shape)
    height, width, channels = Split <num_outputs = 3> (float_shape)
    aspect = Div (width, height)
"""
_AS_GIVEN = """
    {name}_each = Shape <start = 1> ({name}_batch)
    {name}_shape = Concat <axis = 0> (leading, {name}_each)
    {name} = Reshape ({name}_batch, {name}_shape)
"""


def joined(models: Mapping[float, onnx.ModelProto], vocabulary: list[str]) -> onnx.ModelProto:
    """Returns one model, given each model by the largest ratio of width to height that it takes.

    The models give token ids, which the new model turns into the strings of `vocabulary`.
    """
    first = next(iter(models.values()))
    types = {output.name: output.type.tensor_type.elem_type for output in first.graph.output}
    branches = {
        aspect: _as_branch(model.graph, f"branch{index}_")
        for index, (aspect, model) in enumerate(models.items())
    }
    body = _choice(list(branches.items()), types)
    body.input.append(helper.make_tensor_value_info("one_image", onnx.TensorProto.UINT8, None))
    weights = _shared_weights(body)
    weights.append(
        helper.make_tensor(
            "vocabulary",
            onnx.TensorProto.STRING,
            [len(vocabulary)],
            [token.encode() for token in vocabulary],
        )
    )

    nodes = _parsed(_AS_BATCH)
    batched = [f"{name}_batch" for name in types]
    nodes.append(helper.make_node("Scan", ["images"], batched, body=body, num_scan_inputs=1))
    nodes += [node for name in types for node in _parsed(_AS_GIVEN.format(name=name))]
    nodes += _parsed("tokens = Gather (vocabulary, ids)")

    # The input and the outputs declare no shape, because the batch axis is optional.
    del types["ids"]
    ordered = {"tokens": onnx.TensorProto.STRING, "probabilities": 0, "confidence": 0} | types
    outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in ordered.items()]
    image = helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, None)
    graph = helper.make_graph(nodes, "cond_attention", [image], outputs, weights)
    return helper.make_model(graph, ir_version=first.ir_version, opset_imports=first.opset_import)


def _parsed(text: str) -> list[onnx.NodeProto]:
    return list(map(parser.parse_node, text.strip().splitlines()))


def _as_branch(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Returns a graph with names of its own and no input. It reads the loop's `one_image`."""
    branch = compose.add_prefix_graph(graph, prefix)
    del branch.input[:]
    branch.node.insert(0, parser.parse_node(f"{prefix}image = Identity (one_image)"))
    for output in branch.output:  # The branches differ in their numbers of steps.
        output.type.tensor_type.ClearField("shape")
    return branch


def _choice(
    branches: list[tuple[float, onnx.GraphProto]], types: Mapping[str, int]
) -> onnx.GraphProto:
    """Returns a graph that runs the first branch that takes the image."""
    (max_aspect, first), *others = branches
    if not others:
        return first
    name = f"choice{len(others)}"
    outputs = [
        helper.make_tensor_value_info(f"{name}_{x}", kind, None) for x, kind in types.items()
    ]
    limit = helper.make_tensor(name, onnx.TensorProto.DOUBLE, [], [max_aspect])
    nodes = [
        helper.make_node("Constant", [], [f"{name}_limit"], value=limit),
        parser.parse_node(f"{name}_fits = LessOrEqual (aspect, {name}_limit)"),
        helper.make_node(
            "If",
            [f"{name}_fits"],
            [x.name for x in outputs],
            then_branch=first,
            else_branch=_choice(others, types),
        ),
    ]
    return helper.make_graph(nodes, name, [], outputs)


def _shared_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """Removes the initializers from a graph and its subgraphs, and returns the distinct ones."""
    weights: dict[str, onnx.TensorProto] = {}

    def move_out(graph: onnx.GraphProto, outer_names: dict[str, str]) -> None:
        names = dict(outer_names)
        for tensor in graph.initializer:
            old_name = tensor.name
            tensor.ClearField("name")
            tensor.name = names[old_name] = (
                f"w{hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]}"
            )
            weights.setdefault(tensor.name, tensor)
        del graph.initializer[:]
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
        for output in graph.output:  # A subgraph may not give an outer value as its output.
            if output.name in names:
                graph.node.append(helper.make_node("Identity", [names[output.name]], [output.name]))
        for subgraph in _subgraphs(graph):
            move_out(subgraph, names)

    move_out(graph, {})
    return list(weights.values())


def _subgraphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    return (x.g for node in graph.node for x in node.attribute if x.HasField("g"))
