"""Finds the tables that each table's checks read, and puts those before it in the build order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from tabflow_assets.core.table import Table
from tabflow_assets.project.drafts import TableDraft
from tabflow_assets.project.queries import QueryReader


def with_check_reads(
    queries: QueryReader,
    tables: Mapping[str, Table],
    drafts: Mapping[str, TableDraft],
    order: Iterable[str],
) -> tuple[dict[str, Table], list[str]]:
    """The tables and the drafts' names, in the new order. Each draft then also reads those tables.

    Of two tables whose checks read each other, the earlier waits for the later.
    """
    resolved = dict(tables)
    for name, table in tables.items():
        reads = dict(_check_reads(queries, table))
        awaited = []
        for other in sorted({other for own in reads.values() for other in own} & drafts.keys()):
            if other not in _needed(drafts, [name]) and name not in _needed(drafts, [other]):
                drafts[name].reads[other] = drafts[name].yaml.problem(("checks",), "")
                awaited.append(other)
        if reads:
            resolved[name] = replace(table, check_reads=reads, checked_against=tuple(awaited))
    if any(table.checked_against for table in resolved.values()):
        order = _needed(drafts, order)
    return {name: resolved[name] for name in order if name in resolved}, list(order)


def _check_reads(queries: QueryReader, table: Table) -> Iterator[tuple[str, tuple[str, ...]]]:
    checks = table.settings.checks
    if checks.unique_ever:
        yield "checks.unique_ever", (table.name,)
    for column, target in checks.references.items():
        yield f"checks.references.{column}", (target.rpartition(".")[0],)
    for section, custom in (("checks", checks.custom), ("watch", table.settings.watch.custom)):
        for name, sql in custom.items():
            read = {each.name for each in queries.outline(table.file(".yaml"), sql).tables}
            if others := sorted(read - {table.name}):
                yield f"{section}.custom.{name}", tuple(others)


def _needed(drafts: Mapping[str, TableDraft], names: Iterable[str]) -> dict[str, None]:
    """These and all that they read, each after what it reads, and otherwise as given."""
    done: dict[str, None] = {}
    begun: set[str] = set()
    pending = [(name, False) for name in reversed(list(names))]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            done[name] = None
        elif name in drafts and name not in begun:
            begun.add(name)
            pending += [(name, True), *((other, False) for other in drafts[name].reads)]
    return done
