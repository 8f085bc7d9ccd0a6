"""Drafts a lake table's columns, and the settings for reading them, from sample files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

import pyarrow as pa

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.ingest.faults import Fault, quoted, reporting_damage
from tabflow_assets.ingest.formats.avro_file import avro_batches
from tabflow_assets.ingest.formats.csv_file import SEPARATORS, Dialect, csv_blocks
from tabflow_assets.ingest.formats.grid import Grid, Misfit
from tabflow_assets.ingest.formats.header import Header, has_only_names, is_value
from tabflow_assets.ingest.formats.json_syntax import Document, Record, is_json_lines, line_records
from tabflow_assets.ingest.formats.line_files import ltsv_records
from tabflow_assets.ingest.formats.parquet_file import parquet_batches
from tabflow_assets.ingest.formats.source import OpenFile, Reading, SourceFile
from tabflow_assets.ingest.formats.text import Text
from tabflow_assets.ingest.formats.unpack import open_sources
from tabflow_assets.ingest.formats.workbook import Workbook, evened, sheet_blocks
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS
from tabflow_assets.ingest.names import Names, folded
from tabflow_assets.ingest.rows import Cells, Row, filled, is_blank
from tabflow_assets.ingest.values.guess import column_name, guess_column
from tabflow_assets.ingest.values.numbers import readings
from tabflow_assets.ingest.values.spelling import Spelling

MOST_FILES = 20
_MOST_ROWS = 100_000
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
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "-", "--"]
)
_DATE_FORMATS = [
    *(
        separator.join([*order, year])
        for year in ("%Y", "%y")
        for separator in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d/%b/%Y:%H:%M:%S %z"),
    "[%d/%b/%Y:%H:%M:%S %z]",
]
_ACCESS_LOG = re.compile(r"([^\s,;|]+ )+\[\d\d/\w{3}/\d{4}:")
_ENOUGH = 2000


@dataclass(frozen=True)
class Sample:
    """The first rows of a file whose columns are not known yet."""

    values: dict[str, list[object]]
    """By header or key, in the file's order."""
    stated: dict[str, Column] = field(default_factory=dict)
    """Where the format records its own types."""
    load: dict[str, Any] = field(default_factory=dict)
    """The settings under which it was read."""
    separator: str | None = None
    is_json: bool = False


@dataclass
class Draft:
    schema: Schema = ()
    load: dict[str, Any] = field(default_factory=dict)
    """All that is needed but `from`."""
    notes: list[str] = field(default_factory=list)
    """What a person must decide or check."""


def draft_columns(files: Sequence[StoredFile], open_file: OpenFile, encoding: str | None) -> Draft:
    """Every column is NULLABLE, since no sample can show that one is never empty."""
    draft = Draft(load={"encoding": encoding} if encoding else {})
    first: dict[str, str] = {}
    values: dict[str, list[object]] = defaultdict(list)
    rows = _MOST_ROWS // len(files)
    samples = [sample for file in files for sample in _samples(file, open_file, encoding, rows)]
    for sample in samples:
        draft.load |= sample.load
        for key, own in sample.values.items():
            values[first.setdefault(folded(key), key)] += own
    if not values:
        raise DataError(f"{files[0].path} has no columns. Give a sample with a header and rows.")
    is_json = all(sample.is_json for sample in samples)
    spelling = Spelling(decimal_mark=None, find_decimal_mark=lambda: ".", is_json=is_json)
    nulls = _null_values(values, spelling)
    values = {
        key: [v for v in own if str(v).strip() not in nulls.get(key, ())]
        for key, own in values.items()
    }
    spelling = _settle_spelling(samples, list(values.values()), spelling, draft)
    stated = {folded(key): column for s in samples for key, column in s.stated.items()}
    columns = [
        stated.get(folded(key)) or guess_column(key, values[key], spelling) for key in values
    ]
    _name_columns(columns, draft)
    if nulls:
        named = zip(draft.schema, values, strict=True)
        draft.load["null_values"] = {
            column.name: nulls[key] for column, key in named if key in nulls
        }
    if draft.load.get("header") is False:
        draft.notes.append(
            "The first row looks like data, so the columns go by position. Name them."
        )
    elif all(column.type is ColumnType.STRING for column in columns) and samples[0].separator:
        draft.notes.append(
            "The first row was taken for a header. If it is data, set header: false."
        )
    draft.notes += [
        f"{quoted(column.name)} has times with no UTC offset. If they are instants, declare it "
        "as TIMESTAMP and set load.timezone."
        for column in draft.schema
        if column.type is ColumnType.DATETIME
    ]
    return draft


def _samples(
    file: StoredFile, open_file: OpenFile, encoding: str | None, rows: int
) -> Iterator[Sample]:
    try:
        with open_sources(file, open_file, None) as found:
            for source in islice(found, MOST_FILES):
                yield _take_sample(source, encoding, rows)
    except Fault as fault:
        fault.fix = fault.fix.replace("load.encoding", "--encoding")
        raise fault.as_error(file.path) from None


