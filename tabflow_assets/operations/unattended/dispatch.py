"""Divides the work of a survey into runs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from tabflow_assets.assets.datasource.cadence import is_urgent
from tabflow_assets.assets.extraction.state import Extractions
from tabflow_assets.core.backoff import wait_left
from tabflow_assets.core.partitions import DayRange, day_at
from tabflow_assets.core.records import digest_of, version_of
from tabflow_assets.core.request import Request
from tabflow_assets.operations.refresh import decide_refreshes, refresh_states, tables_version
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Survey, Work, survey
from tabflow_assets.operations.unattended.claims import FEW_DAYS, ActiveRun, Claims, Lane
from tabflow_assets.operations.unattended.known_facts import RECENT
from tabflow_assets.planning.groups import connected_groups
from tabflow_assets.planning.selection import Selection, select

CHUNK_DAYS = 128
_BETWEEN_REFRESHES_IN_A_BACKFILL = timedelta(minutes=15)


@dataclass(frozen=True)
class Launch:
    lane: Lane
    request: Request
    work: Work
    signature: str = ""
    """The same again only if the run changed nothing."""


class Dispatch:
    """`stopped` names the tables that may not be written, and all that follows them."""

    def __init__(
        self,
        session: Session,
        request: Request,
        found: Survey,
        active: Sequence[ActiveRun],
        stopped: Collection[str] = (),
    ) -> None:
        self._session, self._project = session, session.project
        self._request, self._found, self._stopped = request, found, stopped
        # A day more, for tables whose zone is behind the project's.
        today = day_at(found.facts.now, self._project.zone)
        self._claims = Claims(active, today - RECENT - timedelta(days=1))
        self._free = self._unclaimed(found.selection)
        self._backlog = self._claims.pending - self._claims.soon

    def launches(self) -> list[Launch]:
        builds = []
        if set(self._found.work.names) - self._project.datasources.keys():
            free = self._survey(self._free)
            most = self._project.environment.automation.max_builds
            for group in connected_groups(self._project, free.work.names, most):
                builds += self._builds(group, free.days_of(group))
        return [*builds, *self._fetches_of_stopped_tables(), *self._refreshes(builds)]

    def _unclaimed(self, selection: Selection) -> Selection:
        claims, stopped = self._claims, self._stopped
        days = {
            n: claims.free_days(n, own) for n, own in selection.days.items() if n not in stopped
        }
        return Selection(
            {name: own for name, own in days.items() if own},
            tuple(
                name
                for name in selection.datasources
                if not (name in stopped or claims.holds_datasource(name))
            ),
            tuple(n for n in selection.exports if not (n in stopped or n in claims.soon)),
        )

    def _builds(self, group: list[str], days: set[date]) -> list[Launch]:
        """One run, unless there is a backfill: then recent days first, and old ones in chunks."""
        recent = self._claims.first_recent_day
        old = sorted(day for day in days if day < recent)
        backfills = self._claims.backfills_of(group)
        if len(old) <= FEW_DAYS and not backfills:
            return self._launch(Lane.BUILD, group)
        has_recent = len(days) > len(old) or bool(backfills)
        launches = self._launch(Lane.BUILD, group, recent) if has_recent else []
        self._backlog.update(group if old else ())
        if old and not any(run.lane is Lane.BACKFILL for run in backfills):
            chunk = old[-CHUNK_DAYS:]
            if launches or len(chunk) < len(old):
                group = [name for name in group if name not in self._project.datasources]
            lane = Lane.BACKFILL if len(old) > FEW_DAYS else Lane.BUILD
            launches += self._launch(lane, group, chunk[0], chunk[-1])
        return launches

    def _launch(
        self, lane: Lane, group: list[str], first: date | None = None, last: date | None = None
    ) -> list[Launch]:
        """Plans as the run will, since a day may need earlier days of its inputs."""
        first = first or self._request.first
        request = replace(self._request, names=tuple(group), first=first, last=last)
        needed = select(self._project, request, self._found.facts.now)
        days = {
            name: [day for day in self._free.days[name] if day in wanted]
            for name in needed.days
            if name in self._free.days and (wanted := set(needed.days[name]))
        }
        found = self._survey(replace(needed, days=days))
        names = self._worth_running(found, set(group))
        if not names:
            return []
        work = replace(found.work, names=names)
        # Only the step can tell which days a fetch or a load changes, or which it has news of.
        if work.days and not (found.unforeseen or found.with_news):
            first, last = max(first or date.min, work.days.first), work.days.last
        request = replace(request, names=(), first=first, last=last)
        return [Launch(lane, request, work, digest_of(self._standing(found, names)))]

    def _standing(self, found: Survey, names: Sequence[str]) -> Iterator[str]:
        """All that a run of these would change, whether it succeeded or failed."""
        for name in names:
            yield name
            yield from (v.attempt for v in found.plan.verdicts.get(name, ()) if v.has_step)
            yield from (str(failure.at) for failure in found.facts.failures.get(name, {}).values())
            if table := self._project.extractions.get(name):
                yield str(Extractions(self._session.state).receipts(table.name))
            if export := self._project.exports.get(name):
                yield version_of(found.facts.records[export.settings.table])
                yield str(found.exports[name].reasons)

    def _worth_running(self, found: Survey, group: set[str]) -> list[str]:
        """Leaves out what has no days here and belongs in another run, unless this changes it."""
        project = self._project
        kept: dict[str, None] = {}
        for name in filter(group.__contains__, found.work.names):
            is_idle = name in project.tables and not found.days_of([name])
            only_follows = name in project.datasources or (
                name in self._claims.pending and (is_idle or name in project.exports)
            )
            if not (only_follows and kept.keys().isdisjoint(project.reads(name))):
                kept[name] = None
        return list(kept)

    def _fetches_of_stopped_tables(self) -> Iterator[Launch]:
        """Their files still land, since a snapshot that is missed cannot be had later."""
        names = [
            name
            for name in self._found.extractions
            if self._project.extractions[name].name in self._stopped
            and name not in self._claims.pending
        ]
        if names:
            days = self._found.days_of(names)
            work = Work(names, DayRange(min(days), max(days)) if days else None)
            signature = digest_of(self._standing(self._found, names))
            yield Launch(Lane.BUILD, replace(self._request, names=()), work, signature)

    def _refreshes(self, builds: Sequence[Launch]) -> Iterator[Launch]:
        """One run for the datasources that are due as the tables stand, and wait for no build."""
        launched = {name for launch in builds for name in launch.work.names}
        names = [
            name
            for name, decision in self._found.refreshes.items()
            if decision.due and not (name in launched or self._claims.holds_datasource(name))
        ]
        if not names:
            return
        facts, project = self._found.facts, self._project
        soon = self._claims.soon.union(*(b.work.names for b in builds if b.lane is Lane.BUILD))
        history, due = refresh_states(self._session, names), {}
        decisions = decide_refreshes(
            self._session, names, facts.records, self._found.plan.caveats, self._request
        )
        for name in (name for name in names if decisions[name].due):
            datasource, state = project.datasources[name], history[name]
            upstream = {table.name for table in project.upstream_of(datasource.reads)}
            last = state.succeeded_at or facts.now
            rests = wait_left(_BETWEEN_REFRESHES_IN_A_BACKFILL, last, facts.now)
            waits = upstream & soon or (upstream & self._backlog and rests)
            tableau = project.environment.tableau
            if not waits or is_urgent(datasource, state, now=facts.now, tableau=tableau):
                due[name] = f"{name} {tables_version(datasource, facts.records)} {state}"
        if due:
            request = replace(self._request, names=(), first=None, last=None)
            yield Launch(Lane.REFRESH, request, Work(list(due), None), digest_of(due.values()))

    def _survey(self, selection: Selection) -> Survey:
        facts = replace(self._found.facts, caveats=self._found.plan.caveats)
        return survey(self._session, selection, self._request, facts)
