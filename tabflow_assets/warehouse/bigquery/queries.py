"""Runs queries that name the project's tables, and explains their failures.

Each name is replaced by SQL that gives the table's declared columns, and no others.
"""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import (
    DataError,
    TabflowError,
    TransientError,
    UsageError,
    suggestion,
)
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import ColumnType, find_column
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.sql.expressions import (
    date_literal,
    no_rows,
    on_days,
    select_list,
)
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.quoting import quote_name, quote_type
from tabflow_assets.sql.script import SqlError, split_script
from tabflow_assets.sql.table_names import referenced_tables, replace_table_names
from tabflow_assets.sql.views import expand_views
from tabflow_assets.warehouse.bigquery.connection import (
    Connection,
    Marker,
    Resource,
    in_parallel,
    marker_id,
)
from tabflow_assets.warehouse.bigquery.definition import partitioned_by, schema_of
from tabflow_assets.warehouse.bigquery.failures import Rejected
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.results import rows_of
from tabflow_assets.warehouse.interface import Parameters, Rows

_POSITION = re.compile(r"\s+at \[(\d+):\d+\]")
# A wildcard reads every shard as if it had the columns of one of them, so a few are named one by
# one. Many cannot be: a query may hold 1 MB of text and name 1,000 tables.
MOST_NAMED_SHARDS = 40
SWAP_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class UserSql:
    functions: str
    query: str
    origins: tuple[tuple[str, int], ...]
    """The file and the line from which each line that we send came."""
    reads: tuple[Table, ...]

    def text(self) -> str:
        return self.functions + self.query

    def inserted(self, insert: str, columns: str) -> str:
        """An INSERT of these columns of its rows. Every line of the query keeps its number."""
        # BigQuery allows WITH RECURSIVE only at the top of a statement.
        cut = _end_of_recursive_clause(self.query)
        top, rest = self.query[:cut], self.query[cut:]
        return f"{self.functions}{insert} {top} SELECT {columns} FROM ({rest}\n)"

    def placed(self, message: str) -> str:
        """BigQuery's message, led by the user's file and line in place of its own position."""
        position = _POSITION.search(message)
        file, line = self.origins[-1][0], None
        if position and int(position[1]) <= len(self.origins):
            file, line = self.origins[int(position[1]) - 1]
        return f"{file}{f', line {line}' if line else ''}: {_POSITION.sub('', message)}"


def _end_of_recursive_clause(query: str) -> int:
    tokens, depth = tokenize(query), 0
    if [token.key for token in tokens[:2]] == ["WITH", "RECURSIVE"]:
        for token, following in pairwise(tokens):
            depth += {"(": 1, ")": -1}.get(token.text, 0)
            if token.text == ")" and depth == 0 and following.text != ",":
                return token.end
    return 0


def user_sql(
    sql: str,
    file: str,
    shared: Mapping[str, str],
    tables: Mapping[str, Table],
    relation_of: Callable[[Table], str],
) -> UserSql:
    """Refuses all but one query over these tables."""
    try:
        script = split_script(sql, shared)
    except SqlError as error:
        line = f", line {error.line}" if error.line else ""
        raise UsageError(f"{error.file or file}{line}: {error.message}") from None
    parts = [*((part, part.file or file) for part in script.functions), (script.query, file)]
    relations: dict[str, str] = {}
    for part, source in parts:
        for named in referenced_tables(part.text):
            if named.name not in tables:
                raise UsageError(
                    f'{source}, line {part.line + named.line - 1}: "{named.name}" is not a '
                    f"table of this project.{suggestion(named.name, tables)}"
                )
            if named.name not in relations:
                relations[named.name] = relation_of(tables[named.name])
    *functions, query = (replace_table_names(part.text, relations) for part, _ in parts)
    origins = tuple(
        (source, part.line + offset)
        for part, source in parts
        for offset in range(part.text.count("\n") + 1)
    )
    reads = tuple(tables[name] for name in relations)
    return UserSql("".join(f"{text};\n" for text in functions), query, origins, reads)


def withheld(error: Rejected, personal: bool) -> str:
    """BigQuery quotes the value that it stumbled on, and we cannot tell from which column."""
    if not personal:
        return str(error)
    return f"BigQuery failed on the rows. Its message may quote personal values: see {error.link}"


