"""Keeps a plan of the whole project, and on each tick plans again only what can have changed."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from tabflow_assets.core.backoff import wait_left
from tabflow_assets.core.environment import Environment
from tabflow_assets.core.partitions import PartitionKey, in_order
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveats, State
from tabflow_assets.engine.asset import PartitionPlan
from tabflow_assets.engine.graph import AssetGraph, Selection
from tabflow_assets.engine.plan import (
    AssetPlan,
    ObservedState,
    Plan,
    make_plan,
    observe_keys,
    read_records,
)
from tabflow_assets.engine.session import Session

RECENT = timedelta(days=2)
"""How far back the partitions go that are observed on every tick."""
PARTITIONS_PER_TICK = 2000
"""How many older ones each of the two round robins takes on a tick."""
# An asset costs a request or a query of its own, however few partitions it has.
_LEAST_PER_ASSET = 50
# The clock alone can change these, on a partition of any age.
_RESTLESS = (State.FAILED, State.PROVISIONAL)
_LISTINGS_TO_A_WHOLE_ONE = 12


class RoundRobin:
    """Gives each asset its turn at being observed whole, a fixed amount of them on each tick."""

    def __init__(self, graph: AssetGraph, names: Iterable[str]) -> None:
        self._graph = graph
        self._names = deque(names)

    def next_turns(self, now: datetime) -> list[str]:
        turns: list[str] = []
        partitions = 0
        while len(turns) < len(self._names) and partitions < PARTITIONS_PER_TICK:
            turns.append(self._names[0])
            self._names.rotate(-1)
            partitions += max(len(self._graph[turns[-1]].partitioning.keys(now)), _LEAST_PER_ASSET)
        return turns


class ListingPace:
    """Spaces the looks at assets in buckets, which charge for each listing."""

    def __init__(self, graph: AssetGraph, environment: Environment) -> None:
        self._graph = graph
        self._wait = environment.automation.between_listings
        self._paced = {n for n in graph if any(map(environment.is_in_bucket, graph[n].lists))}
        self._last: dict[tuple[str, bool], datetime] = {}

    def is_due(self, name: str, now: datetime, *, whole: bool) -> bool:
        if name not in self._paced or (last := self._last.get((name, whole))) is None:
            return True
        is_urgent = self._graph[name].awaits_files and not whole
        return not wait_left(self._wait * (1 if is_urgent else _LISTINGS_TO_A_WHOLE_ONE), last, now)

    def note(self, name: str, now: datetime, *, whole: bool) -> None:
        self._last[name, whole] = self._last[name, False] = now


class Poller:
    """It only reads. Losing it costs one full look at the project, and nothing else."""

    def __init__(self, session: Session, request: Request) -> None:
        session.warehouse.is_unattended = True
        session.keep_stored_partitions(session.graph)
        self._session, self._request = session, request
        graph = self._graph = session.graph
        self._round_robins = [
            RoundRobin(graph, (name for name in graph if graph[name].is_polled is polled))
            for polled in (True, False)
        ]
        self._pace = ListingPace(graph, session.project.environment)
        self._records: dict[str, Records] = {}
        self._observed: dict[str, dict[PartitionKey, Any]] = {}
        self._errors: dict[str, str] = {}
        self._unobservable: dict[str, str] = {}
        self._plans: dict[str, dict[PartitionKey, PartitionPlan]] = {name: {} for name in graph}
        self._unsettled: dict[str, dict[PartitionKey, PartitionPlan]] = {name: {} for name in graph}
        self._caveats: Caveats = {}
        self._with_work: set[str] = set()

    def poll(self, touched: Collection[str] = ()) -> tuple[Plan, Plan]:
        """The part that was planned anew, which holds all the work, and the whole plan.

        `touched` names what a run may have written since the last poll.
        """
        graph, now = self._graph, self._session.now()
        if deferral := self._session.warehouse.deferral:
            deferral.reconsider(now)
        turns = {name for robin in self._round_robins for name in robin.next_turns(now)}
        unknown = graph.keys() - self._records.keys()
        state, changed = self._observe(now, {*touched, *unknown}, {*self._with_work, *turns})
        moving = set(graph.downstream(changed | self._with_work))
        plan = self._plan(state, moving | turns)
        amiss = {name for name, own in plan.caveats.items() if own != self._caveats.get(name, {})}
        if surprises := {*plan.work.names, *amiss} - moving - graph.queued:
            plan = self._plan(state, {*graph.downstream(moving | surprises), *turns})
        self._with_work, self._caveats = set(plan.work.names), plan.caveats
        return plan, replace(plan, assets={n: self._merged(own) for n, own in plan.assets.items()})

    def _observe(
        self, now: datetime, written: set[str], turns: set[str]
    ) -> tuple[ObservedState, set[str]]:
        """Observes both sets whole and the rest lately. Also returns the assets that changed."""
        session, graph, changed = self._session, self._graph, set()
        names = graph.in_order(written | turns | self._unobservable.keys())
        found, unobservable = read_records(session, names)
        changed.update(unobservable.keys() ^ self._unobservable.keys())
        self._unobservable = unobservable
        for name, records in found.items():
            if records != self._records.get(name):
                self._records[name] = records
                changed.add(name)
        # An older listing would seem to lack the files that newer records name.
        outdated = written | changed | self._errors.keys()
        selection: dict[str, list[PartitionKey]] = {}
        for name in graph:
            whole = name in outdated or (name in turns and self._pace.is_due(name, now, whole=True))
            keys = self._keys(name, now, whole=whole)
            has_new_key = bool(keys) and keys[-1] not in self._plans[name]
            is_due = whole or has_new_key or self._pace.is_due(name, now, whole=False)
            if is_due and name not in unobservable:
                selection[name] = keys
                self._pace.note(name, now, whole=whole)
        observed, self._errors = observe_keys(session, selection, self._records)
        changed.update(name for name in self._errors if self._observed.pop(name, None))
        for name, by_key in observed.items():
            known = self._observed.setdefault(name, {})
            if any(known.get(key) != seen for key, seen in by_key.items()):
                known.update(by_key)
                changed.add(name)
        failures, notified = session.failures.all(), session.notifications.subjects(graph)
        state = ObservedState(
            now,
            dict(self._records),
            self._observed,
            failures,
            self._errors | unobservable,
            self._caveats,
            notified,
            unobservable,
        )
        return state, changed

    def _keys(self, name: str, now: datetime, *, whole: bool) -> list[PartitionKey]:
        partitioning = self._graph[name].partitioning
        recent = list(partitioning.since(now - RECENT, now))
        # After a long sleep, partitions may have begun and grown old unseen.
        if whole or (recent and recent[0] not in self._plans[name]):
            return list(partitioning.keys(now))
        return recent

    def _plan(self, state: ObservedState, whole: Collection[str]) -> Plan:
        selection: Selection = {
            name: self._keys_to_plan(name, state, whole=name in whole or asset.follows_clock)
            for name, asset in self._graph.items()
        }
        return make_plan(self._graph, selection, state, self._request)

    def _keys_to_plan(self, name: str, state: ObservedState, *, whole: bool) -> list[PartitionKey]:
        keys = self._keys(name, state.now, whole=whole)
        restless = [key for key, plan in self._unsettled[name].items() if plan.state in _RESTLESS]
        known = self._plans[name]
        failed = [known[key].key for key in state.failures.get(name, ()) if key in known]
        return in_order([*keys, *restless, *failed]) if restless or failed else keys

    def _merged(self, own: AssetPlan) -> AssetPlan:
        """Keeps the new plans of its partitions, and returns them with the earlier ones."""
        name = own.asset.name
        new: Mapping[PartitionKey, PartitionPlan] = {plan.key: plan for plan in own.partitions}
        self._plans[name].update(new)
        kept = {key: plan for key, plan in self._unsettled[name].items() if key not in new}
        unsettled = self._unsettled[name] = kept | {plan.key: plan for plan in own.unsettled}
        partitions = list(self._plans[name].values())
        return replace(own, partitions=partitions, unsettled=list(unsettled.values()))
