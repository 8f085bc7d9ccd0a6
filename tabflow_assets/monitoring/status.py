"""How a project stands, and what needs a person's attention. It changes nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from tabflow_assets.core.errors import count
from tabflow_assets.core.incidents import SENSOR_STOPPED, IssueKind
from tabflow_assets.core.partitions import PartitionKey, in_order, named
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Attention, PartitionPlan
from tabflow_assets.engine.plan import Plan, observe_and_plan, refusals, select
from tabflow_assets.engine.results import Summary
from tabflow_assets.engine.session import UP_LOCK, Session
from tabflow_assets.monitoring.incidents import grouped, headline, slow_builds
from tabflow_assets.monitoring.issues import Issues
from tabflow_assets.monitoring.state import Incidents, Outbox
from tabflow_assets.state.notifications import Notification

_WARNINGS_SHOWN_FOR = timedelta(days=7)
_TIME_TO_START_A_BUILD = timedelta(seconds=1)
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class Status:
    plan: Plan
    attention: Sequence[Attention]
    is_up: bool
    """Whether `tabflow up` is running."""

    def summary(self, name: str) -> Summary | None:
        own = self.plan.assets[name]
        return own.asset.summary(own.partitions, self.plan.state.now)

    def to_json(self) -> dict[str, object]:
        sections: dict[str, dict[str, object]] = {name: {} for name in self.plan.graph.sections}
        for name, own in self.plan.assets.items():
            summary, states = self.summary(name), keys_by_state(own.partitions).items()
            labels = {state: [key.label for key in keys] for state, keys in states}
            sections[own.asset.section][name] = summary.json if summary else labels
        attention = [
            {
                "name": each.name,
                "days": [key.label for key in each.keys],
                "message": f"{each.headline}: {each.cause}",
                "holds_up": each.holds_up,
                "went_ahead": each.went_ahead,
            }
            for each in self.attention
        ]
        return {**sections, "attention": attention, "up": self.is_up}


def plan_as_it_stands(
    session: Session, names: tuple[str, ...] = (), key: PartitionKey | None = None
) -> Plan:
    """As automation plans, so that a partition that failed is not taken to succeed next time."""
    request = Request(names, key, key, mode=Mode.AUTOMATIC)
    return observe_and_plan(session, select(session, request), request)


def keys_by_state(plans: Iterable[PartitionPlan]) -> dict[State, list[PartitionKey]]:
    keys: dict[State, list[PartitionKey]] = {state: [] for state in State}
    for plan in plans:
        keys[plan.state].append(plan.key)
    return keys


def refusal_of(session: Session, plan: Plan) -> str:
    """Why no run would start, if none would."""
    return "\n".join(dict.fromkeys(refusals(session, plan.assets).values()))


def status(session: Session, names: tuple[str, ...] = ()) -> Status:
    plan = plan_as_it_stands(session, names)
    issues, is_up = Issues(plan, whole=not names), session.state.is_locked(UP_LOCK)
    attention = [*_of_the_environment(session, plan, is_up), *_of_issues(session, issues)]
    listed = {issue.subject[:2] for issue in issues.all}
    for name, own in plan.assets.items():
        if name not in plan.state.errors:
            others = [each for each in own.unsettled if (name, each.key) not in listed]
            attention += own.asset.attention(session, others, plan.state.records[name])
    return Status(plan, [*attention, *_of_warnings(session, plan)], is_up)


def _of_the_environment(session: Session, plan: Plan, is_up: bool) -> Iterator[Attention]:
    if is_up and Incidents(session.state).recall("sensor") == "stopped":
        yield Attention(None, "The arrival sensor is stopped", SENSOR_STOPPED)
    if refusal := refusal_of(session, plan):
        yield Attention(None, "A schema change stops runs", refusal)
    outbox = Outbox(session.state)
    stuck = outbox.first() if session.project.environment.alerts.slack_webhook else None
    if stuck and stuck.error:
        yield Attention(None, f"Alerts that Slack has not taken: {outbox.count()}", stuck.error)


def _of_issues(session: Session, issues: Issues) -> Iterator[Attention]:
    for group in grouped([*issues.all, *slow_builds(session)]).values():
        last = group[-1]
        keys = [issue.subject.key for issue in group if issue.subject.aspect is None]
        # Failed partitions share an entry, but need not share a cause.
        is_one_of_many = last.kind is IssueKind.FAILED and any(i.cause != last.cause for i in group)
        lead = f"On {last.subject.key}: " if is_one_of_many and last.subject.key else ""
        effects = issues.consequences(group)
        yield Attention(last.subject.name, headline(group), lead + last.cause, keys, *effects)


def _of_warnings(session: Session, plan: Plan) -> Iterator[Attention]:
    """Recent warnings about the data of partitions that have not changed since."""
    by_asset: dict[str, list[Notification]] = {}
    for at, each in session.notifications.about_data(plan.state.now - _WARNINGS_SHOWN_FOR):
        record = plan.state.records.get(each.name, {}).get(each.key)
        is_past = record is not None and record.changed_at > at + _TIME_TO_START_A_BUILD
        if each.name in plan.assets and not is_past:
            by_asset.setdefault(each.name, []).append(each)
    for name, own in by_asset.items():
        keys = in_order(each.key for each in own)
        messages = list(dict.fromkeys(each.message for each in own))
        more = len(messages) - _MOST_WARNINGS
        shown = [*messages[-_MOST_WARNINGS:], *([f"And {more} more."] if more > 0 else [])]
        headline_ = f"{named(name, keys)} has {count(len(messages), 'warning')}"
        yield Attention(name, headline_, "\n".join(shown), keys)
