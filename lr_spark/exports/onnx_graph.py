"""The model as an ONNX graph in double precision: one input for each column, and the output `probability`."""

from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.features.columns import Kind
from lr_spark.features.encoding import EncodedColumn
from lr_spark.features.levels import MISSING_TEXT, keys_of
from lr_spark.model.fitted import FittedModel

OUTPUT = "probability"


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, element: int, *width: int) -> str:
        if name == OUTPUT or name.startswith("lr_spark/"):
            raise InputError(f"The column {name!r} clashes with a name in the ONNX graph. Rename it and retrain.")
        self.inputs.append(helper.make_tensor_value_info(name, element, ["rows", *width]))
        return name

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Operands that are not names become constants."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [f"lr_spark/{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"lr_spark/constant{len(self.constants)}"))
        return self.constants[-1].name


def onnx_model(model: FittedModel) -> onnx.ModelProto:
    graph = _Graph()
    margins: Any = model.coefficients[:, -1]
    for column in model.encoding.columns:
        own = model.coefficients[:, model.encoding.span(column)].T
        if column.kind.is_vector:
            term = graph.node("MatMul", graph.input(column.name, TensorProto.DOUBLE, column.size), own)
        else:
            term = (_scalar if column.kind.is_scalar else _category)(graph, model, column, own)
        margins = graph.node("Add", margins, term)
    if "offset" in model.roles:
        margins = graph.node(
            "Add", margins, graph.node("Unsqueeze", graph.input(model.roles["offset"], TensorProto.DOUBLE), [1])
        )
    if model.binary or model.one_vs_rest:
        sigmoid = graph.node("Div", 1.0, graph.node("Add", 1.0, graph.node("Exp", graph.node("Neg", margins))))
        total = graph.node("ReduceSum", sigmoid, [1], keepdims=int(not model.binary))
        graph.node("Identity", total if model.binary else graph.node("Div", sigmoid, total))
    else:
        graph.node("Softmax", margins, axis=1)
    graph.nodes[-1].output[0] = OUTPUT
    shape = ["rows"] if model.binary else ["rows", len(model.coefficients)]
    output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, shape)  # type: ignore[arg-type]
    built = helper.make_model(
        helper.make_graph(graph.nodes, "lr_spark", graph.inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="lr_spark",
    )
    onnx.checker.check_model(built)
    return built


def _scalar(graph: _Graph, model: FittedModel, column: EncodedColumn, own: Array) -> str:
    value = graph.node("Unsqueeze", graph.input(column.name, TensorProto.DOUBLE), [1])
    missing = graph.node("IsNaN", graph.node("Cast", value, to=TensorProto.FLOAT))
    for token in model.spelling.get("null_value", ()):
        with suppress(ValueError):
            missing = graph.node("Or", missing, graph.node("Equal", value, float(token)))
    filled = own[0] * column.mean + (own[1] if column.has_missing else 0)
    return graph.node("Where", missing, filled, graph.node("Mul", value, own[0]))


def _category(graph: _Graph, model: FittedModel, column: EncodedColumn, own: Array) -> str:
    if column.kind is Kind.HASHED:
        raise InputError(f"Column {column.name!r} is hashed, which ONNX cannot do. Export SQL for Spark instead.")
    # ONNX changes letter case only by a locale that a runtime may lack, so the usual spellings are listed.
    places: dict[str, int] = {}
    keys = keys_of(column.levels, model.encoding.case_sensitive).to_pylist()
    for place, (level, key) in enumerate(zip(column.levels.to_pylist(), keys, strict=True)):
        others = () if model.encoding.case_sensitive else (key.upper(), key.title(), key.capitalize())
        places |= dict.fromkeys((level, key, *others), min(place, column.size))
    unseen = column.width
    missing = (*MISSING_TEXT, *model.spelling.get("null_value", ()))
    places |= dict.fromkeys(missing, unseen - 1 if column.has_missing else unseen)
    index = graph.node(
        "LabelEncoder",
        graph.input(column.name, TensorProto.STRING),
        domain="ai.onnx.ml",
        keys_strings=list(places),
        values_int64s=list(places.values()),
        default_int64=unseen,
    )
    return graph.node("Gather", np.vstack([own, np.zeros(own.shape[1])]), index)
