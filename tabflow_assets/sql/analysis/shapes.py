"""As much of a value's type as is needed to resolve its fields and to know a date from a time."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlglot import exp

from tabflow_assets.core.schema import Column


@dataclass(frozen=True)
class Shape:
    kind: str
    fields: tuple[tuple[str, "Shape"], ...] = ()
    """Of a RECORD. An ARRAY has one, for its element."""

    @property
    def element(self) -> "Shape":
        return self.fields[0][1] if self.kind == "ARRAY" else UNKNOWN

    @property
    def is_temporal(self) -> bool:
        return self in (DATE, DATETIME, TIMESTAMP)


UNKNOWN = Shape("UNKNOWN")
LITERAL = Shape("LITERAL")
"""Takes the type of whatever it meets."""
SCALAR = Shape("SCALAR")
DATE = Shape("DATE")
DATETIME = Shape("DATETIME")
TIMESTAMP = Shape("TIMESTAMP")
JSON = Shape("JSON")

_BY_NAME = {shape.kind: shape for shape in (DATE, DATETIME, TIMESTAMP, JSON)}
_BY_SQLGLOT_TYPE = {
    exp.DType.DATE: DATE,
    exp.DType.DATETIME: DATETIME,
    exp.DType.TIMESTAMP: DATETIME,
    exp.DType.TIMESTAMPTZ: TIMESTAMP,
    exp.DType.JSON: JSON,
}


def array_of(element: Shape) -> Shape:
    return Shape("ARRAY", (("", element),))


def record_of(fields: Iterable[tuple[str, Shape]]) -> Shape:
    return Shape("RECORD", tuple(fields))


def shape_of_column(column: Column) -> Shape:
    shape = _BY_NAME.get(column.type, SCALAR)
    if column.fields:
        shape = record_of((field.name, shape_of_column(field)) for field in column.fields)
    return array_of(shape) if column.repeated else shape


def shape_of_type(written: exp.Expr) -> Shape:
    if isinstance(written, exp.ColumnDef):
        return shape_of_type(written.args["kind"])
    if written.this is exp.DType.STRUCT:
        return record_of(
            (field.name if isinstance(field, exp.ColumnDef) else "", shape_of_type(field))
            for field in written.expressions
        )
    if written.this is exp.DType.ARRAY and written.expressions:
        return array_of(shape_of_type(written.expressions[0]))
    if written.this in (exp.DType.VARIANT, exp.DType.ARRAY):
        return UNKNOWN
    return _BY_SQLGLOT_TYPE.get(written.this, SCALAR)


def common_shape(shapes: Iterable[Shape]) -> Shape:
    """Of values that share a column or an array. The first with names gives them."""
    typed = [shape for shape in shapes if shape != LITERAL]
    if not typed:
        return LITERAL
    named = next((shape for shape in typed if any(name for name, _ in shape.fields)), typed[0])
    return named if all(shape.kind == typed[0].kind for shape in typed) else UNKNOWN
