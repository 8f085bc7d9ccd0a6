"""A database as a source: one query for each day, streamed from one consistent read."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from tabflow_assets.assets.extraction.sources.json_lines import write_lines
from tabflow_assets.assets.extraction.sources.source import Fetched, Redactor
from tabflow_assets.core.errors import DataError, suggestion
from tabflow_assets.core.extract import DatabaseSource, fill_sql
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, Periodic
from tabflow_assets.core.schema import Column, find_column
from tabflow_assets.core.table import Table

_FIRST_BATCH_ROWS = 50
_MOST_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 4_000_000

Clock = Literal["date", "wall", "instant"]
"""How a column tells the time: as a day, as a time with no zone, or as a moment."""


@dataclass(frozen=True)
class SourceColumn:
    name: str
    clock: Clock | None


def in_batches(cursor: Any, as_lines: Callable[[Any], list[str]]) -> Iterator[list[str]]:
    """The wider the rows, the fewer are fetched at once, so memory stays level."""
    size = _FIRST_BATCH_ROWS
    while rows := cursor.fetchmany(size):
        lines = as_lines(rows)
        fitting = _BATCH_CHARACTERS * len(lines) // sum(map(len, lines))
        size = max(1, min(fitting, size * 4, _MOST_BATCH_ROWS))
        yield lines


class Database(ABC):
    """Sessions run in UTC, in a read-only transaction."""

    quote_mark: str

    def __init__(self, settings: DatabaseSource, table: Table) -> None:
        self._settings = settings
        self._table = table
        self._url = settings.url.get_secret_value()
        # urlsplit never sees the password: it refuses one with a bracket, and quotes it.
        sign_in, _, self._address = self._url.partition("://")[2].rpartition("@")
        user, _, password = sign_in.partition(":")
        self._user, self._password = unquote(user), unquote(password)
        self._redactor = Redactor([password, self._password])

    @abstractmethod
    def _connect(self) -> AbstractContextManager[Any]:
        """A connection in a transaction. It turns the driver's errors into ours."""

    @abstractmethod
    def _describe(self, connection: Any, query: str) -> list[SourceColumn]: ...

    @abstractmethod
    def _rows(self, connection: Any, query: str) -> Iterator[Sequence[str]]:
        """Batches of rows, each row a JSON object."""

    @abstractmethod
    def _instant(self, moment: datetime) -> str:
        """A literal for a time in UTC."""

    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        with self._connect() as connection:
            return write_lines(self._rows(connection, self._query(connection, day)), target)

    def probe(self, day: PartitionKey) -> str:
        with self._connect() as connection:
            columns = self._describe(connection, self._query(connection, day))
        return f"{self._server} accepts the query. Columns: {len(columns)}."

    @property
    def _server(self) -> str:
        return re.split("[/?#]", self._address)[0] or "this machine"

    def _quoted(self, name: str) -> str:
        return (
            self.quote_mark + name.replace(self.quote_mark, self.quote_mark * 2) + self.quote_mark
        )

    def _declared(self, name: str) -> Column | None:
        """The column of the schema that a column of the source is loaded into."""
        load = self._table.settings.load
        renamed = {k.casefold(): v for k, v in load.columns.items()} if load else {}
        return find_column(self._table.schema, renamed.get(name.casefold(), name))

    def _require_distinct(self, names: Sequence[str]) -> None:
        for name, count in Counter(names).items():
            if count > 1:
                raise DataError(f'The query gives "{name}" {count} times. Rename one with AS.')

    def _query(self, connection: Any, day: PartitionKey) -> str:
        settings, partition = self._settings, self._table.partitioning
        if settings.query is not None:
            query = settings.query.strip().rstrip(";")
            if day is WHOLE or not partition:
                return query
            values = partition.parameters(KeyRange(day, day))
            return fill_sql(query, settings.dialect, lambda name: self._literal(values[name]))

        name = ".".join(map(self._quoted, str(settings.table).split(".")))
        columns = self._describe(connection, f"SELECT * FROM {name}")
        query = f"SELECT {', '.join(map(self._quoted, self._wanted(columns)))} FROM {name}"
        if day is WHOLE or not partition or settings.day_column is None:
            return query
        return f"{query} WHERE {self._within(day, partition, settings.day_column, columns)}"

    def _wanted(self, columns: list[SourceColumn]) -> list[str]:
        """Only what the schema declares leaves the database."""
        found = {c.name: declared.name for c in columns if (declared := self._declared(c.name))}
        filled = self._table.partitioning.column.lower() if self._table.partitioning else None
        for column in self._table.schema:
            if column.name not in found.values() and column.name.lower() != filled:
                raise DataError(
                    f'{self._settings.table} has no column "{column.name}", which '
                    f"{self._table.schema_file} declares."
                    + suggestion(column.name, (c.name for c in columns))
                    + " Name its source in load.columns, or write a `query`."
                )
        return list(found)

    def _within(
        self, day: PartitionKey, partition: Periodic, name: str, columns: list[SourceColumn]
    ) -> str:
        column = next((c for c in columns if c.name.lower() == name.lower()), None)
        if column is None or column.clock is None:
            hint = suggestion(name, (c.name for c in columns if c.clock))
            raise DataError(f'{self._settings.table} has no date or time column "{name}".{hint}')
        moments = [partition.start_of(day), partition.end_of(day)]
        if column.clock == "date":
            start, end = map(self._literal, (day.value, day.shifted(1).value))
        elif column.clock == "instant":
            start, end = map(self._literal, moments)
        else:
            zone = self._table.naive_zone or partition.zone
            start, end = (f"TIMESTAMP '{m.astimezone(zone):%Y-%m-%d %H:%M:%S}'" for m in moments)
        quoted = self._quoted(column.name)
        return f"{quoted} >= {start} AND {quoted} < {end}"

    def _literal(self, value: date | datetime) -> str:
        return self._instant(value) if isinstance(value, datetime) else f"DATE '{value}'"
