"""Observes a selection and plans it. Runs, `status`, `why`, alerts and the sensor all use this."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from tabflow_assets.core.errors import TransientError, Unobservable
from tabflow_assets.core.partitions import KeyRange, PartitionKey, hull
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveat, Caveats
from tabflow_assets.engine.asset import Action, AnyAsset, PartitionPlan, PlanContext
from tabflow_assets.engine.graph import AssetGraph, Selection
from tabflow_assets.engine.results import Notice
from tabflow_assets.engine.session import Session


@dataclass(frozen=True)
class ObservedState:
    """All that planning is told about the world. Each mapping is by the asset's name."""

    now: datetime
    records: Mapping[str, Records] = field(default_factory=dict)
    observed: Mapping[str, Mapping[PartitionKey, Any]] = field(default_factory=dict)
    failures: Mapping[str, Mapping[PartitionKey, Failure]] = field(default_factory=dict)
    errors: Mapping[str, str] = field(default_factory=dict)
    """Why an asset could not be observed."""
    caveats: Caveats = field(default_factory=dict)
    """Of partitions that are read, but not planned now."""
    notified: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The subjects of the notifications that were given already."""
    unobservable: Collection[str] = ()
    """Those with an error whose records could not be read either."""


@dataclass(frozen=True)
class AssetPlan:
    asset: AnyAsset
    partitions: Sequence[PartitionPlan]
    unsettled: Sequence[PartitionPlan]
    """Nearly all partitions are current or frozen, so most readers of a plan need only these."""
    notifications: Mapping[str, Notice]
    """Those that have yet to be given, by subject."""

    def keys_to(self, *actions: Action) -> list[PartitionKey]:
        return [plan.key for plan in self.unsettled if plan.action in actions]

    @property
    def keys_with_work(self) -> list[PartitionKey]:
        return [plan.key for plan in self.unsettled if plan.has_work]


@dataclass(frozen=True)
class Work:
    names: list[str]
    """The assets that have a step to run, each after its dependencies."""
    keys: KeyRange | None
    """From the first partition to be worked on to the last."""


@dataclass(frozen=True)
class Plan:
    graph: AssetGraph
    state: ObservedState
    assets: Mapping[str, AssetPlan]
    records: Mapping[str, Records]
    """What will be stored if all goes well."""
    caveats: Caveats
    """What will still be amiss then."""

    @property
    def selection(self) -> Selection:
        return {name: [p.key for p in own.partitions] for name, own in self.assets.items()}

    @cached_property
    def unforeseen(self) -> frozenset[str]:
        """The assets that may have work once others have run, which only their steps can tell."""
        unsure = (n for n, own in self.assets.items() if any(p.unforeseen for p in own.unsettled))
        reached = self.assets.keys() & self.graph.downstream(unsure)
        return frozenset(name for name in reached if not self.graph[name].is_broken)

    @cached_property
    def work(self) -> Work:
        names = [
            name
            for name, own in self.assets.items()
            if name in self.unforeseen or own.notifications or own.keys_with_work
        ]
        # An unpartitioned asset can feed partitioned ones, whose steps need a range.
        lasts = (plan.key for name in names for plan in self.assets[name].partitions[-1:])
        return Work(names, hull(self.keys_of(names)) or hull(lasts))

    def keys_of(self, names: Iterable[str]) -> set[PartitionKey]:
        """The partitions on which any of these has work, other than `WHOLE`."""
        return {key for name in names for key in self.assets[name].keys_with_work if key}


def select(session: Session, request: Request) -> Selection:
    """The request's selection, with the stored partitions that lie beyond a default range."""
    selection = session.graph.select(request, session.now())
    if session.keep_stored_partitions(selection):
        return session.graph.select(request, session.now())
    return selection


