"""JSON Lines, and JSON arrays of objects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.json_arrow import ArrowLines
from tabflow_assets.ingest.formats.json_syntax import Document, Record, is_json_lines, line_records
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.text import Text
from tabflow_assets.ingest.rows import RawRows
from tabflow_assets.ingest.values.arrays import Array, strings
from tabflow_assets.ingest.values.spelling import Spelling


def read_json(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    text, shown = Text(source.stream, reading.load.encoding), reading.names.shown
    spelling = replace(reading.spelling, is_json=True)
    if not is_json_lines(text):
        yield from keyed_rows(Document(text, shown).records(), reading, spelling)
        return
    arrow = ArrowLines(reading, spelling)
    for block in text.blocks(reading.load.comment):
        if rows := arrow.read(block, text.line - block.line):
            yield rows
        else:
            yield from keyed_rows(line_records(block, shown), reading, spelling)


def keyed_rows(
    records: Iterable[Record], reading: Reading, spelling: Spelling
) -> Iterator[RawRows]:
    """For formats in which each record names its own columns."""
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.origin.text)
        if size >= limits.BLOCK_BYTES or len(batch) >= limits.BLOCK_ROWS:
            yield _carefully(batch, reading, spelling)
            batch, size = [], 0
    if batch:
        yield _carefully(batch, reading, spelling)


def _carefully(records: Sequence[Record], reading: Reading, spelling: Spelling) -> RawRows:
    columns: dict[str, list[Any]] = {c.name: [None] * len(records) for c in reading.table.schema}
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    faults = {}
    for index, (_, value) in enumerate(records):
        if not isinstance(value, dict):
            not_object = Fault("The record is not a JSON object, with a key for each column.")
            faults[index] = value if isinstance(value, Fault) else not_object
            continue
        keys, members = tuple(value), list(value.values())
        try:
            if keys not in layouts:
                layouts[keys] = _layout(keys, members, reading, spelling)
        except Fault as fault:
            faults[index] = fault
            continue
        for name, position in layouts[keys].items():
            columns[name][index] = members[position]
    return RawRows(
        len(records),
        {name: _as_text_array(values) or values for name, values in columns.items()},
        spelling,
        lambda index: records[index].origin,
        faults,
    )


def _as_text_array(values: list[Any]) -> Array | None:
    """Lets a column of strings take the vectorised path after all."""
    try:
        return strings(values) if set(map(type, values)) <= {str, type(None)} else None
    except UnicodeEncodeError:
        return None


def _layout(
    keys: Sequence[str], members: Sequence[object], reading: Reading, spelling: Spelling
) -> dict[str, int]:
    if keys and not any(map(reading.names.find, keys)):
        shown = ", ".join(dict.fromkeys(map(reading.names.shown, keys[:10])))
        raise Fault(
            f"The object has no column of {reading.table.name}, so it may be an error reply, "
            f"or a wrapper around the rows. Its keys are {shown}.",
            "Deliver the rows themselves, one a line or as an array. If these are their keys, "
            f"declare them in {reading.table.schema_file} or map them in load.columns.",
        )
    return reading.names.match(keys, lambda position: [members[position]], spelling)
