"""Runs queries that name the project's tables, and explains their failures."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date

from tabflow_assets.model.errors import DataError, InvalidCall, TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.model.table import SqlSource, Table
from tabflow_assets.sql.expressions import on_days
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.failures import Rejected
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.relations import relation
from tabflow_assets.warehouse.bigquery.results import rows_of
from tabflow_assets.warehouse.bigquery.statements import UserSql, user_sql
from tabflow_assets.warehouse.interface import Parameters, Rows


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

    def of_table(self, table: Table, only: Mapping[str, Collection[date]] | None = None) -> UserSql:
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
            return InvalidCall(query.placed(str(invalid)))
        except TabflowError:
            pass
        return DataError(query.placed(withheld(error, any(t.personal for t in query.reads))))

    def _relation(self, table: Table) -> str:
        if table.name not in self._relations:
            self._relations[table.name] = relation(self._connection, table)
        return self._relations[table.name]
