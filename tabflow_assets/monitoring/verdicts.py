"""Whether each asset is up to date, and if not why, in words for whoever relies on it."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from tabflow_assets.core.incidents import Issue, IssueKind
from tabflow_assets.core.partitions import WHOLE, named
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Action, PartitionPlan
from tabflow_assets.engine.plan import Plan
from tabflow_assets.monitoring.incidents import headline
from tabflow_assets.monitoring.issues import Issues

_MOST_CAUSES = 8
_ERRORS = (IssueKind.FAILED, IssueKind.BLOCKED, IssueKind.OVERDUE)


class Level(IntEnum):
    FINE = 0
    BEHIND = 1
    """It lacks something, which may come by itself."""
    BROKEN = 2


class Cause(NamedTuple):
    level: Level
    text: str
    is_root: bool = True
    """False for what only follows from a cause upstream."""


class Verdict(NamedTuple):
    level: Level
    causes: Sequence[str]
    """The gravest first. Where all is fine, they say what is still to come."""

    @property
    def answer(self) -> str:
        return "Up to date." if self.level is Level.FINE else "Not up to date."


def verdicts(
    plan: Plan, blocked: Mapping[str, str], everywhere: Sequence[Cause] = ()
) -> dict[str, Verdict]:
    """`blocked` has the assets that may not be written, and `everywhere` what affects them all."""
    issues: dict[str, list[Issue]] = {}
    for issue in Issues(plan, whole=False, blocked=blocked).all:
        issues.setdefault(issue.subject.name, []).append(issue)
    roots: dict[str, list[Cause]] = {}
    found = {}
    for name, own in plan.assets.items():
        causes = list(_causes(plan, name, issues.get(name, ())))
        upstream = _gravest([cause for dep in own.asset.deps for cause in roots.get(dep, ())])
        roots[name] = _gravest([*upstream, *(cause for cause in causes if cause.is_root)])
        level = max((cause.level for cause in (*causes, *everywhere)), default=Level.FINE)
        if name in plan.graph.queued:
            # People look at these, and what they show is no better than any table behind them.
            level = max([level, *(min(cause.level, Level.BEHIND) for cause in upstream)])
            causes = [*causes, *upstream]
        else:
            causes = _gravest([*causes, *(c for c in upstream if level and c.level)])
        found[name] = Verdict(level, [cause.text for cause in (*everywhere, *causes)])
    return found


def _gravest(causes: Sequence[Cause]) -> list[Cause]:
    return sorted(dict.fromkeys(causes), key=lambda cause: -cause.level)[:_MOST_CAUSES]


def _causes(plan: Plan, name: str, issues: Sequence[Issue]) -> Iterator[Cause]:
    own = plan.assets[name]
    summary = own.asset.summary(own.partitions, plan.state.now) if own.partitions else None
    if summary:
        level = Level.FINE if summary.word == State.CURRENT else Level.BEHIND
        lines = "; ".join(filter(None, summary.details)) or summary.text
        # One that shows what its tables hold is current, and may yet lack a day that they lack.
        subject = f"{name} is {summary.word}" if level else name
        yield Cause(level, f"{subject}: {lines}", is_root=level is not Level.FINE)
    for kind in dict.fromkeys(issue.kind for issue in issues):
        group = [issue for issue in issues if issue.kind is kind]
        last = max(group, key=lambda issue: issue.subject.key)
        level = Level.BROKEN if kind in _ERRORS else Level.BEHIND
        yield Cause(level, f"{headline(group)}: {last.cause}")
    if summary or name in plan.state.errors:
        return
    told = {issue.subject.key for issue in issues if issue.subject.aspect is None}
    built = (p.key for p in reversed(own.partitions) if p.state is not State.WAITING)
    last_built = next(built, WHOLE)
    groups: dict[tuple[str, Level], list[PartitionPlan]] = {}
    for each in own.unsettled:
        # What follows the last built partition is not due yet, or it would be an issue.
        is_to_come = last_built and last_built < each.key
        if each.key not in told and (words := _words(each, is_to_come=bool(is_to_come))):
            groups.setdefault(words, []).append(each)
    for (text, level), plans in groups.items():
        last_plan = max(plans, key=lambda each: each.key)
        follows = last_plan.state is State.WAITING and _waits_for_another(name, last_plan)
        subject = named(name, (each.key for each in plans))
        yield Cause(level, f"{subject} {text}: {last_plan.reason}", is_root=not follows)


def _words(plan: PartitionPlan, *, is_to_come: bool) -> tuple[str, Level] | None:
    if plan.state is State.WAITING:
        is_held = plan.caveat is not None and plan.caveat.failed
        return "waits", Level.FINE if is_to_come and not is_held else Level.BEHIND
    if plan.state is State.STALE:
        return "is yet to be built", Level.BEHIND
    if plan.state is State.OUTDATED:
        return "is outdated", Level.BEHIND
    if plan.state is State.PROVISIONAL:
        return "is provisional", Level.FINE
    return ("is frozen, although this is new", Level.FINE) if plan.action is Action.HOLD else None


def _waits_for_another(name: str, plan: PartitionPlan) -> bool:
    return plan.caveat is not None and bool(plan.caveat.causes - {name})
