"""CSV files, split in Arrow where a block is regular, and otherwise row by row."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions

from tabflow_assets.core.load import Load
from tabflow_assets.core.schema import NUMBER_TYPES
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.grid import Grid
from tabflow_assets.ingest.formats.header import Header, best_header, positional_width, read_header
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.text import Block, Text, row_too_long
from tabflow_assets.ingest.limits import MAX_ROW_BYTES, MAX_TITLE_ROWS, MB
from tabflow_assets.ingest.rows import Cells, RawRows, Row, RowOrigin, filled, is_blank
from tabflow_assets.ingest.values.arrays import Array, binaries, pc, strings
from tabflow_assets.ingest.values.numbers import evident_marks

SEPARATORS = ",;\t|"
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + '\x1a\ufeff"'
_UNDERLINE = re.compile(rb"(?=[^\r\n]*---)[-+,;|\t ]+[\r\n]")
"""As psql and sqlcmd put below the header."""
_ESCAPED = dict(zip("0btnvfrZN", [*"\0\b\t\n\v\f\r\x1a", ""], strict=True))

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    load: Load
    padded: bool = False
    """Whether a space follows each separator."""

    @property
    def quote(self) -> str:
        return '"' if self.load.quote is None else self.load.quote

    def first_rows(self, text: Text) -> Iterator[Row]:
        """Enough to hold the header, read leniently because a title need not be valid CSV."""
        while text.peek(1) and not text.peek(MB).strip():
            text.take()
        rows = self.rows(Block(text.peek(MB)[:MB], text.line), strict=False)
        # Excel's hint is not a row.
        rows = (row for row in rows if not re.fullmatch(r'"?sep=."?\s*', row.text))
        return islice(rows, MAX_TITLE_ROWS + 1)

    def padded_like(self, header: Row) -> "Dialect":
        later = [str(cell) for cell in header.cells[1:] if cell]
        return replace(self, padded=bool(later) and all(cell[0] == " " for cell in later))

    def rows(self, block: Block, more: Text | None = None, *, strict: bool = True) -> Iterator[Row]:
        """The rows that start in the block and are not blank. The last may run on into `more`."""
        lines, load = block.data.splitlines(keepends=True), self.load
        own, at, gap = len(lines), 0, 0

        def feed() -> Iterator[str]:
            nonlocal at
            while at < len(lines):
                at += 1
                yield _masked(lines[at - 1].decode(errors="ignore"), load.escape)
                if at == len(lines) and more and (extra := more.take()):
                    lines.extend(extra.data.splitlines(keepends=True))

        reader = csv.reader(
            feed(),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=load.escape,
            skipinitialspace=self.padded,
            strict=strict,
        )
        while (start := at) < min(own, len(lines)):
            # PostgreSQL ends its text with the line \. in a dump.
            is_end = load.escape and lines[at].rstrip() == f"{load.escape}.".encode()
            if is_end or (load.comment and lines[at].startswith(load.comment.encode())):
                at += 1
                continue
            try:
                cells = [*map(_unmasked, next(reader))] if load.escape else next(reader)
            except csv.Error as error:
                cells = [lines[start].decode().lstrip(self.quote)]
                if not (load.footer and cells[0].startswith(load.footer)):
                    raise self._bad_quoting(str(error), block.line + start) from None
            if not (is_gap := all(map(is_blank, cells))):
                text = b"".join(lines[start:at]).decode(errors="ignore").rstrip("\r\n")
                yield Row(block.line + start, cells, text, gap, at - start)
            gap = max(1, len(cells)) if is_gap else 0
        if more:
            more.give_back(b"".join(lines[at:]))

    def _bad_quoting(self, error: str, line: int) -> Fault:
        if "field limit" in error:
            return row_too_long(line)
        cause = "A quoted value in this row goes on after its closing quote."
        if "end of data" in error:
            cause = "A value in this row never closes, so the file may be cut off."
        fix = "Deliver it again, whole and with each quote inside a value doubled."
        fix += ' If the file does not quote its values, set load.quote to "".' * bool(self.quote)
        fix += " If it writes a quote as \\\", set load.escape to '\\'." * (not self.load.escape)
        return Fault(cause, fix, line=line)

    def columns(self, data: bytes, width: int) -> list[Array] | None:
        """None unless every row has the width, is quoted by the book, and needs no setting."""
        load, quote = self.load, self.quote.encode()
        if load.escape:
            data = data.replace(f"{load.escape}N".encode(), b"")
        comments = [end + load.comment for end in "\r\n"] if load.comment else []
        signs = [sign.encode() for sign in (load.escape, load.footer, *comments) if sign]
        has_quotes = bool(quote) and quote in data
        # Arrow would drop a byte-order mark at the start of any block.
        if self.padded or data.startswith(b"\xef\xbb\xbf") or any(s in b"\n" + data for s in signs):
            return None
        if not self.separator.isascii() or (has_quotes and not self._is_strictly_quoted(data)):
            return None
        names = [str(position) for position in range(width)]
        end = len(data.rstrip(b"\r\n")) + 1 if data.endswith((b"\n\n", b"\n\r\n")) else None
        reading = ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
        parsing = ParseOptions(delimiter=self.separator, ignore_empty_lines=False)
        parsing.quote_char, parsing.newlines_in_values = has_quotes and self.quote, has_quotes
        as_text = ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        source: Any = pa.BufferReader(data[:end])
        try:
            table = pyarrow.csv.read_csv(source, reading, parsing, as_text)
        except pa.ArrowInvalid:
            return None
        return [column.chunk(0) for column in table.combine_chunks().columns]

    def _is_strictly_quoted(self, data: bytes) -> bool:
        q, ends = rf"\x{ord(self.quote):02x}", rf"\x{ord(self.separator):02x}\r\n"
        cell = f"(?:{q}(?:[^{q}]|{q}{q})*{q}|[^{q}{ends}][^{ends}]*|)"
        rule = f"^{cell}(?:[{ends}]{cell})*$"
        return bool(pc.match_substring_regex(binaries([data]), rule).true_count)


def _masked(line: str, escape: str | None) -> str:
    """Marks the escapes that `csv` does not know with NUL, which no text holds."""
    if not escape or escape not in line:
        return line
    return re.sub(
        f"{re.escape(escape)}(.)", lambda m: f"\0{m[1]}" if m[1] in _ESCAPED else m[0], line
    )


def _unmasked(cell: str) -> str:
    return re.sub("\0(.)", lambda found: _ESCAPED[found[1]], cell) if "\0" in cell else cell


def read_csv(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    load, spelling = reading.load, reading.spelling
    text = Text(source.stream, load.encoding)
    dialect, rows = _find_dialect(text, reading)
    if not rows:
        return
    grid = Grid(read_header(rows, reading), reading)

    def again() -> Iterator[Cells]:
        with source.reopen() as stream:
            yield from csv_blocks(Text(stream, load.encoding), dialect, grid)

    if load.decimal_mark is None:
        find = cache(partial(_find_decimal_mark, again, grid))
        mark = "." if dialect.separator == "," else None
        spelling = replace(spelling, decimal_mark=mark, find_decimal_mark=find)
    yield from grid.raw_rows(csv_blocks(text, dialect, grid), again, spelling)


def _find_dialect(text: Text, reading: Reading) -> tuple[Dialect, list[Row]]:
    """The separator under which the rows best fit the columns, and the first rows under it."""
    load, found = reading.load, []
    for separator in load.separator or SEPARATORS:
        dialect = Dialect(separator, load)
        rows = list(islice(dialect.first_rows(text), 1 if load.header else None))
        if not rows:
            return dialect, rows
        if not load.header:
            found.append((positional_width(rows, reading)[0], dialect, rows))
            continue
        if 1 < best_header(rows, reading.names)[0] == len(filled(rows[0].cells)):
            return dialect.padded_like(rows[0]), rows
        for dialect in (Dialect(separator, load), Dialect(separator, load, padded=True)):
            rows = list(dialect.first_rows(text))
            known, index = best_header(rows, reading.names)
            found.append(
                (known, dialect if dialect.padded else dialect.padded_like(rows[index]), rows)
            )
    (score, dialect, rows), *others = sorted(found, key=lambda each: -each[0])
    if not load.header and others and others[0][0] == score > 0:
        cause = "The rows fit the table under two separators."
        raise Fault(cause, "Set load.separator to the one that is meant.", line=rows[0].line)
    return dialect, rows


def csv_blocks(text: Text, dialect: Dialect, grid: Grid) -> Iterator[Cells]:
    header, has_ended = grid.header, False
    text.skip_to(header.data_line)
    if dialect.load.header and _UNDERLINE.match(text.peek(MB)):
        text.skip_to(text.line + 1)
    while not has_ended and (block := text.take()):
        block = _end_outside_quotes(block, text, dialect.quote.encode())
        columns = dialect.columns(block.data, len(header.names))
        if columns and _are_all_data(columns, header):
            has_breaks = len(columns[0]) < text.line - block.line
            if not has_breaks or not any(_may_hold_rows(c, dialect, header) for c in columns):
                yield _located_on_demand(columns, block, dialect)
                continue
        rows = (_not_swallowing(row, dialect, grid) for row in dialect.rows(block, text))
        cells, has_ended = grid.gather(rows)
        if cells:
            yield replace(cells, columns=cells.texts)


def _end_outside_quotes(block: Block, text: Text, quote: bytes) -> Block:
    """Gives back the last lines if they are the start of a row with line breaks in it."""
    data, end = block.data, len(block.data)
    quotes = data.count(quote) if quote and quote in data and text.peek(1) else 0
    while quotes % 2 and end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes -= data.count(quote, start, end)
        end = start
    if not end or end == len(data):
        return block
    text.give_back(data[end:])
    return Block(data[:end], block.line)


def _are_all_data(columns: Sequence[Array], header: Header) -> bool:
    """False if some row may be blank, or may repeat the header."""
    suspects = None
    # The shortest cells are the quickest to compare.
    for column, name in sorted(zip(columns, header.names, strict=True), key=lambda c: c[0].nbytes):
        if not name[:1].isdigit() and pc.ascii_is_decimal(column).false_count == 0:
            return True
        cells = pc.utf8_lower(pc.utf8_trim(column, _PADDING))
        here = pc.is_in(cells, value_set=pc.utf8_lower(strings(["", name.strip(_PADDING)])))
        suspects = here if suspects is None else pc.and_(suspects, here)
        if not suspects.true_count:
            return True
    return False


def _may_hold_rows(column: Array, dialect: Dialect, header: Header) -> bool:
    broken = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
    most = pc.max(pc.count_substring(broken, dialect.separator)).as_py() or 0
    return dialect.load.quote is None and most >= len(header.names) - 1 > 0


def _not_swallowing(row: Row, dialect: Dialect, grid: Grid) -> Row:
    """Refuses a row whose lines are each a whole row, if its quotes are taken for text."""
    if row.lines == 1 or dialect.load.quote is not None or '"' not in row.text:
        return row
    lines = [line.split(dialect.separator) for line in re.split(r"[\r\n]+", row.text)]
    if not all(len(cells) == len(grid.header.names) > 1 for cells in lines):
        return row
    typed = [grid.header.typed_cells(cells, grid.reading) for cells in lines]
    # Among texts alone, two lines with commas are more likely an address.
    if None in typed or not (any(typed) or len(lines) > 2 or dialect.separator in "\t|"):
        return row
    raise Fault(
        f"A quoted value runs on to line {row.line + row.lines - 1}, but each of these lines "
        "looks like a row of its own.",
        'If the file does not quote its values, set load.quote to "". If it does, set it to \'"\'.',
        line=row.line,
    )


def _located_on_demand(columns: Sequence[Array], block: Block, dialect: Dialect) -> Cells:
    rows = cache(lambda: list(dialect.rows(block)))
    return Cells(columns, lambda index: RowOrigin(rows()[index].line, rows()[index].text))


def _find_decimal_mark(blocks: Callable[[], Iterator[Cells]], grid: Grid) -> str | None:
    """The mark of the file's numbers that can be read only one way, if they agree."""
    numeric = {column.name for column in grid.reading.table.schema if column.type in NUMBER_TYPES}
    positions = [at for name, at in grid.header.positions.items() if name in numeric]
    marks = {m for cells in blocks() for at in positions for m in evident_marks(cells.columns[at])}
    return marks.pop() if len(marks) == 1 else None
