"""The first rows of a file whose columns are not known yet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa

from tabflow_assets.core.schema import Column, ColumnType, Mode
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats import csv_syntax
from tabflow_assets.ingest.formats.csv_syntax import Dialect
from tabflow_assets.ingest.formats.header import Row, filled, is_blank
from tabflow_assets.ingest.formats.json_syntax import Document, Record, is_json_lines, line_records
from tabflow_assets.ingest.formats.parquet_file import parquet_batches
from tabflow_assets.ingest.formats.source import Source
from tabflow_assets.ingest.formats.text import Text
from tabflow_assets.ingest.formats.totals import totals_label
from tabflow_assets.ingest.formats.workbook import Workbook
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS

_STATED_TYPES: list[tuple[Any, ColumnType]] = [
    (pa.types.is_boolean, ColumnType.BOOL),
    (pa.types.is_integer, ColumnType.INT64),
    (pa.types.is_floating, ColumnType.FLOAT64),
    (
        lambda t: pa.types.is_decimal(t) and t.scale <= 9 and t.precision - t.scale <= 29,
        ColumnType.NUMERIC,
    ),
    (pa.types.is_decimal, ColumnType.BIGNUMERIC),
    (pa.types.is_date, ColumnType.DATE),
    (pa.types.is_time, ColumnType.TIME),
    (lambda t: pa.types.is_timestamp(t) and t.tz is None, ColumnType.DATETIME),
    (pa.types.is_timestamp, ColumnType.TIMESTAMP),
    (lambda t: "binary" in str(t), ColumnType.BYTES),
    (lambda t: "json" in str(t), ColumnType.JSON),
]


@dataclass(frozen=True)
class Sample:
    values: dict[str, list[object]]
    """By header or key, in the file's order."""
    stated: dict[str, Column] = field(default_factory=dict)
    """Where the format records its own types."""
    is_json: bool = False
    separator: str | None = None
    totals_row: str | None = None
    sheet: str | None = None


def take_sample(source: Source, encoding: str | None, most_rows: int) -> Sample:
    if source.format == "parquet":
        fields = [f for batch in islice(parquet_batches(source), 1) for f in batch.schema]
        return Sample(
            {f.name: [] for f in fields}, {f.name: _stated(f.name, f.type) for f in fields}
        )
    if source.format == "xlsx":
        return _sample_workbook(Workbook(source.stream), most_rows)
    # The trial load that follows repeats any warning.
    text = Text(source.stream, encoding, warn=lambda message: None)
    return (
        _sample_json(text, most_rows) if source.format == "json" else _sample_csv(text, most_rows)
    )


def _stated(name: str, kind: Any) -> Column:
    if pa.types.is_dictionary(kind):
        return _stated(name, kind.value_type)
    if pa.types.is_struct(kind):
        return Column(name, ColumnType.RECORD, fields=tuple(_stated(f.name, f.type) for f in kind))
    if kind.num_fields:
        # A list of values, or a map, which is a list of keys with their values.
        item = _stated(name, kind.field(0).type)
        if item.repeated:
            return Column(name, ColumnType.JSON)
        return Column(name, item.type, Mode.REPEATED, item.fields)
    return Column(
        name, next((ours for fits, ours in _STATED_TYPES if fits(kind)), ColumnType.STRING)
    )


def _sample_json(text: Text, most_rows: int) -> Sample:
    values: dict[str, list[object]] = defaultdict(list)
    for record in islice(_json_records(text), most_rows):
        if isinstance(record.value, Fault):
            record.value.line = record.origin.line
            raise record.value
        for key, value in record.value.items() if isinstance(record.value, dict) else ():
            values[key].append(value)
    return Sample(values, is_json=True)


def _json_records(text: Text) -> Iterator[Record]:
    if not is_json_lines(text):
        yield from Document(text).records()
    while block := text.take():
        yield from line_records(block)


def _sample_csv(text: Text, most_rows: int) -> Sample:
    heads = {s: list(csv_syntax.first_rows(text, Dialect(s))) for s in csv_syntax.SEPARATORS}
    separator = max(heads, key=lambda separator: _regularity(heads[separator]))
    if not heads[separator]:
        return Sample({})
    header = _likely_header(heads[separator])
    dialect = csv_syntax.padded_like(header, separator)
    header = next(row for row in csv_syntax.first_rows(text, dialect) if row.line >= header.line)
    csv_syntax.skip_to_data(text, header.line, dialect)
    rows: list[Row] = []
    while len(rows) < most_rows and (block := text.take()):
        rows += csv_syntax.split_carefully(block, dialect, text)
    values, totals = _columns(header, rows)
    return Sample(values, separator=separator, totals_row=totals)


def _regularity(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows share one width of two cells or more, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _likely_header(rows: Sequence[Row]) -> Row:
    """The first row that names as many columns as any row fills; a first one may be unnamed."""
    width = _regularity(rows)[1]
    regular = [row for row in rows if len(row.cells) >= width]
    most = min(width or 1, max(len(filled(row.cells)) for row in regular))
    return next(row for row in regular if len(filled(row.cells)) + is_blank(row.cells[0]) >= most)


def _sample_workbook(book: Workbook, most_rows: int) -> Sample:
    sheets = {sheet: list(islice(book.rows(sheet), most_rows)) for sheet in book.visible}
    sheets = {sheet: rows for sheet, rows in sheets.items() if rows}
    if not sheets:
        return Sample({})
    sheet = max(sheets, key=lambda sheet: len(sheets[sheet]))
    first = sheets[sheet][: MAX_TITLE_ROWS + 1]
    width = max(len(row.cells) for row in first)
    even = [row._replace(cells=[*row.cells, *[None] * (width - len(row.cells))]) for row in first]
    header = _likely_header(even)
    values, totals = _columns(header, [row for row in sheets[sheet] if row.line > header.line])
    return Sample(values, totals_row=totals, sheet=sheet if len(sheets) > 1 else None)


def _columns(header: Row, rows: list[Row]) -> tuple[dict[str, list[object]], str | None]:
    totals = totals_label(rows[-1].cells) if len(rows) > 1 else None
    data = rows[:-1] if totals else rows
    values = {
        str(name).strip(): [row.cells[at] for row in data if at < len(row.cells)]
        for at, name in enumerate(header.cells)
        if not is_blank(name)
    }
    return values, totals
