"""A block of rows from a CSV file or a sheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import RowOrigin
from tabflow_assets.ingest.values.arrays import Array


@dataclass(frozen=True)
class Cells:
    """One or more rows, as a column for each cell of the header."""

    columns: Sequence[Array | list[object]]
    origin: Callable[[int], RowOrigin]
    faults: dict[int, Fault] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.columns[0])

    def values(self, position: int, start: int = 0) -> list[object]:
        column = self.columns[position][start:]
        return column if isinstance(column, list) else list(column.to_pylist())


def cell_key(cell: object) -> str:
    """A cell in the form in which labels are compared."""
    # Long cells are not labels, and would only fill the cache of folded names.
    return "" if cell is None else folded(str(cell)[:1000]).strip('"')
