"""How a project stands, and what needs a person's attention."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from tabflow_assets.assets.table.preflight import require_safe_schemas
from tabflow_assets.core.errors import InvalidCall, count
from tabflow_assets.core.incidents import SENSOR_STOPPED, Kind
from tabflow_assets.core.partitions import DayKey, day_label, describe_days
from tabflow_assets.core.status import Action, DayState, Verdict
from tabflow_assets.monitoring.incidents import grouped, headline
from tabflow_assets.monitoring.state import Incidents, Outbox
from tabflow_assets.operations.locks import UP_LOCK
from tabflow_assets.operations.look import days_of_files
from tabflow_assets.operations.monitoring.sla import slow_builds
from tabflow_assets.operations.monitoring.standing import Days, Standing, days_by_state
from tabflow_assets.operations.session import Session
from tabflow_assets.state.notifications import Notices, StoredNotice

_WARNINGS_SHOWN_FOR = timedelta(days=7)
_TIME_TO_START_A_BUILD = timedelta(seconds=1)
_MOST_WARNINGS = 5


@dataclass(frozen=True)
class Concern:
    name: str | None
    headline: str
    cause: str
    days: Sequence[DayKey] = ()
    holds_up: Sequence[str] = ()
    went_ahead: Sequence[str] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "days": [day_label(day) for day in self.days],
            "message": f"{self.headline}: {self.cause}",
            "holds_up": self.holds_up,
            "went_ahead": self.went_ahead,
        }


@dataclass(frozen=True)
class Status:
    standing: Standing
    attention: Sequence[Concern]
    is_up: bool
    """Whether `tabflow up` is running."""

    def to_json(self) -> dict[str, object]:
        standing = self.standing
        return {
            "tables": _labelled(standing.tables),
            "datasources": {name: one.to_json() for name, one in standing.datasources.items()},
            "exports": _labelled(standing.exports),
            "extractions": _labelled(standing.extractions),
            "attention": [concern.to_json() for concern in self.attention],
            "up": self.is_up,
        }


def status(session: Session, names: tuple[str, ...] = ()) -> Status:
    standing = Standing(session, names)
    attention = [*_of_the_environment(session, standing), *_of_troubles(session, standing)]
    told = {trouble.subject[:2] for trouble in standing.troubles.all}
    for name, verdicts in standing.found.plan.verdicts.items():
        if name not in standing.found.facts.unreachable:
            attention += _of_table(
                standing, name, [v for v in verdicts if (name, v.day) not in told]
            )
            attention += _outside_the_range(session, standing, name)
    attention += _of_warnings(session, standing)
    return Status(standing, attention, session.state.is_locked(UP_LOCK))


def refused_schemas(session: Session, standing: Standing) -> str | None:
    """Why no run would start, if none would."""
    tables = [session.project.tables[name] for name in standing.tables]
    try:
        if own := [table for table in tables if not session.project.is_external(table)]:
            require_safe_schemas(own, session.warehouse.layouts(own))
    except InvalidCall as error:
        return str(error)
    return None


def _of_the_environment(session: Session, standing: Standing) -> Iterator[Concern]:
    if refusal := refused_schemas(session, standing):
        yield Concern(None, "A schema change stops runs", refusal)
    if Incidents(session.state).recall("sensor") == "stopped" and session.state.is_locked(UP_LOCK):
        yield Concern(None, "The arrival sensor is stopped", SENSOR_STOPPED)
    outbox = Outbox(session.state)
    if (
        session.project.environment.alerts.slack_webhook
        and (stuck := outbox.first())
        and stuck.error
    ):
        yield Concern(None, f"Alerts that Slack has not taken: {outbox.count()}", stuck.error)


def _of_troubles(session: Session, standing: Standing) -> Iterator[Concern]:
    for troubles in grouped([*standing.troubles.all, *slow_builds(session)]).values():
        last = troubles[-1]
        days = [trouble.subject.day for trouble in troubles if trouble.subject.aspect is None]
        effects = standing.troubles.consequences(troubles)
        # Failed days share a concern, but need not share a cause.
        is_one_of_many = last.kind is Kind.FAILED and any(t.cause != last.cause for t in troubles)
        lead = f"On {last.subject.day}: " if is_one_of_many and last.subject.day else ""
        yield Concern(last.subject.name, headline(troubles), lead + last.cause, days, *effects)


def _of_table(standing: Standing, name: str, verdicts: Sequence[Verdict]) -> Iterator[Concern]:
    """What raises no alert, but will not mend itself either."""
    last_built = max(filter(None, standing.found.facts.records[name]), default=None)
    is_lake = standing.project.tables[name].source is None
    kinds = {
        "is a gap among built days": [
            v
            for v in verdicts
            if is_lake
            and v.state is DayState.WAITING
            and v.day
            and last_built
            and v.day < last_built
        ],
        "is outdated": [
            v
            for v in verdicts
            if v.state is DayState.OUTDATED
            and v.action is not Action.BUILD
            and not (v.sources.vanished or v.sources.outdated_input)
        ],
        "is frozen, and its inputs have changed": [v for v in verdicts if v.action is Action.HOLD],
    }
    for words, found in kinds.items():
        if days := [verdict.day for verdict in found]:
            yield Concern(name, f"{name} {describe_days(days)} {words}", found[-1].reason, days)


def _outside_the_range(session: Session, standing: Standing, name: str) -> Iterator[Concern]:
    """The stored days and the files that a written `start` or `end` leaves out."""
    table = standing.project.tables[name]
    if table.partition is None or standing.project.is_external(table):
        return
    setting = f"the `start` or `end` in {table.file('.yaml')} leaves"
    stored = standing.found.facts.records[name]
    if days := [day for day in stored if day and not table.has_day(day)]:
        cause = f"{setting} it out, so it is no longer kept up to date, but queries still see it"
        yield Concern(
            name, f"{name} {describe_days(days)} is stored outside its range", cause, days
        )
    if (load := table.settings.load) and not load.handoff:
        files = {
            path: day
            for path, day in days_of_files(session, load).items()
            if not (table.has_day(day) or day in stored)
        }
        if files:
            days = sorted(set(filter(None, files.values())))
            more = f" and {len(files) - 1} more" if len(files) > 1 else ""
            headline = f"{name} {describe_days(days)} has files outside its range"
            yield Concern(name, headline, f"{setting} out {max(files)}{more}", days)


def _of_warnings(session: Session, standing: Standing) -> Iterator[Concern]:
    """Recent warnings about the data of days that have not been built again since."""
    by_table: dict[str, list[StoredNotice]] = {}
    for at, notice in Notices(session.state).since(standing.now - _WARNINGS_SHOWN_FOR):
        record = standing.found.facts.records.get(notice.name, {}).get(notice.day)
        is_past = record is not None and record.changed_at > at + _TIME_TO_START_A_BUILD
        if notice.name in standing.tables and not is_past:
            by_table.setdefault(notice.name, []).append(notice)
    for name, notices in by_table.items():
        days = sorted({notice.day for notice in notices}, key=str)
        named = f"{name} {describe_days(days)}" if any(days) else name
        messages = list(dict.fromkeys(notice.message for notice in notices))
        more = len(messages) - _MOST_WARNINGS
        shown = [*messages[-_MOST_WARNINGS:], *([f"And {more} more."] if more > 0 else [])]
        yield Concern(
            name, f"{named} has {count(len(messages), 'warning')}", "\n".join(shown), days
        )


def _labelled(things: Mapping[str, Days]) -> dict[str, dict[str, list[str]]]:
    return {
        name: {state: list(map(day_label, own)) for state, own in days_by_state(days).items()}
        for name, days in things.items()
    }