def _settle_spelling(
    samples: Sequence[Sample], columns: list[list[object]], spelling: Spelling, draft: Draft
) -> Spelling:
    numbers = [[readings(text.strip()) for text in _texts(own)[:_ENOUGH]] for own in columns]
    marks = {mark for own in numbers if all(own) for ways in own if len(ways) == 1 for mark in ways}
    # Tomorrow's file may show nothing.
    if marks == {","} or (marks == {"."} and {s.separator for s in samples} - {",", None}):
        draft.load["decimal_mark"] = mark = marks.pop()
        spelling = replace(spelling, find_decimal_mark=lambda: mark)
    formats = _date_formats(columns, spelling)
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


def _take_sample(source: SourceFile, encoding: str | None, most_rows: int) -> Sample:
    if source.format in ("parquet", "avro"):
        from_avro = map(pa.RecordBatch.from_pylist, avro_batches(source))
        with reporting_damage("file"):
            batches = parquet_batches(source) if source.format == "parquet" else from_avro
            fields = [field for batch in islice(batches, 1) for field in batch.schema]
        return Sample(
            {f.name: [] for f in fields}, {f.name: _stated(f.name, f.type) for f in fields}
        )
    if source.format == "xlsx":
        return _sample_workbook(Workbook(source.stream), most_rows)
    text = Text(source.stream, encoding)
    if source.format == "json":
        lines = chain.from_iterable(map(line_records, text.blocks(None)))
        records = lines if is_json_lines(text) else Document(text).records()
        return Sample(_by_key(islice(records, most_rows)), is_json=True)
    if source.format == "ltsv" or re.match(
        rb"([\w.-]+:[^\t\n]*\t)+[\w.-]+:.*\n[\w.-]+:", text.peek(1)
    ):
        records = chain.from_iterable(map(ltsv_records, text.blocks(None)))
        return Sample(_by_key(islice(records, most_rows)), load={"format": "ltsv"})
    return _sample_csv(source, text, encoding, most_rows)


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


def _by_key(records: Iterable[Record]) -> dict[str, list[object]]:
    values: dict[str, list[object]] = defaultdict(list)
    for origin, members in records:
        if isinstance(members, Fault):
            members.line = origin.line
            raise members
        for key, value in members.items() if isinstance(members, dict) else ():
            values[key].append(value)
    return values


def _sample_csv(source: SourceFile, text: Text, encoding: str | None, most_rows: int) -> Sample:
    """Under the first way of quoting that reads the whole file."""
    head, faults = text.peek(1), []
    ways: list[dict[str, Any]] = [{}, *[{"escape": "\\"}] * (b'\\"' in head)]
    ways += [{"quote": ""}] * (not re.match(rb'(.*\n)?"[^"\n]*"[,;|\t]', head))
    is_escaped = b"\\\\" in head and b"\\" not in re.sub(rb"\\[\\tnrN.\t\n]", b"", head)
    if re.search(rb"\t\\N\s|(?m:^)\\N\t", head) or (is_escaped and b"\t" in head):
        ways.insert(0, {"escape": "\\", "quote": ""})
    if head.startswith(b"#Version:"):
        ways = [way | {"comment": "#"} for way in ways]

    def blocks(dialect: Dialect, grid: Grid) -> Iterator[Cells]:
        with source.reopen() as stream:
            yield from csv_blocks(Text(stream, encoding), dialect, grid)

    for way in ways:
        load = Load.model_validate({"from": "", **way})
        heads = {s: list(Dialect(s, load).first_rows(text)) for s in SEPARATORS + "\x01"}
        separator = max(heads, key=lambda separator: _regularity(heads[separator]))
        if not (rows := heads[separator]):
            return Sample({})
        is_ragged = ".log" in source.name and _regularity(rows)[0] < len(rows) * 0.9
        if is_ragged or all(_ACCESS_LOG.match(row.text) for row in rows):
            return Sample({"line": []}, load={"format": "lines"})
        dialect = Dialect(separator, load).padded_like(_likely_header(rows) or rows[0])
        way |= {} if separator in SEPARATORS else {"separator": separator}
        try:
            sample = _sample_grid(
                list(dialect.first_rows(text)), partial(blocks, dialect), most_rows
            )
            return replace(sample, load=way | sample.load, separator=separator)
        except Fault as fault:
            faults.append(fault)
    raise faults[0]


