"""Compares what is wrong now with the open incidents: which begin, go on and end."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from tabflow_assets.core.backoff import wait_left
from tabflow_assets.core.incidents import Incident, Kind, Subject, Trouble
from tabflow_assets.core.partitions import describe_days

# An ended incident is kept for as long as a look from before its end may still come in.
_REMEMBERED = timedelta(hours=1)
_MOST_NAMES = 3
_HEADLINES = {
    Kind.FAILED: "failed",
    Kind.LATE: "is late",
    Kind.BEHIND: "is not built in time",
    Kind.OVERDUE: "is not fresh",
    Kind.BLOCKED: "is blocked",
    Kind.SLOW: "is taking too long",
    Kind.CRASHED: "was left undone by a run that broke off",
    Kind.INVALID: "is invalid",
    Kind.STOPPED: "cannot run",
    Kind.PAUSED: "is stopped",
}


@dataclass(frozen=True)
class Observation:
    at: datetime
    """When the look began."""
    troubles: Sequence[Trouble] = ()
    is_well: Callable[[Subject], bool] = lambda _: False
    """False for what was not looked at, and for what is being tried again."""
    consequences: Callable[[Sequence[Trouble]], tuple[list[str], list[str]]] | None = None
    """What a group holds up, and what went ahead without it. By default all that follows waits."""


@dataclass
class Review:
    incidents: list[Incident] = field(default_factory=list)
    """All that are to be kept."""
    begun: list[list[Trouble]] = field(default_factory=list)
    """The troubles of each incident that needs its message."""
    ended: list[Incident] = field(default_factory=list)


def review(incidents: Iterable[Incident], seen: Observation) -> Review:
    result = Review()
    unclaimed = {trouble.subject: trouble for trouble in seen.troubles}
    going_on = []
    for incident in incidents:
        if incident.ended is None:
            subjects = _remaining(incident, unclaimed, seen)
            if subjects:
                troubles = [unclaimed.pop(subject) for subject in subjects & unclaimed.keys()]
                going_on.append((replace(incident, subjects=subjects), troubles))
            elif incident.title:
                result.ended.append(incident)
                result.incidents.append(replace(incident, ended=seen.at))
        elif abs(seen.at - incident.ended) < _REMEMBERED:
            result.incidents.append(incident)
            # Another process has seen them well since this look began.
            for subject in incident.subjects if seen.at < incident.ended else ():
                unclaimed.pop(subject, None)

    fresh = grouped(unclaimed.values())
    for incident, troubles in going_on:
        joining = fresh.get((incident.kind, incident.group), [])
        if joining and all(_joins(trouble, incident) for trouble in joining):
            subjects = incident.subjects.union(trouble.subject for trouble in joining)
            incident = replace(incident, subjects=subjects)
            del fresh[incident.kind, incident.group]
        _keep(incident, troubles, seen.at, result)
    for (kind, group), troubles in fresh.items():
        subjects = frozenset(trouble.subject for trouble in troubles)
        _keep(
            Incident(kind, group, subjects, seen.at, troubles[-1].run_id), troubles, seen.at, result
        )
    return result


def grouped(troubles: Iterable[Trouble]) -> dict[tuple[Kind, str], list[Trouble]]:
    groups: dict[tuple[Kind, str], list[Trouble]] = {}
    for trouble in troubles:
        groups.setdefault(trouble.key, []).append(trouble)
    return {key: _in_order(group) for key, group in groups.items()}


def headline(troubles: Sequence[Trouble]) -> str:
    """Of one group."""
    return f"{title_of(trouble.subject for trouble in troubles)} {_HEADLINES[troubles[0].kind]}"


def title_of(subjects: Iterable[Subject]) -> str:
    """Such as `lake.ads 2026-03-01 to 2026-03-04`."""
    listed = list(subjects)
    names = sorted({subject.name for subject in listed})
    days = [subject.day for subject in listed if subject.day]
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more + (f" {describe_days(days)}" if days else "")


def _in_order(troubles: Iterable[Trouble]) -> list[Trouble]:
    return sorted(troubles, key=lambda trouble: (trouble.subject.name, str(trouble.subject.day)))


def _remaining(
    incident: Incident, troubles: Mapping[Subject, Trouble], seen: Observation
) -> frozenset[Subject]:
    # An older look says nothing of it. Much older means only that a clock was set back.
    if incident.since - _REMEMBERED < seen.at < incident.since:
        return incident.subjects
    kinds = {s: troubles[s].kind for s in incident.subjects if s in troubles}
    left = frozenset(s for s in incident.subjects if s in kinds or not seen.is_well(s))
    changed = {subject for subject, kind in kinds.items() if kind is not incident.kind}
    if not incident.title:
        return left - changed
    # One bad file among many missing days is news. The very day that was told of is not.
    failed = {subject for subject in changed if kinds[subject] is Kind.FAILED}
    return left - failed or left


def _joins(trouble: Trouble, incident: Incident) -> bool:
    if trouble.kind is Kind.FAILED:
        return bool(trouble.run_id) and trouble.run_id == incident.run_id
    return bool(trouble.group or incident.title) and trouble.kind is not Kind.LATE


def _keep(incident: Incident, troubles: Sequence[Trouble], now: datetime, result: Review) -> None:
    if not incident.title and any(not wait_left(t.grace, incident.since, now) for t in troubles):
        incident = replace(incident, title=title_of(trouble.subject for trouble in troubles))
        result.begun.append(_in_order(troubles))
    result.incidents.append(incident)
