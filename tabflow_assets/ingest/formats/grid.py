"""Fits the rows of a CSV file or a sheet to their header."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tabflow_assets.core.errors import count
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.cells import Cells, cell_key
from tabflow_assets.ingest.formats.header import Header, Row, is_blank
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.formats.totals import without_totals
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.spelling import Spelling


def gather(rows: Sequence[Row], header: Header) -> Cells:
    """Rows of the wrong width are padded or cut, and marked as faulty."""
    width = len(header.names)
    narrowest = max(position for position, name in enumerate(header.names) if name) + 1
    keys = [folded(name) for name in header.names]
    first = next(position for position, key in enumerate(header.names) if key)
    faults, even = {}, []
    for index, row in enumerate(rows):
        cells = [*row.cells[:width], *[""] * (width - len(row.cells))]
        if not narrowest <= len(row.cells) <= width:
            faults[index] = _wrong_width(len(row.cells), header)
        elif cell_key(cells[first]) == keys[first] and [*map(cell_key, cells)] == keys:
            faults[index] = Fault(
                "The header is repeated here, as happens when files are joined.",
                "Deliver the files separately, or remove this row.",
            )
        even.append(cells)
    columns = [list(column) for column in zip(*even, strict=True)]
    return Cells(columns, lambda index: RowOrigin(rows[index].line, rows[index].text), faults)


def _wrong_width(found: int, header: Header) -> Fault:
    expected = len(header.names)
    cause = f"The row has {count(found, 'field')}, but the header has {expected}."
    if found > expected:
        return Fault(
            cause, "Put quotes around values that hold the separator, and deliver it again."
        )
    return Fault(
        f"{cause} It is short from column {quoted(header.names[found])} on.",
        "The file may be cut off: deliver it again, whole. If this is a last row of totals or "
        "a footer, set load.totals_row to the text that it starts with.",
    )


def raw_rows(
    blocks: Iterable[Cells], header: Header, reading: Reading, spelling: Spelling
) -> Iterator[RawRows]:
    spelling = replace(spelling, null_values=spelling.null_values | {""})
    for cells in without_totals(blocks, reading):
        faults = _unnamed_values(cells, header, reading) | cells.faults
        columns = {name: cells.columns[position] for name, position in header.positions.items()}
        yield RawRows(cells.size, columns, spelling, cells.origin, faults)


def _unnamed_values(cells: Cells, header: Header, reading: Reading) -> dict[int, Fault]:
    for position in (position for position, name in enumerate(header.names) if not name):
        values = cells.values(position)
        used = (at for at, cell in enumerate(values) if not is_blank(cell))
        index = next((at for at in used if at not in cells.faults), None)
        if index is not None and reading.names.drops_unknown:
            reading.names.leave_out(f"number {position + 1}")
        elif index is not None:
            fault = Fault(
                f"Field {position + 1} has a value, but no name in the header.",
                f"Name it and declare it in {reading.table.schema_file}, or set "
                f"load.unknown_columns to warn in {reading.settings_file} to load without it.",
                rejectable=False,
            )
            return {index: fault}
    return {}
