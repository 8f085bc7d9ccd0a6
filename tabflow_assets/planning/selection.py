"""The things that a request names, with the days of each table that they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from tabflow_assets.core.errors import InvalidCall, suggestion
from tabflow_assets.core.partitions import DayKey, DayRange
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import Table


@dataclass(frozen=True)
class Selection:
    days: Mapping[str, Sequence[DayKey]]
    """By table, in build order."""
    datasources: tuple[str, ...]
    exports: tuple[str, ...]


def select(project: Project, request: Request, now: datetime) -> Selection:
    everything = project.names
    named = set(request.names or everything)
    if unknown := sorted(named.difference(everything)):
        raise InvalidCall("\n".join(unknown_name(name, everything) for name in unknown))
    if request.first and request.last and request.last < request.first:
        raise InvalidCall(f"--to {request.last} is before --from {request.first}. Swap them.")

    datasources = tuple(name for name in project.datasources if name in named)
    exports = tuple(name for name in project.exports if name in named)
    roots = named & project.tables.keys()
    roots.update(table.name for name, table in project.extractions.items() if name in named)
    if not request.refresh_now:
        roots.update(table for name in datasources for table in project.datasources[name].reads)
    roots.update(project.exports[name].settings.table for name in exports)
    return Selection(_needed_days(project, roots, request, now), datasources, exports)


def unknown_name(name: str, valid: Sequence[str]) -> str:
    in_a_layer = [candidate for candidate in valid if candidate.partition(".")[2] == name]
    hint = f' Did you mean "{in_a_layer[0]}"?' if in_a_layer else suggestion(name, valid)
    return f'This project has nothing named "{name}".{hint}'


def _needed_days(
    project: Project, roots: set[str], request: Request, now: datetime
) -> dict[str, Sequence[DayKey]]:
    asked = DayRange(request.first or date.min, request.last or date.max)
    needs: dict[str, list[DayRange]] = {name: [asked] for name in roots}
    days: dict[str, Sequence[DayKey]] = {}
    for table in reversed(project.upstream_of(roots)):
        own = days[table.name] = _own_days(table, needs.get(table.name, []), now)
        for name in table.inputs if own else ():
            first = table.days_read(own[0], project.tables[name])
            last = table.days_read(own[-1], project.tables[name])
            # An unpartitioned table would read every day, but --from and --to still bound the work.
            read = DayRange(first.first, last.last) if first and last else asked
            needs.setdefault(name, []).append(read)
    return dict(reversed(days.items()))


def _own_days(table: Table, needs: list[DayRange], now: datetime) -> Sequence[DayKey]:
    if table.partition is None:
        return [None] if needs else []
    existing = table.partition.days(now)
    return sorted({day for need in set(needs) for day in existing.clipped(need.first, need.last)})
