"""Follows one asset down through what it reads, to the files, and says what to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tabflow_assets.core.environment import DEFAULT_ENVIRONMENT
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.selectors import is_selector
from tabflow_assets.core.tableau import Workbook
from tabflow_assets.engine.asset import Action, PartitionPlan
from tabflow_assets.engine.plan import Plan
from tabflow_assets.engine.results import Summary
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.status import plan_as_it_stands, refusal_of
from tabflow_assets.project.impact import workbooks_reading


@dataclass(frozen=True)
class ChainLink:
    """One asset on the way."""

    name: str
    reads: Sequence[str]
    plans: Mapping[PartitionKey, PartitionPlan]
    """Of the partitions that the thing asked about depends on."""
    records: Mapping[PartitionKey, BuildRecord]
    summary: Summary | None
    error: str | None
    is_plain: bool
    """Whether it, and all that it reads, is up to date and has nothing to explain."""

    def reason(self, key: PartitionKey) -> str:
        plan = self.plans[key]
        return (
            "it keeps its figures although " if plan.action is Action.HOLD else ""
        ) + plan.reason

    def to_json(self) -> dict[str, object]:
        head = {"name": self.name, "reads": self.reads}
        if self.summary:
            return {**head, **self.summary.json}
        days = [
            {
                "day": key.label,
                "state": plan.state,
                "reason": self.reason(key),
                "built": _built(self.records.get(key)),
            }
            for key, plan in self.plans.items()
        ]
        return {**head, "error": self.error, "days": days}


@dataclass(frozen=True)
class Explanation:
    name: str
    key: PartitionKey | None
    chain: Mapping[str, ChainLink]
    """Each before all that it reads."""
    next_steps: Sequence[str]
    workbooks: Sequence[Workbook] = ()
    """Those that show it, however indirectly."""

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "day": self.key and self.key.label,
            "chain": [link.to_json() for link in self.chain.values()],
            "next": self.next_steps,
            "workbooks": [workbook.name for workbook in self.workbooks],
        }


def explain(session: Session, name: str, key: PartitionKey | None = None) -> Explanation:
    name = full_name(session, name)
    require_key(session, name, key)
    plan = plan_as_it_stands(session, (name,), key)
    links: dict[str, ChainLink] = {}
    for each in plan.assets:
        links[each] = _link(plan, each, links)
    refusal = refusal_of(session, plan)
    steps = [refusal] if refusal else _advice(plan, name, session.project.env_name)
    workbooks = workbooks_reading(session.project, session.graph.downstream([name]))
    return Explanation(name, key, dict(reversed(links.items())), steps, workbooks)


def full_name(session: Session, name: str) -> str:
    """Of one asset. A queued one may be named without its prefix."""
    if name not in session.graph and is_selector(name):
        raise UsageError(f'"{name}" selects several things, and this command takes one name.')
    return next((n for n in session.graph.queued if n.partition(".")[2] == name), name)


def require_key(session: Session, name: str, key: PartitionKey | None) -> None:
    if key is None or name not in session.graph:
        return
    session.keep_stored_partitions(session.graph.upstream([name]))
    partitioning = session.graph[name].partitioning
    if partitioning and key not in (keys := partitioning.keys(session.now())):
        own = f"Its days are {keys}" if len(keys) else f"It starts on {keys.first}"
        raise UsageError(f"{name} has no day {key}. {own}, in {partitioning.zone.key}.")


def _link(plan: Plan, name: str, earlier: Mapping[str, ChainLink]) -> ChainLink:
    own, stored, error = plan.assets[name], plan.state.records[name], plan.state.errors.get(name)
    plans = {partition.key: partition for partition in own.partitions}
    records = {key: stored[key] for key in plans if key in stored}
    is_plain = (
        all(p.state.is_calm and not p.is_exceptional for p in own.unsettled)
        and not (error or any(r.restatements or r.erasures for r in records.values()))
        and all(earlier[other].is_plain for other in own.asset.deps)
    )
    summary = own.asset.summary(own.partitions, plan.state.now)
    return ChainLink(name, list(own.asset.deps), plans, records, summary, error, is_plain)


def _advice(plan: Plan, asked_about: str, env: str) -> list[str]:
    def command(*words: str) -> str:
        return f"`tabflow {' '.join(words)}{'' if env == DEFAULT_ENVIRONMENT else f' --env {env}'}`"

    steps: list[str] = []
    for name, own in plan.assets.items():
        if name in plan.state.errors:
            steps.append(
                f"Make the files of {name} reachable again: {command('doctor')} tries them."
            )
        else:
            failures = plan.state.failures.get(name, {})
            steps += own.asset.advice(own.unsettled, failures, command, asked_about)
    if not steps and any(own.keys_to(Action.RUN, Action.REFUSE) for own in plan.assets.values()):
        return [f"Run {command('run', asked_about)}, or leave it to `tabflow up`."]
    return steps


def _built(record: BuildRecord | None) -> dict[str, object] | None:
    if record is None:
        return None
    return {
        "at": record.built_at.isoformat(timespec="seconds"),
        "rows": record.rows,
        "files": [file.path for file in record.files],
        "inputs": {
            name: [seen.days.first.label, seen.days.last.label] if seen.days else None
            for name, seen in record.inputs.items()
        },
        "restatements": [restatement._asdict() for restatement in record.restatements],
        "erasures": [erasure._asdict() for erasure in record.erasures],
    }
