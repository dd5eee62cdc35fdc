"""The few rewrites of ONNX graphs that other input sizes and old OpenCV versions need.

The `onnx` package is not used, because it has no rosdep key.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from .protobuf import (
    Fields,
    get_bytes,
    get_repeated_bytes,
    parse_message,
    parse_nested_message,
    parse_repeated_messages,
    serialize_message,
)

Shape = tuple[int, ...]

# Field numbers from the standard's onnx.proto, named MESSAGE_FIELD.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_NAME, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT = 1, 2, 5, 11, 12
_NODE_INPUT, _NODE_OUTPUT, _NODE_OP_TYPE, _NODE_ATTRIBUTE = 1, 2, 4, 5
_ATTRIBUTE_NAME, _ATTRIBUTE_FLOAT, _ATTRIBUTE_TENSOR, _ATTRIBUTE_TYPE = 1, 2, 5, 20
_TENSOR_DIMS, _TENSOR_DATA_TYPE, _TENSOR_NAME, _TENSOR_RAW_DATA = 1, 2, 8, 9
_VALUE_INFO_NAME, _VALUE_INFO_TYPE = 1, 2
_TYPE_TENSOR_TYPE = 1
_TENSOR_TYPE_ELEMENT_TYPE, _TENSOR_TYPE_SHAPE = 1, 2
_SHAPE_DIMENSION = 1
_DIMENSION_VALUE = 1

_FLOAT, _INT64 = 1, 7  # data types; an attribute of type float also has the code 1
_DYNAMIC_4D_SHAPE = (0, 0, 0, 0)


class OnnxGraph:
    """The editable graph of one ONNX model.

    Attributes:
        inputs, outputs: the declared shape of each tensor, by name. A dynamic dimension is 0.
    """

    def __init__(self, model_bytes: bytes) -> None:
        """Raises ValueError if `model_bytes` is not a protocol buffer."""
        self._model = parse_message(model_bytes)
        graph = parse_nested_message(self._model, _MODEL_GRAPH)
        self._constants = {
            get_bytes(tensor, _TENSOR_NAME): tensor
            for tensor in parse_repeated_messages(graph, _GRAPH_INITIALIZER)
        }
        self._nodes: list[Fields] = []
        for node in parse_repeated_messages(graph, _GRAPH_NODE):
            if get_bytes(node, _NODE_OP_TYPE) == b"Constant":
                tensor = parse_nested_message(node, _NODE_ATTRIBUTE, _ATTRIBUTE_TENSOR)
                self._constants[get_bytes(node, _NODE_OUTPUT)] = tensor
            else:
                self._nodes.append(node)
        self.inputs = {
            name: shape
            for name, shape in _parse_declared_shapes(graph, _GRAPH_INPUT).items()
            if name.encode() not in self._constants  # some exporters declare weights as inputs
        }
        self.outputs = _parse_declared_shapes(graph, _GRAPH_OUTPUT)

    def update_reshape_sizes(self, new_sizes: Mapping[int, int]) -> None:
        """Make each Reshape to (N, C, S, S) produce `new_sizes[S]` instead, if S is a key."""
        for node in self._nodes:
            if get_bytes(node, _NODE_OP_TYPE) != b"Reshape":
                continue
            shape_name = get_repeated_bytes(node, _NODE_INPUT)[1]
            shape = np.frombuffer(self._get_constant_data(shape_name), "<i8").copy()
            if len(shape) == 4 and shape[3] in new_sizes:
                shape[2:] = new_sizes[shape[3]]
                self._constants[shape_name] = _make_tensor(shape)

    def replace_final_reshape(self, shape: Shape) -> None:
        """Make the last Reshape, if any, produce `shape`, however its own is stored or computed."""
        for index, node in reversed(list(enumerate(self._nodes))):
            if get_bytes(node, _NODE_OP_TYPE) == b"Reshape":
                output_name = get_bytes(node, _NODE_OUTPUT)
                shape_name = output_name + b"/shape"
                self._constants[shape_name] = _make_tensor(np.array(shape, "<i8"))
                input_names = [get_bytes(node, _NODE_INPUT), shape_name]
                self._nodes[index] = _make_node(b"Reshape", input_names, output_name)
                return

    def convert_clip_inputs_to_attributes(self) -> None:
        """Before version 4.7, OpenCV accepts the bounds of a Clip only as attributes."""
        for index, node in enumerate(self._nodes):
            if get_bytes(node, _NODE_OP_TYPE) != b"Clip":
                continue
            input_name, *bound_names = get_repeated_bytes(node, _NODE_INPUT)
            if bound_names:
                minimum, maximum = (
                    struct.unpack("<f", self._get_constant_data(name))[0] for name in bound_names
                )
                output_name = get_bytes(node, _NODE_OUTPUT)
                self._nodes[index] = _make_clip_node(input_name, output_name, minimum, maximum)

    def decompose_hard_activations(self) -> None:
        """Before version 4.6, OpenCV has neither HardSigmoid nor HardSwish."""
        self._constants[b"sixth"] = _make_tensor(np.array([1 / 6], "<f4"))  # PyTorch's slope
        self._constants[b"half"] = _make_tensor(np.array([1 / 2], "<f4"))
        nodes = []
        for node in self._nodes:
            op_type = get_bytes(node, _NODE_OP_TYPE)
            input_name, output_name = get_bytes(node, _NODE_INPUT), get_bytes(node, _NODE_OUTPUT)
            if op_type == b"HardSigmoid":
                nodes += _make_hard_sigmoid_nodes(input_name, output_name)
            elif op_type == b"HardSwish":
                gate_name = output_name + b"/gate"
                nodes += _make_hard_sigmoid_nodes(input_name, gate_name)
                nodes.append(_make_node(b"Mul", [input_name, gate_name], output_name))
            else:
                nodes.append(node)
        self._nodes = nodes

    def serialize_model(
        self, input_shapes: Mapping[str, Shape], output_names: Sequence[str]
    ) -> bytes:
        """Return an ONNX file with these inputs, pruned to the nodes that the outputs depend on."""
        required_names = {name.encode() for name in output_names}
        required_nodes = []
        for node in reversed(self._nodes):
            if get_bytes(node, _NODE_OUTPUT) in required_names:
                required_names.update(get_repeated_bytes(node, _NODE_INPUT))
                required_nodes.append(node)

        graph: Fields = [(_GRAPH_NAME, b"graph")]
        for node in reversed(required_nodes):
            graph.append((_GRAPH_NODE, serialize_message(node)))
        for constant_name, tensor in self._constants.items():
            if constant_name in required_names:
                named_tensor = _replace_field(tensor, _TENSOR_NAME, constant_name)
                graph.append((_GRAPH_INITIALIZER, serialize_message(named_tensor)))
        for name, shape in input_shapes.items():
            graph.append((_GRAPH_INPUT, _serialize_value_info(name, shape)))
        for name in output_names:
            graph.append((_GRAPH_OUTPUT, _serialize_value_info(name, _DYNAMIC_4D_SHAPE)))
        model = _replace_field(self._model, _MODEL_GRAPH, serialize_message(graph))
        return serialize_message(model)

    def _get_constant_data(self, name: bytes) -> bytes:
        return get_bytes(self._constants[name], _TENSOR_RAW_DATA)


def _replace_field(fields: Fields, field_number: int, value: bytes) -> Fields:
    other_fields = [(number, old_value) for number, old_value in fields if number != field_number]
    return [*other_fields, (field_number, value)]


def _make_node(op_type: bytes, input_names: list[bytes], output_name: bytes) -> Fields:
    inputs: Fields = [(_NODE_INPUT, name) for name in input_names]
    return [*inputs, (_NODE_OUTPUT, output_name), (_NODE_OP_TYPE, op_type)]


def _make_clip_node(
    input_name: bytes, output_name: bytes, minimum: float, maximum: float
) -> Fields:
    node = _make_node(b"Clip", [input_name], output_name)
    for name, bound in ((b"min", minimum), (b"max", maximum)):
        attribute: Fields = [
            (_ATTRIBUTE_NAME, name),
            (_ATTRIBUTE_FLOAT, bound),
            (_ATTRIBUTE_TYPE, _FLOAT),
        ]
        node.append((_NODE_ATTRIBUTE, serialize_message(attribute)))
    return node


def _make_hard_sigmoid_nodes(input_name: bytes, output_name: bytes) -> list[Fields]:
    """Return the nodes of clip(x / 6 + 1 / 2, 0, 1)."""
    scaled_name, shifted_name = output_name + b"/scaled", output_name + b"/shifted"
    return [
        _make_node(b"Mul", [input_name, b"sixth"], scaled_name),
        _make_node(b"Add", [scaled_name, b"half"], shifted_name),
        _make_clip_node(shifted_name, output_name, 0.0, 1.0),
    ]


def _make_tensor(values: np.ndarray) -> Fields:
    """`values` is a vector of little-endian int64 or float32."""
    data_type = _INT64 if values.dtype == "<i8" else _FLOAT
    return [
        (_TENSOR_DIMS, len(values)),
        (_TENSOR_DATA_TYPE, data_type),
        (_TENSOR_RAW_DATA, values.tobytes()),
    ]


def _parse_declared_shapes(graph: Fields, field_number: int) -> dict[str, Shape]:
    shapes = {}
    for value_info in parse_repeated_messages(graph, field_number):
        name = get_bytes(value_info, _VALUE_INFO_NAME).decode()
        shape = parse_nested_message(
            value_info, _VALUE_INFO_TYPE, _TYPE_TENSOR_TYPE, _TENSOR_TYPE_SHAPE
        )
        shapes[name] = tuple(
            int(dict(dimension).get(_DIMENSION_VALUE, 0))
            for dimension in parse_repeated_messages(shape, _SHAPE_DIMENSION)
        )
    return shapes


def _serialize_value_info(name: str, shape: Shape) -> bytes:
    """Declare a float tensor. A dimension of 0 is dynamic."""
    dimensions: Fields = []
    for size in shape:
        dimension: Fields = [(_DIMENSION_VALUE, size)] if size else []
        dimensions.append((_SHAPE_DIMENSION, serialize_message(dimension)))
    tensor_type = serialize_message(
        [(_TENSOR_TYPE_ELEMENT_TYPE, _FLOAT), (_TENSOR_TYPE_SHAPE, serialize_message(dimensions))]
    )
    value_type = serialize_message([(_TYPE_TENSOR_TYPE, tensor_type)])
    return serialize_message([(_VALUE_INFO_NAME, name.encode()), (_VALUE_INFO_TYPE, value_type)])
