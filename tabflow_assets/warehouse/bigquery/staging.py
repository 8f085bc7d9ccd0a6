"""The table in which new days wait to be checked, and the ways that rows get into it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

from tabflow_assets.model.bigquery import TableId
from tabflow_assets.model.days import DayRange
from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.schema import Column, ColumnType, Schema, find_column, schema_to_json
from tabflow_assets.model.table import Table
from tabflow_assets.sql.expressions import (
    column_list,
    date_literal,
    on_days,
    relaxed,
    select_list,
)
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.definition import schema_of
from tabflow_assets.warehouse.bigquery.direct_load import DirectLoad
from tabflow_assets.warehouse.bigquery.failures import STRAY_ROW, Rejected
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.literals import retyped_columns
from tabflow_assets.warehouse.bigquery.names import new_staging_id
from tabflow_assets.warehouse.bigquery.spool import spooled_schema
from tabflow_assets.warehouse.bigquery.statements import UserSql

_LIFE = timedelta(days=1)
_FROM_TEXT = {
    ColumnType.BIGNUMERIC: "CAST({0} AS BIGNUMERIC)",
    ColumnType.BYTES: "FROM_BASE64({0})",
    ColumnType.GEOGRAPHY: "ST_GEOGFROMTEXT({0})",
    ColumnType.JSON: "PARSE_JSON({0}, wide_number_mode => 'round')",
    ColumnType.TIMESTAMP: (
        r"IF(NOT REGEXP_CONTAINS({0}, r':\d\d(\.\d\d?\d?\d?\d?\d?)? ?(Z|UTC|[+-]\d\d:\d\d)$'), "
        "ERROR('A timestamp has no offset'), CAST({0} AS TIMESTAMP))"
    ),
}


@contextmanager
def temporary_table(connection: Connection, table: Table, schema: Schema) -> Iterator[TableId]:
    """It is removed when the block ends, and expires if we are killed first."""
    place = new_staging_id(connection.settings, table.name)
    expires = time.time() + (_LIFE + connection.settings.job_timeout).total_seconds()
    resource = {
        "schema": {"fields": schema_to_json(schema)},
        "expirationTime": str(int(expires * 1000)),
    }
    connection.create_table(place, resource)
    try:
        yield place
    finally:
        with suppress(TabflowError):
            connection.delete_table(place)


class Staging:
    """Nothing in it is REQUIRED, so that a check can name the days that lack a value."""

    def __init__(self, connection: Connection, jobs: Jobs, table: Table, place: TableId) -> None:
        self._connection = connection
        self._jobs = jobs
        self._table = table
        self._result: Schema = ()
        self.place = place

    def load_parquet(self, path: Path) -> None:
        """Of a file that the spool wrote."""
        schema = spooled_schema(self._table.schema)
        if schema == relaxed(self._table.schema):
            self._jobs.load(path, "PARQUET", schema, self.place)
            return
        with temporary_table(self._connection, self._table, schema) as loaded:
            self._jobs.load(path, "PARQUET", schema, loaded)
            self._copy(loaded, schema, {})

    @contextmanager
    def loading(self, load: DirectLoad, day: date | None) -> Iterator[tuple[TableId, int]]:
        """Yields where the rows are and how many, and stages them unless the block raises."""
        with temporary_table(self._connection, self._table, load.schema) as loaded:
            yield loaded, self._jobs.load(load.uris, load.kind, load.schema, loaded)
            given = {}
            if day and (partition := self._table.partition):
                given[partition.column] = date_literal(day)
                if find_column(load.schema, partition.column):
                    filled = f"COALESCE({quote_name(partition.column)}, {date_literal(day)})"
                    given[partition.column] = _only_within(filled, DayRange(day, day))
            self._copy(loaded, load.schema, given)

    def inserting(self, query: UserSql, days: DayRange | None, result: Schema) -> str:
        """The statement that stages a query's rows, matching its columns by name.

        `result` holds the query's columns, if their types have to be adjusted.
        """
        schema, partition = self._table.schema, self._table.partition
        given = retyped_columns(schema, result or self._result_with_records(query, days))
        if partition and days:
            day = given.get(partition.column, quote_name(partition.column))
            given[partition.column] = _only_within(day, days)
        return query.inserted(self._insert(), select_list(schema, schema, given=given))

    def _result_with_records(self, query: UserSql, days: DayRange | None) -> Schema:
        """The query's columns, if BigQuery could put a field in another's place without a word."""
        if not self._result and any(column.fields for column in self._table.schema):
            partition = self._table.partition
            parameters = partition.parameters(days) if partition and days else {}
            with suppress(Rejected):  # The build is then rejected too, and says why.
                self._result = self._jobs.result_columns(query.text(), parameters)
        return self._result

    def replacing(self, target: TableId, days: Sequence[date | None]) -> str:
        """The statements that replace these days of the target with the staged ones."""
        condition, schema = on_days(self._table, days), self._table.schema
        columns = select_list(self._with_stored_fields(target), schema)
        return (
            f"DELETE FROM {target.sql} WHERE {condition};\n"
            f"INSERT INTO {target.sql} ({column_list(schema)})\n"
            f"SELECT {columns} FROM {self.place.sql} WHERE {condition};"
        )

    def _with_stored_fields(self, target: TableId) -> Schema:
        """BigQuery fills a RECORD by position, and keeps its fields in the order they came in."""
        schema = self._table.schema
        if not any(column.fields for column in schema):
            return schema
        stored = schema_of(self._connection.table(target) or {})
        return tuple(find_column(stored, column.name) or column for column in schema)

    def _copy(self, source: TableId, schema: Schema, given: dict[str, str]) -> None:
        columns = select_list(self._table.schema, schema, _from_text, given)
        self._jobs.query("convert", f"{self._insert()} SELECT {columns} FROM {source.sql}")

    def _insert(self) -> str:
        return f"INSERT INTO {self.place.sql} ({column_list(self._table.schema)})"


def _from_text(value: str, column: Column) -> str:
    return _FROM_TEXT[column.type].format(value)


def _only_within(day: str, days: DayRange) -> str:
    within = f"{day} BETWEEN {date_literal(days.first)} AND {date_literal(days.last)}"
    stray = f"CONCAT('{STRAY_ROW} ', COALESCE(CAST({day} AS STRING), 'NULL'))"
    return f"IF({within}, {day}, ERROR({stray}))"
