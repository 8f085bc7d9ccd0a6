"""The fast path for JSON Lines: Arrow's parser, wherever it is sure to read them exactly."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from tabflow_assets.core.schema import Column, ColumnType, Schema, walk_columns
from tabflow_assets.ingest.formats.json_syntax import line_records
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.formats.text import Block
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import RawRows
from tabflow_assets.ingest.values.arrays import Array, binaries, pc
from tabflow_assets.ingest.values.numbers import EXACT_FLOATS
from tabflow_assets.ingest.values.spelling import Spelling

_SAMPLE_RECORDS = 10
_SAMPLE_BYTES = 20_000
_MOST_CELLS_PER_BYTE = 4
_UNQUOTED = {
    ColumnType.INT64: pa.int64(),
    ColumnType.FLOAT64: pa.float64(),
    ColumnType.NUMERIC: pa.decimal128(38, 9),
    ColumnType.BOOL: pa.bool_(),
}


class ArrowLines:
    """Reads one file's blocks. A block is mostly written like the last, so that is tried first."""

    def __init__(self, reading: Reading, spelling: Spelling) -> None:
        self._schema = reading.table.schema
        self._names = reading.names
        self._spelling = spelling
        self._kinds = {column.type for _, column in walk_columns(self._schema)}
        self._fields: dict[str, Any] = {}

    def read(self, block: Block, breaks: int) -> RawRows | None:
        """None unless each line is one object, with keys and kinds of value like the first few."""
        if ColumnType.JSON in self._kinds:
            return None
        if self._names.drops_unknown and _is_sparse(block.data, breaks):
            return None
        if self._fields and (rows := self._read(block, breaks)):
            return rows
        fields = _wire_fields(self._schema, _first_values(block), self._names, "")
        if fields == self._fields:
            return None
        self._fields = fields
        return self._read(block, breaks)

    def _read(self, block: Block, breaks: int) -> RawRows | None:
        names, wire = self._names, pa.schema(self._fields.values())
        if _may_misread_decimals(block.data, wire):
            return None
        table = _parse(block.data, wire, keep_unknown=names.drops_unknown)
        if table is None or len(table) != breaks + (not block.data.endswith(b"\n")):
            return None
        columns = {name: table.column(f.name).chunk(0) for name, f in self._fields.items()}
        extra = [name for name in table.column_names if name not in wire.names]
        if any(map(names.find, extra)) or not _are_exact(list(columns.values())):
            return None
        for name in extra:
            names.drop(name)
        records = cache(lambda: list(line_records(block)))
        return RawRows(len(table), columns, self._spelling, lambda at: records()[at].origin)


def _is_sparse(data: bytes, rows: int) -> bool:
    """Arrow makes each undeclared key a column, so a map keyed by ids costs the rows squared."""
    pieces = pc.split_pattern(binaries([data]), '"').flatten()
    keys = pieces[:-1].filter(pc.starts_with(pieces[1:], ":"))
    return bool(len(keys.unique()) * rows > _MOST_CELLS_PER_BYTE * len(data))


def _may_misread_decimals(data: bytes, wire: pa.Schema) -> bool:
    """Arrow's decimals wrap around in silence: it reads 4e29 as 5.97e28.

    They also take quoted text, whose meaning depends on `decimal_mark` and `null_values`.
    """
    keys = "|".join(map(_key_pattern, _decimal_keys(wire)))
    if not keys:
        return False
    long_number = r"[:,\[]\s*-?(?:[0-9.]{30}|[0-9.]+[eE][-+]?[0-9]+\s*[,}\]])"
    quoted = rf'"(?:{keys})"\s*:\s*(?:\[[^\]"]*)?"'
    return bool(pc.match_substring_regex(binaries([data]), f"{long_number}|{quoted}").true_count)


def _decimal_keys(fields: Iterable[Any]) -> Iterator[str]:
    for field in fields:
        kind = field.type.value_type if pa.types.is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            yield from _decimal_keys(kind)
        elif pa.types.is_decimal(kind):
            yield field.name


def _key_pattern(key: str) -> str:
    """Matches its bytes, however each character is escaped."""
    patterns = []
    for char in key:
        plain = "".join(rf"\x{byte:02x}" for byte in char.encode())
        units = char.encode("utf-16-be").hex(" ", 2).split()
        coded = "".join(rf"\\u(?i:{unit})" for unit in units)
        patterns.append(rf"(?:{plain}|{coded}|\\[^u])")
    return "".join(patterns)


def _first_values(block: Block) -> list[object]:
    whole_lines = block.data[:_SAMPLE_BYTES].rpartition(b"\n")[0]
    records = line_records(Block(whole_lines, block.line))
    return [record.value for record in islice(records, _SAMPLE_RECORDS)]


def _wire_fields(
    schema: Schema, objects: Sequence[object], names: Names, prefix: str
) -> dict[str, Any]:
    """Each column under the key, and in the kind of value, that the sample writes it with."""
    keys: dict[str, str] = {}
    samples: dict[str, list[object]] = {column.name: [] for column in schema}
    for members in objects:
        for key, value in members.items() if isinstance(members, dict) else ():
            if column := names.find(key, prefix):
                keys[column.name] = key
                samples[column.name] += value if isinstance(value, list) else [value]
    # A column whose own name is mapped to another must not claim that key.
    for c in schema:
        keys.setdefault(c.name, c.name if names.find(c.name, prefix) is c else f"\0{c.name}")
    kinds = {c.name: _wire_type(c, samples[c.name], names, prefix) for c in schema}
    # In the sample's order, in which Arrow finds each key without a search.
    return {name: pa.field(key, kinds[name]) for name, key in keys.items()}


def _wire_type(column: Column, samples: Sequence[object], names: Names, prefix: str) -> Any:
    kind: Any = pa.string()
    if column.type is ColumnType.RECORD:
        fields = _wire_fields(column.fields, samples, names, f"{prefix}{column.name}.")
        kind = pa.struct(list(fields.values()))
    elif not any(type(sample) is str for sample in samples):
        is_epoch = column.type is ColumnType.TIMESTAMP and any(type(s) is int for s in samples)
        kind = pa.int64() if is_epoch else _UNQUOTED.get(column.type, kind)
    return pa.list_(kind) if column.repeated else kind


def _parse(data: bytes, schema: pa.Schema, *, keep_unknown: bool) -> pa.Table | None:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),  # type: ignore[arg-type]
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema,
                unexpected_field_behavior="infer" if keep_unknown else "error",
            ),
        )
        table.validate()
    except pa.ArrowException:
        return None
    has_unknown_fields = any(table.field(field.name).type != field.type for field in schema)
    return None if has_unknown_fields else table.combine_chunks()


def _are_exact(arrays: Sequence[Array]) -> bool:
    """False if Arrow may have rounded a number, or taken an object with no column for a row."""
    empty = arrays[0].is_null()
    for values in arrays[1:]:
        empty = pc.and_(empty, values.is_null()) if empty.true_count else empty
    return not empty.true_count and all(map(_holds_exact_numbers, arrays))


def _holds_exact_numbers(values: Array) -> bool:
    if pa.types.is_struct(values.type):
        return all(map(_holds_exact_numbers, values.flatten()))
    if pa.types.is_list(values.type):
        return _holds_exact_numbers(values.flatten())
    if not pa.types.is_floating(values.type):
        return True
    largest = pc.max(pc.abs(values)).as_py() or 0
    return bool(largest < EXACT_FLOATS and not pc.is_nan(values).true_count)
