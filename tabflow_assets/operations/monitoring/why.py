"""Follows one thing down through what it reads, to the files, and says what to do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tabflow_assets.core.errors import InvalidCall
from tabflow_assets.core.partitions import DayKey, day_label
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.status import DayState
from tabflow_assets.operations.monitoring.standing import DatasourceStanding, Days, Standing
from tabflow_assets.operations.monitoring.status import refused_schemas
from tabflow_assets.operations.monitoring.why_advice import Advice
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.stored_days import keep_stored_days


@dataclass(frozen=True)
class Link:
    name: str
    reads: Sequence[str]
    days: Days
    """Those that the thing asked about depends on."""
    held: Collection[DayKey]
    """Those that differ from a build from scratch by a freeze, vanished files or a setting."""
    records: Mapping[DayKey, BuildRecord]
    datasource: DatasourceStanding | None
    error: str | None
    is_plain: bool
    """Whether it, and all that it reads, is up to date and was never restated."""

    def to_json(self) -> dict[str, object]:
        head = {"name": self.name, "reads": self.reads}
        if self.datasource:
            return {**head, **self.datasource.to_json()}
        days = [
            {"day": day_label(day), **one._asdict(), "built": _built(self.records.get(day))}
            for day, one in self.days.items()
        ]
        return {**head, "error": self.error, "days": days}


@dataclass(frozen=True)
class Explanation:
    name: str
    day: date | None
    chain: Mapping[str, Link]
    """Each before all that it reads."""
    next_steps: Sequence[str]

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "day": self.day and self.day.isoformat(),
            "chain": [link.to_json() for link in self.chain.values()],
            "next": self.next_steps,
        }


def explain(session: Session, name: str, day: date | None = None) -> Explanation:
    project = session.project
    if f"tableau.{name}" in project.datasources:
        name = f"tableau.{name}"
    if table := project.table_of(name):
        keep_stored_days(session, [table.name])
    _require_day(session, name, day)
    standing = Standing(session, (name,), day)
    # An extraction's selection holds the table that it feeds, which is no cause of anything.
    names = [name] if name in project.extractions else [*standing.by_day, *standing.datasources]
    links: dict[str, Link] = {}
    for each in names:
        links[each] = _link(standing, each, links)
    advice = Advice(standing, name)
    refusal = refused_schemas(session, standing)
    steps = [refusal] if refusal else [step for each in links for step in advice.on(each)]
    return Explanation(name, day, dict(reversed(links.items())), steps or advice.on_the_rest())


def _require_day(session: Session, name: str, day: date | None) -> None:
    table = session.project.table_of(name)
    if day is None or table is None or table.partition is None:
        return
    if day not in (days := table.partition.days(session.now())):
        own = f"Its days are {days}" if len(days) else f"It starts on {days.first}"
        raise InvalidCall(f"{name} has no day {day}. {own}, in {table.partition.zone.key}.")


def _link(standing: Standing, name: str, earlier: Mapping[str, Link]) -> Link:
    facts, datasource = standing.found.facts, standing.datasources.get(name)
    days = (
        standing.tables.get(name)
        or standing.extractions.get(name)
        or standing.exports.get(name, {})
    )
    stored, reads = facts.records.get(name, {}), standing.project.reads(name)
    states = {datasource.state} if datasource else {one.state for one in days.values()}
    error, held = standing.errors.get(name), standing.held_days(name)
    records = {day: stored[day] for day in days if day in stored}
    verdicts = standing.found.plan.verdicts.get(name, ())
    excepted = [v.day for v in verdicts if v.sources.exception or v.sources.vanished]
    is_plain = (
        states <= {DayState.CURRENT, DayState.FROZEN}
        and not (
            error or held or excepted or any(record.restatements for record in records.values())
        )
        and all(earlier[other].is_plain for other in reads)
    )
    return Link(name, reads, days, {*held, *excepted}, records, datasource, error, is_plain)


def _built(record: BuildRecord | None) -> dict[str, object] | None:
    if record is None:
        return None
    return {
        "at": record.built_at.isoformat(timespec="seconds"),
        "rows": record.rows,
        "files": [file.path for file in record.files],
        "inputs": {
            name: [str(seen.days.first), str(seen.days.last)] if seen.days else None
            for name, seen in record.inputs.items()
        },
        "restatements": [restatement._asdict() for restatement in record.restatements],
    }
