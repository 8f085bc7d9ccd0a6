"""Divides the work of a plan into runs, for the sensor and for schedules. It only reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.partitions import KeyRange, PartitionKey, hull, key_at
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.asset import Action
from tabflow_assets.engine.graph import Selection
from tabflow_assets.engine.plan import Plan, Work, make_plan, observe_and_plan, refusals, select
from tabflow_assets.engine.poller import RECENT, Poller
from tabflow_assets.engine.session import Session

FEW_PARTITIONS = 31
"""More old partitions than this are a backfill."""
CHUNK_PARTITIONS = 128
# New data waits this long for a run that would get to it anyway.
_PATIENCE = timedelta(minutes=1)
_BETWEEN_JOBS_IN_A_BACKFILL = timedelta(minutes=15)
_CRASH_LOOP = Backoff(timedelta(seconds=30), timedelta(minutes=30))
_AUTOMATIC = Request(mode=Mode.AUTOMATIC)


class Lane(StrEnum):
    """Each has its own limit in Dagster's queue, so that none can hold up another."""

    BUILD = "build"
    BACKFILL = "backfill"
    REFRESH = "refresh"


@dataclass(frozen=True)
class ActiveRun:
    """A run that is queued or under way."""

    pending: frozenset[str]
    """The assets that it has yet to finish."""
    keys: KeyRange | None = None
    lane: Lane | None = None
    """None if a person started it."""
    age: timedelta = timedelta(0)
    refreshing: bool = False
    """Whether it has reached its queued assets."""
    queued: bool = False

    @property
    def gives_way(self) -> bool:
        """Whether recent partitions go ahead in a run of their own."""
        is_long = self.keys is not None and len(self.keys) > FEW_PARTITIONS
        # A person's run may be queued behind a backfill of hours.
        is_slow = is_long or (self.queued and self.lane is None)
        return self.lane is Lane.BACKFILL or (is_slow and self.age > _PATIENCE)


@dataclass(frozen=True)
class Launch:
    """A run to start."""

    lane: Lane
    request: Request
    work: Work
    signature: str = ""
    """The same again only if the run changed nothing."""


@dataclass(frozen=True)
class Tick:
    launches: Sequence[Launch]
    plan: Plan
    """Of the whole project."""
    refused: Mapping[str, str]
    """The assets that may not be written, and why."""
    stalled: Sequence[str]
    """The first asset of each run that keeps ending with its work undone."""


