"""Brings one table's days up to date, under its lock."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tabflow_assets.assets.table.staleness import plan_table
from tabflow_assets.core.errors import DataError, Outage, TabflowError, as_failure
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import Failure
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, Caveat, Caveats, Verdict
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.operations.building.news import tell_of_data, tell_of_drift, tell_of_frozen_days
from tabflow_assets.operations.locks import is_awaited, taking_turns
from tabflow_assets.operations.look import look
from tabflow_assets.operations.monitoring.sla import timed
from tabflow_assets.operations.notices import data_warnings, notices_of
from tabflow_assets.operations.outcome import TableOutcome
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session
from tabflow_assets.storage.root import FileChanged

# A file that was replaced while we read it is read again, but one that keeps changing fails.
_MOST_LOOKS = 3
_SLOW_DAYS_PER_STAGE = 32


def replan(
    session: Session, table: Table, days: Sequence[DayKey], request: Request, caveats: Caveats
) -> tuple[list[Verdict], dict[DayKey, int]]:
    """Plans from what is stored now, since another run may have done the work meanwhile."""
    facts = replace(look(session, {table.name: days}), caveats=caveats)
    if table.name in facts.unreachable:
        raise Outage(facts.unreachable[table.name])
    verdicts = plan_table(session.project, table, days, facts, request)
    if amended := [v.record for v in verdicts if v.action is Action.AMEND and v.record]:
        session.warehouse.amend(table, amended)
    return verdicts, {day: record.rows for day, record in facts.records[table.name].items()}


class TableBuild:
    def __init__(
        self,
        session: Session,
        table: Table,
        request: Request,
        reporter: Reporter,
        run_id: str,
        upstream: Caveats,
    ) -> None:
        self._session = session
        self._table = table
        self._request = request
        self._reporter = reporter
        self._run_id = run_id
        self._upstream = upstream
        self.caveats: dict[DayKey, Caveat | None] = {}
        """How each day that it has planned now stands for its readers."""
        self._outcome = TableOutcome(table.name)
        self._looks: Counter[DayKey] = Counter()

    def run(self, days: Sequence[DayKey]) -> TableOutcome:
        """Never raises for a bad day, which would stop all that follows it."""
        try:
            while days:
                with (
                    taking_turns(self._session, self._table.name),
                    timed(self._session, self._table),
                ):
                    days = self._build(days)
                    if not days:
                        tell_of_drift(self._session, self._table, self._outcome)
        except TabflowError as error:
            self._outcome.error = str(error)
        self._reporter.table_finished(self._outcome)
        return self._outcome

    def _build(self, days: Sequence[DayKey]) -> list[DayKey]:
        """Returns the days that are still to do."""
        outcome, name = self._outcome, self._table.name
        verdicts, rows = replan(self._session, self._table, days, self._request, self._upstream)
        self.caveats |= {v.day: None if v.has_step else v.caveat(name) for v in verdicts}
        outcome.note_idle_days(verdicts)
        tell_of_data(self._session, name, data_warnings(verdicts))
        tell_of_frozen_days(self._session, self._table, verdicts, outcome)
        notices = notices_of(self._table, verdicts, self._request)
        outcome.warnings += [notice for notice in notices if notice not in outcome.warnings]
        refused = [verdict for verdict in verdicts if verdict.action is Action.REFUSE]
        self._fail(refused, {verdict.day: DataError(verdict.reason) for verdict in refused})

        due = [verdict for verdict in verdicts if verdict.action is Action.BUILD]
        if due and not outcome.reasons:
            self._reporter.table_started(name, len(due))
        outcome.reasons.update({verdict.day: verdict.reason for verdict in due})
        again: list[DayKey] = []
        while due:
            batch, due = due[: self._batch_size], due[self._batch_size :]
            again += self._write_batch(batch)
            # A long backfill lets today's build go first.
            if due and is_awaited(self._session, name):
                break
        outcome.written = {day: record.rows for day, record in outcome.built.items()}
        outcome.stored_rows = sum((rows | outcome.written).values())
        return [*again, *(verdict.day for verdict in due)]

    @property
    def _batch_size(self) -> int:
        source = self._table.source
        in_bulk = source is None or (isinstance(source, SqlSource) and not source.per_day_reason)
        return self._session.warehouse.days_per_stage if in_bulk else _SLOW_DAYS_PER_STAGE

    def _write_batch(self, batch: Sequence[Verdict]) -> list[DayKey]:
        """Returns the days whose files should be looked at again."""
        errors = self._write(batch)
        changing = [day for day, error in errors.items() if isinstance(error, FileChanged)]
        self._looks.update(changing)
        again = [day for day in changing if self._looks[day] < _MOST_LOOKS]
        self._fail(batch, {day: error for day, error in errors.items() if day not in again})
        passed = (verdict.day for verdict in batch if verdict.day not in errors)
        self._session.failures.clear(self._table.name, passed)
        return again

    def _write(self, batch: Sequence[Verdict]) -> Mapping[DayKey, TabflowError]:
        from tabflow_assets.assets.table.materialization import WritePath

        path = WritePath(
            self._session, self._table, self._request, self._reporter, self._run_id, self._outcome
        )
        try:
            return path.write(batch)
        except Exception as error:
            failure = as_failure(error)
        return {v.day: failure for v in batch if v.day not in self._outcome.built}

    def _fail(self, verdicts: Sequence[Verdict], errors: Mapping[DayKey, TabflowError]) -> None:
        failures = {}
        for verdict in verdicts:
            if (error := errors.get(verdict.day)) is None:
                continue
            self.caveats[verdict.day] = verdict.failure_caveat(self._table.name)
            subject = "The table" if verdict.day is None else "The day"
            kept = (
                "keeps its last good rows"
                if verdict.record and not verdict.record.damage
                else "was not published"
            )
            message = self._outcome.failed[verdict.day] = f"{error}\n{subject} {kept}."
            outage = not isinstance(error, DataError)
            failures[verdict.day] = Failure(
                verdict.attempt, message, self._session.now(), outage, run_id=self._run_id
            )
        self._session.failures.add(self._table.name, failures)
