"""One run: what it has to do, its steps, and what came of them. Dagster calls the steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from tabflow_assets.assets.datasource.state import RefreshOutcome
from tabflow_assets.assets.table import preflight
from tabflow_assets.assets.table.staleness import plan, updated_caveats
from tabflow_assets.core.errors import Outage
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, Caveat, Caveats, Verdict
from tabflow_assets.core.table import Table
from tabflow_assets.operations.amend import amend
from tabflow_assets.operations.building.build import TableBuild
from tabflow_assets.operations.building.news import watch_external_tables
from tabflow_assets.operations.handoff.export_survey import days_to_export
from tabflow_assets.operations.notices import notices_of
from tabflow_assets.operations.outcome import Outcome, TableOutcome
from tabflow_assets.operations.refresh import RefreshStarter, skipped
from tabflow_assets.operations.report import RunReport
from tabflow_assets.operations.reporter import Reporter, Reporters
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.stored_days import select_days
from tabflow_assets.operations.survey import Survey, Work, look_around, survey
from tabflow_assets.storage.deliveries import files_to_read

if TYPE_CHECKING:
    from tabflow_assets.assets.export.writer import ExportOutcome
    from tabflow_assets.assets.extraction.fetch import ExtractionOutcome

_UNREACHED = "the run ended before it got there"


class Run:
    def __init__(
        self, session: Session, request: Request, reporter: Reporter, cleanup: ExitStack
    ) -> None:
        self.session = session
        self.request = request
        self.reporters = Reporters([reporter])
        self.selection = select_days(session, request)
        self.report = RunReport()
        self._refreshes = RefreshStarter(session, request, self.reporters, cleanup)
        self._tables_awaited: dict[str, set[str]] = {}
        self._unforeseen: frozenset[str] = frozenset()
        self._reached: set[str] = set()
        self._planned: Mapping[str, Sequence[Verdict]] = {}
        self._caveats: dict[str, Mapping[DayKey, Caveat]] | None = None

    @property
    def own_tables(self) -> list[Table]:
        """The selected tables that we write."""
        tables = (self.session.project.tables[name] for name in self.selection.days)
        return [table for table in tables if not self.session.project.is_external(table)]

    def preflight(self) -> None:
        """Raises `InvalidCall` unless the tables may be written; applies safe schema changes."""
        if tables := self.own_tables:
            preflight.prepare_to_write(self.session, tables)

    def survey(self) -> Survey:
        """Also fills the report with how things stand, which each step then overwrites."""
        found = survey(self.session, self.selection, self.request)
        self._planned, self._caveats = found.plan.verdicts, dict(found.plan.caveats)
        self._unforeseen = found.unforeseen | found.with_news
        for name, verdicts in self._planned.items():
            outcome = TableOutcome(name, error=found.facts.unreachable.get(name))
            outcome.note_idle_days(verdicts)
            outcome.warnings += notices_of(
                self.session.project.tables[name], verdicts, self.request
            )
            self.report.tables[name] = outcome
        for name, table in self.session.project.extractions.items():
            if table.name in self.selection.days:
                self.report.extractions[name] = Outcome(name)
        for name, planned in found.exports.items():
            self.report.exports[name] = replace(planned, reasons={})
        for name, decision in found.refreshes.items():
            self.report.datasources[name] = skipped(self.session, name, decision.reason)
        if (self.request.first or self.request.last) and not self._has_days():
            self.report.general_warnings.append((None, "No table has a day in that range."))
        if self.selection.days and not self.request.names:
            self.report.general_warnings += preflight.leftover_warnings(self.session)
        return found

    def read_ahead(self, work: Work) -> None:
        """Begins to decode the first lake table. On BigQuery, the engine may load its files."""
        project = self.session.project
        loaded = (n for n in work.names if n in project.tables and project.tables[n].settings.load)
        if project.environment.bigquery is None and (name := next(loaded, None)):
            due = [verdict for verdict in self._planned[name] if verdict.action is Action.BUILD]
            files = {v.day: files_to_read(project.tables[name], v.sources.files) for v in due}
            self.session.read_ahead.start(project.tables[name], files)

    def expect(self, work: Sequence[str]) -> None:
        """Says which steps this process will run, so each datasource can start when it is ready."""
        project = self.session.project
        for name in filter(project.datasources.__contains__, work):
            upstream = project.upstream_of(project.datasources[name].reads)
            self._tables_awaited[name] = {table.name for table in upstream}.intersection(work)
        self._start_ready_datasources()

    def extract(self, table_name: str, run_id: str) -> ExtractionOutcome:
        from tabflow_assets.operations.extracting.extract import extract_table

        table, name = self.session.project.tables[table_name], extraction_name(table_name)
        days = self.selection.days.get(table_name, ())
        outcome = extract_table(self.session, table, days, self.request, run_id, self.reporters)
        written = {day: landed.rows or 0 for day, landed in outcome.landed.items()}
        self.report.extractions[name] = Outcome(name, written, failed=outcome.failed)
        self._reached.add(name)
        return outcome

    def build(self, name: str, run_id: str) -> TableOutcome:
        table = self.session.project.tables[name]
        caveats = self._known_caveats() if table.inputs else {}
        build = TableBuild(self.session, table, self.request, self.reporters, run_id, caveats)
        outcome = self.report.tables[name] = build.run(self._days_in_play(name))
        if self._caveats is not None:
            self._caveats[name] = updated_caveats(self._caveats.get(name, {}), build.caveats)
        self._reached.add(name)
        for tables in self._tables_awaited.values():
            tables.discard(name)
        self._start_ready_datasources()
        return outcome

    def export(self, name: str, run_id: str) -> ExportOutcome:
        from tabflow_assets.assets.export.writer import ExportRun

        export = self.session.project.exports[name]
        days = days_to_export(export, self.selection, self.request)
        outcome = ExportRun(self.session, export, self.request, run_id, self._known_caveats()).run(
            days
        )
        self.report.exports[name] = outcome
        self._reached.add(name)
        return outcome

    def refresh(self, names: Sequence[str]) -> Iterator[RefreshOutcome]:
        self._refreshes.offer(names, self._known_caveats() if names else {})
        for outcome in self._refreshes.finish():
            self.report.datasources[outcome.name] = outcome
            self._reached.add(outcome.name)
            yield outcome

    def note_unreached(self, found: Survey) -> None:
        """A step that crashes takes others with it, which must not pass for up to date."""
        outcomes = {outcome.name: outcome for outcome in self.report.outcomes}
        for name in set(found.work.names) - self._reached:
            if name in outcomes:
                outcomes[name].waiting.update(dict.fromkeys(found.days_to_do(name), _UNREACHED))
            else:
                self.report.datasources[name] = skipped(self.session, name, _UNREACHED)

    def _known_caveats(self) -> Caveats:
        """Each step keeps them up to date. A run with no survey looks when it first needs them."""
        if self._caveats is None:
            facts = look_around(self.session, self.selection)
            stored = plan(self.session.project, self.selection, facts, Request(), foresee=False)
            self._caveats = dict(stored.caveats)
        return self._caveats

    def _days_in_play(self, name: str) -> Sequence[DayKey]:
        """A step plans again, but need not for the days that the survey has just found settled."""
        unsettled = [verdict for verdict in self._planned.get(name, ()) if not verdict.is_settled]
        # Listing only a few days could miss where such a file is now.
        must_list_all = any(verdict.has_lost_a_file for verdict in unsettled)
        if must_list_all or name in self._unforeseen or name not in self._planned:
            return self.selection.days.get(name, ())
        return [verdict.day for verdict in unsettled]

    def _has_days(self) -> bool:
        return any(days and days[0] for days in self.selection.days.values())

    def _start_ready_datasources(self) -> None:
        ready = [name for name, tables in self._tables_awaited.items() if not tables]
        # The datasources' own step tries again. Raising here would skip tables downstream.
        with suppress(Outage):
            self._refreshes.offer(ready, self._known_caveats() if ready else {})


@contextmanager
def open_run(session: Session, request: Request, reporter: Reporter | None = None) -> Iterator[Run]:
    if not (request.automatic or request.outdated or request.refresh_now):
        wanted = request.first is not None or session.warehouse.rebuilds_outdated
        request = replace(request, outdated=wanted)
    with ExitStack() as cleanup:
        yield Run(session, request, reporter or Reporter(), cleanup)


def bring_up_to_date(run: Run, execute: Callable[[Run, Work], None]) -> RunReport:
    """`execute` runs the steps of the named things. It is not called if there are none."""
    run.preflight()
    found = run.survey()
    amend(run.session, found, run.request)
    if (work := found.work).names:
        execute(run, work)
        run.note_unreached(found)
        # Adopted days can only note their inputs once those are built.
        amend(run.session, replace(found, lapsed={}), run.request)
    for watched in watch_external_tables(run.session, found.plan):
        run.report.tables[watched.name].warnings += watched.warnings
    return run.report
