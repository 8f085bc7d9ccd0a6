"""Finds the header among the first rows of a CSV file or a sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest.faults import BadValue, Fault, quoted
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.values.scalars import PARSERS


class Row(NamedTuple):
    line: int
    cells: Sequence[object]
    text: str


def is_blank(cell: object) -> bool:
    # Old DOS programs end a file with Ctrl-Z.
    return cell is None or (isinstance(cell, str) and cell.strip() in ("", "\x1a"))


def filled(cells: Sequence[object]) -> list[object]:
    return [cell for cell in cells if not is_blank(cell)]


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    """Empty for a column that has no name."""
    positions: dict[str, int]
    """Of each declared column that is present."""


def best_header(rows: Sequence[Row], names: Names) -> tuple[int, int]:
    """How many columns the likeliest header names, and its index."""
    best = (0, 0)
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        cells = filled(row.cells)
        known = sum(names.find(str(cell)) is not None for cell in cells)
        if known > best[0]:
            best = (known, index)
        if known == len(cells) > 1:
            break
    return best


def read_header(rows: Sequence[Row], reading: Reading) -> Header:
    """From a file's first rows, of which none is blank."""
    known, index = best_header(rows, reading.names)
    if not known:
        raise _no_header(rows[0], reading)
    line = rows[index].line
    names = ["" if is_blank(cell) else str(cell) for cell in rows[index].cells]
    named = [position for position, name in enumerate(names) if name]
    table = reading.table
    if table.personal and known < len(named) and known * 2 <= min(len(named), len(table.schema)):
        named = _declared_only(names, named, line, reading)

    def samples(at: int) -> list[object]:
        return [row.cells[named[at]] for row in rows[index + 1 :] if named[at] < len(row.cells)]

    try:
        found = reading.names.match([names[at] for at in named], samples, reading.spelling)
        reading.require_columns(found)
    except Fault as fault:
        fault.line = line
        raise
    if table.personal:
        # The faults of rows name a column by its header.
        find = reading.names.find
        names = [n if not n or find(n) else f"number {at}" for at, n in enumerate(names, 1)]
    header = Header(line, names, {name: named[at] for name, at in found.items()})
    for row in rows[:index]:
        _check_is_title(row, header, reading)
    return header


def _declared_only(names: list[str], named: list[int], line: int, reading: Reading) -> list[int]:
    """For a row that may be personal data, in which a value happens to be a column's name."""
    table = reading.table
    unknown = [at for at in named if reading.names.find(names[at]) is None]
    if not reading.names.drops_unknown:
        raise Fault(
            f"Field {unknown[0] + 1} of the header names no column of {table.name}. So few do that "
            "this row may be personal data, and it is not shown.",
            f"Deliver a header row. If this is one, declare its names in {table.schema_file}, "
            "map them in load.columns, or set load.unknown_columns to warn.",
            line=line,
        )
    for at in unknown:
        reading.names.leave_out(f"number {at + 1}")
    return [at for at in named if at not in unknown]


def _no_header(first: Row, reading: Reading) -> Fault:
    table = reading.table
    # Without a header, the first row is data, and may be personal.
    seen = "" if table.personal else f" The first row is {quoted(first.text.strip())}."
    expected = ", ".join(column.name for column in table.schema[:10])
    return Fault(
        f"No header names a column of {table.name} ({expected}).{seen}",
        "Deliver a header row, separated by commas, semicolons, tabs or bars. If it uses other "
        f"names, declare them in {table.schema_file} or map them in load.columns; "
        "if they look garbled, set load.encoding.",
        line=first.line,
    )


def _check_is_title(row: Row, header: Header, reading: Reading) -> None:
    """What stands above the header is skipped, so it had better not be data."""
    width = len(filled(header.names))
    if len(filled(row.cells)) * 2 <= width or not width <= len(row.cells) <= len(header.names):
        return
    typed = [
        (row.cells[at], column)
        for column in reading.table.schema
        if (at := header.positions.get(column.name, len(row.cells))) < len(row.cells)
        and column.type not in (ColumnType.STRING, ColumnType.RECORD)
        and not is_blank(row.cells[at])
    ]
    try:
        for cell, column in typed:
            PARSERS[column.type](cell, column, reading.spelling)
    except BadValue:
        return
    # Two cells are more likely a label and its value.
    if typed and len(filled(row.cells)) > 2:
        raise Fault(
            f"This looks like a row of data, but it stands above the header on line {header.line}.",
            "Put the header first, or remove this row, and deliver the file again.",
            line=row.line,
        )
    if width > 1 and len(filled(row.cells)) == width:
        reading.warn(f"line {row.line} stands above the header, so it was skipped as a title.")
