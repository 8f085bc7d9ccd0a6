"""Rows as a format gives them, before their values are read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.values.arrays import Array, flags, strings
from tabflow_assets.ingest.values.spelling import Spelling


class RowOrigin(NamedTuple):
    line: int
    text: str
    record: int | None = None
    """Its number, where one line may hold many."""


@dataclass(frozen=True)
class RawRows:
    size: int
    columns: Mapping[str, Array | list[object]]
    """By declared name. A column that the file lacks is absent."""
    spelling: Spelling
    origin: Callable[[int], RowOrigin]
    """Asked only about bad rows, so it may be slow."""
    faults: Mapping[int, Fault] = field(default_factory=dict)
    """Rows that are already known to be bad, by index."""


class Row(NamedTuple):
    """A row of a CSV file or a sheet."""

    line: int
    cells: Sequence[object]
    text: str
    gap: int = 0
    """How many cells the empty row above it has; 0 if there is none."""
    lines: int = 1


def is_blank(cell: object) -> bool:
    # Old DOS programs end a file with Ctrl-Z.
    return cell is None or (isinstance(cell, str) and cell.strip() in ("", "\x1a"))


def filled(cells: Sequence[object]) -> list[object]:
    return [cell for cell in cells if not is_blank(cell)]


@dataclass(frozen=True)
class Cells:
    """A block of such rows, as a column for each cell of the header."""

    columns: Sequence[Array | list[object]]
    origin: Callable[[int], RowOrigin]
    faults: dict[int, Fault] = field(default_factory=dict)
    gaps: dict[int, int] = field(default_factory=dict)
    """`Row.gap`, of the rows that have one."""
    _pages: dict[tuple[int, int], list[str]] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return len(self.columns[0])

    @cached_property
    def texts(self) -> list[Array]:
        return [
            strings(["" if v is None else str(v) for v in c]) if isinstance(c, list) else c
            for c in self.columns
        ]

    def text(self, position: int, index: int) -> str:
        """One cell. Arrow is asked for a few at a time, since few are ever wanted."""
        page, offset = divmod(index, 32)
        if (position, page) not in self._pages:
            self._pages[position, page] = self.texts[position].slice(page * 32, 32).to_pylist()
        return self._pages[position, page][offset]

    def row(self, index: int) -> list[str]:
        return [self.text(position, index) for position in range(len(self.columns))]

    def without(self, rows: set[int]) -> "Cells":
        if not rows:
            return self
        kept = [index for index in range(self.size) if index not in rows]
        mask = flags(index not in rows for index in range(self.size))
        columns = [
            [c[i] for i in kept] if isinstance(c, list) else c.filter(mask) for c in self.columns
        ]
        faults = {new: self.faults[old] for new, old in enumerate(kept) if old in self.faults}
        return Cells(columns, lambda index: self.origin(kept[index]), faults)
