"""Connects Tableau's refresh queue to the warehouse."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, cast

from tabflow_assets.assets.datasource.cadence import RefreshDecision, decide_refresh, is_urgent
from tabflow_assets.assets.datasource.state import RefreshHistory, RefreshOutcome, RefreshState
from tabflow_assets.core.records import Records, digest_of, version_of
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveats
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.consequences import disagreement
from tabflow_assets.sql.expressions import on_every_day
from tabflow_assets.sql.quoting import quote_name

if TYPE_CHECKING:
    from tabflow_assets.assets.datasource.queue import RefreshQueue

_NO_TABLEAU = "this environment has `bigquery` but no `tableau`"


def tables_version(datasource: Datasource, records: Mapping[str, Records]) -> str | None:
    """Changes whenever the rows of a table that it reads do. None while one was never built."""
    if not all(records[name] for name in datasource.reads):
        return None
    versions = [f"{name}:{version_of(records[name])}" for name in sorted(datasource.reads)]
    return digest_of(versions) if versions else ""


def refresh_states(session: Session, names: Collection[str]) -> dict[str, RefreshState]:
    environment = session.project.environment
    if environment.skips_tableau or not names:
        return dict.fromkeys(names, RefreshState())
    return RefreshHistory.of(session.project, session.state).states(names)


def decide_refreshes(
    session: Session,
    names: Sequence[str],
    records: Mapping[str, Records],
    caveats: Caveats,
    request: Request,
) -> dict[str, RefreshDecision]:
    project, environment = session.project, session.project.environment
    if environment.skips_tableau:
        return dict.fromkeys(names, RefreshDecision(due=False, reason=_NO_TABLEAU))
    states = refresh_states(session, names)
    decisions = {
        name: RefreshDecision(due=True, reason="it was asked for")
        if request.refresh_now and request.names_day(name, None)
        else decide_refresh(
            project.datasources[name],
            RefreshState() if request.forces(name) else states[name],
            tables_version(project.datasources[name], records),
            now=session.now(),
            zone=project.zone,
            tableau=environment.tableau,
            automatic=request.automatic,
        )
        for name in names
    }
    for name in (name for name in names if decisions[name].due):
        datasource = project.datasources[name]
        insists = request.refresh_now or request.forces(name)
        if insists or is_urgent(
            datasource, states[name], now=session.now(), tableau=environment.tableau
        ):
            continue
        if how := disagreement(project, datasource, caveats):
            decisions[name] = RefreshDecision(False, f"its tables disagree: {how}", held=True)
    return decisions


def skipped(session: Session, name: str, reason: str) -> RefreshOutcome:
    environment = session.project.environment
    return RefreshOutcome(
        name=name,
        status="skipped",
        simulated=environment.simulates_tableau,
        message=reason,
        warnings=(f"{name} was skipped: {reason}.",) if environment.skips_tableau else (),
    )


class WarehouseTables:
    """What the queue asks about the tables behind a datasource."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def records(self, datasources: Sequence[Datasource]) -> Mapping[str, Records]:
        names = sorted({name for datasource in datasources for name in datasource.reads})
        tables = [self._session.project.tables[name] for name in names]
        return self._session.warehouse.records(tables) if tables else {}

    def version(self, datasource: Datasource) -> str | None:
        return tables_version(datasource, self.records([datasource]))

    def measure(self, datasource: Datasource) -> tuple[int, object]:
        assert datasource.settings.verify is not None
        table = self._session.project.tables[datasource.reads[0]]
        column = f"t.{quote_name(datasource.settings.verify.column)}"
        measures = f"COUNT({column}) AS n, MAX({column}) AS latest"
        sql = f"SELECT {measures} FROM {table.name} AS t WHERE {on_every_day(table)}"
        with self._session.warehouse.query(sql) as rows:
            (row,) = rows.as_dicts()
        return cast(int, row["n"]), row["latest"]


class RefreshStarter:
    """Starts datasources as they become ready, and follows them in the background."""

    def __init__(
        self, session: Session, request: Request, reporter: Reporter, cleanup: ExitStack
    ) -> None:
        self._session = session
        self._request = request
        self._reporter = reporter
        self._cleanup = cleanup
        self._tables = WarehouseTables(session)
        self._offered: set[str] = set()
        self._skipped: list[RefreshOutcome] = []

    def offer(self, names: Sequence[str], caveats: Caveats) -> None:
        """Starts those that are due. Each is considered once."""
        session, request = self._session, self._request
        new = [session.project.datasources[name] for name in names if name not in self._offered]
        records = self._tables.records(new)
        decisions = decide_refreshes(session, [d.name for d in new], records, caveats, request)
        self._offered.update(names)
        self._skipped += [skipped(session, n, d.reason) for n, d in decisions.items() if not d.due]
        due = [datasource for datasource in new if decisions[datasource.name].due]
        for insist in (True, False):
            group = [d for d in due if (request.refresh_now or request.forces(d.name)) is insist]
            if group:
                self._queue.submit(group, only_if_due=not insist)

    def finish(self) -> Iterator[RefreshOutcome]:
        yield from self._skipped
        for outcome in self._queue.finish() if "_queue" in vars(self) else ():
            self._reporter.refresh_finished(outcome)
            yield outcome

    @cached_property
    def _queue(self) -> RefreshQueue:
        from tabflow_assets.assets.datasource.queue import open_queue

        session = self._session
        queue = open_queue(
            session.project, session.state, self._tables, self._reporter.refresh_event
        )
        return self._cleanup.enter_context(queue)