def observe(session: Session, selection: Selection) -> ObservedState:
    """Reads what these and their dependencies hold. One that cannot be read stops no other."""
    graph, now = session.graph, session.now()
    names = graph.in_order(
        [*selection, *(dep for name in selection for dep in graph[name].compares)]
    )
    records, unobservable = read_records(session, names)
    seen = {name: keys for name, keys in selection.items() if name not in unobservable}
    observed, errors = observe_keys(session, seen, records)
    errors |= {name: why for name, why in unobservable.items() if name in selection}
    return ObservedState(
        now,
        records,
        observed,
        session.failures.all(),
        errors,
        notified=session.notifications.subjects(selection),
        unobservable=unobservable,
    )


def read_records(
    session: Session, names: Sequence[str]
) -> tuple[dict[str, Records], dict[str, str]]:
    """What each asset holds, and why some cannot say. Those are given no records."""
    unobservable: dict[str, str] = {}

    def read(name: str) -> Records:
        try:
            return session.graph[name].records(session)
        except Unobservable as error:
            unobservable[name] = str(error)
            return {}

    return dict(zip(names, session.each(read, names), strict=True)), unobservable


def observe_keys(
    session: Session, selection: Selection, records: Mapping[str, Records]
) -> tuple[dict[str, Mapping[PartitionKey, Any]], dict[str, str]]:
    """What each asset observed, and why the others could not."""
    observed: dict[str, Mapping[PartitionKey, Any]] = {}
    errors: dict[str, str] = {}

    def observe_one(name: str) -> None:
        try:
            observed[name] = session.graph[name].observe(session, selection[name], records[name])
        except TransientError as error:
            errors[name] = str(error)

    session.each(observe_one, [name for name, keys in selection.items() if keys])
    return observed, errors


def observe_and_plan(
    session: Session, selection: Selection, request: Request, *, foresee: bool = True
) -> Plan:
    """Also heeds the failed partitions outside the selection, since some assets read them all."""
    graph, state = session.graph, observe(session, selection)
    if any(
        graph[name].partitioning.has(key) and key not in keys
        for name, keys in selection.items()
        for key in state.failures.get(name, ())
    ):
        whole = graph.all_keys(selection, state.now)
        stored = make_plan(graph, whole, observe(session, whole), Request(), foresee=False)
        state = replace(state, caveats=stored.caveats)
    return make_plan(graph, selection, state, request, foresee=foresee)


def make_plan(
    graph: AssetGraph,
    selection: Selection,
    state: ObservedState,
    request: Request,
    *,
    foresee: bool = True,
) -> Plan:
    """Plans each asset as if the work planned for those before it had succeeded. It is pure.

    Without `foresee`, it plans each against what is stored.
    """
    records, caveats, assets = dict(state.records), dict(state.caveats), {}
    for name, keys in selection.items():
        asset, observed = graph[name], state.observed.get(name, {})
        failures = state.failures.get(name, {})
        plans = asset.plan(
            PlanContext(
                keys, request, state.now, observed, failures, records, caveats, state.unobservable
            )
        )
        unsettled = [plan for plan in plans if not plan.is_settled]
        notified = state.notified.get(name, ())
        new = {s: n for s, n in asset.notifications(unsettled).items() if s not in notified}
        assets[name] = AssetPlan(asset, plans, unsettled, new)

        if changes := {p.key: p.next_record for p in unsettled if foresee and p.next_record}:
            records[name] = {**records[name], **changes}
        found = dict.fromkeys(keys if caveats.get(name) else ()) | {
            plan.key: None if foresee and plan.action is Action.RUN else plan.caveat
            for plan in unsettled
        }
        caveats[name] = updated_caveats(caveats.get(name, {}), found)
    return Plan(graph, state, assets, records, caveats)


def updated_caveats(
    known: Mapping[PartitionKey, Caveat], found: Mapping[PartitionKey, Caveat | None]
) -> dict[PartitionKey, Caveat]:
    return {key: caveat for key, caveat in {**known, **found}.items() if caveat}


def refusals(session: Session, names: Iterable[str], *, here: bool = False) -> dict[str, str]:
    """Why a run would refuse to write some of these: on any machine, or `here` too."""
    groups = session.graph.by_kind(names).items()
    return {
        n: why
        for kind, assets in groups
        for n, why in kind.refusals(session, assets, here=here).items()
    }
