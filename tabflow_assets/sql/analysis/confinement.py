"""Proves that a query's filters keep every row within the days asked for."""

from functools import cache

from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.reads import Side
from tabflow_assets.sql.analysis.bounds import Bound, partition_steps, range_bound, years_of
from tabflow_assets.sql.analysis.day_keys import (
    before_grouping,
    equated,
    split_by_full_join,
    usable,
)
from tabflow_assets.sql.analysis.relations import (
    Join,
    Relation,
    Select,
    SetOperation,
    Source,
    Unnest,
    is_over,
)
from tabflow_assets.sql.analysis.terms import Term, comparison


def confined_sides(relation: Relation, source: Source, day: Term, partition: Periodic) -> set[Side]:
    """The ends of the range that `day`, a term over the source's columns, cannot pass."""
    return _Confinement(partition).relation(relation, source, day)


def spine_bounds(unnest: Unnest, source: Source, partition: Periodic) -> list[Bound]:
    """Both bounds of UNNEST(GENERATE_DATE_ARRAY(@start_date, @end_date)) and its like."""
    array = unnest.array
    start, end, step = array.arg("start"), array.arg("end"), array.arg("step")
    is_daily = step is None or (step.node and step.node.sql().upper() == "INTERVAL '1' DAY")
    if array.op != "generatedatearray" or not (start and end and is_daily) or unnest.columns[1:]:
        return []
    _, element = source.columns()[0]
    conditions = [comparison("gte", element, start), comparison("lte", element, end)]
    bounds = [bound for each in conditions if (bound := range_bound(each, partition))]
    return bounds if len(bounds) == len(conditions) else []


class _Confinement:
    def __init__(self, partition: Periodic) -> None:
        self._partition = partition
        self._years = years_of(partition)
        self._select = cache(self._confine_select)

    def relation(self, relation: Relation, source: Source, key: Term) -> set[Side]:
        if isinstance(relation, Select):
            return self._select(relation, source.inside(key, relation))
        if isinstance(relation, Unnest):
            return self._sides(spine_bounds(relation, source, self._partition), [key])
        if not isinstance(relation, SetOperation):
            return set()
        left, right = (self.relation(branch, source, key) for branch in relation.branches)
        return {"UNION": left & right, "INTERSECT": left | right}.get(relation.operator, left)

    def _confine_select(self, select: Select, key: Term) -> set[Side]:
        sides = self._filtered(list(select.after.conjuncts), list(usable([key])))
        keys = list(equated(before_grouping((key,), select), select.facts()))
        sides |= self._filtered(select.facts(), keys)
        return sides.union(*(self._rows(select.rows, each) for each in keys if select.rows))

    def _rows(self, rows: Source | Join, key: Term) -> set[Side]:
        if not is_over(key, rows.sources()):
            return set()
        if isinstance(rows, Source):
            return self.relation(rows.relation, rows, key)
        if rows.kind == "FULL" and (pair := split_by_full_join(key, rows)):
            return self._rows(rows.left, pair[0]) & self._rows(rows.right, pair[1])
        return {side for kept in rows.kept_sides() for side in self._rows(kept, key)}

    def _filtered(self, conditions: list[Term], keys: list[Term]) -> set[Side]:
        bounds = [bound for each in conditions if (bound := range_bound(each, self._partition))]
        return self._sides(bounds, keys)

    def _sides(self, bounds: list[Bound], keys: list[Term]) -> set[Side]:
        ends = {side: partition_steps(side, self._partition) for side in Side}
        return {
            bound.side
            for bound in bounds
            if any(bound.implies(Bound(k, bound.side, ends[bound.side]), self._years) for k in keys)
        }
