"""What both warehouses offer. The one write path is stage, check, publish."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import date, datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from tabflow_assets.core.erasure import Erased
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.migration import OutsideReader, OutsideUse, StoredTable
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.records import BuildRecord, Measures, Records
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

    from tabflow_assets.warehouse.deferral import Deferral

Parameters = Mapping[str, date | datetime]
STORED_DAYS = "stored.days"
"""In a stage's queries, the name of the rows that its table has now."""


@dataclass(frozen=True)
class Rows:
    """A query's result, streamed in the types of `model.arrow`."""

    schema: Schema
    batches: Iterator[pa.RecordBatch]

    def as_dicts(self) -> list[dict[str, object]]:
        return [row for batch in self.batches for row in batch.to_pylist()]


def stray_row(table: Table, day: str, asked: KeyRange | None) -> DataError:
    return DataError(
        f'asked for {asked}, it gave a row whose "{table.day_column}" is {day}, outside those '
        "days. Keep to them with @start_date and @end_date, or @start_time and @end_time."
    )


class Stage(ABC):
    """New days of one table, which no reader sees until they are published.

    Each day comes with the record that it will be published under; the stage counts its rows.
    A method that raises leaves nothing staged for its days. `DataError` means that the rows or
    the query are at fault, and `TransientError` that trying later may do.
    """

    rows_pass = False
    replaces: Records = MappingProxyType({})
    """The records of the stored days. One whose rows are staged again keeps its version."""
    erased: Erased = ()
    """The rows that it leaves out, however they come. It is set before any is added."""

    @abstractmethod
    def add_rows(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> None:
        """Stages a day from batches that have the table's Arrow schema and lie in that day.

        Several threads may call it at once, for different days.
        """

    def mark_as_backfill(self) -> None:  # noqa: B027
        """Says that its work may give way to other people's."""

    def add_files(
        self, days: Sequence[tuple[BuildRecord, Sequence[StoredFile]]]
    ) -> set[PartitionKey]:
        """Stages the days that the engine had better load by itself, and returns them."""
        return set()

    @abstractmethod
    def add_query(self, records: Sequence[BuildRecord]) -> None:
        """Stages consecutive days, or the whole table, by one run of the table's SQL.

        A row outside those days is a `DataError`. A cumulative table sees the days of its own
        that the record lists: as staged, or else as stored.
        """

    @abstractmethod
    def row_counts(self) -> dict[PartitionKey, int]:
        """Of every staged day, empty ones too."""

    @abstractmethod
    def measures(self, broken_when: str = "FALSE") -> dict[PartitionKey, Measures]:
        """Of every staged day, empty ones too.

        A stage that must query its rows for this also tests them for the condition, which is
        BigQuery SQL on the alias `t`, and sets `rows_pass` if none meets it.
        """

    def may_hold_null(self, column: str) -> bool:
        """False if the stage saw, as its rows passed, that the column is filled in every one."""
        return True

    def may_repeat(self, key: Sequence[str]) -> bool:
        """False if the stage saw, as its rows passed, that no two of one day share this key."""
        return True

    @abstractmethod
    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        """As `Warehouse.query`, but the table's name stands for the staged rows."""

    @abstractmethod
    def publish(self, records: Sequence[BuildRecord]) -> None:
        """Replaces each of these days, whole and atomically, under this final record."""

    def facts(self) -> dict[str, str | int]:
        """What the work cost and where to look it up, to show in the UI."""
        return {}


class Warehouse(ABC):
    """One environment's tables. Callers that write hold the table's lock."""

    rebuilds_outdated: bool
    """Whether `run` rebuilds outdated days unasked, which it does only where that is free."""
    days_per_stage: int = 1000
    """How many days are staged before they are published; a kill loses at most that work."""
    is_unattended: bool = False
    """Whether automation is asking, so that a costly look at an external table may be put off."""
    deferral: Deferral | None = None
    """Where it has one, records and queries give the base's for each table that it defers."""

    def defers(self, name: str) -> bool:
        return self.deferral is not None and self.deferral.defers(name)

    def remove_if_empty(self) -> None:  # noqa: B027
        """Removes what is left of an environment whose tables are all dropped."""

    def require_ownership(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        """Raises `UsageError` unless we may write to all of these. Returns their `layouts`."""
        return self.layouts(tables)

    def estimate_bytes(self, table: Table, days: KeyRange | None) -> int | None:
        """What one run of the table's SQL would be billed for; None if free or unknown."""
        return None

    def outside_use(self, since: datetime) -> Mapping[str, OutsideUse] | None:
        """The queries that others have sent to each table; None where no log tells."""
        return None

    def estimate_writing(
        self, table: Table, days: Sequence[PartitionKey], source_bytes: Callable[[], int]
    ) -> tuple[int, int] | None:
        """The size of these days' new rows, and the bill for measuring and publishing them.

        `source_bytes` gives the size of what they are made from. None if all that is free.
        """
        return None

    def estimate_check(self, table: Table, sql: str, days: KeyRange | None) -> int:
        """What one run of a check would be billed for, besides the table's staged rows."""
        return 0

    def holding(self, table: Table) -> AbstractContextManager[None]:
        """Surrounds a build under the table's lock, in which what is stored need be read once."""
        return nullcontext()

    @abstractmethod
    def records(self, tables: Sequence[Table]) -> dict[str, Records]:
        """What is stored now, by table name. It is asked often, so it must be cheap."""

    @abstractmethod
    def measure(
        self, table: Table, days: Sequence[PartitionKey], *, content: bool
    ) -> dict[PartitionKey, Measures]:
        """Of stored days whose records do not tell. Without `content`, only the spans count."""

    @abstractmethod
    def update_records(self, table: Table, records: Sequence[BuildRecord]) -> None:
        """Replaces the records of stored days, or adds them to adopted ones. No row changes."""

    @abstractmethod
    def layouts(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        """The columns and partitioning of those that are stored, without their records."""

    @abstractmethod
    def prepare(self, table: Table) -> None:
        """Creates the table, or applies the changes to its schema, which the caller found safe."""

    @abstractmethod
    def define_view(self, table: Table) -> None:
        """Creates or replaces a view, whatever columns it had."""

    @abstractmethod
    def publish_view(self, table: Table, record: BuildRecord) -> None:
        """Prepares a view, and stores its record."""

    @abstractmethod
    def stage(self, table: Table, run_id: str) -> AbstractContextManager[Stage]:
        """What is not published when the block ends is discarded."""

    @abstractmethod
    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        """Runs read-only BigQuery SQL that names tables as `lake.x`. One never built is empty.

        Raises `UsageError` for SQL that cannot run, and `DataError` if it fails on the rows.
        """

    def query_as(
        self, table: Table, sql: str, parameters: Parameters
    ) -> AbstractContextManager[Rows]:
        """Runs SQL as that table's own query would run, and stores nothing."""
        return self.query(sql, parameters)

    @abstractmethod
    def read(self, table: Table, days: KeyRange | None) -> AbstractContextManager[Rows]:
        """The stored rows of those days, or all, with the declared columns."""

    @property
    @abstractmethod
    def erasure_list_place(self) -> str:
        """Where the list of erased people is kept, for messages."""

    @abstractmethod
    def erasure_entries(self) -> list[str]:
        """Those of that list, in any order. It is asked before each load, so it must be cheap."""

    @abstractmethod
    def add_erasure_entries(self, entries: Sequence[str]) -> None:
        """Adds all or none."""

    @abstractmethod
    def stored_tables(self) -> list[str]:
        """The names of all tables that we hold, whether still defined or not."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Removes a table's rows and records."""


class Migrator(ABC):
    """Callers that write hold the table's lock. A kill leaves the old table or the new, whole."""

    @abstractmethod
    def stored(self, name: str) -> StoredTable | None:
        """None unless we hold it. It need not be defined any more."""

    @abstractmethod
    def backup(self, name: str) -> StoredTable | None:
        """The table as it was before it was last replaced."""

    @abstractmethod
    def replacing(self, table: Table) -> AbstractContextManager[Stage]:
        """What the stage publishes becomes the whole table, unless the block raises.

        Until then, queries see the stored one. That one becomes the backup.
        """

    @abstractmethod
    def restore(self, name: str) -> None:
        """Makes the table and its backup change places."""

    @abstractmethod
    def drop_backup(self, name: str) -> None: ...

    @abstractmethod
    def rename(self, old: str, table: Table) -> bool:
        """Moves the rows and records, or what a kill left of that work. False if there are none."""

    @abstractmethod
    def damage(self, table: Table) -> list[str]:
        """What shows that something else has changed the stored table."""

    def interrupted(self) -> list[str]:
        """The tables that need `finish` before they are written."""
        return []

    def finish(self, name: str) -> None:  # noqa: B027
        """Completes a replacement that was killed after its point of no return."""

    def cautions(self, name: str) -> list[str]:
        """What replacing or renaming it would break outside the project."""
        return []

    def outside_readers(self, name: str) -> Sequence[OutsideReader]:
        """Who has queried it lately. Raises `TabflowError` if the warehouse will not say."""
        return ()


class StoredCopy(NamedTuple):
    stored: StoredTable
    is_backup: bool


class Eraser(ABC):
    """Works on rows as they are stored, whatever is declared. Callers that write hold the lock."""

    @abstractmethod
    def clear_away(self, name: str) -> None:
        """Removes the rows that killed builds and migrations of the table left behind."""

    @abstractmethod
    def count(
        self, copy: StoredCopy, erased: Erased, days: Collection[PartitionKey] | None = None
    ) -> dict[PartitionKey, int]:
        """The rows to go, in each of these days that has some. It reads only those columns."""

    @abstractmethod
    def texts(self, copy: StoredCopy, column: str) -> Iterator[str]:
        """The values of a STRING column, in a small table."""

    @abstractmethod
    def remove(self, copy: StoredCopy, erased: Erased, records: Sequence[BuildRecord]) -> None:
        """Takes the rows out of these days, each atomically and under this new record."""

    def remove_unrecorded(self, copy: StoredCopy, erased: Erased) -> None:  # noqa: B027
        """Takes them out of the days that have rows and no record, as an adopted table may."""

    def unreadable(self, copy: StoredCopy) -> list[str]:
        """The files that are too damaged to be searched."""
        return []