def _regularity(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows share one width of two cells or more, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _likely_header(rows: Sequence[Row]) -> Row | None:
    """The first row of names that has only titles above it. None if data comes first."""
    width = _regularity(rows)[1]
    most = max(len(filled(row.cells)) for row in rows if len(row.cells) >= width)
    full = [
        r for r in rows if len(r.cells) >= width and len(filled(r.cells)) * 2 > min(most, width)
    ]
    for index, row in enumerate(full):
        below = [other.cells for other in full[index + 1 :]]
        years = [str(cell) for cell in row.cells if re.fullmatch(r"(19|20)\d\d", str(cell))]
        names = [cell for cell in filled(row.cells) if len(years) < 2 or str(cell) not in years]
        # A value may come again in its column, whereas a name comes again with all the others.
        alike = (
            sum(a == b and not is_blank(a) for a, b in zip(row.cells, c, strict=False))
            for c in below
        )
        is_repeated = any(0 < count < len(names) for count in alike)
        is_late = index and not (below and (row.gap or not any(map(has_only_names, below))))
        if has_only_names(names) and not (is_repeated or is_late or _NULL_WORDS & {*names}):
            return row
        # A title is a label and its value.
        if len(filled(row.cells)) > 2 or is_value(row.cells[0]) or index > 9:
            break
    return None


def _sample_workbook(book: Workbook, most_rows: int) -> Sample:
    sheets = {sheet: list(islice(book.rows(sheet), most_rows)) for sheet in book.visible}
    if not (sheets := {sheet: rows for sheet, rows in sheets.items() if rows}):
        return Sample({})
    sheet = max(sheets, key=lambda sheet: len(sheets[sheet]))
    first = evened(sheets[sheet][: MAX_TITLE_ROWS + 1])
    sample = _sample_grid(first, partial(sheet_blocks, book, sheet), most_rows, spare=1)
    return replace(sample, load=sample.load | ({"sheet": sheet} if len(sheets) > 1 else {}))


def _sample_grid(
    first: list[Row],
    blocks: Callable[[Grid], Iterator[Cells]],
    most_rows: int,
    spare: int = 0,
    **load: Any,
) -> Sample:
    """Reads the rows as a table of texts would, so that no totals or footer decide a type."""
    row = _likely_header(first)
    names = [f"column_{number + 1}" for number in range(_regularity(first)[1] or 1)]
    if row:
        names = ["" if is_blank(cell) else str(cell).strip() for cell in row.cells]
    else:
        load["header"] = False
    positions = {name: at for at, name in enumerate(names) if name}
    lenient = {"from": "", "totals_row": True, "unknown_columns": "warn", **load}
    schema = tuple(Column(name, ColumnType.STRING) for name in positions)
    table, warnings = Table("lake.NAME", schema, TableSettings()), list[str]()
    settings = Load.model_validate(lenient)
    reading = Reading(table, settings, Names(table, settings, warnings.append), lambda _: None)
    grid = Grid(
        Header(row.line + row.lines if row else 1, names + [""] * spare, positions), reading
    )
    values: dict[str, list[object]] = {name: [] for name in positions}
    try:
        for raw in grid.raw_rows(blocks(grid), partial(blocks, grid), reading.spelling):
            for name, column in raw.columns.items():
                own = column[: max(0, most_rows - len(values[name]))]
                cells = own if isinstance(own, list) else own.to_pylist()
                values[name] += [cell for at, cell in enumerate(cells) if at not in raw.faults]
            fault = raw.faults.get(raw.size - len(raw.faults))
            if isinstance(fault, Misfit) and _footer_start(fault.row) and "footer" not in load:
                raise fault
    except Misfit as misfit:
        if "footer" in load or not (start := _footer_start(misfit.row)):
            raise
        return _sample_grid(first, blocks, most_rows, spare, footer=start)
    load |= {"totals_row": reading.left_out.label or True} if reading.left_out.totals else {}
    return Sample(values, load=load | ({"unknown_columns": "warn"} if warnings else {}))


def _footer_start(row: Row) -> str:
    """Its words before any figure, if it is set apart or is worded unlike a row that is cut off."""
    cell = str(filled(row.cells)[0]).strip()
    is_note = row.gap or re.search(r"^\W|:( |$)|^[A-Z_]{5,}$|(\w+ ){3}", cell)
    return re.split(r"[\d:]", cell)[0].strip() if is_note else ""


def _texts(values: Sequence[object]) -> list[str]:
    return list(dict.fromkeys(value for value in values if type(value) is str and value.strip()))


def _null_values(columns: dict[str, list[object]], spelling: Spelling) -> dict[str, list[str]]:
    """By column, and only among numbers or dates: among other words, NA may be Namibia."""
    found = {}
    for key, values in columns.items():
        words = _NULL_WORDS.intersection(text.strip() for text in _texts(values))
        rest = [value for value in values if str(value).strip() not in words] if words else []
        if words and (not _is_text(rest, spelling) or _date_formats([rest], spelling)):
            found[key] = sorted(words)
        elif "\\N" in words:
            found[key] = ["\\N"]
    return found


def _date_formats(columns: Sequence[Sequence[object]], spelling: Spelling) -> list[str]:
    """Every format that fits all the columns of dates that need one."""
    fitting: list[str] = []
    for values in columns:
        given = _texts(values)[:_ENOUGH]
        if not given or not re.search(r"\d", given[0]) or not _is_text(given, spelling):
            continue
        own = [f for f in _DATE_FORMATS if not _is_text(given, replace(spelling, date_format=f))]
        fitting = [form for form in fitting if form in own] or fitting or own
    return fitting


def _is_text(values: Sequence[object], spelling: Spelling) -> bool:
    return guess_column("", values, spelling).type is ColumnType.STRING
