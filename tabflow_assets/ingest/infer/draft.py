"""A lake table's schema and `load` settings, drafted from sample files and then tried on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any
from zoneinfo import ZoneInfo

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.schema import Column, ColumnType, Schema
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.ingest.delivery import Delivery
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.encodings import UnknownEncoding
from tabflow_assets.ingest.formats.source import OpenFile
from tabflow_assets.ingest.formats.unpack import open_sources
from tabflow_assets.ingest.infer import spellings
from tabflow_assets.ingest.infer.samples import Sample, take_sample
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.values.guess import column_name, guess_column
from tabflow_assets.ingest.values.spelling import Spelling

MOST_FILES = 20
_MOST_ROWS = 100_000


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
    """Under the first spelling of each name."""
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
    marks = spellings.decimal_marks(columns)
    mark = "," if marks == {","} else "."
    if mark == "," and separators & {",", None}:
        draft.load["decimal_mark"] = mark
    is_json = all(sample.is_json for sample in samples)
    spelling = Spelling(decimal_mark=None, find_decimal_mark=lambda: mark, is_json=is_json)
    if nulls := spellings.null_values(columns, spelling):
        draft.load["null_values"] = nulls
        spelling = replace(spelling, null_values=frozenset(nulls))
    formats = spellings.date_formats(columns, spelling)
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
