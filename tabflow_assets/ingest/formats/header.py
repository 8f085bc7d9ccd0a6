"""Finds the header among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest.faults import BadValue, Fault, quoted
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import Row, filled, is_blank
from tabflow_assets.ingest.values.scalars import PARSERS

_VALUE = re.compile(r"^\W*\d[\d.,' ]*\W*$|\d[-/.:年]\w+[-/.:月]\d|\w@\w+\.|://|^[{\[]\"|^\\N$")


def is_value(cell: object) -> bool:
    """Whether it is a number, a date, an address or the like, and so hardly a name."""
    return type(cell) is not str or bool(_VALUE.search(cell[:200]))


def has_only_names(cells: Sequence[object]) -> bool:
    names = filled(cells)
    return not any(map(is_value, names)) and len(set(names)) == len(names)


@dataclass(frozen=True)
class Header:
    data_line: int
    """The first line below it."""
    names: list[str]
    """Empty for a column that has no name."""
    positions: dict[str, int]
    """Of each declared column that is present."""

    def typed_cells(self, cells: Sequence[object], reading: Reading) -> int | None:
        """How many cells hold a value of a type other than text. None if one does not fit."""
        typed = [
            (str(cell).strip() if isinstance(cell, str) else cell, column)
            for column in reading.table.schema
            if (at := self.positions.get(column.name, len(cells))) < len(cells)
            and column.type not in (ColumnType.STRING, ColumnType.RECORD)
            and not (column.repeated or is_blank(cell := cells[at]))
            and cell not in reading.spelling.of(column).null_values
        ]
        spelling = replace(reading.spelling, decimal_mark=None, find_decimal_mark=lambda: ".")
        try:
            return len([PARSERS[column.type](cell, column, spelling) for cell, column in typed])
        except BadValue:
            return None


def positional_width(rows: Sequence[Row], reading: Reading) -> tuple[int, list[str]]:
    """How well rows with no header fit the schema, and the names of their cells."""
    width, count = Counter(len(row.cells) for row in rows).most_common(1)[0]
    names = [column.name for column in reading.table.schema]
    optional = {name.lower() for name in reading.load.may_lack}
    undated = [name for name in names if name.lower() != (reading.table.day_column or "").lower()]
    for layout in (names, undated):
        if width <= len(layout) and all(name.lower() in optional for name in layout[width:]):
            # Rows of one cell fit any separator that they lack.
            return (1 + count) * (width > 1), layout[:width]
    return int(width > len(names)), names + [""] * (width - len(names))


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
    if not reading.load.header:
        names = positional_width(rows, reading)[1]
        return Header(1, names, {name: at for at, name in enumerate(names) if name})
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
        found = reading.match_columns([names[at] for at in named], samples)
    except Fault as fault:
        fault.line = line
        raise
    if table.personal:
        # The faults of rows name a column by its header.
        find = reading.names.find
        names = [n if not n or find(n) else f"number {at}" for at, n in enumerate(names, 1)]
    header = Header(
        line + rows[index].lines, names, {name: named[at] for name, at in found.items()}
    )
    for row in rows[:index]:
        _check_is_title(row, header, line, reading)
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
        reading.names.drop(names[at], position=at)
    return [at for at in named if at not in unknown]


def _no_header(first: Row, reading: Reading) -> Fault:
    table = reading.table
    # Without a header, the first row is data, and may be personal.
    seen = "" if table.personal else f" The first row is {quoted(first.text.strip())}."
    expected = ", ".join(column.name for column in table.schema[:10])
    return Fault(
        f"No header names a column of {table.name} ({expected}).{seen}",
        "If the file has no header, set load.header to false. If it uses other names, declare "
        f"them in {table.schema_file} or map them in load.columns. If they run together or look "
        "garbled, check load.separator and load.encoding.",
        line=first.line,
    )


def _check_is_title(row: Row, header: Header, line: int, reading: Reading) -> None:
    """What stands above the header is skipped, so it had better not be data."""
    width = len(filled(header.names))
    if len(filled(row.cells)) * 2 <= width or not width <= len(row.cells) <= len(header.names):
        return
    if (typed := header.typed_cells(row.cells, reading)) is None:
        return
    # Two cells are more likely a label and its value.
    if typed and len(filled(row.cells)) > 2:
        raise Fault(
            f"This looks like a row of data, but it stands above the header on line {line}.",
            "Put the header first, or remove this row, and deliver the file again.",
            line=row.line,
        )
    if width > 1 and len(filled(row.cells)) == width:
        reading.warn(f"line {row.line} stands above the header, so it was skipped as a title.")
