"""PostgreSQL as a source. The server writes the JSON, so no value passes through a Python type."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

import psycopg2
from psycopg2.extensions import parse_dsn

from tabflow_assets.assets.extraction.sources.database import (
    Clock,
    Database,
    SourceColumn,
    in_batches,
)
from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets.core.errors import DataError, TabflowError, TransientError, UsageError
from tabflow_assets.core.schema import ColumnType

_BYTEA, _JSON, _MONEY, _JSONB = 17, 114, 790, 3802
_CLOCKS: dict[int, Clock] = {1082: "date", 1114: "wall", 1184: "instant"}
# Lost connections, conflicts with a standby's replay, exhausted resources, timeouts and shutdowns.
_PASSING_CLASSES = ("08", "40", "53", "55", "57", "58")
_CONNECTION_DEFAULTS = {
    "application_name": "tabflow",
    "connect_timeout": "15",
    "keepalives_idle": "60",
}


class Postgres(Database):
    quote_mark = '"'

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        try:
            options: dict[str, Any] = _CONNECTION_DEFAULTS | parse_dsn(self._url)
            options["client_encoding"] = "UTF8"
        except psycopg2.Error:
            raise UsageError(
                "extract.database.url is not a PostgreSQL URL. In the password, write % as %25."
            ) from None
        try:
            connection = psycopg2.connect(**options)
        except psycopg2.Error as error:
            raise SourceDown(
                f"PostgreSQL at {self._server} let no connection in: "
                f"{self._redactor.excerpt(error)} Check extract.database.url."
            ) from None
        milliseconds = min(int(self._settings.timeout.total_seconds() * 1000), 2**31 - 1)
        try:
            with closing(connection):
                connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
                connection.cursor().execute(
                    "SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3; "
                    "SET LOCAL IntervalStyle = iso_8601; SET LOCAL cursor_tuple_fraction = 1; "
                    f"SET LOCAL statement_timeout = {milliseconds}"
                )
                yield connection
        except psycopg2.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: psycopg2.Error) -> TabflowError:
        code = error.pgcode or "08006"
        said = self._redactor.excerpt(error.diag.message_primary or error).rstrip(".")
        if code.startswith(_PASSING_CLASSES):
            return TransientError(f"PostgreSQL at {self._server} broke off the read: {said}.")
        # Outside class 42, a message may quote a row's value.
        if self._table.personal and not code.startswith("42"):
            said = f"error {code}"
        return DataError(f"PostgreSQL refused the query: {said}. Check extract.database.")

    def _types(self, connection: Any, query: str) -> list[tuple[str, int]]:
        cursor = connection.cursor()
        cursor.execute(f"SELECT * FROM (\n{query}\n) AS source LIMIT 0")
        return [(column.name, column.type_code) for column in cursor.description]

    def _describe(self, connection: Any, query: str) -> list[SourceColumn]:
        return [
            SourceColumn(name, _CLOCKS.get(oid)) for name, oid in self._types(connection, query)
        ]

    def _rows(self, connection: Any, query: str) -> Iterator[Sequence[str]]:
        types = self._types(connection, query)
        self._require_distinct([name for name, _ in types])
        values = ", ".join(
            f"{self._value(name, oid)} AS {self._quoted(name)}" for name, oid in types
        )
        cursor = connection.cursor("tabflow")
        cursor.execute(
            "SELECT row_to_json(tabflow_row)::text "
            f"FROM (SELECT {values} FROM (\n{query}\n) AS source) AS tabflow_row"
        )
        # A json column keeps its author's line breaks, which can only be white space.
        return in_batches(
            cursor, lambda rows: [t.replace("\n", " ").replace("\r", " ") for (t,) in rows]
        )

    def _value(self, name: str, oid: int) -> str:
        column, declared = self._quoted(name), self._declared(name)
        if oid == _BYTEA:
            return f"replace(encode({column}, 'base64'), chr(10), '')"
        if oid == _MONEY:
            return f"{column}::numeric"
        is_text = declared and declared.type is ColumnType.STRING and not declared.repeated
        return f"{column}::text" if is_text and oid in (_JSON, _JSONB) else column

    def _instant(self, moment: datetime) -> str:
        return f"TIMESTAMPTZ '{moment.isoformat()}'"
