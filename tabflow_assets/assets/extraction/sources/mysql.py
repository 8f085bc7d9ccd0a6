"""MySQL and MariaDB as a source. Values are taken as the server's own text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from json.encoder import encode_basestring
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.constants import FIELD_TYPE
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from tabflow_assets.assets.extraction.sources.database import (
    Clock,
    Database,
    SourceColumn,
    in_batches,
)
from tabflow_assets.assets.extraction.sources.json_lines import parse_exactly, to_json
from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets.core.errors import (
    DataError,
    TabflowError,
    TransientError,
    UsageError,
    suggestion,
)
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest.values.json_text import RepeatedKey

_CLOCKS: dict[int, Clock] = {
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.DATETIME: "wall",
    FIELD_TYPE.TIMESTAMP: "instant",
}
_NUMBERS = {
    *(FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG),
    *(FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE, FIELD_TYPE.YEAR),
}
_NO_DECODERS: dict[Any, Any] = dict(encoders)
_ZERO_FILL = re.compile(r"^0+(?=\d)")
_URL_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "ssl_verify_identity", "unix_socket")
# A shutdown, lock waits, a killed query or connection, a changed table, and time limits.
_PASSING_CODES = {1053, 1205, 1213, 1317, 1412, 1927, 1969, 3024}
_CLIENT_CODES = range(2000, 3000)
# Denied, unknown and misspelt things: these messages quote the query, never a row.
_QUERY_CODES = {1044, 1054, 1064, 1142, 1143, 1146}


class MySql(Database):
    quote_mark = "`"

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        try:
            connection = pymysql.connect(
                **self._options(),
                charset="utf8mb4",
                conv=_NO_DECODERS,
                program_name="tabflow",
                connect_timeout=15,
                read_timeout=self._settings.timeout.total_seconds(),
            )
        except (pymysql.Error, OSError, RuntimeError) as error:
            raise SourceDown(
                f"MySQL at {self._server} let no connection in: "
                f"{self._redactor.excerpt(error.args[-1])}. Check extract.database.url."
            ) from None
        try:
            cursor = connection.cursor()
            cursor.execute("SET time_zone = '+00:00', net_write_timeout = 600")
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            cursor.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            yield connection
        except pymysql.Error as error:
            raise self._explained(error) from None
        except UnicodeDecodeError:
            raise DataError("MySQL sent text that is not UTF-8. CAST it AS BINARY.") from None
        finally:
            _hang_up(connection)

    def _options(self) -> dict[str, Any]:
        try:
            url = urlsplit(f"//{self._address}")
            port = url.port or 3306
        except ValueError:
            raise UsageError("extract.database.url has no valid host and port.") from None
        options: dict[str, Any] = dict(parse_qsl(url.query))
        for name in options.keys() - _URL_OPTIONS:
            hint = suggestion(name, _URL_OPTIONS)
            raise UsageError(f'extract.database.url has an unknown option "{name}".{hint}')
        return options | {
            "host": url.hostname,
            "port": port,
            "user": self._user,
            "password": self._password.encode(),
            "database": unquote(url.path.removeprefix("/")) or None,
            "ssl_verify_cert": "ssl_ca" in options,
            "ssl_verify_identity": "ssl_ca" in options
            and options.get("ssl_verify_identity") != "false",
        }

    def _explained(self, error: pymysql.Error) -> TabflowError:
        code, said = error.args[0], self._redactor.excerpt(error.args[-1]).rstrip(".")
        if not isinstance(code, int) or code in _PASSING_CODES or code in _CLIENT_CODES:
            return TransientError(f"MySQL at {self._server} broke off the read: {said}.")
        if self._table.personal and code not in _QUERY_CODES:
            said = f"error {code}"
        return DataError(f"MySQL refused the query: {said}. Check extract.database.")

    def _describe(self, connection: Any, query: str) -> list[SourceColumn]:
        cursor = connection.cursor()
        cursor.execute(f"SELECT * FROM (\n{query}\n) AS source LIMIT 0")
        return [SourceColumn(name, _CLOCKS.get(kind)) for name, kind, *_ in cursor.description]

    def _rows(self, connection: Any, query: str) -> Iterator[Sequence[str]]:
        cursor = connection.cursor(SSCursor)
        cursor.execute(query)
        if not cursor.description:
            raise DataError("extract.database.query must be one SELECT.")
        fields = cursor._result.fields
        self._require_distinct([field.name for field in fields])
        keys = (encode_basestring(field.name).replace("%", "%%") for field in fields)
        template = "{" + ",".join(f"{key}:%s" for key in keys) + "}"
        writers = [self._writer(field) for field in fields]

        def as_lines(rows: Sequence[Sequence[object]]) -> list[str]:
            columns = [
                ["null" if value is None else write(value) for value in values]
                for write, values in zip(writers, zip(*rows, strict=True), strict=True)
            ]
            return [template % row for row in zip(*columns, strict=True)]

        return in_batches(cursor, as_lines)

    def _writer(self, field: Any) -> Callable[[Any], str]:
        declared = self._declared(field.name)
        if declared and (
            declared.repeated or declared.type in (ColumnType.JSON, ColumnType.RECORD)
        ):
            # To MariaDB, JSON is only text.
            return _nested
        if field.type_code == FIELD_TYPE.BIT:
            return lambda bits: str(int.from_bytes(bits))
        if field.type_code == FIELD_TYPE.TIMESTAMP:
            return lambda text: f'"{text}"' if text.startswith("0000") else f'"{text}+00:00"'
        if field.type_code in _NUMBERS and not (declared and declared.type is ColumnType.STRING):
            return lambda text: _ZERO_FILL.sub("", text) if text[0] == "0" else text
        return to_json

    def _instant(self, moment: datetime) -> str:
        return f"TIMESTAMP '{moment:%Y-%m-%d %H:%M:%S}'"


def _nested(text: str | bytes) -> str:
    try:
        return to_json(parse_exactly(text))
    except RepeatedKey:
        raise DataError("A JSON value gives one key twice. Declare its column as STRING.") from None
    except (ValueError, RecursionError):
        return to_json(text)


def _hang_up(connection: Any) -> None:
    # Left alone, the driver would read all the remaining rows before it let go.
    if connection._result is not None:
        connection._result.unbuffered_active = False
    with suppress(pymysql.Error):
        connection.close()
