"""Raw rows to a batch in exactly the table's schema, and a fault for each row that does not fit."""

import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from tabflow_assets.core.arrow import arrow_schema, element_type
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.faults import BadValue, Fault, quoted, shown
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import RawRows
from tabflow_assets.ingest.values.arrays import (
    Array,
    build_array,
    fixed_width,
    flags,
    pc,
    python_values,
)
from tabflow_assets.ingest.values.json_text import parse_json
from tabflow_assets.ingest.values.scalars import PARSERS
from tabflow_assets.ingest.values.spelling import Spelling
from tabflow_assets.ingest.values.times import EPOCH
from tabflow_assets.ingest.values.vectorised import convert_column

_NOT_SHOWN = "The value (not shown, since the table has personal columns)"


class Conformer:
    def __init__(
        self, table: Table, day: PartitionKey, names: Names, warn: Callable[[str], None]
    ) -> None:
        self._table = table
        self._day = day
        self._names = names
        self._warn = warn
        self._schema = arrow_schema(table.schema)
        has_days = table.partitioning and (day or table.has_many_day_files)
        self._day_column = (table.day_column or "").lower() if has_days else None
        self._from_files = table.source is None

    def conform(self, raw: RawRows) -> tuple[pa.RecordBatch, list[tuple[int, Fault]]]:
        """The good rows, and the first fault of each other row with its index, in order."""
        faults = dict(raw.faults)
        arrays = [
            self._days(raw, column, faults)
            if column.name.lower() == self._day_column
            else self._column(raw, column, faults)
            for column in self._table.schema
        ]
        batch = pa.RecordBatch.from_arrays(arrays, schema=self._schema)
        if faults:
            batch = batch.filter(flags(index not in faults for index in range(raw.size)))
        return batch, sorted(faults.items())

    def _days(self, raw: RawRows, column: Column, faults: dict[int, Fault]) -> Array:
        """A row that lacks the partition column gets the start of the day that is being built."""
        if self._day and column.name not in raw.columns:
            return pa.repeat(_midnight(self._day, column), raw.size)
        values = self._column(raw, Column(column.name, column.type), faults)
        # In JSON each row chooses its own keys, so one without the day simply lacks the column.
        if values.null_count and not (self._day and raw.spelling.is_json):
            for index in pc.indices_nonzero(values.is_null()).to_pylist():
                faults.setdefault(index, self._empty(column.name, "the partition column"))
        if not self._day:
            return values
        first, following = (_midnight(day, column) for day in (self._day, self._day.shifted(1)))
        outside = pc.or_(pc.less(values, first), pc.greater_equal(values, following))
        strays = pc.indices_nonzero(outside).to_pylist()
        for index in [index for index in strays if index not in raw.faults][:1]:
            named = values.slice(index, 1).cast(pa.date32())[0].as_py()
            faults[index] = Fault(
                f"The row is for {'another day' if self._table.personal else named}, "
                f"but the {self._day.every} being built is {self._day}.",
                "Deliver each row with its own day's files, or partition by a column that the "
                "files lack, which is then filled with their day. If each file holds many days, "
                "put * in place of {date} in load.from, and set load.keep."
                if self._from_files
                else "Return only the rows of the day that build() is given.",
                column=column.name,
                rejectable=False,
            )
        return pc.coalesce(values, first)

    def _column(self, raw: RawRows, column: Column, faults: dict[int, Fault]) -> Array:
        values, spelling = raw.columns.get(column.name), raw.spelling.of(column)
        if values is None:
            values = pa.nulls(raw.size)
        if isinstance(values, list):
            return self._carefully(values, column, spelling, faults)
        converted = convert_column(values, column, spelling)
        if converted is not None:
            return converted
        if not pa.types.is_string(values.type):
            return self._carefully(python_values(values), column, spelling, faults)
        # Oddly spelt columns are mostly dates and small numbers, which repeat.
        encoded = values.dictionary_encode(null_encoding="encode")
        bad: dict[int, Fault] = {}
        distinct = self._carefully(encoded.dictionary.to_pylist(), column, spelling, bad)
        for index, code in enumerate(encoded.indices.to_pylist() if bad else ()):
            if code in bad:
                faults.setdefault(index, bad[code])
        return distinct.take(encoded.indices)

    def _carefully(
        self, values: list[object], column: Column, spelling: Spelling, faults: dict[int, Fault]
    ) -> Array:
        converted: list[object] = []
        for index, value in enumerate(values):
            try:
                converted.append(self._value(value, column, column.name, spelling))
            except Fault as fault:
                faults.setdefault(index, fault.with_traceback(None))
                converted.append(None)
        return build_array(converted, column)

    def _value(self, value: object, column: Column, path: str, spelling: Spelling) -> object:
        try:
            value = _unwrapped(value, column, spelling, column.repeated)
            if value is None and column.required:
                raise self._empty(path, "REQUIRED", declare="NULLABLE")
            if value is None:
                return None
            if not column.repeated:
                return self._element(value, column, path, spelling)
            if not isinstance(value, list):
                raise BadValue("is not an array, and the column is REPEATED", declare="NULLABLE")
            items = [_unwrapped(item, column, spelling, is_array=False) for item in value]
            if None in items:
                raise BadValue("holds a null, which a REPEATED column cannot", declare="JSON")
            return [self._element(item, column, path, spelling) for item in items]
        except BadValue as bad:
            raise self._explain(bad, value, path) from None

    def _element(self, value: object, column: Column, path: str, spelling: Spelling) -> object:
        if column.type is ColumnType.RECORD:
            return self._record(value, column, path, spelling)
        try:
            parsed = PARSERS[column.type](value, column, spelling)
        except BadValue as bad:
            raise self._explain(bad, value, path) from None
        if isinstance(parsed, float) and isinstance(value, str) and not math.isfinite(parsed):
            self._warn(
                f"column {quoted(path)} holds NaN or infinity, which spreads to any sum of it. "
                "If that means no value, list its spelling in load.null_values."
            )
        return parsed

    def _record(self, value: object, column: Column, path: str, spelling: Spelling) -> object:
        if not isinstance(value, dict):
            raise self._explain(BadValue("is not a RECORD (an object)"), value, path)
        members = list(value.values())
        found = self._names.match(
            [*map(str, value)], lambda at: [members[at]], spelling, f"{path}."
        )
        return tuple(
            self._value(
                members[found[field.name]] if field.name in found else None,
                field,
                f"{path}.{field.name}",
                spelling,
            )
            for field in column.fields
        )

    def _explain(self, bad: BadValue, value: object, path: str) -> Fault:
        # A row that has slipped by a cell can put a personal value in any column.
        subject = _NOT_SHOWN if self._table.personal else shown(value)
        return Fault(f"{subject} {bad.cause}.", self._fix(bad, path), column=path)

    def _empty(self, path: str, role: str, declare: str = "") -> Fault:
        bad = BadValue(f"has no value, but it is {role} in {self._table.name}", declare=declare)
        return Fault(f"It {bad.cause}.", self._fix(bad, path), column=path)

    def _fix(self, bad: BadValue, path: str) -> str:
        table = self._table
        ways = [f"In build(), {bad.in_python}" if bad.in_python else "Correct the value in build()"]
        if self._from_files:
            ways = ["Correct the value and deliver the file again"]
            ways += [f"in {table.file('.yaml')} {bad.setting}"] if bad.setting else []
        if bad.declare:
            ways.append(f"in {table.schema_file} declare {quoted(path)} as {bad.declare}")
        return ", or ".join(ways) + "."


def _midnight(day: PartitionKey, column: Column) -> Any:
    """The day's start, as a scalar of the column's type."""
    number = (day.value - EPOCH.date()).days
    return fixed_width([number], pa.date32()).cast(element_type(column))[0]


def _unwrapped(value: object, column: Column, spelling: Spelling, is_array: bool) -> object:
    """Text without its padding; None where it means NULL; nested values where it spells them."""
    if type(value) is not str:
        return value
    if value in spelling.null_values:
        return None
    keeps_text = column.type is ColumnType.STRING or (
        spelling.is_json and column.type in (ColumnType.JSON, ColumnType.BYTES)
    )
    if keeps_text and not is_array:
        return value
    text = value.strip()
    if not text or text in spelling.null_values:
        return None
    is_nested = is_array or column.type is ColumnType.RECORD
    return parse_json(text) if is_nested and not spelling.is_json and text[0] in "[{" else text
