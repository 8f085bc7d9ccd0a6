"""One file's content, and what a format needs to know to read it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO, BinaryIO, TypeAlias

from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.values.spelling import Spelling

OpenFile: TypeAlias = Callable[[StoredFile], AbstractContextManager[BinaryIO]]
Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class SourceFile:
    """A delivered file, or a member of a delivered archive, with its packing removed."""

    name: str
    format: str
    stream: IO[bytes]
    reopen: Opener
    """The same bytes from the start, leaving `stream` where it is."""
    has_siblings: bool = False
    """Whether its archive has other members."""

    @property
    def unit(self) -> str:
        return "row" if self.format in ("parquet", "avro", "xlsx") else "line"


@dataclass
class LeftOut:
    """The rows below a header that were not taken for data."""

    totals: int = 0
    label: str | None = None
    notes: int = 0
    footer_line: int | None = None


@dataclass(frozen=True)
class Reading:
    table: Table
    load: Load
    names: Names
    warn: Callable[[str], None]
    left_out: LeftOut = field(default_factory=LeftOut)

    @property
    def spelling(self) -> Spelling:
        return Spelling.declared(self.load, self.table.naive_zone)

    @property
    def settings_file(self) -> str:
        return self.table.file(".yaml")

    def match_columns(
        self, names: Sequence[str], samples: Callable[[int], Sequence[object]]
    ) -> dict[str, int]:
        """The position of each declared column, in a format that lists its columns once."""
        table, present = self.table, self.names.match(names, samples, self.spelling)
        filled_in = table.partitioning.column.lower() if table.partitioning else None
        for column in table.schema:
            if column.required and column.name not in present and column.name.lower() != filled_in:
                raise Fault(
                    f"The file lacks this column, which is REQUIRED in {table.name}.",
                    "Deliver the file with it, map its header in load.columns, or declare it "
                    f"as NULLABLE in {table.schema_file}.",
                    column=column.name,
                )
        if not present:
            raise Fault(f"The file has no column of {table.name}.")
        return present
