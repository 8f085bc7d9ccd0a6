"""Drafts a lake table's schema and settings from sample files, and tries the draft on them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.ingest.delivery import Delivery
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats import csv_syntax
from tabflow_assets.ingest.formats.csv_syntax import Dialect
from tabflow_assets.ingest.formats.encodings import UnknownEncoding
from tabflow_assets.ingest.formats.header import Row, filled, is_blank
from tabflow_assets.ingest.formats.json_syntax import Document, Record, is_json_lines, line_records
from tabflow_assets.ingest.formats.parquet_file import parquet_batches
from tabflow_assets.ingest.formats.source import OpenFile, SourceFile
from tabflow_assets.ingest.formats.text import Text
from tabflow_assets.ingest.formats.totals import totals_label
from tabflow_assets.ingest.formats.unpack import open_sources
from tabflow_assets.ingest.formats.workbook import Workbook
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.values.guess import column_name, guess_column
from tabflow_assets.ingest.values.numbers import readings
from tabflow_assets.ingest.values.spelling import Spelling

MOST_FILES = 20
_MOST_ROWS = 100_000
_DAY = re.compile(r"(?<!\d)(20\d\d)([-/_]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")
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
_NULL_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "-", "--", " --"]
)
_DATE_FORMATS = [
    *(
        separator.join([*order, year])
        for year in ("%Y", "%y")
        for separator in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d/%b/%Y:%H:%M:%S %z"),
]
_ENOUGH = 2000


@dataclass(frozen=True)
class Sample:
    """The first rows of a file whose columns are not known yet."""

    values: dict[str, list[object]]
    """By header or key, in the file's order."""
    stated: dict[str, Column] = field(default_factory=dict)
    """Where the format records its own types."""
    is_json: bool = False
    separator: str | None = None
    totals_row: str | None = None
    sheet: str | None = None


@dataclass
class Draft:
    schema: Schema = ()
    load: dict[str, Any] = field(default_factory=dict)
    """All that is needed but `from`."""
    notes: list[str] = field(default_factory=list)
    """What a person must decide or check."""


