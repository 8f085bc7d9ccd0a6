"""Connects the refresh queue to a run and to the warehouse."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from typing import cast

from tabflow_assets.assets.datasource.asset import accepts_loss, refresh_result
from tabflow_assets.assets.datasource.cadence import tables_version
from tabflow_assets.assets.datasource.incremental import verified_tables
from tabflow_assets.assets.datasource.outcomes import notify_of_expiry
from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.state import RefreshEvent
from tabflow_assets.assets.datasource.tableau.client import Totals
from tabflow_assets.core.partitions import PARTITION_TYPES, WHOLE
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.engine.results import AssetResult, Notice, PartitionResult, Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.sql.expressions import on_every_day
from tabflow_assets.sql.quoting import quote_name, quote_text


class WarehouseTables:
    """What the queue asks about the tables behind a datasource."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def version(self, datasource: Datasource) -> str | None:
        records = {name: self._session.catalog.records(name) for name in datasource.reads}
        return tables_version(datasource, records)

    def records(self, datasource: Datasource) -> Mapping[str, Records]:
        read = (*datasource.reads, *verified_tables(self._session.project, datasource))
        return {name: self._session.catalog.records(name) for name in dict.fromkeys(read)}

    def measure(self, datasource: Datasource, since: date | None = None) -> Totals:
        key, _ = self._key(datasource)
        kept = f"({key} IS NULL OR CAST({key} AS DATE) >= DATE '{since}')" if since else "TRUE"
        (totals,) = self._totals(datasource, kept)
        return totals

    def measure_days(self, datasource: Datasource, after: object) -> Sequence[Totals]:
        key, kind = self._key(datasource)
        kept = "TRUE" if after is None else f"{key} > CAST({quote_text(str(after))} AS {kind})"
        by_day = f" GROUP BY CAST({key} AS DATE) ORDER BY latest" if kind in PARTITION_TYPES else ""
        return self._totals(datasource, kept + by_day)

    def _key(self, datasource: Datasource) -> tuple[str, ColumnType]:
        assert datasource.settings.verify is not None
        table = self._session.project.tables[datasource.reads[0]]
        column = table.column(datasource.settings.verify.column)
        return f"t.{quote_name(column.name)}", column.type

    def _totals(self, datasource: Datasource, clauses: str) -> list[Totals]:
        assert datasource.settings.verify is not None
        table = self._session.project.tables[datasource.reads[0]]
        (key, _), sums = self._key(datasource), datasource.settings.verify.sums
        measures = [f"COUNT({key}) AS n, MAX({key}) AS latest, MIN({key}) AS earliest"]
        for number, column in enumerate(map(table.column, sums.values())):
            value = f"t.{quote_name(column.name)}"
            # A sum of whole numbers, such as ids, may not fit an INT64.
            wide = f"CAST({value} AS NUMERIC)" if column.type is ColumnType.INT64 else value
            measures.append(f"SUM({wide}) AS sum{number}")
        sql = f"SELECT {', '.join(measures)} FROM {table.name} AS t"
        with self._session.warehouse.query(
            f"{sql} WHERE {on_every_day(table)} AND {clauses}"
        ) as rows:
            return [
                Totals(
                    cast(int, row["n"]),
                    row["latest"],
                    {caption: row[f"sum{number}"] for number, caption in enumerate(sums)},
                    row["earliest"],
                )
                for row in rows.as_dicts()
            ]


class RefreshJobs:
    """Starts datasources as they are submitted, and follows them in the background."""

    def __init__(self, session: Session, request: Request, reporter: Reporter) -> None:
        def info(event: RefreshEvent) -> None:
            reporter.job_event(event.name, event.message, is_warning=event.level == "warning")

        self._session, self._project, self._request = session, session.project, request
        self._told_of_expiry = False
        self._open = ExitStack()
        queue = open_queue(session.project, session.state, WarehouseTables(session), info)
        self._queue = self._open.enter_context(queue)

    def submit(self, names: Sequence[str]) -> None:
        request = self._request
        accepted = [name for name in names if accepts_loss(request, name)]
        asked = [name for name in names if request.mode is Mode.REFRESH or request.forces(name)]
        # One that is submitted twice counts the first time.
        for group in (accepted, asked, names):
            self._queue.submit(
                [self._project.datasources[name] for name in group],
                only_if_due=group is names,
                accept_loss=group is accepted,
            )

    def finish(self) -> Iterator[AssetResult]:
        for done in self._queue.finish():
            result = refresh_result(self._project.datasources[done.name], done)
            if not self._told_of_expiry and (expiry := self._queue.expiry_notice()):
                self._told_of_expiry = True
                result.warn([Notice(WHOLE, notify_of_expiry(self._session, expiry))])
            result.warn(Notice(WHOLE, warning) for warning in done.warnings)
            if done.status == "refreshed":
                metadata = {**done.facts, "attempts": done.attempts, "simulated": done.simulated}
                result.done[WHOLE] = PartitionResult(WHOLE, metadata=metadata)
            yield result

    def close(self) -> None:
        self._open.close()
