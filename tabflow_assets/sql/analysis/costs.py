"""Warns of queries that are right, but that make Tabflow rebuild far more than a day."""

from collections.abc import Iterator, Mapping, Sequence

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.partitions import Period
from tabflow_assets.core.reads import Floor, Read, TimeTransform
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.clock import clock_mentions
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.relations import Scan, Select
from tabflow_assets.sql.analysis.resolve import ResolvedQuery
from tabflow_assets.sql.analysis.terms import Term
from tabflow_assets.sql.script import Script

_TRUNCATIONS: dict[TimeTransform, Period] = {
    Floor("MONTH"): Period.MONTH,
    Floor("MONDAY"): Period.WEEK,
}


def whole_reads(
    table: Table, inputs: Mapping[str, Table], reads: Sequence[tuple[Scan, Read]]
) -> Iterator[Problem]:
    """A warning for each partitioned input that every day reads whole, if no window is declared."""
    for name, upstream in inputs.items():
        if name not in table.inputs or not upstream.partitioning or table.inputs[name].declared:
            continue
        own = [(scan, read) for scan, read in reads if scan.table.name == name]
        scan = next((scan for scan, read in own if _is_whole(table, read)), None)
        if scan or not own:
            message = (
                f"Each day reads all of {name}, as far as Tabflow can prove, so a change to any "
                f"day of it rebuilds every day. Filter {upstream.partitioning.column}, or another "
                "date or time in it, by the parameters. If a day needs only some days, declare "
                f"them in {table.file('.yaml')} with `lookback` or "
                f"`inputs: {{{name}: {{back: 0d}}}}`, and that window is trusted."
            )
            file = scan.file if scan and scan.file else table.file(".sql")
            yield Problem(file, scan.line if scan else None, message)


def _is_whole(table: Table, read: Read) -> bool:
    """As in `Table.reach`: all earlier days are a window, unless a filter may mean fewer."""
    assert table.partitioning
    first, last = read.days(table.partitioning.start)
    return not (read.event_column or (last and (first or not read.has_unknown_filter)))


def daily_rebuild(table: Table, script: Script) -> Problem:
    """The warning for a partitioned table that computes with the clock."""
    file, token, _ = next(clock_mentions(script))
    message = (
        f"The query computes with {token.key}, so every day of {table.name} that is not frozen is "
        "rebuilt on each new day. Use @partition_date or @end_time for the day being built."
    )
    return Problem(file or table.file(".sql"), token.line, message)


def longer_period(table: Table, query: ResolvedQuery, day: Term) -> Iterator[Problem]:
    """The warning for a daily table whose query gives only the first day of a month or a week."""
    assert table.partitioning
    source, steps = query.source, unwind(day)[1]
    while isinstance(source.relation, Select) and not steps:
        day, steps = unwind(source.inside(day, source.relation))
        if day.op != "column" or day.value.source is source:
            break
        source = day.value.source
    every = _TRUNCATIONS.get(steps[-1]) if steps else None
    if every and table.partitioning.every is Period.DAY:
        message = (
            f'"{table.partitioning.column}" is always the first day of a {every}, but the table '
            f"is built day by day. Add `every: {every}` to `partition` in {table.file('.yaml')}, "
            f"so that @start_date and @end_date cover whole {every}s."
        )
        yield Problem(table.file(".sql"), day.line or query.source.relation.line, message)
