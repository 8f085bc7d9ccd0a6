"""Excel workbooks (xlsx)."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import get_column_letter

from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault, quoted, reporting_damage
from tabflow_assets.ingest.formats.grid import Grid
from tabflow_assets.ingest.formats.header import best_header, read_header
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.unpack import too_large
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import Cells, RawRows, Row, is_blank
from tabflow_assets.ingest.values.numbers import EXACT_FLOATS
from tabflow_assets.ingest.values.spelling import Number

# They are about styles and extensions that would be lost on saving, which never happens here.
warnings.filterwarnings("ignore", module="openpyxl")


class Workbook:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        with reporting_damage("workbook"):
            members = zipfile.ZipFile(stream).infolist()
            if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
                raise too_large(f"{limits.MAX_WORKBOOK_BYTES // limits.MB:,} MB")
            self._as_typed = openpyxl.load_workbook(stream, read_only=True, keep_links=False)
        self.sheets = [sheet.title for sheet in self._as_typed.worksheets]
        self.visible = [s.title for s in self._as_typed.worksheets if s.sheet_state == "visible"]

    @cached_property
    def _as_calculated(self) -> Any:
        return openpyxl.load_workbook(
            self._stream, read_only=True, data_only=True, keep_links=False
        )

    def rows(self, sheet: str) -> Iterator[Row]:
        """Those that are not blank, without their empty last cells."""
        with reporting_damage("workbook"):
            last = 0
            for line, cells in self._calculated_rows(sheet):
                values = [_value(cell) for cell in cells]
                while values and is_blank(values[-1]):
                    values.pop()
                if values:
                    text = "\t".join("" if value is None else str(value) for value in values)
                    yield Row(line, values, text, len(values) + 1 if line > last + 1 else 0)
                    last = line

    def _calculated_rows(self, sheet: str) -> Iterator[tuple[int, Any]]:
        """A formula with no saved result looks empty, so both views are needed to notice one."""
        results = None
        for line, cells in _numbered_rows(self._as_typed[sheet]):
            formulas = [at for at, cell in enumerate(cells) if cell.data_type == "f"]
            if formulas:
                results = results or _numbered_rows(self._as_calculated[sheet])
                cells = next(row for number, row in results if number == line)
            for at in formulas:
                if cells[at].value is None and cells[at].data_type == "n":
                    raise Fault(
                        f"The formula in {get_column_letter(at + 1)}{line} has no saved result.",
                        "Open the workbook in a spreadsheet, save it, and deliver it again.",
                        line=line,
                    )
            yield line, cells


def _numbered_rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    # Many programs state a wrong size, and rows beyond it would be dropped.
    sheet.reset_dimensions()
    return enumerate(sheet.iter_rows(), 1)


def _value(cell: Any) -> object:
    value = cell.value
    if isinstance(value, timedelta):
        return str(value)
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    # Left a float, a long identifier that the spreadsheet rounded is refused, not loaded.
    if isinstance(value, float) and abs(value) >= EXACT_FLOATS:
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return Number(str(value).zfill(len(cell.number_format)))
    return Number(value)


def read_workbook(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    book = Workbook(source.stream)
    sheet = _choose_sheet(book, reading)
    if sheet is None:
        return
    first = list(islice(book.rows(sheet), limits.MAX_TITLE_ROWS + 1))
    if not first:
        return
    header = read_header(first if reading.load.header else evened(first), reading)
    # A sheet has no fixed width, so one more column, with no name, stands for all beyond it.
    grid = Grid(replace(header, names=[*header.names, ""]), reading)
    blocks = partial(sheet_blocks, book, sheet, grid)
    yield from grid.raw_rows(blocks(), blocks, reading.spelling)


def evened(rows: list[Row]) -> list[Row]:
    width = max(len(row.cells) for row in rows)
    return [row._replace(cells=[*row.cells, *[None] * (width - len(row.cells))]) for row in rows]


def _choose_sheet(book: Workbook, reading: Reading) -> str | None:
    if (wanted := reading.load.sheet) is not None:
        for sheet in book.sheets:
            if folded(sheet) == folded(wanted):
                return sheet
        raise Fault(
            f"It has no sheet named {quoted(wanted)}.{suggestion(wanted, book.sheets)}",
            f"Correct load.sheet in {reading.settings_file}.",
        )
    heads = {s: list(islice(book.rows(s), limits.MAX_TITLE_ROWS + 1)) for s in book.visible}
    known = {sheet: best_header(rows, reading.names)[0] for sheet, rows in heads.items() if rows}
    likely = [sheet for sheet, count in known.items() if count * 2 > max(known.values())]
    likely = likely if reading.load.header else list(known)
    if len(likely) > 1:
        raise Fault(
            f"Several sheets have this table's columns: {', '.join(map(quoted, likely))}.",
            f"Set load.sheet in {reading.settings_file} to the one to load.",
        )
    return next(iter(likely or known), None)


def sheet_blocks(book: Workbook, sheet: str, grid: Grid) -> Iterator[Cells]:
    header, reading = grid.header, grid.reading
    width = len(header.names) - 1
    floats = {
        header.positions.get(c.name) for c in reading.table.schema if c.type is ColumnType.FLOAT64
    }

    def fitted(row: Row) -> Row:
        cells = [cell if at in floats else _as_displayed(cell) for at, cell in enumerate(row.cells)]
        beyond = cells[-1] if len(cells) > width else None
        return row._replace(cells=[*cells[:width], *[None] * (width - len(cells)), beyond])

    comment = reading.load.comment or ()
    data = (row for row in book.rows(sheet) if row.line >= header.data_line)
    rows = (fitted(row) for row in data if not row.text.startswith(comment))
    block, has_ended = list(islice(rows, limits.BLOCK_ROWS)), False
    while block and not has_ended:
        following = list(islice(rows, limits.BLOCK_ROWS))
        # A footer is whole in the last block.
        if len(following) <= limits.MAX_TITLE_ROWS:
            block, following = block + following, []
        (cells, has_ended), block = grid.gather(block), following
        yield from filter(None, [cells])


def _as_displayed(cell: object) -> object:
    """A spreadsheet's numbers have 15 digits; any after those are the noise of binary sums."""
    is_fraction = isinstance(cell, Number) and "." in cell
    return Number(format(float(str(cell)), ".15g")) if is_fraction else cell
