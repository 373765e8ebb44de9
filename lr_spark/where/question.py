"""The part of a condition that only Spark can judge, as SQL over columns that are worked out here.

Every piece that is known here becomes such a column, so a cell means the same whichever of the two reads it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from lr_spark.features.names import folded
from lr_spark.features.source import Batches
from lr_spark.where.condition import Condition, evaluating
from lr_spark.where.expressions import Node, evaluate
from lr_spark.where.values import ROW_NUMBER, TIME, Rows, Text

NUMBER_COLUMN = "lr_spark_row"


@dataclass(frozen=True)
class Question:
    sql: str
    condition: Condition  # it reads the cells
    pieces: dict[str, Node]  # by the name that the SQL gives them

    @staticmethod
    def of_parts(parts: list[Node], condition: Condition) -> "Question":
        pieces: dict[str, Node] = {}

        def named(node: Node) -> Node:
            if not (node.find(exp.Column, exp.Rand) and condition.can_evaluate(node, condition.rows(), as_truth=False)):
                return node
            name = node.name if isinstance(node, exp.Column) and len(node.parts) == 1 else f"lr_spark_{len(pieces)}"
            pieces[name] = node.copy()
            return exp.column(name, quoted=True)

        sql = " AND ".join(f"({part.transform(named).sql('spark')})" for part in parts)
        return Question(sql, condition, pieces)

    @staticmethod
    def of_text(sql: str, condition: Condition) -> "Question":
        """For a condition that sqlglot cannot parse: each column stands for itself."""
        return Question(sql, condition, {name: exp.column(name) for name in condition.columns})

    @property
    def schema(self) -> pa.Schema:
        return self._asked(self.condition.rows()).schema

    def batches(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        with evaluating():
            yield from (self._asked(self.condition.rows(batch)) for batch in batches)

    def _asked(self, rows: Rows) -> pa.RecordBatch:
        columns = [_for_spark(rows, node) for node in self.pieces.values()]
        return pa.RecordBatch.from_arrays([*columns, rows.batch.column(ROW_NUMBER)], [*self.pieces, NUMBER_COLUMN])


def _for_spark(rows: Rows, node: Node) -> pa.Array:
    """Codes such as 02134 stay text, which Spark turns into numbers where it needs them."""
    value = evaluate(node, rows)
    if (
        isinstance(value, Text)
        and rows.is_untyped(value)
        and not rows.reader.evidence[str(value.column)].census.leading_zeros
    ):
        value = rows.natural(value)
    cells = rows.spread(value.cells if isinstance(value, Text) else value)
    return cells.cast(pa.timestamp("us", "UTC")) if cells.type == TIME else cells


def mentioned(sql: str, schema: pa.Schema) -> pa.Schema:
    """The columns whose names are words of the text, or stand in backticks."""
    words = {folded(bare or quoted.replace("``", "`")) for quoted, bare in re.findall(r"`((?:[^`]|``)*)`|(\w+)", sql)}
    return pa.schema(field for field in schema if folded(field.name) in words)
