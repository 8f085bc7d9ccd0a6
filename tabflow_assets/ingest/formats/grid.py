"""Fits the rows of a CSV file or a sheet to their header, and leaves out totals and footers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from tabflow_assets.core.errors import count
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.header import Header, has_only_names
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.formats.totals import Totals
from tabflow_assets.ingest.limits import MAX_TITLE_ROWS
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import Cells, RawRows, Row, RowOrigin, filled, is_blank
from tabflow_assets.ingest.values.spelling import Spelling


def _key(cell: object) -> str:
    # Long cells are not names, and would only fill the cache of folded names.
    return "" if cell is None else folded(str(cell)[:1000]).strip('"')


class Misfit(Fault):
    """The fault of a row that may be the start of a footer."""

    def __init__(self, cause: str, fix: str, row: Row) -> None:
        super().__init__(cause, fix, line=row.line)
        self.row = row


@dataclass(frozen=True)
class Grid:
    header: Header
    reading: Reading

    def gather(self, source: Iterable[Row]) -> tuple[Cells | None, bool]:
        """The rows above `load.footer`, with faults for misfits, and whether that was reached."""
        names, width = self.header.names, len(self.header.names)
        named = [position for position, name in enumerate(names) if name]
        keys, first = [*map(_key, names)], named[0]
        rows, even, faults, has_ended = [], [], {}, False
        for index, row in enumerate(source):
            if has_ended := self._starts_footer(row):
                self.reading.left_out.footer_line = row.line
                break
            cells = [*row.cells[:width], *[""] * (width - len(row.cells))]
            if not named[-1] < len(row.cells) <= width:
                faults[index] = self._wrong_width(row)
                # Google Analytics labels its totals beyond the last column.
                cells[0] = cells[0] or row.cells[-1]
            elif _key(cells[first]) == keys[first] and [*map(_key, cells)] == keys:
                faults[index] = self._repeated_header()
            rows.append(row)
            even.append(cells)
        gaps = {index: row.gap for index, row in enumerate(rows) if row.gap}
        changes = {at for at in faults if len(rows[at].cells) != len(rows[at - 1].cells)}
        for index in sorted((gaps.keys() | changes) - {0}):
            self._refuse_second_table(rows[index : index + 20])
        columns = [list(column) for column in zip(*even, strict=True)]
        found = Cells(columns, lambda at: RowOrigin(rows[at].line, rows[at].text), faults, gaps)
        return found if rows else None, has_ended

    def _starts_footer(self, row: Row) -> bool:
        if not (footer := self.reading.load.footer):
            return False
        first, *others = (str(cell).lstrip() for cell in filled(row.cells))
        # "Notebook,3" is no "Note".
        is_other_word = re.fullmatch(r"\w\w", first[len(footer) - 1 :][:2], re.ASCII)
        if others and is_other_word and len(row.cells) == len(self.header.names):
            return False
        return first.startswith(footer) or row.text.startswith(footer)

    def _footer_advice(self) -> str:
        verb = "change" if self.reading.load.footer else "set"
        return f"{verb} load.footer in {self.reading.settings_file} to the start of this line."

    def _wrong_width(self, row: Row) -> Fault:
        names, found = self.header.names, len(row.cells)
        whose = "the header" if self.reading.load.header else "the table"
        cause = f"The row has {count(found, 'field')}, but {whose} has {len(names)}."
        fix = "Put quotes around values that hold the separator, and deliver it again."
        if found < len(names):
            cause += f" It is short from column {quoted(names[found])} on."
            fix = "The file may be cut off: deliver it again, whole."
        return Misfit(
            cause, f"{fix} If the table ends above this row, {self._footer_advice()}", row
        )

    def _repeated_header(self) -> Fault:
        if not self.reading.load.header:
            return Fault("This row is a header.", "Remove load.header.", rejectable=False)
        cause = "The header is repeated here, as happens when files or several tables are joined."
        return Fault(cause, "Deliver the files separately, or remove this row.")

    def _refuse_second_table(self, rows: Sequence[Row]) -> None:
        """The rows start after an empty row, or with one that does not fit."""
        head, *body = [row for row in rows if len(filled(row.cells)) > 1] or rows
        if len(filled(head.cells)) < 2 or not has_only_names(head.cells):
            return
        if len(head.cells) != len(self.header.names):
            is_table = bool(body) and len(body[0].cells) == len(head.cells)
        else:
            known = sum(self.reading.names.find(str(c)) is not None for c in filled(head.cells))
            misfit = self.header.typed_cells(head.cells, self.reading) is None
            # A bad row, or a header that is only repeated, has a fault of its own.
            is_table = rows[0].gap > 0 and (known > 0 or (misfit and bool(body)))
            is_table &= [*map(_key, rows[0].cells)] != [*map(_key, self.header.names)]
        if is_table:
            raise Misfit(
                "The file holds several tables, and another one starts here.",
                f"Deliver one table a file. To load only the first, {self._footer_advice()}",
                rows[0],
            )

    def raw_rows(
        self, blocks: Iterable[Cells], again: Callable[[], Iterable[Cells]], spelling: Spelling
    ) -> Iterator[RawRows]:
        """`again` gives the same blocks from the start."""
        spelling = replace(spelling, null_values=spelling.null_values | {""})
        totals, left_out = Totals(self.header, self.reading, again), self.reading.left_out
        for cells, following in pairwise(chain(blocks, [None])):
            assert cells is not None
            notes = cells.size if following else self._first_note(cells)
            dropped, faults = totals.sort_out(cells, notes, is_last=not following)
            left_out.totals += len(dropped)
            footer = self._footer(cells, notes, dropped | faults.keys()) - dropped
            left_out.notes += len(footer)
            cells = replace(cells, faults=cells.faults | faults).without(dropped | footer)
            columns = {name: cells.columns[at] for name, at in self.header.positions.items()}
            if cells.size:
                faults = self._unnamed_values(cells) | cells.faults
                yield RawRows(cells.size, columns, spelling, cells.origin, faults)

    def _first_note(self, cells: Cells) -> int:
        """Where the last rows begin that each have one cell, and no value of a typed column."""
        start, has_columns = cells.size, len(filled(self.header.names)) > 1
        while has_columns and start > max(0, cells.size - MAX_TITLE_ROWS):
            row = cells.row(start - 1)
            is_data = start - 1 not in cells.faults and (
                self.header.typed_cells(row, self.reading)
                or not re.search(r"[^\W\d]", "".join(row))
            )
            if is_data or len(filled(row)) > 1:
                break
            start -= 1
        return start

    def _footer(self, cells: Cells, notes: int, totals: set[int]) -> set[int]:
        """The one-cell rows at the end that follow an empty row or a row of totals."""
        # Where empty rows also stand among the data, one more says nothing.
        is_spaced = any(0 < gap < notes and gap not in totals for gap in cells.gaps)
        for index in range(notes, cells.size):
            gap, is_short = cells.gaps.get(index, 0), index in cells.faults
            # A spreadsheet pads a footer's line to the table's width, and the empty row too.
            is_padded = gap > 1 and index == notes > 0 and not is_spaced
            if index - 1 in totals or is_padded or (gap and is_short):
                if not is_short:
                    line = cells.origin(index).line
                    self.reading.warn(f"line {line} and any below it were skipped as a footer.")
                return set(range(index, cells.size))
        return set()

    def _unnamed_values(self, cells: Cells) -> dict[int, Fault]:
        reading = self.reading
        for position in (position for position, name in enumerate(self.header.names) if not name):
            used = (at for at, c in enumerate(cells.texts[position].to_pylist()) if not is_blank(c))
            index = next((at for at in used if at not in cells.faults), None)
            if index is not None and reading.names.drops_unknown:
                reading.names.drop(f"number {position + 1}", position=position)
            elif index is not None:
                lack = "no name in the header" if reading.load.header else "no column"
                fault = Fault(
                    f"Field {position + 1} has a value, but {lack}.",
                    f"Name it and declare it in {reading.table.schema_file}, or set "
                    f"load.unknown_columns to warn in {reading.settings_file} to load without it.",
                    rejectable=False,
                )
                return {index: fault}
        return {}