def draft_table(
    name: str, files: Sequence[StoredFile], open_file: OpenFile, encoding: str | None = None
) -> Draft:
    """Every column is NULLABLE, since no sample can show that one is never empty."""
    draft = Draft(load={"encoding": encoding} if encoding else {})
    if len(files) > MOST_FILES:
        draft.notes.append(f"{MOST_FILES} of the {len(files)} files were read, evenly spread.")
        files = [files[n * (len(files) - 1) // (MOST_FILES - 1)] for n in range(MOST_FILES)]
    rows = _MOST_ROWS // len(files)
    samples = [sample for file in files for sample in _samples(file, open_file, encoding, rows)]
    values = _merged(samples)
    if not values:
        raise DataError(f"{files[0].path} has no columns. Give a sample with a header and rows.")
    spelling = _settle_spelling(samples, list(values.values()), draft)
    stated = {folded(key): column for s in samples for key, column in s.stated.items()}
    columns = [
        stated.get(folded(key)) or guess_column(key, values[key], spelling) for key in values
    ]
    _name_columns(columns, draft)
    for key in ("totals_row", "sheet"):
        if found := next(filter(None, (getattr(sample, key) for sample in samples)), None):
            draft.load[key] = found
    draft.notes += [
        f"{quoted(column.name)} has times with no UTC offset. If they are instants, declare it "
        "as TIMESTAMP and set load.timezone."
        for column in draft.schema
        if column.type is ColumnType.DATETIME
    ]
    draft.notes += _trial_load(name, draft, files, open_file)
    return draft


def _samples(
    file: StoredFile, open_file: OpenFile, encoding: str | None, rows: int
) -> Iterator[Sample]:
    try:
        # The trial load gives the warnings.
        with open_sources(file, open_file, None) as found:
            for source in islice(found, MOST_FILES):
                yield take_sample(source, encoding, rows)
    except Fault as fault:
        if isinstance(fault, UnknownEncoding):
            fault.fix = UnknownEncoding.advice("--encoding")
        raise fault.as_error(file.path) from None


def _merged(samples: Sequence[Sample]) -> dict[str, list[object]]:
    """The values of all samples by column, under the first spelling of each name."""
    first: dict[str, str] = {}
    values: dict[str, list[object]] = {}
    for sample in samples:
        for key, own in sample.values.items():
            values.setdefault(first.setdefault(folded(key), key), []).extend(own)
    return values


def _settle_spelling(
    samples: Sequence[Sample], columns: list[list[object]], draft: Draft
) -> Spelling:
    separators = {sample.separator for sample in samples}
    marks = decimal_marks(columns)
    mark = "," if marks == {","} else "."
    if mark == "," and separators & {",", None}:
        draft.load["decimal_mark"] = mark
    is_json = all(sample.is_json for sample in samples)
    spelling = Spelling(decimal_mark=None, find_decimal_mark=lambda: mark, is_json=is_json)
    if nulls := null_values(columns, spelling):
        draft.load["null_values"] = nulls
        spelling = replace(spelling, null_values=frozenset(nulls))
    formats = date_formats(columns, spelling)
    if len(formats) == 1:
        draft.load["date_format"] = formats[0]
    elif formats:
        choices = " or ".join(map(quoted, formats))
        draft.notes.append(f"The dates read both ways. Set load.date_format to {choices}.")
    return replace(spelling, date_format=next(iter(formats), None))


def _name_columns(columns: Sequence[Column], draft: Draft) -> None:
    """Gives each a plain SQL name, and maps its header to that."""
    reserved = {folded(column.name) for column in columns}
    named: list[Column] = []
    for number, column in enumerate(columns, 1):
        header = column.name
        name = column_name(header) or f"column_{number}"
        if folded(name) != folded(header):
            choices = (name if n == 1 else f"{name}_{n}" for n in count(1))
            name = next(choice for choice in choices if folded(choice) not in reserved)
            reserved.add(folded(name))
            draft.load.setdefault("columns", {})[header] = name
            column = replace(column, description=header)
        named.append(replace(column, name=name))
    draft.schema = tuple(named)
    if any(column_name(column.name) is None for column in columns):
        draft.notes.append("Give each column_N a real name, in the schema and in load.columns.")


def _trial_load(
    name: str, draft: Draft, files: Sequence[StoredFile], open_file: OpenFile
) -> list[str]:
    settings = TableSettings.model_validate({"load": {"from": "", **draft.load}})
    table = Table(name, draft.schema, settings, naive_zone=ZoneInfo("UTC"))
    delivery = Delivery(table, WHOLE, files, open_file)
    try:
        rows = sum(map(len, delivery.batches()))
    except DataError as error:
        return [f"The samples do not load with this draft yet: {error}"]
    return [*delivery.warnings, f"All {rows:,} rows of the samples load with this draft."]


def draft_settings(draft: Draft, paths: Sequence[str]) -> dict[str, Any]:
    """The table's YAML. Where the paths name days, the draft also gains its partition column."""
    days = [found for path in paths if (found := _DAY.search(path))]
    if len(days) < len(paths):
        return {"load": {"from": _pattern(paths), **draft.load}}
    gap = days[0][2]
    token = "{date}" if gap == "-" else f"{{date:%Y{gap}%m{gap}%d}}"
    pattern = _pattern([_DAY.sub("\0", path) for path in paths]).replace("\0", token)
    start = min("-".join(day.group(1, 3, 4)) for day in days)
    partition = {"column": _partition_column(draft), "start": start}
    return {"load": {"from": pattern, **draft.load}, "partition": partition}


def _partition_column(draft: Draft) -> str:
    for column in draft.schema:
        if column.sql_type == ColumnType.DATE and column.name.lower() in ("day", "date", "dt"):
            draft.notes.append(f'"{column.name}" must agree with the day in each path.')
            return column.name
    name = "file_day" if find_column(draft.schema, "day") else "day"
    added = Column(
        name, ColumnType.DATE, ColumnMode.REQUIRED, description="The day in the file's path"
    )
    draft.schema = (added, *draft.schema)
    draft.notes.append(
        f'"{name}" is filled from each path. If the rows already state that day, partition by '
        "their column instead, and it will be checked."
    )
    return name


def _pattern(paths: Sequence[str]) -> str:
    """The paths' common form, with * for each folder or name that varies."""
    split = [path.split("/") for path in paths]
    *folders, _ = (parts[0] if len(set(parts)) == 1 else "*" for parts in zip(*split, strict=False))
    if len(set(map(len, split))) > 1:
        folders.append("**")
    names = {parts[-1] for parts in split}
    endings = {"".join(PurePosixPath(name).suffixes[-2:]) for name in names}
    ending = endings.pop() if len(endings) == 1 else ""
    if all("\0" in name for name in names):
        name = names.pop() if len(names) == 1 else f"*\0*{ending}"
    elif len(names) == 1 and "\0" not in paths[0]:
        name = names.pop()
    else:
        name = f"*{ending}"
    return "/".join([*folders, name])


def take_sample(source: SourceFile, encoding: str | None, most_rows: int) -> Sample:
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
        return Column(name, item.type, ColumnMode.REPEATED, item.fields)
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


def _texts(values: Sequence[object]) -> list[str]:
    return list(dict.fromkeys(value for value in values if type(value) is str and value.strip()))


def decimal_marks(columns: Sequence[Sequence[object]]) -> set[str]:
    """The marks that the columns of numbers give evidence of."""
    marks: set[str] = set()
    for values in columns:
        found = [
            readings(text.strip()) for text in _texts(values)[:_ENOUGH] if text not in _NULL_WORDS
        ]
        if all(found):
            marks.update(mark for ways in found if len(ways) == 1 for mark in ways)
    return marks


def null_values(columns: Sequence[Sequence[object]], spelling: Spelling) -> list[str]:
    """Only words that stand among numbers or dates: among other words, NA may be Namibia."""
    found: set[str] = set()
    for values in columns:
        if words := _NULL_WORDS.intersection(_texts(values)):
            rest = guess_column("", values, replace(spelling, null_values=words))
            found |= set() if rest.type is ColumnType.STRING else words
    return sorted(found)


def date_formats(columns: Sequence[Sequence[object]], spelling: Spelling) -> list[str]:
    """Every format that fits all the columns of dates that need one."""
    fitting: list[str] = []
    for values in columns:
        given = [text for text in _texts(values) if text not in spelling.null_values][:_ENOUGH]
        if not given or not re.search(r"\d", given[0]) or not _is_text(given, spelling):
            continue
        own = [f for f in _DATE_FORMATS if not _is_text(given, replace(spelling, date_format=f))]
        fitting = [form for form in fitting if form in own] or fitting or own
    return fitting


def _is_text(values: Sequence[object], spelling: Spelling) -> bool:
    return guess_column("", values, spelling).type is ColumnType.STRING
