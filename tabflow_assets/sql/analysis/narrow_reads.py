"""Proves that a query can use no row of an input from outside the days that it declares.

A laptop then need not open the rest of the input's history. Unlike `reach`, this never guesses.
"""

from collections import Counter
from collections.abc import Iterator

from tabflow_assets.model.steps import Shift, Side
from tabflow_assets.model.table import READ_MARGIN, Partition, Table
from tabflow_assets.sql.analysis.bounds import (
    Bound,
    comparisons,
    declared_steps,
    parameter_steps,
    years_of,
)
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.relations import Relation, Scan, Select, Source, relations_under
from tabflow_assets.sql.analysis.scope import matching
from tabflow_assets.sql.script import Script
from tabflow_assets.sql.table_names import referenced_tables


def narrowly_read(
    table: Table, ours: Partition, script: Script, query: Relation
) -> tuple[str, ...]:
    """The inputs for which each mention in the text stands under a WHERE that bounds its days."""
    bounded = Counter(
        source.relation.table.name
        for select in relations_under(query)
        if isinstance(select, Select)
        for source in select.sources()
        if isinstance(source.relation, Scan)
        and not source.relation.file
        and _is_bounded(table, ours, select, source, source.relation.table)
    )
    mentions = Counter(
        reference.name for each in script.statements for reference in referenced_tables(each.text)
    )
    return tuple(name for name, uses in bounded.items() if uses == mentions[name])


def _is_bounded(
    table: Table, ours: Partition, select: Select, source: Source, upstream: Table
) -> bool:
    if (theirs := upstream.partition) is None:
        return False
    (day,) = matching(source.columns(), theirs.column)
    bounds = list(_bounds_by_parameters(select, ours))
    limits = (
        Bound(day, side, declared_steps(table, ours, upstream.name, theirs, side)).then(
            Shift(-READ_MARGIN * side.value)
        )
        for side in Side
    )
    return all(any(bound.implies(limit, years_of(ours)) for bound in bounds) for limit in limits)


def _bounds_by_parameters(select: Select, partition: Partition) -> Iterator[Bound]:
    """A NULL fails each of these, so they hold on the padded side of an outer join too."""
    for condition in select.where.conjuncts:
        for each in comparisons(condition):
            base, steps = unwind(each.limit)
            if base.op == "parameter":
                yield each.bound(parameter_steps(base.value, partition) + steps)
