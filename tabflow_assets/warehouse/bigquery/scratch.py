"""Scratch space in BigQuery: one new dataset, in which everything expires.

A shared table is read as the days that were built here, together with the base's other days.
"""

import re
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from google.api_core.exceptions import Conflict
from google.cloud import bigquery

from tabflow_assets.core.bigquery import BigQuerySettings, TableId
from tabflow_assets.core.errors import TabflowError, UsageError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import column_list, on_days
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, records_dataset
from tabflow_assets.warehouse.bigquery.failures import AccessDenied
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.queries import Queries, own_relation, relation
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse
from tabflow_assets.warehouse.interface import STORED_DAYS, Rows
from tabflow_assets.warehouse.scratch import Scratch

_LIFE = timedelta(hours=2)
"""Besides the time that one job may take."""
_NAME = re.compile(r"tabflow_diff_(\d+)_[0-9a-f]{8}")
"""Holds the second at which its tables expire."""


def scratch_settings(settings: BigQuerySettings) -> BigQuerySettings:
    """The same account and limits, with a new dataset in the project that runs the jobs."""
    ends = int(time.time() + (_LIFE + settings.job_timeout).total_seconds())
    name = f"tabflow_diff_{ends}_{uuid.uuid4().hex[:8]}"
    return settings.model_copy(
        update={"project": settings.job_project, "datasets": {}, "single_dataset": name}
    )


def _expires(dataset: str) -> int | None:
    found = _NAME.fullmatch(dataset)
    return int(found[1]) if found else None


class _ExpiringConnection(Connection):
    """Never lifts an expiry, so that a kill leaves nothing for long."""

    def create_table(self, place: TableId, resource: Resource) -> bool:
        expiry = {"expirationTime": f"{_expires(place.dataset)}000"}
        return super().create_table(place, resource | expiry)

    def patch_table(self, place: TableId, changes_to: Callable[[Resource], Resource]) -> None:
        super().patch_table(
            place, lambda s: {k: v for k, v in changes_to(s).items() if k != "expirationTime"}
        )


class BigQueryScratch(BigQueryWarehouse, Scratch):
    connection_type = _ExpiringConnection
    _is_created = False

    @cached_property
    def _shared(self) -> dict[str, Records]:
        """The base's records of each shared table, with the corrections that were made here."""
        return {}

    def share(self, table: Table) -> None:
        assert self.deferral
        self._shared[table.name] = self.deferral.records(table)

    def create(self) -> None:
        connection, settings = self.connection, self.connection.settings
        dataset = bigquery.Dataset(bigquery.DatasetReference(*records_dataset(settings)))
        dataset.location = connection.location
        life = _LIFE + settings.job_timeout
        dataset.default_table_expiration_ms = life // timedelta(milliseconds=1)
        self._is_created = True
        try:
            with suppress(Conflict):
                connection.call(connection.client.create_dataset, dataset, expect=Conflict)
        except AccessDenied as error:
            self._is_created = False
            raise UsageError(
                f"No scratch dataset can be created in {settings.project}. {error} "
                "Give the account roles/bigquery.user there, or name another project as "
                "bigquery.billing_project."
            ) from None
        with suppress(TabflowError):
            self._remove_abandoned()

    def _remove_abandoned(self) -> None:
        """The datasets that killed processes left, which their tables' expiry has emptied."""
        connection, project = self.connection, self.connection.settings.project

        def listed(**request: Any) -> list[str]:
            return [each.dataset_id for each in connection.client.list_datasets(project, **request)]

        for name in connection.call(listed):
            if (ends := _expires(name)) and ends < time.time():
                with suppress(TabflowError):
                    connection.delete_dataset(project, name, with_tables=True)

    def remove(self) -> None:
        if self._is_created:
            dataset = records_dataset(self.connection.settings)
            with suppress(TabflowError):
                self.connection.delete_dataset(*dataset, with_tables=True)

    def records(self, tables: Sequence[Table]) -> dict[str, Records]:
        built = super().records(tables).items()
        return {name: {**self._shared.get(name, {}), **own} for name, own in built}

    def update_records(self, table: Table, records: Sequence[BuildRecord]) -> None:
        built = self.ownership(table).records
        super().update_records(table, [record for record in records if record.day in built])
        if corrected := {record.day: record for record in records if record.day not in built}:
            self._shared[table.name] = {**self._shared[table.name], **corrected}

    def drop(self, name: str) -> None:
        self._shared.pop(name, None)
        super().drop(name)

    def estimate_writing(
        self, table: Table, days: Sequence[PartitionKey], source_bytes: Callable[[], int]
    ) -> tuple[int, int]:
        assert self.deferral
        assert isinstance(self.deferral.base, BigQueryWarehouse)
        return self.deferral.base.estimate_writing(self.deferral.in_base(table), days, source_bytes)

    def query_against(self, stored: Table, sql: str) -> AbstractContextManager[Rows]:
        assert self.connection.base
        rows = replace(stored, name=STORED_DAYS), relation(self.connection.base, stored)
        jobs = Jobs(self.connection)
        return Queries(self.connection, self._project, jobs, {STORED_DAYS: rows}).run(sql)

    def _rows_elsewhere(self, table: Table) -> str | None:
        if table.name not in self._shared:
            return super()._rows_elsewhere(table)
        assert self.deferral
        assert self.connection.base
        built = self.ownership(table).records
        if not (others := self._shared[table.name].keys() - built.keys()):
            return None
        theirs = relation(self.connection.base, self.deferral.in_base(table))
        if not built:
            return theirs
        selects = (
            f"SELECT {column_list(table.schema)} FROM {rows} AS _side WHERE {on_days(table, days)}"
            for rows, days in ((own_relation(self.connection, table), built), (theirs, others))
        )
        return f"({' UNION ALL '.join(selects)})"
