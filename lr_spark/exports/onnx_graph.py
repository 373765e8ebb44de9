"""The model as an ONNX graph in double precision: one input for each column, and the output `probability`."""

from typing import Any

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.compute as pc
from onnx import TensorProto, helper, numpy_helper

from lr_spark.core.matrix import Array
from lr_spark.errors import InputError
from lr_spark.exports.effects import level_effects, missing_effect, missing_texts, null_numbers
from lr_spark.features.columns import Kind
from lr_spark.features.levels import keys_of
from lr_spark.model.fitted import FittedModel
from lr_spark.terms.category import Category
from lr_spark.terms.listing import MAX_VARIANTS
from lr_spark.terms.scalar import Scalar
from lr_spark.terms.vector import Vector

OUTPUT = "probability"


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}

    def input(self, name: str, element: int, *width: int) -> str:
        if name == OUTPUT or name.startswith("lr_spark/"):
            raise InputError(f"The column {name!r} clashes with a name in the ONNX graph. Rename it and retrain.")
        wanted = helper.make_tensor_value_info(name, element, ["rows", *width])
        if self.inputs.setdefault(name, wanted) != wanted:
            raise InputError(f"ONNX cannot take {name!r} both as a category and as the offset. Copy it and retrain.")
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
        if isinstance(column, Vector):
            term = _vector(graph, column, own)
        elif isinstance(column, Scalar):
            term = _scalar(graph, model, column, own)
        else:
            assert isinstance(column, Category)
            term = _category(graph, model, column, own)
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
        helper.make_graph(graph.nodes, "lr_spark", list(graph.inputs.values()), [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="lr_spark",
    )
    onnx.checker.check_model(built)
    return built


def _vector(graph: _Graph, column: Vector, own: Array) -> str:
    values = graph.input(column.name, TensorProto.DOUBLE, column.size)
    if column.entries is not None:
        values = graph.node("Gather", values, column.entries.astype(np.int64), axis=1)
    return graph.node("MatMul", values, own)


def _scalar(graph: _Graph, model: FittedModel, column: Scalar, own: Array) -> str:
    value = graph.node("Unsqueeze", graph.input(column.name, TensorProto.DOUBLE), [1])
    missing = graph.node("IsNaN", graph.node("Cast", value, to=TensorProto.FLOAT))
    for null in null_numbers(model.file_options) if column.kind is not Kind.DATE else ():
        missing = graph.node("Or", missing, graph.node("Equal", value, null))
    return graph.node("Where", missing, missing_effect(column, own), graph.node("Mul", value, own[0]))


def _category(graph: _Graph, model: FittedModel, column: Category, own: Array) -> str:
    if column.kind is Kind.HASHED:
        raise InputError(f"Column {column.name!r} is hashed, which ONNX cannot do. Export SQL for Spark instead.")
    places = _places(column, model.encoding.case_sensitive) | dict.fromkeys(missing_texts(model.file_options), 0)
    index = graph.node(
        "LabelEncoder",
        graph.input(column.name, TensorProto.STRING),
        domain="ai.onnx.ml",
        keys_strings=list(places),
        values_int64s=list(places.values()),
        default_int64=len(column.levels) + 1,
    )
    return graph.node("Gather", level_effects(column, own), index)


def _places(column: Category, case_sensitive: bool) -> dict[str, int]:
    """Each spelling's level, from 1. They are listed, since ONNX needs a locale to change letter case."""
    if column.variants is None:
        raise InputError(
            f"The levels of {column.name!r} are written in over {MAX_VARIANTS:,} other ways, too many for ONNX. "
            "Write each level in one way and retrain."
        )
    keys = keys_of(column.levels, case_sensitive).to_pylist()
    with_fraction = (f"{key}.0" for key in keys if key.lstrip("-").isdigit())
    spellings = [*column.levels.to_pylist(), *column.variants, *keys, *with_fraction]
    if not case_sensitive:
        spellings += [change(key) for change in (str.upper, str.title, str.capitalize) for key in keys]
    # A change of case can give another level, as ß becomes SS, so the model itself says what each spelling is.
    found = pc.index_in(keys_of(pa.array(spellings, pa.string()), case_sensitive), pa.array(keys, pa.string()))
    return {each: place + 1 for each, place in zip(spellings, found.to_pylist(), strict=True) if place is not None}