class Queries:
    """Each table is looked up once, so one of these serves one piece of work."""

    def __init__(
        self,
        connection: Connection,
        project: Project,
        jobs: Jobs,
        stand_ins: Mapping[str, tuple[Table, str]] | None = None,
    ) -> None:
        """`stand_ins` gives the SQL that is read in place of some tables."""
        self._connection = connection
        self._project = project
        self._jobs = jobs
        self._tables = project.stored_tables | {n: t for n, (t, _) in (stand_ins or {}).items()}
        self._relations = {name: sql for name, (_, sql) in (stand_ins or {}).items()}

    def of_table(
        self,
        table: Table,
        only: Mapping[str, Collection[PartitionKey]] | None = None,
        own: str | None = None,
    ) -> UserSql:
        """`only` gives the days of some inputs outside which the query can use no row.

        `own` is the SQL that is read in place of the table itself.
        """
        source = table.source
        assert isinstance(source, SqlSource)

        def pruned(upstream: Table) -> str:
            if own and upstream.name == table.name:
                return own
            whole, days = self._relation(upstream), (only or {}).get(upstream.name)
            if days is None:
                return whole
            return f"(SELECT * FROM {whole} WHERE {on_days(upstream, days)})"

        return user_sql(source.text, table.file(".sql"), source.functions, self._tables, pruned)

    def of_text(self, sql: str) -> UserSql:
        with suppress(SqlError):  # Reported below, with its place.
            sql = expand_views(sql, self._tables)
        return user_sql(sql, "The query", self._project.functions, self._tables, self._relation)

    @contextmanager
    def run(self, sql: str, parameters: Parameters | None = None) -> Iterator[Rows]:
        query = self.of_text(sql)
        try:
            job = self._jobs.query("read", query.text(), parameters)
        except Rejected as error:
            raise self.explained(error, query, query.text(), parameters or {}) from None
        yield rows_of(self._connection, job)

    def explained(
        self, error: Rejected, query: UserSql, sent: str, parameters: Parameters
    ) -> TabflowError:
        """BigQuery gives one reason to bad SQL and to bad rows; a free dry run tells them apart."""
        try:
            # Functions and an INSERT make a script, whose dry run stops at the first function.
            self._jobs.dry_run(query.text() if query.functions else sent, parameters)
        except Rejected as invalid:
            return UsageError(query.placed(str(invalid)))
        except TabflowError:
            pass
        return DataError(query.placed(withheld(error, any(t.personal for t in query.reads))))

    def _relation(self, table: Table) -> str:
        if table.name not in self._relations:
            self._relations[table.name] = relation(self._connection, table)
        return self._relations[table.name]


def is_sharded(place: TableId) -> bool:
    return place.name.endswith("*")


def day_of_digits(text: str) -> PartitionKey | None:
    """As a shard's suffix or a partition's id spells it."""
    try:
        return PartitionKey.of(date.fromisoformat(text)) if re.fullmatch("[0-9]{8}", text) else None
    except ValueError:
        return None


def shards_of(
    connection: Connection, place: TableId
) -> dict[PartitionKey, tuple[TableId, Resource]]:
    return shards_in(connection.tables_in(*place[:2]), place)


def shards_in(
    listing: Mapping[str, Resource], place: TableId
) -> dict[PartitionKey, tuple[TableId, Resource]]:
    """Each day's shard as it is listed, oldest first. `events_intraday_20260101` is none."""
    shards, prefix = {}, place.name.removesuffix("*")
    for name, listed in sorted(listing.items()):
        if name.startswith(prefix) and (day := day_of_digits(name.removeprefix(prefix))):
            shards[day] = place._replace(name=name), listed
    return shards


def relation(connection: Connection, table: Table) -> str:
    """A table that does not exist yet is empty."""
    return connection.rows_elsewhere(table) or own_relation(connection, table)


def own_relation(connection: Connection, table: Table) -> str:
    place = connection.place_of(table)
    if is_sharded(place):
        return _shards_relation(connection, table, place)
    stored = connection.table(place)
    if stored is None and not table.settings.external:
        stored = _after_any_swap(connection, table, place)
    return stored_relation(table, place, stored) if stored else no_rows(table.schema)


