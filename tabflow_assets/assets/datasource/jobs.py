"""Connects the refresh queue to a run and to the warehouse."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import cast

from tabflow_assets.assets.datasource.asset import refresh_result
from tabflow_assets.assets.datasource.cadence import tables_version
from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.state import RefreshEvent
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.engine.results import AssetResult, Notice, PartitionResult, Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.sql.expressions import on_every_day
from tabflow_assets.sql.quoting import quote_name


class WarehouseTables:
    """What the queue asks about the tables behind a datasource."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def version(self, datasource: Datasource) -> str | None:
        records = {name: self._session.catalog.records(name) for name in datasource.reads}
        return tables_version(datasource, records)

    def measure(self, datasource: Datasource) -> tuple[int, object]:
        assert datasource.settings.verify is not None
        table = self._session.project.tables[datasource.reads[0]]
        column = f"t.{quote_name(datasource.settings.verify.column)}"
        measures = f"COUNT({column}) AS n, MAX({column}) AS latest"
        sql = f"SELECT {measures} FROM {table.name} AS t WHERE {on_every_day(table)}"
        with self._session.warehouse.query(sql) as rows:
            (row,) = rows.as_dicts()
        return cast(int, row["n"]), row["latest"]


class RefreshJobs:
    """Starts datasources as they are submitted, and follows them in the background."""

    def __init__(self, session: Session, request: Request, reporter: Reporter) -> None:
        def info(event: RefreshEvent) -> None:
            reporter.job_event(event.name, event.message, is_warning=event.level == "warning")

        self._project, self._request = session.project, request
        self._open = ExitStack()
        queue = open_queue(session.project, session.state, WarehouseTables(session), info)
        self._queue = self._open.enter_context(queue)

    def submit(self, names: Sequence[str]) -> None:
        asked = self._request.mode is Mode.REFRESH
        for insist in (True, False):
            if group := [n for n in names if (asked or self._request.forces(n)) is insist]:
                datasources = [self._project.datasources[name] for name in group]
                self._queue.submit(datasources, only_if_due=not insist)

    def finish(self) -> Iterator[AssetResult]:
        for done in self._queue.finish():
            result = refresh_result(
                done.name, done.status, done.attempts, done.simulated, done.message
            )
            result.warn(Notice(WHOLE, warning) for warning in done.warnings)
            if done.status == "refreshed":
                metadata = {**done.facts, "attempts": done.attempts, "simulated": done.simulated}
                result.done[WHOLE] = PartitionResult(WHOLE, metadata=metadata)
            yield result

    def close(self) -> None:
        self._open.close()
