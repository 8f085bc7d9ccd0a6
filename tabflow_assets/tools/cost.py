"""What Tabflow's jobs have billed, and what would make that less."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from tabflow_assets.core.bigquery import format_size
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.migration import OutsideUse
from tabflow_assets.core.partitions import key_at
from tabflow_assets.core.project import Project
from tabflow_assets.engine.session import Session
from tabflow_assets.state.spending import Spending, Spent

_TIB = 1 << 40
_AGAIN_AND_AGAIN = 10


class Advice(NamedTuple):
    table: str
    kind: str
    message: str


@dataclass(frozen=True)
class CostReport:
    first_day: date
    price_per_tib: float
    spent: Sequence[Spent]
    advice: Sequence[Advice]
    warnings: Sequence[str]

    def price(self, billed: int) -> float:
        return billed / _TIB * self.price_per_tib

    @property
    def total(self) -> int:
        return sum(each.bytes for each in self.spent)

    @property
    def by_table(self) -> dict[str, list[Spent]]:
        """The dearest first, as are each table's steps."""
        tables: dict[str, list[Spent]] = {name: [] for name, _ in _totals(self.spent).most_common()}
        for each in sorted(self.spent, key=lambda each: (-each.bytes, each.step)):
            tables[each.name].append(each)
        return tables

    def to_json(self) -> dict[str, object]:
        tables = {
            name: self._figures(steps) | {"steps": {s.step: self._figures([s]) for s in steps}}
            for name, steps in self.by_table.items()
        }
        return {
            "since": str(self.first_day),
            "price_per_tib": self.price_per_tib,
            **self._figures(self.spent),
            "other": tables.pop("", None),
            "tables": tables,
            "advice": [advice._asdict() for advice in self.advice],
            "warnings": list(self.warnings),
        }

    def _figures(self, spent: Sequence[Spent]) -> dict[str, object]:
        billed, jobs = sum(each.bytes for each in spent), sum(each.jobs for each in spent)
        return {"bytes": billed, "cost": round(self.price(billed), 4), "jobs": jobs}


def cost_report(session: Session, since: timedelta) -> CostReport:
    project, start = session.project, session.now() - since
    first_day, warnings = key_at(start, project.zone).value, []
    try:
        outside = session.warehouse.outside_use(start)
    except TabflowError as error:
        outside = None
        warnings.append(f"The job log cannot be read, so outside queries are not known. {error}")
    spent, settings = Spending(session.state).since(first_day), project.environment.bigquery
    totals = _totals(spent)
    advice = [*_unread(session, outside), *_whole_scans(project), *_raw_scans(project, outside)]
    advice.sort(key=lambda each: -totals[each.table])
    return CostReport(first_day, settings.price_per_tib if settings else 0, spent, advice, warnings)


def _totals(spent: Sequence[Spent]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for each in spent:
        totals[each.name] += each.bytes
    return totals


def _unread(session: Session, outside: Mapping[str, OutsideUse] | None) -> Iterator[Advice]:
    project = session.project
    read = {dep for asset in session.graph.values() for dep in (*asset.deps, *asset.compares)}
    read.update(name for broken in project.broken.values() for name in broken.reads)
    for name, table in project.tables.items():
        if name not in read and name not in (outside or {}) and not project.is_external(table):
            also = "" if outside is None else ", and the job log has no other query of it"
            message = f"Nothing in the project reads it{also}. If nobody needs it, drop it."
            yield Advice(name, "unread", message)


def _whole_scans(project: Project) -> Iterator[Advice]:
    for name, table in project.tables.items():
        for upstream in (project.tables[dep] for dep in table.inputs):
            if not upstream.partitioning:
                continue
            column = upstream.partitioning.column
            if not table.partitioning:
                fix = "Give it a `partition`, or read a smaller table that sums up each day."
            elif table.reach(table.partitioning.start, upstream).everything:
                fix = f"Filter on {column} BETWEEN @start_date AND @end_date."
            else:
                continue
            yield Advice(name, "scans_all", f"Each build scans all of {upstream.name}. {fix}")


def _raw_scans(project: Project, outside: Mapping[str, OutsideUse] | None) -> Iterator[Advice]:
    for name, use in (outside or {}).items():
        if project.tables[name].layer == "lake" and use.queries >= _AGAIN_AND_AGAIN:
            message = (
                f"{use.queries:,} outside queries scanned it, and billed "
                f"{format_size(use.bytes)}. A warehouse table with only the columns and the sums "
                "that they need would cost less to read."
            )
            yield Advice(name, "scanned_raw", message)