class Scheduler:
    """Decides what to start on each tick of the sensor."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._poller = Poller(session, _AUTOMATIC)
        self._crash_loops = _CrashLoops()

    def tick(self, active: Sequence[ActiveRun] = (), touched: Collection[str] = ()) -> Tick:
        """Runs must be listed first: one that ended after the look would seem to have left work."""
        plan, whole = self._poller.poll(touched)
        running = {name for run in active for name in run.pending}
        refused = _refused(self.session, plan, running)
        wanted = _Division(self.session, _AUTOMATIC, plan, active, refused).launches()
        stalled = [launch.work.names[0] for launch in self._crash_loops.stalled(wanted)]
        admitted = self._crash_loops.admit(wanted, running, plan.state.now)
        return Tick(admitted, whole, refused, stalled)


def scheduled_launches(
    session: Session, schedule: Schedule, active: Sequence[ActiveRun] = ()
) -> list[Launch]:
    """Observes everything afresh, and tries failed partitions again whatever they failed on."""
    today, lookback = key_at(session.now(), session.project.zone), schedule.lookback
    first = None if lookback is None else today.shifted(-lookback.days)
    request = Request(
        session.graph.expand(schedule.run), first, mode=Mode.REPAIR, force=schedule.force
    )
    plan = observe_and_plan(session, select(session, request), request)
    if not schedule.force:
        return _Division(session, request, plan, active, _refused(session, plan)).launches()
    work = plan.work
    if plan.graph.queued.issuperset(work.names):
        return [Launch(Lane.REFRESH, request, work)] if work.names else []
    is_long = work.keys is not None and len(work.keys) > FEW_PARTITIONS
    return [Launch(Lane.BACKFILL if is_long else Lane.BUILD, request, work)]


def _refused(session: Session, plan: Plan, running: Collection[str] = ()) -> dict[str, str]:
    """What a run of this work would refuse to write, so that none is started only to fail."""
    if plan.graph.queued.union(running).issuperset(plan.work.names):
        return {}
    return refusals(session, plan.graph.upstream(plan.work.names), here=True)


class _Division:
    """Work that a run has claimed is only put off: what it misses is stale on a later tick."""

    def __init__(
        self,
        session: Session,
        request: Request,
        plan: Plan,
        active: Sequence[ActiveRun],
        refused: Collection[str],
    ) -> None:
        self._request, self._plan, self._graph, self._active = request, plan, plan.graph, active
        self._most_runs = session.project.environment.automation.max_builds
        self._state = replace(plan.state, caveats=plan.caveats)
        # One more, for assets whose zone is behind the project's.
        self._first_recent = key_at(plan.state.now - RECENT, session.project.zone).shifted(-1)
        self._pending = {name for run in active for name in run.pending}
        self._soon = {name for run in active if not run.gives_way for name in run.pending}
        self._backlog = self._pending - self._soon
        # What depends on a refused asset was written for its new definition, so it stops too.
        self._stopped = set(self._graph.downstream(refused))
        self._free: Selection = {}

    def launches(self) -> list[Launch]:
        builds = []
        if not self._graph.queued.issuperset(self._plan.work.names):
            self._free = self._unclaimed()
            free = self._replanned(self._free)
            for group in self._graph.connected_groups(free.work.names, self._most_runs):
                builds += self._builds(group, free.keys_of(group))
        return [*builds, *self._jobs(builds)]

    def _unclaimed(self) -> Selection:
        free = {}
        for name, keys in self._plan.selection.items():
            claimed = self._has_job_soon(name) if name in self._graph.queued else name in self._soon
            if claimed or name in self._stopped:
                continue
            ranges = [run.keys for run in self._active if name in run.pending and run.keys]
            taken = {key for span in ranges for key in span if key < self._first_recent}
            if own := [key for key in keys if key.last_day not in taken]:
                free[name] = own
        return free

    def _has_job_soon(self, name: str) -> bool:
        """Not where the run that holds it may go on building for hours."""
        return any(
            run.refreshing or run.lane is Lane.REFRESH or run.age <= _PATIENCE
            for run in self._active
            if name in run.pending
        )

    def _builds(self, group: list[str], keys: set[PartitionKey]) -> list[Launch]:
        """One run, unless there is a backfill: then recent partitions first, old ones in chunks."""
        old = sorted(key.first_day for key in keys if key.last_day < self._first_recent)
        backfills = [r for r in self._active if r.gives_way and not r.pending.isdisjoint(group)]
        if len(old) <= FEW_PARTITIONS and not backfills:
            return self._launch(Lane.BUILD, group)
        has_recent = len(keys) > len(old) or bool(backfills)
        launches = self._launch(Lane.BUILD, group, self._first_recent) if has_recent else []
        self._backlog.update(group if old else ())
        if old and not any(run.lane is Lane.BACKFILL for run in backfills):
            chunk = old[-CHUNK_PARTITIONS:]
            if launches or len(chunk) < len(old):
                group = [name for name in group if name not in self._graph.queued]
            lane = Lane.BACKFILL if len(old) > FEW_PARTITIONS else Lane.BUILD
            launches += self._launch(lane, group, chunk[0], chunk[-1])
        return launches

    def _launch(
        self,
        lane: Lane,
        group: list[str],
        first: PartitionKey | None = None,
        last: PartitionKey | None = None,
    ) -> list[Launch]:
        """Plans as the run will, since a partition may need earlier ones of its inputs."""
        first = first or self._request.first
        request = replace(self._request, names=tuple(group), first=first, last=last)
        selection = {
            name: [key for key in self._free[name] if key in wanted]
            for name, needed in self._graph.select(request, self._state.now).items()
            if name in self._free and (wanted := set(needed))
        }
        plan = self._replanned(selection)
        if not (names := self._worth_running(plan, set(group))):
            return []
        work = replace(plan.work, names=names)
        # Only a step can tell which partitions a fetch or a load changes, or has news of.
        is_known = not (plan.unforeseen or any(plan.assets[n].notifications for n in names))
        if is_known and (keys := hull(plan.keys_of(plan.work.names))):
            # A running month starts before the recent days that select it.
            first = max(first or keys.first, keys.first)
            last = max(first, keys.last)
        request = replace(request, names=(), first=first, last=last)
        return [Launch(lane, request, work, _signature(plan, names))]

    def _worth_running(self, plan: Plan, group: set[str]) -> list[str]:
        """Leaves out what has no partitions here and belongs elsewhere, unless this feeds it."""
        kept: dict[str, None] = {}
        for name in filter(group.__contains__, plan.work.names):
            is_elsewhere = name in self._pending and not plan.keys_of([name])
            only_follows = name in self._graph.queued or is_elsewhere
            if not (only_follows and kept.keys().isdisjoint(self._graph[name].deps)):
                kept[name] = None
        return list(kept)

    def _jobs(self, builds: Sequence[Launch]) -> Iterator[Launch]:
        """One run for the queued assets that are due as things stand, and wait for no build."""
        launched = {name for launch in builds for name in launch.work.names}
        candidates = {
            name: keys
            for name in self._plan.work.names
            if name in self._graph.queued and not (name in launched or self._has_job_soon(name))
            for keys in [self._plan.assets[name].keys_to(Action.RUN)]
        }
        soon = self._soon.union(*(b.work.names for b in builds if b.lane is Lane.BUILD))
        plan, names = self._replanned(candidates), []
        for name, own in plan.assets.items():
            for due in (partition for partition in own.unsettled if partition.is_tried):
                upstream = set(self._graph.upstream(own.asset.deps))
                age = self._state.now - (due.done_at or self._state.now)
                in_backfill = upstream & self._backlog and age < _BETWEEN_JOBS_IN_A_BACKFILL
                if due.urgent or not (upstream & soon or in_backfill):
                    names.append(name)
        if names:
            request = replace(self._request, names=(), first=None, last=None)
            yield Launch(Lane.REFRESH, request, Work(names, None), _signature(plan, names))

    def _replanned(self, selection: Selection) -> Plan:
        return make_plan(self._graph, selection, self._state, self._request)


def _signature(plan: Plan, names: Sequence[str]) -> str:
    """A digest of all that a run of these would change, whether it succeeded or failed."""
    parts = []
    for name in names:
        own, observed = plan.assets[name], plan.state.observed.get(name, {})
        parts += [name, *own.notifications]
        parts += [f"{p.key} {p.attempt} {observed.get(p.key)}" for p in own.unsettled if p.has_work]
        parts += [str(failure.at) for failure in plan.state.failures.get(name, {}).values()]
    return digest_of(parts)


@dataclass(frozen=True)
class _Tried:
    names: frozenset[str]
    times: int
    at: datetime

    def may_repeat(self, now: datetime) -> bool:
        """The first repeat comes at once, since a single kill says nothing about the work."""
        return self.times < 2 or _CRASH_LOOP.is_over(self.times - 1, self.at, now)


class _CrashLoops:
    """Slows a run that is asked for again and again because it changes nothing."""

    def __init__(self) -> None:
        self._tried: dict[str, _Tried] = {}

    def admit(
        self, launches: Sequence[Launch], running: Collection[str], now: datetime
    ) -> list[Launch]:
        asked = {launch.signature for launch in launches}
        self._tried = {
            signature: tried
            for signature, tried in self._tried.items()
            if signature in asked or not tried.names.isdisjoint(running)
        }
        admitted = []
        for launch in launches:
            tried = self._tried.get(launch.signature)
            if tried is None or tried.may_repeat(now):
                times = tried.times + 1 if tried else 1
                self._tried[launch.signature] = _Tried(frozenset(launch.work.names), times, now)
                admitted.append(launch)
        return admitted

    def stalled(self, launches: Sequence[Launch]) -> list[Launch]:
        """Those that have had two runs or more."""
        tried = ((launch, self._tried.get(launch.signature)) for launch in launches)
        return [launch for launch, before in tried if before and before.times > 1]
