"""Finds what is wrong in a plan, and traces each day past `due` up to what it waits for."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta

from tabflow_assets.assets.table.staleness import Plan
from tabflow_assets.core.incidents import Kind, Subject, Trouble
from tabflow_assets.core.partitions import DayKey, day_at
from tabflow_assets.core.project import Project
from tabflow_assets.core.status import DayState, Verdict
from tabflow_assets.core.table import Table
from tabflow_assets.planning.facts import Facts

# A first load, or catching up after downtime, is past `due` with nothing wrong.
_TIME_TO_CATCH_UP = timedelta(minutes=15)


class DayCauses:
    """Goes by what is stored, since the plan takes it that each retry will succeed."""

    def __init__(
        self, project: Project, facts: Facts, plan: Plan, fetches: Mapping[str, Collection[DayKey]]
    ) -> None:
        self._project = project
        self._facts = facts
        self._fetches = fetches
        # Nearly all days are current or frozen, and a tick has no time to index those.
        calm = (DayState.CURRENT, DayState.FROZEN)
        self.unsettled: dict[str, dict[DayKey, Verdict]] = {
            name: {verdict.day: verdict for verdict in verdicts if verdict.state not in calm}
            for name, verdicts in plan.verdicts.items()
        }
        self._own: dict[Subject, Trouble] = {}
        self._roots: dict[Subject, frozenset[Subject]] = {}
        self.lost: dict[Subject, str] = {}
        """Days that something past `due` waits for, and that will never come."""
        self.troubles = self._find()

    def _find(self) -> list[Trouble]:
        self._own = {trouble.subject: trouble for trouble in self._failures()}
        past_due: dict[Subject, set[Subject]] = {}
        for name, verdicts in self.unsettled.items():
            for day in self._past_due(self._project.tables[name], verdicts):
                late = Subject(name, day)
                for root in self._roots_of(late):
                    past_due.setdefault(root, set()).add(late)
        return [
            replace(trouble, past_due=frozenset(past_due.get(subject, ())))
            for subject, trouble in self._own.items()
        ]

    def _failures(self) -> Iterator[Trouble]:
        facts = self._facts
        for name, why in facts.unreachable.items():
            yield Trouble(Subject(name, None, Kind.BLOCKED), Kind.BLOCKED, why, self._blocker(name))
        for name, verdicts in self.unsettled.items():
            for day, verdict in verdicts.items():
                if verdict.state is DayState.FAILED:
                    failure = facts.failures.get(name, {}).get(day)
                    run_id = failure.run_id if failure else ""
                    yield Trouble(Subject(name, day), Kind.FAILED, verdict.reason, run_id=run_id)
        for name, failures in facts.failures.items():
            table = self._project.table_of(name)
            if table and table.name != name and table.name in self.unsettled:
                for day, last in failures.items():
                    if table.has_day(day):
                        yield Trouble(
                            Subject(name, day), Kind.FAILED, last.message, "", last.run_id
                        )

    def _blocker(self, name: str) -> str:
        """What the tables that one cause blocks have in common: their root, or the words."""
        load = self._project.tables[name].settings.load
        if load and name not in self._facts.arrivals:
            return load.path.partition("/")[0]
        return self._facts.unreachable[name]

    def _past_due(self, table: Table, verdicts: Mapping[DayKey, Verdict]) -> Iterator[date]:
        if table.settings.due is None or table.partition is None:
            return
        first_in_time = day_at(self._facts.now - table.settings.due, table.partition.zone)
        stored = self._facts.records[table.name]
        for day in verdicts:
            if day is None or day >= first_in_time:
                continue
            # Built early from some of its inputs, a day may still lack the others.
            if day not in stored or (not stored[day].complete and any(self._lacking(table, day))):
                yield day

    def _lacking(self, table: Table, day: DayKey) -> Iterator[Subject]:
        """The upstream days that it needs and that are not built."""
        for name, reading in table.inputs.items():
            upstream, stored = self._project.tables[name], self._facts.records[name]
            awaited = table.reach(day, upstream).awaited
            if reading.optional or (stored and not awaited):
                continue
            if not awaited or upstream.partition is None:
                yield from (Subject(name, any_day) for any_day in self.unsettled.get(name, ()))
            else:
                begun = upstream.partition.begun(self._facts.now)
                needed = (d for days in awaited for d in days.clipped(begun.first, begun.last))
                yield from (Subject(name, d) for d in needed if d not in stored)

    def _roots_of(self, subject: Subject) -> frozenset[Subject]:
        if subject not in self._roots:
            self._roots[subject] = frozenset(self._trace(subject))
        return self._roots[subject]

    def _trace(self, subject: Subject) -> Iterator[Subject]:
        name, day, _ = subject
        fetch = Subject(self._project.extraction_of(name) or name, day)
        for known in (Subject(name, None, Kind.BLOCKED), subject, fetch):
            if known in self._own:
                yield known
                return
        if lacking := list(self._lacking(self._project.tables[name], day)):
            for upstream in lacking:
                yield from self._roots_of(upstream)
        elif trouble := self._own_delay(subject):
            self._own[subject] = trouble
            yield subject

    def _own_delay(self, subject: Subject) -> Trouble | None:
        name, day, _ = subject
        arrival = self._facts.arrivals.get(name, {}).get(day)
        if (verdict := self.unsettled.get(name, {}).get(day)) is None:
            return None
        is_missing = verdict.state is DayState.WAITING
        if is_missing and arrival and arrival.excuse:
            self.lost[subject] = arrival.excuse
            return None
        extraction = self._project.extraction_of(name)
        if is_missing and not (extraction and day in self._fetches.get(extraction, ())):
            return Trouble(subject, Kind.LATE, verdict.reason)
        cause = "all that it needs is there, but no run has built it yet"
        return Trouble(subject, Kind.BEHIND, cause, grace=_TIME_TO_CATCH_UP)
