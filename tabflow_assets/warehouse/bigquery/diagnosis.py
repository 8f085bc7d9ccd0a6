"""Tries what a run would need of BigQuery, by free calls that change nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import Finding, TabflowError, TransientError, UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import find_column
from tabflow_assets.core.table import Table
from tabflow_assets.warehouse.bigquery.connection import in_parallel, records_dataset, reference
from tabflow_assets.warehouse.bigquery.definition import on_every_row, schema_of
from tabflow_assets.warehouse.bigquery.expiry import inherited_expiry
from tabflow_assets.warehouse.bigquery.external import newest_stored
from tabflow_assets.warehouse.bigquery.failures import JOB_ROLE, READ_ROLE, WRITE_ROLE, AccessDenied
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ownership import require_distinct_places
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

_TO_READ = ["bigquery.tables.getData"]
_TO_WRITE = [*_TO_READ, "bigquery.tables.update", "bigquery.tables.updateData"]


def tried(subject: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", attempt())
    except TabflowError as error:
        return Finding(subject, "error", str(error))


class Diagnosis:
    def __init__(self, project: Project, warehouse: BigQueryWarehouse) -> None:
        self._project = project
        self._warehouse = warehouse
        self._connection = warehouse.connection
        self._jobs = Jobs(warehouse.connection)

    def findings(self) -> Iterator[Finding]:
        settings = self._connection.settings
        yield (jobs := tried(f"BigQuery project {settings.job_project}", self._run_jobs))
        if jobs.level == "error":
            return
        tables = list(self._project.tables.values())
        own = [self._connection.place_of(t) for t in tables if not t.settings.external]
        for dataset in dict.fromkeys([records_dataset(settings), *(place[:2] for place in own)]):
            yield tried(f"BigQuery dataset {dataset[1]}", partial(self._write_in, *dataset))
            yield from self._default_expiry(*dataset)
        yield tried("BigQuery writer", self._be_the_writer)
        yield from in_parallel(self._table, tables)
        if settings.maximum_bytes_billed is None:
            message = "Nothing limits what a query may bill. Set bigquery.maximum_bytes_billed."
            yield Finding("BigQuery cost", "warning", message)

    def _run_jobs(self) -> str:
        try:
            self._jobs.dry_run("SELECT 1", {})
        except AccessDenied as denied:
            if JOB_ROLE in str(denied):
                raise
            raise TransientError(f"{denied} To run jobs, it needs {JOB_ROLE}.") from None
        return f"Jobs can be run in {self._connection.location} ({JOB_ROLE})."

    def _write_in(self, project: str, name: str) -> str:
        if not self._exists_here(project, name):
            self._jobs.dry_run(f"CREATE SCHEMA IF NOT EXISTS `{project}.{name}`", {})
            return f"It does not exist yet. The first run creates it ({WRITE_ROLE} on the project)."
        probe = TableId(project, name, "tabflow_doctor")
        self._jobs.dry_run(f"CREATE TABLE IF NOT EXISTS {probe.sql} (unused STRING)", {})
        return f"Tables can be created in it ({WRITE_ROLE})."

    def _default_expiry(self, project: str, name: str) -> Iterator[Finding]:
        with suppress(TabflowError):
            dataset = self._connection.dataset(project, name)
            if dataset and dataset.default_table_expiration_ms:
                message = (
                    "It has a default table expiration, so migrations and renames are refused. "
                    f"`bq update --default_table_expiration 0 {project}:{name}` lifts it."
                )
                yield Finding(f"BigQuery expiry in {name}", "warning", message)

    def _exists_here(self, project: str, name: str) -> bool:
        dataset, location = self._connection.dataset(project, name), self._connection.location
        if dataset and (dataset.location or location).lower() != location.lower():
            raise UsageError(
                f"The dataset {name} is in {dataset.location}, but jobs run in {location}, and "
                "none can span locations. Correct bigquery.location, or move the dataset."
            )
        return dataset is not None

    def _be_the_writer(self) -> str:
        require_distinct_places(self._project, self._connection)
        self._warehouse.writer.require()
        return "This state store may write to the environment."

    def _table(self, table: Table) -> Finding:
        look = self._observed if table.settings.external else self._owned
        return tried(f"BigQuery table {table.name}", partial(look, table))

    def _owned(self, table: Table) -> str:
        ownership = self._warehouse.ownership(table)
        ownership.require_ours()
        place, stored = ownership.place, ownership.stored
        if expiry := inherited_expiry(table, place, stored, self._connection.dataset):
            raise UsageError(expiry)
        if stored is None:
            return f"The first run creates {ownership.place}."
        self._require(ownership.place, _TO_WRITE, WRITE_ROLE)
        # These take more of the account where columns have policy tags, or rows have policies.
        for statement in ("SELECT * FROM", "DELETE FROM"):
            self._jobs.dry_run(f"{statement} {place.sql} WHERE {on_every_row(stored)}", {})
        return f"{place} can be written."

    def _observed(self, table: Table) -> str:
        place = self._connection.place_of(table)
        self._exists_here(place.project, place.dataset)
        if (stored := newest_stored(self._connection, place)) is None:
            raise TransientError(
                f"{place} does not exist. Check `external` in {table.file('.yaml')}."
            )
        self._require(place._replace(name=stored["tableReference"]["tableId"]), _TO_READ, READ_ROLE)
        day_column, schema = table.partitioning and table.partitioning.column, schema_of(stored)
        absent = [c.name for c in table.schema if not find_column(schema, c.name)]
        if absent := [name for name in absent if name != day_column]:
            return f"{place} can be read. It has no {', '.join(absent)}, which will be NULL."
        return f"{place} can be read."

    def _require(self, place: TableId, permissions: list[str], role: str) -> None:
        ask = self._connection.client.test_iam_permissions
        held = self._connection.call(ask, reference(place), permissions).get("permissions", [])
        if lacking := [permission for permission in permissions if permission not in held]:
            raise TransientError(
                f"The account lacks {', '.join(lacking)} on {place}. "
                f"Give it {role} on the dataset {place.dataset}."
            )
