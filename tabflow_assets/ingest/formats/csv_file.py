"""CSV files, whatever their separator."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import cast

from tabflow_assets.core.schema import NUMBER_TYPES
from tabflow_assets.ingest.formats import csv_syntax
from tabflow_assets.ingest.formats.cells import Cells
from tabflow_assets.ingest.formats.csv_syntax import Dialect
from tabflow_assets.ingest.formats.grid import gather, raw_rows
from tabflow_assets.ingest.formats.header import Header, Row, best_header, filled, read_header
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.text import Block, Text
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import Array, pc, strings
from tabflow_assets.ingest.values.numbers import PATTERN_BY_MARK

_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + '\x1a\ufeff"'


def read_csv(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    text = Text(source.stream, reading.load.encoding, reading.warn)
    while text.peek(1) and not text.peek(1_000_000).strip():
        text.take()
    dialect, rows = _find_dialect(text, reading.names)
    if not rows:
        return
    header = read_header(rows, reading)
    spelling = reading.spelling
    if reading.load.decimal_mark is None and dialect.separator != ",":
        find = cache(partial(_find_decimal_mark, source, reading, dialect, header))
        spelling = replace(spelling, decimal_mark=None, find_decimal_mark=find)
    yield from raw_rows(_blocks(text, dialect, header), header, reading, spelling)


def _find_dialect(text: Text, names: Names) -> tuple[Dialect, list[Row]]:
    """The separator under which a row names the most columns, and the first rows under it."""
    best: tuple[int, Dialect, list[Row]] = (-1, Dialect(","), [])
    for separator in csv_syntax.SEPARATORS:
        dialect = Dialect(separator)
        rows = list(islice(csv_syntax.first_rows(text, dialect), 1))
        if rows and 1 < best_header(rows, names)[0] == len(filled(rows[0].cells)):
            return csv_syntax.padded_like(rows[0], separator), rows
        for dialect in (Dialect(separator), Dialect(separator, padded=True)):
            rows = list(csv_syntax.first_rows(text, dialect))
            known, index = best_header(rows, names)
            if not rows:
                return dialect, rows
            if known > best[0]:
                found = (
                    dialect if dialect.padded else csv_syntax.padded_like(rows[index], separator)
                )
                best = (known, found, rows)
    _, dialect, rows = best
    # Excel's hint is not a row, even in a file that has nothing else.
    return dialect, [row for row in rows if not re.fullmatch(r'"?sep=."?\s*', row.text)]


def _blocks(text: Text, dialect: Dialect, header: Header) -> Iterator[Cells]:
    csv_syntax.skip_to_data(text, header.line, dialect)
    while block := text.take():
        if block.data.isspace():
            continue
        block = csv_syntax.end_outside_quotes(block, text)
        columns = csv_syntax.split_quickly(block.data, dialect, len(header.names))
        if columns is not None and _are_all_data(columns, header):
            yield _located_on_demand(columns, block, dialect)
        elif rows := csv_syntax.split_carefully(block, dialect, text):
            cells = gather(rows, header)
            yield replace(cells, columns=[strings(cast(list[str], c)) for c in cells.columns])


def _are_all_data(columns: Sequence[Array], header: Header) -> bool:
    """False if some row may be blank, or may repeat the header."""
    suspects = None
    for column, name in zip(columns, header.names, strict=True):
        cells = pc.utf8_lower(pc.utf8_trim(column, _PADDING))
        not_data = pc.utf8_lower(strings(["", name.strip(_PADDING)]))
        here = pc.is_in(cells, value_set=not_data)
        suspects = here if suspects is None else pc.and_(suspects, here)
        if not suspects.true_count:
            return True
    return False


def _located_on_demand(columns: Sequence[Array], block: Block, dialect: Dialect) -> Cells:
    rows = cache(partial(csv_syntax.split_carefully, block, dialect))
    return Cells(columns, lambda index: RowOrigin(rows()[index].line, rows()[index].text))


def _find_decimal_mark(
    source: SourceFile, reading: Reading, dialect: Dialect, header: Header
) -> str | None:
    """The mark of the file's numbers that can be read only one way, if they agree."""
    numeric = [c.name for c in reading.table.schema if c.type in NUMBER_TYPES]
    positions = [header.positions[name] for name in numeric if name in header.positions]
    marks = set()
    with source.reopen() as stream:
        for cells in _blocks(Text(stream, reading.load.encoding, reading.warn), dialect, header):
            for position in positions:
                marks |= _evident_marks(cells.columns[position])
    if not marks and dialect.separator != ";":
        return "."
    return marks.pop() if len(marks) == 1 else None


def _evident_marks(column: Array) -> set[str]:
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, "[\u00a0\u202f]", " "))
    reads = {mark: pc.match_substring_regex(texts, rule) for mark, rule in PATTERN_BY_MARK.items()}
    return {
        mark for mark, other in (".,", ",.") if pc.and_not(reads[mark], reads[other]).true_count
    }
