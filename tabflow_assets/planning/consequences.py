"""What a failed or missing day does to all that follows it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tabflow_assets.assets.datasource.cadence import RefreshDecision
from tabflow_assets.assets.table.staleness import Plan
from tabflow_assets.core.partitions import DayKey, describe_days
from tabflow_assets.core.project import Project
from tabflow_assets.core.status import Caveats
from tabflow_assets.core.tableau import Datasource


class Consequences(NamedTuple):
    """Datasources come first in each list, since people look at those."""

    holds_up: list[str]
    went_ahead: list[str]


def disagreement(project: Project, datasource: Datasource, caveats: Caveats) -> str | None:
    """How its tables disagree, if one has taken in a delivery that another failed on."""
    for failed in project.upstream_of(datasource.reads):
        missed = {day: c.missed for day, c in caveats.get(failed.name, {}).items() if c.missed}
        for day, inputs in missed.items():
            origins = {table.name for table in project.upstream_of(inputs)}
            for other in datasource.reads:
                if _reaches(project, other, origins, failed.name) and not _is_held(
                    caveats, other, day
                ):
                    on = f" on {describe_days([day])}" if day else ""
                    return f"{failed.name} failed{on} with data that {other} has taken in"
    return None


def _reaches(project: Project, name: str, origins: Collection[str], avoided: str) -> bool:
    """Whether the table is one of the origins, or reads one other than through `avoided`."""
    reached = set(origins)
    for table in project.upstream_of([name]):
        if table.name != avoided and not reached.isdisjoint(table.inputs):
            reached.add(table.name)
    return name in reached


def _is_held(caveats: Caveats, name: str, day: DayKey) -> bool:
    own = caveats.get(name, {})
    return any(caveat.holds for key, caveat in own.items() if day is None or key in (day, None))


def followers_of(project: Project, names: Collection[str]) -> list[str]:
    """All that depends on these, with the datasources first."""
    tables = {name for name in names if name in project.tables}
    fed = {project.extractions[name].name for name in names if name in project.extractions}
    held = fed.union(*map(project.downstream_of, tables | fed)).difference(names)
    return sorted(held, key=lambda name: (name not in project.datasources, name))


def consequences_of(
    project: Project, name: str, plan: Plan, refreshes: Mapping[str, RefreshDecision]
) -> Consequences:
    """Of a table's or an extraction's failed or missing days, for what the plan covers."""
    cause = project.extractions[name].name if name in project.extractions else name

    def waits(table: str) -> bool:
        return any(cause in caveat.causes for caveat in plan.caveats.get(table, {}).values())

    result = Consequences([], [])
    for follower in followers_of(project, [name]):
        if follower in project.datasources:
            is_known, is_held = (
                follower in refreshes,
                follower in refreshes and refreshes[follower].held,
            )
        elif table := project.table_of(follower):
            is_known = table.name in plan.verdicts
            records = plan.records.get(table.name, {}).values()
            is_held = waits(table.name) or (
                follower in project.exports and any(record.lacks for record in records)
            )
        if is_known:
            (result.holds_up if is_held else result.went_ahead).append(follower)
    return result
