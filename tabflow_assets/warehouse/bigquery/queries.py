"""Runs queries that name the project's tables, and explains their failures."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tabflow_assets.core.errors import DataError, TabflowError, UsageError, suggestion
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.sql.expressions import on_days
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.script import SqlError, split_script
from tabflow_assets.sql.table_names import referenced_tables, replace_table_names
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.failures import Rejected
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.relations import relation
from tabflow_assets.warehouse.bigquery.results import rows_of
from tabflow_assets.warehouse.interface import Parameters, Rows

_POSITION = re.compile(r"\s+at \[(\d+):\d+\]")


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
        self, table: Table, only: Mapping[str, Collection[PartitionKey]] | None = None
    ) -> UserSql:
        """`only` gives the days of some inputs outside which the query can use no row."""
        source = table.source
        assert isinstance(source, SqlSource)

        def pruned(upstream: Table) -> str:
            whole, days = self._relation(upstream), (only or {}).get(upstream.name)
            if days is None:
                return whole
            return f"(SELECT * FROM {whole} WHERE {on_days(upstream, days)})"

        return user_sql(source.text, table.file(".sql"), source.functions, self._tables, pruned)

    @contextmanager
    def run(self, sql: str, parameters: Parameters | None = None) -> Iterator[Rows]:
        query = user_sql(sql, "The query", self._project.functions, self._tables, self._relation)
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
