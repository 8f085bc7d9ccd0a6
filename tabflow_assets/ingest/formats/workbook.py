"""Excel workbooks (xlsx)."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import get_column_letter

from tabflow_assets.core.errors import TabflowError, suggestion
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.cells import Cells
from tabflow_assets.ingest.formats.grid import gather, raw_rows
from tabflow_assets.ingest.formats.header import Header, Row, best_header, is_blank, read_header
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.formats.unpack import too_large
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import RawRows
from tabflow_assets.ingest.values.numbers import EXACT_FLOATS
from tabflow_assets.ingest.values.spelling import Number

# They are about styles and extensions that would be lost on saving, which never happens here.
warnings.filterwarnings("ignore", module="openpyxl")


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (Fault, TabflowError):
        raise
    except Exception:  # openpyxl lets through whatever its XML and zip layers raise.
        raise Fault("The workbook is damaged.", "Save it again as xlsx or CSV.") from None


class Workbook:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        with _reporting_damage():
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
        with _reporting_damage():
            for line, cells in self._calculated_rows(sheet):
                values = [_value(cell) for cell in cells]
                while values and is_blank(values[-1]):
                    values.pop()
                if values:
                    yield Row(line, values, "\t".join("" if v is None else str(v) for v in values))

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
    rows = book.rows(sheet)
    first = list(islice(rows, limits.MAX_TITLE_ROWS + 1))
    if not first:
        return
    header = read_header(first, reading)
    data = chain((row for row in first if row.line > header.line), rows)
    # A sheet has no fixed width, so one more column, with no name, stands for all beyond it.
    header = replace(header, names=[*header.names, ""])
    yield from raw_rows(_blocks(data, header, reading), header, reading, reading.spelling)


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
    if len(likely) > 1:
        raise Fault(
            f"Several sheets have this table's columns: {', '.join(map(quoted, likely))}.",
            f"Set load.sheet in {reading.settings_file} to the one to load.",
        )
    return next(iter(likely or known), None)


def _blocks(rows: Iterator[Row], header: Header, reading: Reading) -> Iterator[Cells]:
    width = len(header.names) - 1
    floats = {
        header.positions.get(c.name) for c in reading.table.schema if c.type is ColumnType.FLOAT64
    }

    def fitted(row: Row) -> Row:
        cells = [cell if at in floats else _as_displayed(cell) for at, cell in enumerate(row.cells)]
        beyond = cells[-1] if len(cells) > width else None
        return row._replace(cells=[*cells[:width], *[None] * (width - len(cells)), beyond])

    while block := [fitted(row) for row in islice(rows, limits.BLOCK_ROWS)]:
        yield gather(block, header)


def _as_displayed(cell: object) -> object:
    """A spreadsheet's numbers have 15 digits; any after those are the noise of binary sums."""
    is_fraction = isinstance(cell, Number) and "." in cell
    return Number(format(float(str(cell)), ".15g")) if is_fraction else cell
