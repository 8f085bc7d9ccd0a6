"""What a plan shows to be wrong, what that holds up, and what is well."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from tabflow_assets.core.incidents import Issue, IssueKind, Subject
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Action, PartitionPlan
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.plan import Plan

# A first load, or catching up after downtime, is past `due` with nothing wrong.
_TIME_TO_CATCH_UP = timedelta(minutes=15)


class Consequences(NamedTuple):
    holds_up: list[str]
    went_ahead: list[str]


def followers_of(graph: AssetGraph, names: Collection[str]) -> list[str]:
    """All that depends on these. Queued assets come first, since people look at those."""
    followers = set(graph.downstream(graph.keys() & names)).difference(names)
    return sorted(followers, key=lambda name: (name not in graph.queued, name))


class Issues:
    """Goes by what is stored, since the plan takes it that each retry will succeed.

    `whole` says that the plan left nothing out. `blocked` has the assets that may not be written.
    """

    def __init__(
        self, plan: Plan, *, whole: bool, blocked: Mapping[str, str] | None = None
    ) -> None:
        self._plan, self._graph, self._state, self._whole = plan, plan.graph, plan.state, whole
        self.blocked = {**(blocked or {}), **plan.state.errors}
        self._unsettled: dict[str, dict[PartitionKey, PartitionPlan]] = {
            name: {partition.key: partition for partition in own.unsettled}
            for name, own in plan.assets.items()
        }
        self._own = {issue.subject: issue for issue in self._failures()}
        self._roots: dict[Subject, frozenset[Subject]] = {}
        self.lost: dict[Subject, str] = {}
        """Partitions that something past `due` waits for, and that will never come."""
        past_due: dict[Subject, set[Subject]] = {}
        for late in self._past_due():
            for root in self._roots_of(late):
                past_due.setdefault(root, set()).add(late)
        self.all = [
            replace(issue, past_due=frozenset(past_due.get(subject, ())))
            for subject, issue in self._own.items()
        ]

    def consequences(self, issues: Sequence[Issue]) -> Consequences:
        """Of one group of issues, among the assets that the plan covers."""
        names = {issue.subject.name for issue in issues}
        followers = followers_of(self._graph, names)
        if issues[0].kind not in (IssueKind.FAILED, IssueKind.LATE):
            return Consequences(followers, [])
        found = Consequences([], [])
        for name in filter(self._plan.assets.__contains__, followers):
            waits = any(
                # One that cannot name what it waits for may wait for anything before it.
                caveat.holds and not (caveat.causes and caveat.causes.isdisjoint(names))
                for caveat in self._plan.caveats[name].values()
            )
            (found.holds_up if waits else found.went_ahead).append(name)
        return found

    def is_well(self, subject: Subject) -> bool:
        """For a subject that has no issue now. It may yet be unknown, or being tried again."""
        name, key, aspect = subject
        if aspect in (IssueKind.INVALID, IssueKind.STOPPED, IssueKind.PAUSED):
            return False
        if name in self._graph and self._graph[name].is_broken:
            return False
        if name not in self._graph or not (aspect or self._graph[name].partitioning.has(key)):
            return True
        if (own := self._plan.assets.get(name)) is None:
            return False
        if aspect is IssueKind.BLOCKED:
            return self._whole or bool(own.partitions)
        if aspect is not None:
            keys = own.asset.partitioning.keys(self._state.now)
            covered = self._whole or len(own.partitions) == len(keys)
            return covered and name not in self._plan.work.names
        looked_at = self._whole or any(partition.key == key for partition in own.partitions)
        if not looked_at or name in self.blocked or name in self._catching_up:
            return False
        plan = self._unsettled[name].get(key)
        return plan is None or own.asset.has_recovered(plan, saw_everything=self._whole)

    @cached_property
    def _catching_up(self) -> set[str]:
        """Assets whose incidents go on until the late partitions that they held up are built."""
        behind = {issue.subject.name for issue in self.all if issue.kind is IssueKind.BEHIND}
        return {name for name in self._graph.upstream(behind) if self._state.records.get(name)}

    def _failures(self) -> Iterator[Issue]:
        for name, why in self.blocked.items():
            group = self._graph[name].blocked_by(why) if name in self._state.errors else why
            yield Issue(Subject(name, WHOLE, IssueKind.BLOCKED), IssueKind.BLOCKED, why, group)
        for name, own in self._plan.assets.items():
            failures = self._state.failures.get(name, {})
            yield from own.asset.issues(own.unsettled, failures, self._state.now)

    def _past_due(self) -> Iterator[Subject]:
        for name, plans in self._unsettled.items():
            asset, stored = self._graph[name], self._state.records[name]
            if asset.due is None:
                continue
            for key, plan in plans.items():
                is_calm = plan.state.is_calm
                if is_calm or not asset.partitioning.has_ended(key, self._state.now - asset.due):
                    continue
                # Built early from some of its inputs, a partition may still lack the others.
                subject = Subject(name, key)
                if key not in stored or (not stored[key].complete and self._lacking(subject)):
                    yield subject

    def _lacking(self, subject: Subject) -> list[Subject]:
        """The upstream partitions that it needs and that are not built."""
        asset, state = self._graph[subject.name], self._state
        return [
            Subject(dep, key)
            for dep in asset.deps
            for key in asset.lacks(self._graph[dep], subject.key, state.records[dep], state.now)
        ]

    def _roots_of(self, subject: Subject) -> frozenset[Subject]:
        if subject not in self._roots:
            self._roots[subject] = frozenset(self._trace(subject))
        return self._roots[subject]

    def _trace(self, subject: Subject) -> Iterator[Subject]:
        name, key, _ = subject
        landers = [dep for dep in self._graph[name].deps if name in self._graph[dep].brings]
        suspects = [Subject(n, WHOLE, IssueKind.BLOCKED) for n in (name, *landers)]
        suspects += [subject, *(Subject(dep, key) for dep in landers)]
        if known := next(filter(self._own.__contains__, suspects), None):
            yield known
        elif lacking := self._lacking(subject):
            for upstream in lacking:
                yield from self._roots_of(upstream)
        elif plan := self._unsettled.get(name, {}).get(key):
            fetches = (self._unsettled.get(dep, {}).get(key) for dep in landers)
            is_coming = any(fetch and fetch.action is Action.RUN for fetch in fetches)
            if plan.lost:
                self.lost[subject] = plan.reason
                return
            if plan.state is State.WAITING and not is_coming:
                self._own[subject] = Issue(subject, IssueKind.LATE, plan.reason)
            else:
                cause = "all that it needs is there, but no run has built it yet"
                self._own[subject] = Issue(
                    subject, IssueKind.BEHIND, cause, grace=_TIME_TO_CATCH_UP
                )
            yield subject
