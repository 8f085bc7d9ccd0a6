"""Keeps a plan of the whole project, and on each tick re-plans only what can have changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, Caveats, DayState, Verdict
from tabflow_assets.core.table import SqlSource
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Survey, survey
from tabflow_assets.operations.unattended.known_facts import KnownFacts, recent_days
from tabflow_assets.planning.facts import Facts
from tabflow_assets.planning.selection import Selection

# The clock alone can change these, on a day of any age.
_UNSETTLED = (DayState.FAILED, DayState.PROVISIONAL)


@dataclass(frozen=True)
class Sighting:
    whole: Survey
    replanned: Survey
    """The part that was planned anew, which holds all the work that there is."""


class Lookout:
    def __init__(self, session: Session, request: Request) -> None:
        self._session = session
        self._project = session.project
        self._request = request
        self._known = KnownFacts(session)
        self._verdicts: dict[str, dict[DayKey, Verdict]] = {n: {} for n in self._project.tables}
        self._unsettled: dict[str, set[DayKey]] = {name: set() for name in self._project.tables}
        self._with_work: set[str] = set()
        self._caveats: Caveats = {}

    def look(self, touched: Collection[str] = ()) -> Sighting:
        """`touched` names what a run may have written since the last look."""
        facts, changed, audited = self._known.update({*touched, *self._with_work})
        facts = replace(facts, caveats=self._caveats)
        moving = self._and_downstream(changed | self._with_work)
        found = self._survey(facts, moving | audited)
        amiss = {n for n, own in found.plan.caveats.items() if own != self._caveats.get(n, {})}
        if surprises := (self._tables_with_work(found) | amiss) - moving:
            found = self._survey(facts, self._and_downstream(moving | surprises) | audited)
        self._with_work, self._caveats = self._tables_with_work(found), found.plan.caveats
        for name, verdicts in found.plan.verdicts.items():
            self._verdicts[name].update((verdict.day, verdict) for verdict in verdicts)
            self._unsettled[name] = {v.day for v in verdicts if v.state in _UNSETTLED}
        return Sighting(self._widened(found), found)

    def _survey(self, facts: Facts, whole: Collection[str]) -> Survey:
        project, days = self._project, {}
        failures: dict[str, set[DayKey]] = defaultdict(set)
        for name, failed_days in facts.failures.items():
            if behind := project.table_of(name):
                failures[behind.name].update(failed_days)
        for name, table in project.tables.items():
            recent, planned = recent_days(table, facts.now), self._verdicts[name]
            # After a long sleep, days may have begun and grown old unseen.
            reads_clock = isinstance(table.source, SqlSource) and table.source.clock_zones
            if name in whole or reads_clock or (recent and recent[0] not in planned):
                days[name] = table.day_keys(facts.now)
            else:
                failed = (day for day in failures.get(name, ()) if day in planned)
                days[name] = sorted({*recent, *failed, *self._unsettled[name]}, key=str)
        selection = Selection(days, tuple(project.datasources), tuple(project.exports))
        return survey(self._session, selection, self._request, facts)

    def _widened(self, found: Survey) -> Survey:
        days = {name: list(verdicts) for name, verdicts in self._verdicts.items()}
        verdicts = {name: list(verdicts.values()) for name, verdicts in self._verdicts.items()}
        selection = replace(found.selection, days=days)
        return replace(found, selection=selection, plan=replace(found.plan, verdicts=verdicts))

    def _tables_with_work(self, found: Survey) -> set[str]:
        behind = filter(None, map(self._project.table_of, found.work.names))
        return {*(table.name for table in behind), *found.plan.tables_to(Action.AMEND)}

    def _and_downstream(self, names: Iterable[str]) -> set[str]:
        reached = set(names)
        for table in self._project.tables.values():
            if not reached.isdisjoint(table.inputs):
                reached.add(table.name)
        return reached
