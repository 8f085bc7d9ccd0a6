"""What a survey shows to be wrong, and what it shows to be well. Alerts and `status` share it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from tabflow_assets.assets.datasource.cadence import overdue_by
from tabflow_assets.core.incidents import Kind, Subject, Trouble
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.status import Action, DayState
from tabflow_assets.operations.refresh import refresh_states
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Survey
from tabflow_assets.planning.consequences import Consequences, consequences_of, followers_of
from tabflow_assets.planning.incident_causes import DayCauses


class Troubles:
    """It asks neither the warehouse nor storage. `whole` says that the survey left nothing out."""

    def __init__(self, session: Session, found: Survey, *, whole: bool) -> None:
        self._project = session.project
        self._found = found
        self._whole = whole
        self.days = DayCauses(self._project, found.facts, found.plan, found.extractions)
        self.refreshes = refresh_states(session, found.selection.datasources)
        self.all = [*self.days.troubles, *self._of_exports(), *self._of_datasources()]

    def consequences(self, troubles: Sequence[Trouble]) -> Consequences:
        """Of one group of troubles."""
        project, found = self._project, self._found
        names = {trouble.subject.name for trouble in troubles}
        if troubles[0].kind not in (Kind.FAILED, Kind.LATE):
            return Consequences(followers_of(project, names), [])
        (name,) = names
        return consequences_of(project, name, found.plan, found.refreshes)

    def is_well(self, subject: Subject) -> bool:
        """For a subject that has no trouble now. It may yet be unknown, or being tried again."""
        name, day, aspect = subject
        project, selection = self._project, self._found.selection
        if aspect in (Kind.INVALID, Kind.STOPPED):
            return False
        if name not in self._names:
            return True
        if aspect is Kind.BLOCKED:
            return self._whole or name in self._found.exports or bool(selection.days.get(name))
        if aspect is not None:
            return self._covers(name) and name not in self._with_work
        if name in project.datasources:
            return name in self.refreshes and not self._is_too_old(name)
        if name not in project.tables and (table := project.table_of(name)):
            failed = day in self._found.facts.failures.get(name, {}) and table.has_day(day)
            return table.name in selection.days and not failed
        return self._is_day_well(subject)

    def _covers(self, name: str) -> bool:
        """Whether all of it was looked at."""
        project, selection = self._project, self._found.selection
        table = project.table_of(name)
        if table is None or (name in project.exports and name not in selection.exports):
            return name in selection.datasources
        days = table.day_keys(self._found.facts.now)
        return self._whole or len(selection.days.get(table.name, ())) == len(days)

    def _is_day_well(self, subject: Subject) -> bool:
        name, day, _ = subject
        if not self._project.tables[name].has_day(day):
            return True
        looked_at = self._whole or day in self._found.selection.days.get(name, ())
        if not looked_at or name in self._found.facts.unreachable or name in self._catching_up:
            return False
        verdict = self.days.unsettled[name].get(day)
        if verdict is None:
            return True
        # Only a look at every table can tell that nothing past `due` waits for it any more.
        return (
            self._whole if verdict.state is DayState.WAITING else verdict.action is not Action.BUILD
        )

    @cached_property
    def _names(self) -> set[str]:
        return set(self._project.names)

    @cached_property
    def _with_work(self) -> set[str]:
        return set(self._found.work.names)

    @cached_property
    def _catching_up(self) -> set[str]:
        """Tables whose incidents go on until the late days that they held up are built too."""
        behind = {t.subject.name for t in self.all if t.kind is Kind.BEHIND}
        return {table.name for table in self._project.upstream_of(behind)}

    def _is_too_old(self, name: str) -> bool:
        """Outside its `hours` that is no new trouble, but neither does it end one."""
        limit = self._project.datasources[name].settings.fresh_within
        last = self.refreshes[name].succeeded_at
        return bool(limit and last and self._found.facts.now - last > limit)

    def _of_exports(self) -> Iterator[Trouble]:
        for name, outcome in self._found.exports.items():
            if outcome.error:
                yield Trouble(Subject(name, None, Kind.BLOCKED), Kind.BLOCKED, outcome.error)

    def _of_datasources(self) -> Iterator[Trouble]:
        now = self._found.facts.now
        for name, state in self.refreshes.items():
            datasource = self._project.datasources[name]
            limit = datasource.settings.fresh_within
            if state.failed_runs:
                note = " (simulated)" if state.simulated else ""
                yield Trouble(Subject(name), Kind.FAILED, f"not refreshed{note}: {state.failure}")
            elif limit and (
                over := overdue_by(datasource, state, now=now, zone=self._project.zone)
            ):
                cause = (
                    f"its last {'simulated ' if state.simulated else ''}refresh was "
                    f"{format_duration(limit + over)} ago, and fresh_within is "
                    f"{format_duration(limit)}"
                )
                yield Trouble(Subject(name), Kind.OVERDUE, cause)
