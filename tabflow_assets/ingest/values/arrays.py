"""Arrow arrays to and from Python values.

They are built from buffers because `pa.array` and `pa.scalar` import pandas, which takes longer
than decoding a typical delivery.
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute

from tabflow_assets.core.arrow import arrow_type, element_type
from tabflow_assets.core.schema import Column, ColumnType

Array: TypeAlias = Any
"""A `pa.Array` whose type is known only at run time, which pyarrow's stubs cannot express."""

pc: Any = pyarrow.compute
"""Untyped for the same reason."""


def _assemble(kind: pa.DataType, size: int, *buffers: Any, children: Any = None) -> Array:
    wrapped: Any = [None if data is None else pa.py_buffer(data) for data in buffers]
    return pa.Array.from_buffers(kind, size, wrapped, children=children)


def flags(values: Iterable[bool]) -> Array:
    data = bytes(values)
    return _assemble(pa.uint8(), len(data), None, data).cast(pa.bool_())


def _validity(values: Sequence[object]) -> Any:
    return flags(value is not None for value in values).buffers()[1] if None in values else None


def _offsets(values: Sequence[Any]) -> "array[int]":
    return array("i", accumulate((len(value or ()) for value in values), initial=0))


def fixed_width(values: Sequence[Any], kind: pa.DataType) -> Array:
    code = "d" if kind == pa.float64() else "i" if kind.bit_width == 32 else "q"
    data = array(code, [0 if value is None else value for value in values])
    return _assemble(kind, len(values), _validity(values), data)


def binaries(values: Sequence[bytes | None]) -> Array:
    data = b"".join(filter(None, values))
    return _assemble(pa.binary(), len(values), _validity(values), _offsets(values), data)


def strings(values: Sequence[str | None]) -> Array:
    return binaries([None if text is None else text.encode() for text in values]).view(pa.string())


def build_array(values: Sequence[Any], column: Column) -> Array:
    """From values as `scalars.PARSERS` give them, with records as tuples."""
    if not column.repeated:
        return _elements(values, column)
    items = _elements([item for value in values for item in value or ()], column)
    return _assemble(arrow_type(column), len(values), None, _offsets(values), children=[items])


def _elements(values: Sequence[Any], column: Column) -> Array:
    kind = element_type(column)
    if column.type is ColumnType.RECORD:
        children = [
            build_array([None if value is None else value[index] for value in values], field)
            for index, field in enumerate(column.fields)
        ]
        return _assemble(kind, len(values), _validity(values), children=children)
    if column.type is ColumnType.BYTES:
        return binaries(values)
    if column.type is ColumnType.BOOL:
        return fixed_width(values, pa.int32()).cast(kind)
    if column.type is ColumnType.NUMERIC or kind == pa.string():
        return strings(values).cast(kind)
    return fixed_width(values, kind)


def python_values(values: Array) -> list[object]:
    """Times become text, since Python's own types would drop nanoseconds or overflow."""
    in_utc = values.cast(_with_leaves(values.type, as_text=False))
    return list(in_utc.cast(_with_leaves(values.type, as_text=True)).to_pylist())


def _with_leaves(kind: Any, *, as_text: bool) -> Any:
    if pa.types.is_dictionary(kind):
        return _with_leaves(kind.value_type, as_text=as_text)
    if pa.types.is_struct(kind):
        return pa.struct([(f.name, _with_leaves(f.type, as_text=as_text)) for f in kind])
    if pa.types.is_map(kind):
        entry = pa.struct([kind.key_field, kind.item_field])
        return pa.list_(_with_leaves(entry, as_text=as_text))
    if kind.num_fields:
        return pa.list_(_with_leaves(kind.value_type, as_text=as_text))
    if pa.types.is_temporal(kind) and as_text:
        return pa.string()
    return pa.timestamp(kind.unit, "UTC") if getattr(kind, "tz", None) else kind
