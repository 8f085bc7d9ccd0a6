"""What a run would do, and cost."""

from dataclasses import dataclass

from tabflow_assets.assets.table.preflight import require_safe_schemas
from tabflow_assets.core.partitions import DayKey, DayRange, day_label
from tabflow_assets.core.status import Action
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.operations.report import RunReport
from tabflow_assets.operations.run import Run
from tabflow_assets.operations.session import Session

# Beyond this many queries, the cost of the rest is taken to be like that of the newest.
_MOST_ESTIMATES = 10


@dataclass(frozen=True)
class Forecast:
    report: RunReport
    """Nothing in it is built: the days that would be are those with a reason."""
    refreshes: list[str]
    bytes: dict[str, int]

    def to_json(self) -> dict[str, object]:
        plan: dict[str, object] = {
            outcome.name: {
                "days": {day_label(day): reason for day, reason in outcome.reasons.items()},
                "bytes": self.bytes.get(outcome.name),
            }
            for outcome in self.report.outcomes
            if outcome.reasons
        }
        for name in self.refreshes:
            plan[name] = {"days": {"all": self.report.datasources[name].message}, "bytes": None}
        return {**self.report.to_json(), "plan": plan}


def forecast(run: Run) -> Forecast:
    require_safe_schemas(run.own_tables, run.session.warehouse.layouts(run.own_tables))
    found = run.survey()
    for name, reasons in found.extractions.items():
        run.report.extractions[name].reasons = dict(reasons)
    for name, planned in found.exports.items():
        due = {day: why for day, why in planned.reasons.items() if day not in planned.failed}
        run.report.exports[name].reasons = due
    sizes = {}
    for name, verdicts in found.plan.verdicts.items():
        outcome = run.report.tables[name]
        outcome.reasons = {v.day: v.reason for v in verdicts if v.action is Action.BUILD}
        outcome.failed = {v.day: v.reason for v in verdicts if v.action is Action.REFUSE}
        size = _estimate(run.session, run.session.project.tables[name], list(outcome.reasons))
        if size is not None:
            sizes[name] = size
    return Forecast(
        run.report, [n for n, decision in found.refreshes.items() if decision.due], sizes
    )


def _estimate(session: Session, table: Table, days: list[DayKey]) -> int | None:
    if not days or not isinstance(table.source, SqlSource):
        return None
    batches = table.source.batches(days)
    sampled = batches[-_MOST_ESTIMATES:]
    total = 0
    for first, last in ((batch[0], batch[-1]) for batch in sampled):
        size = session.warehouse.estimate_bytes(
            table, DayRange(first, last) if first and last else None
        )
        if size is None:
            return None
        total += size
    return total * len(days) // sum(map(len, sampled))
