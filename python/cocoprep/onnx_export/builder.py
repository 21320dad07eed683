"""Writes ONNX nodes as expressions."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 17
IR_VERSION = 8  # the one that came with that opset, so that older runtimes read the file

# A name is a side that is only known when the model runs.
Shape = Sequence["int | str"]


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Arithmetic broadcasts as NumPy's does, but `/` on integers truncates."""

    builder: Builder
    name: str
    dtype: np.dtype

    def op(self, operator: str, *others: Any, **attributes: Any) -> Value:
        return self.builder.op(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", self.like(other))

    def __rsub__(self, other: Any) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", self.like(other))

    def __truediv__(self, other: Any) -> Value:
        return self.op("Div", self.like(other))

    def __rtruediv__(self, other: Any) -> Value:
        return self.like(other) / self

    def __mod__(self, other: Any) -> Value:
        return self.op("Mod", self.like(other))

    def __matmul__(self, other: Value) -> Value:
        return self.op("MatMul", other)

    def __gt__(self, other: Any) -> Value:
        return self.op("Greater", self.like(other), dtype=bool)

    def __and__(self, other: Value) -> Value:
        return self.op("And", other)

    def like(self, other: Any) -> Value:
        """A number or an array as a constant of this type."""
        return other if isinstance(other, Value) else self.builder.constant(other, self.dtype)

    def at_least(self, other: Any) -> Value:
        return self.op("Max", self.like(other))

    def at_most(self, other: Any) -> Value:
        return self.op("Min", self.like(other))

    def divide_up(self, divisor: int) -> Value:
        return (self + (divisor - 1)) / divisor

    def round_up(self, multiple: int) -> Value:
        return self.divide_up(multiple) * multiple

    def where(self, condition: Value, otherwise: Any) -> Value:
        return condition.op("Where", self, self.like(otherwise), dtype=self.dtype)

    def cast(self, dtype: Any) -> Value:
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dtype=dtype)

    def sides(self, start: int, end: int) -> Value:
        """Its shape[start:end]."""
        return self.op("Shape", start=start, end=end, dtype=np.int64)

    def reshape(self, *sides: int) -> Value:
        return self.op("Reshape", sides)

    def unsqueeze(self, *axes: int) -> Value:
        return self.op("Unsqueeze", axes)

    def take(self, indices: Any, axis: int = 0) -> Value:
        return self.op("Gather", indices, axis=axis)

    def nonzero(self) -> Value:
        """Of a vector."""
        return self.op("NonZero", dtype=np.int64).take(0)

    def best(self, limit: Value) -> Value:
        """The indices of a vector's largest items, largest first, and `limit` of them at most."""
        count = self.sides(0, 1).at_most(limit)
        return self.builder.ops("TopK", [self, count], [self.dtype, np.int64])[1]


def concat(values: Sequence[Value], axis: int = 0) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


def declare(name: str, dtype: np.dtype, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class Builder:
    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.constants: list[onnx.TensorProto] = []
        self.constant_of: dict[tuple[Any, ...], Value] = {}  # by type, shape and content
        self.graph = onnx.GraphProto(name="cocodet")  # that nodes are added to

    def new_value(self, stem: str, dtype: Any) -> Value:
        return Value(self, f"{stem}_{next(self.numbers)}", np.dtype(dtype))

    def constant(self, content: Any, dtype: Any = None) -> Value:
        """Equal ones are stored once, as the filters that a head's levels share must be."""
        array = np.asarray(content, dtype)
        key = (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest())
        if key not in self.constant_of:
            self.constant_of[key] = self.new_value("constant", array.dtype)
            self.constants.append(numpy_helper.from_array(array, self.constant_of[key].name))
        return self.constant_of[key]

    def input(self, dtype: Any, shape: Shape, name: str | None = None) -> Value:
        value = Value(self, name, np.dtype(dtype)) if name else self.new_value("input", dtype)
        self.graph.input.append(declare(value.name, value.dtype, shape))
        return value

    def output(self, value: Value, shape: Shape, name: str | None = None) -> None:
        name = name or self.new_value("output", value.dtype).name
        self.graph.node.append(helper.make_node("Identity", [value.name], [name]))
        self.graph.output.append(declare(name, value.dtype, shape))

    def input_name(self, given: Any) -> str:
        if given is None:
            return ""
        return given.name if isinstance(given, Value) else self.constant(given).name

    def ops(
        self, operator: str, inputs: Sequence[Any], dtypes: Sequence[Any], **attributes: Any
    ) -> list[Value]:
        """A node with an output of each type. An input may be a constant, or None if it is left out."""
        outputs = [self.new_value(operator, dtype) for dtype in dtypes]
        input_names = [self.input_name(each) for each in inputs]
        output_names = [each.name for each in outputs]
        self.graph.node.append(helper.make_node(operator, input_names, output_names, **attributes))
        return outputs

    def op(self, operator: str, first: Value, *others: Any, dtype: Any = None, **attributes: Any) -> Value:
        """A node with one output, of its first input's type unless `dtype` is given."""
        dtype = first.dtype if dtype is None else dtype
        return self.ops(operator, [first, *others], [dtype], **attributes)[0]

    @contextlib.contextmanager
    def subgraph(self, name: str) -> Iterator[onnx.GraphProto]:
        """Within it, inputs, nodes and outputs are those of a Loop's body, which may read outer values."""
        outer = self.graph
        self.graph = onnx.GraphProto(name=name)
        yield self.graph
        self.graph = outer

    def model(self) -> onnx.ModelProto:
        self.graph.initializer.extend(self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)