def _after_any_swap(connection: Connection, table: Table, place: TableId) -> Resource | None:
    """Between the two renames of a migration a table is absent, but it is not empty."""
    marker = marker_id(connection.settings, table.name, Marker.SWAP)
    deadline, waits = time.monotonic() + SWAP_PATIENCE_SECONDS, Backoff.of_seconds(0.25, 2).pauses()
    while True:
        # The marker first, since it is removed only once the table is back.
        is_swapping, stored = connection.table(marker) is not None, connection.table(place)
        if stored or not is_swapping:
            return stored
        if time.monotonic() >= deadline:
            raise TransientError(
                f"{table.name} is being migrated, so it cannot be read just now. Try again. "
                "If the migration was interrupted, `tabflow run` finishes it."
            )
        time.sleep(next(waits))


def stored_relation(table: Table, place: TableId, stored: Resource) -> str:
    schema = schema_of(stored)
    if [(c.name, quote_type(c)) for c in schema] == [(c.name, quote_type(c)) for c in table.schema]:
        return place.sql
    columns = select_list(table.schema, schema, given=_derived_day(table, stored))
    return f"(SELECT {columns} FROM {place.sql})"


def _derived_day(table: Table, stored: Resource) -> dict[str, str]:
    """Another tool's table may be partitioned by time, and have no column for the day."""
    schema, partitioning = schema_of(stored), stored.get("timePartitioning")
    if not (table.partitioning and partitioning) or find_column(schema, table.partitioning.column):
        return {}
    if (field := find_column(schema, partitioning.get("field", ""))) is None:
        return {table.partitioning.column: "DATE(_PARTITIONTIME)"}
    zone = f", '{table.partitioning.zone.key}'" if field.type is ColumnType.TIMESTAMP else ""
    return {table.partitioning.column: f"DATE({quote_name(field.name)}{zone})"}


def _shards_relation(connection: Connection, table: Table, place: TableId) -> str:
    listing = connection.tables_in(*place[:2])
    shards = {day: shard for day, (shard, _) in shards_in(listing, place).items()}
    if len(shards) > MOST_NAMED_SHARDS and (
        model := _wildcard_model(connection, table, place, listing, shards[max(shards)])
    ):
        return wildcard_relation(table, place, model, list(shards))
    found = zip(shards.items(), in_parallel(connection.table, shards.values()), strict=True)
    selects = [
        _from_shards(table, shard, stored, date_literal(day))
        for (day, shard), stored in found
        if stored
    ]
    return f"({' UNION ALL '.join(selects)})" if selects else no_rows(table.schema)


def wildcard_relation(
    table: Table, place: TableId, model: Resource, days: Collection[PartitionKey]
) -> str:
    """The shards of these days, read as if each had the model's columns."""
    whole = _from_shards(table, place, model, "SAFE.PARSE_DATE('%Y%m%d', _TABLE_SUFFIX)")
    first, last = f"{min(days):%Y%m%d}", f"{max(days):%Y%m%d}"
    daily = f"_TABLE_SUFFIX BETWEEN '{first}' AND '{last}' AND LENGTH(_TABLE_SUFFIX) = 8"
    return f"({whole} WHERE {daily})"


def _from_shards(table: Table, source: TableId, stored: Resource, day: str) -> str:
    given = {table.partitioning.column: day} if table.partitioning else {}
    return f"SELECT {select_list(table.schema, schema_of(stored), given=given)} FROM {source.sql}"


def _wildcard_model(
    connection: Connection,
    table: Table,
    place: TableId,
    listing: Mapping[str, Resource],
    newest: TableId,
) -> Resource | None:
    """The table whose columns a wildcard takes: of all that match, the last to be created.

    None where a wildcard would be refused, or would lack columns that the newest shard has.
    """
    matches = {n: listed for n, listed in listing.items() if n.startswith(place.name[:-1])}
    layouts = {
        (listed.get("type"), partitioned_by(listed), str(listed.get("clustering")))
        for listed in matches.values()
    }
    last = max(matches, key=lambda name: (int(matches[name].get("creationTime", 0)), name))
    model = connection.table(place._replace(name=last))
    latest = model if last == newest.name else connection.table(newest)
    if len(layouts) > 1 or not (model and latest):
        return None
    columns = {select_list(table.schema, schema_of(stored)) for stored in (model, latest)}
    return model if len(columns) == 1 else None
