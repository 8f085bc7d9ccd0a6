"""Compares what is wrong now with the open incidents: which begin, go on and end."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from tabflow_assets.core.backoff import wait_left
from tabflow_assets.core.incidents import Incident, Issue, IssueKind, Subject
from tabflow_assets.core.partitions import WHOLE, describe_keys
from tabflow_assets.core.settings import format_duration
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.state import TimedBuilds

# An ended incident is kept for as long as a look from before its end may still come in.
_REMEMBERED = timedelta(hours=1)
_MOST_NAMES = 3
_HEADLINES = {
    IssueKind.FAILED: "failed",
    IssueKind.LATE: "is late",
    IssueKind.BEHIND: "is not built in time",
    IssueKind.OVERDUE: "is not fresh",
    IssueKind.UNVERIFIED: "is refreshed, not verified",
    IssueKind.BLOCKED: "is blocked",
    IssueKind.OVER_BUDGET: "is over the daily rebuild budget",
    IssueKind.SLOW: "is taking too long",
    IssueKind.CRASHED: "was left undone by a run that broke off",
    IssueKind.INVALID: "is invalid",
    IssueKind.STOPPED: "cannot run",
    IssueKind.PAUSED: "is stopped",
}


@dataclass(frozen=True)
class Observation:
    at: datetime
    """When the look began."""
    issues: Sequence[Issue] = ()
    is_well: Callable[[Subject], bool] = lambda _: False
    """False for what was not looked at, and for what is being tried again."""
    consequences: Callable[[Sequence[Issue]], tuple[list[str], list[str]]] | None = None
    """What a group holds up, and what went ahead without it. By default all that follows waits."""


@dataclass
class Review:
    incidents: list[Incident] = field(default_factory=list)
    """All that are to be kept."""
    begun: list[list[Issue]] = field(default_factory=list)
    """The issues of each incident that needs its message."""
    ended: list[Incident] = field(default_factory=list)


def review(incidents: Iterable[Incident], seen: Observation) -> Review:
    result = Review()
    unclaimed = {issue.subject: issue for issue in seen.issues}
    going_on = []
    for incident in incidents:
        if incident.ended is None:
            subjects = _remaining(incident, unclaimed, seen)
            if subjects:
                issues = [unclaimed.pop(subject) for subject in subjects & unclaimed.keys()]
                going_on.append((replace(incident, subjects=subjects), issues))
            elif incident.title:
                result.ended.append(incident)
                result.incidents.append(replace(incident, ended=seen.at))
        elif abs(seen.at - incident.ended) < _REMEMBERED:
            result.incidents.append(incident)
            # Another process has seen them well since this look began.
            for subject in incident.subjects if seen.at < incident.ended else ():
                unclaimed.pop(subject, None)

    fresh = grouped(unclaimed.values())
    for incident, issues in going_on:
        joining = fresh.get((incident.kind, incident.group), [])
        if joining and all(_joins(issue, incident) for issue in joining):
            subjects = incident.subjects.union(issue.subject for issue in joining)
            incident = replace(incident, subjects=subjects)
            del fresh[incident.kind, incident.group]
        _keep(incident, issues, seen.at, result)
    for (kind, group), issues in fresh.items():
        subjects = frozenset(issue.subject for issue in issues)
        _keep(Incident(kind, group, subjects, seen.at, issues[-1].run_id), issues, seen.at, result)
    return result


def grouped(issues: Iterable[Issue]) -> dict[tuple[IssueKind, str], list[Issue]]:
    groups: dict[tuple[IssueKind, str], list[Issue]] = {}
    for issue in issues:
        groups.setdefault(issue.key, []).append(issue)
    return {key: _in_order(group) for key, group in groups.items()}


def headline(issues: Sequence[Issue]) -> str:
    """Of one group."""
    return f"{title_of(issue.subject for issue in issues)} {_HEADLINES[issues[0].kind]}"


def title_of(subjects: Iterable[Subject]) -> str:
    """Such as `lake.ads 2026-03-01 to 2026-03-04`."""
    listed = list(subjects)
    names = sorted({subject.name for subject in listed})
    days = [subject.key for subject in listed if subject.key]
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more + (f" {describe_keys(days)}" if days else "")


def _in_order(issues: Iterable[Issue]) -> list[Issue]:
    return sorted(issues, key=lambda issue: (issue.subject.name, str(issue.subject.key)))


def _remaining(
    incident: Incident, issues: Mapping[Subject, Issue], seen: Observation
) -> frozenset[Subject]:
    # An older look says nothing of it. Much older means only that a clock was set back.
    if incident.since - _REMEMBERED < seen.at < incident.since:
        return incident.subjects
    kinds = {s: issues[s].kind for s in incident.subjects if s in issues}
    left = frozenset(s for s in incident.subjects if s in kinds or not seen.is_well(s))
    changed = {subject for subject, kind in kinds.items() if kind is not incident.kind}
    if not incident.title:
        return left - changed
    # One bad file among many missing days is news. The very day that was told of is not.
    failed = {subject for subject in changed if kinds[subject] is IssueKind.FAILED}
    return left - failed or left


def _joins(issue: Issue, incident: Incident) -> bool:
    if issue.kind is IssueKind.FAILED:
        return bool(issue.run_id) and issue.run_id == incident.run_id
    return bool(issue.group or incident.title) and issue.kind is not IssueKind.LATE


def _keep(incident: Incident, issues: Sequence[Issue], now: datetime, result: Review) -> None:
    if not incident.title and any(not wait_left(t.grace, incident.since, now) for t in issues):
        incident = replace(incident, title=title_of(issue.subject for issue in issues))
        result.begun.append(_in_order(issues))
    result.incidents.append(incident)


def slow_builds(session: Session) -> list[Issue]:
    """The builds, in any process, that are past their `sla`."""
    now, graph = session.now(), session.graph
    return [
        slow_build(name, sla)
        for name, began in TimedBuilds(session.state).running().items()
        if name in graph and (sla := graph[name].sla) and now - began > sla
    ]


def slow_build(name: str, sla: timedelta) -> Issue:
    cause = f"its build is still running, past its sla of {format_duration(sla)}"
    return Issue(Subject(name, WHOLE, IssueKind.SLOW), IssueKind.SLOW, cause)
