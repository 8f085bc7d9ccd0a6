"""Logs with one row a line: LTSV, and plain lines."""

from collections.abc import Iterator
from dataclasses import replace

from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.json_file import keyed_rows
from tabflow_assets.ingest.formats.json_syntax import Record
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.text import Block, Text
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import strings


def _lines(block: Block) -> list[RowOrigin]:
    numbered = enumerate(block.data.splitlines(), block.line)
    return [RowOrigin(line, data.decode()) for line, data in numbered if data.strip()]


def read_lines(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    # The project's rules see to it that there is just one.
    name = next(column.name for column in reading.table.schema if column.type is ColumnType.STRING)
    for block in Text(source.stream, reading.load.encoding).blocks(reading.load.comment):
        lines = _lines(block)
        texts = strings([line.text for line in lines])
        yield RawRows(len(lines), {name: texts}, reading.spelling, lines.__getitem__)


def ltsv_records(block: Block) -> Iterator[Record]:
    for line in _lines(block):
        fields = [field.partition(":") for field in line.text.split("\t") if field]
        value: object = (members := {label: text for label, _, text in fields})
        if not all(label and colon for label, colon, _ in fields):
            value = Fault("The line is not LTSV, which is label:value with tabs in between.")
        elif len(members) < len(fields):
            value = Fault("The line gives a label twice.")
        yield Record(line, value)


def read_ltsv(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    spelling = replace(reading.spelling, null_values=reading.spelling.null_values | {""})
    for block in Text(source.stream, reading.load.encoding).blocks(reading.load.comment):
        yield from keyed_rows(ltsv_records(block), reading, spelling)
