"""Proves that one run over a range of days gives exactly the rows of its single days.

The proof has two halves. First, a day's rows are the same whatever range holds the day: wherever
a parameter appears, it bounds rows whose day is already decided, and cuts off none of that day.
Second, no row falls outside the range. Whatever is not proved runs once per day.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.reads import Side
from tabflow_assets.sql.analysis.bounds import Bound, range_bound, years_of
from tabflow_assets.sql.analysis.confinement import confined_sides, spine_bounds
from tabflow_assets.sql.analysis.day_keys import (
    Keys,
    before_grouping,
    equated,
    split_by_full_join,
    usable,
    within_window,
)
from tabflow_assets.sql.analysis.guards import Guard, guard_for
from tabflow_assets.sql.analysis.relations import (
    Clause,
    Join,
    Recursion,
    Relation,
    Select,
    SetOperation,
    Source,
    Unnest,
    is_over,
    subqueries,
    terms_under,
)
from tabflow_assets.sql.analysis.terms import Term


class MixesDays(Exception):
    """The message says why the query must run once per day."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"{cause} (line {line})" if line else cause)


def prove_batching(query: Source, day: Term, partition: Periodic) -> dict[int, list[Guard]]:
    """Raises `MixesDays`, or gives the filters to add, by an offset in the clause of each."""
    for term in terms_under(query.relation):
        if term.op == "parameter" and term.value == "partition_date":
            raise MixesDays("it uses @partition_date", term.line)
    proof = _Proof(partition)
    proof.relation(query.relation, query, _Demand(usable([day])))
    if confined_sides(query.relation, query, day, partition) != set(Side):
        raise MixesDays(
            f'no filter is known to keep "{partition.column}" within the days asked for, '
            f"which are those of {partition.zone}",
            query.relation.line,
        )
    guards: dict[int, list[Guard]] = {}
    for (offset, _), guard in proof.guards.items():
        if guard and offset is not None:
            guards.setdefault(offset, []).append(guard)
    return guards


@dataclass(frozen=True)
class _Demand:
    """Only the rows whose keys all equal a given day can affect that day."""

    keys: Keys
    outer: Keys = ()
    """The keys of the row that a correlated subquery runs for."""
    loss: tuple[str, int | None] | None = None
    """What left us without keys."""

    def narrowed(self, keys: Iterable[Term], cause: str, line: int | None) -> "_Demand":
        left = tuple(keys)
        return replace(self, keys=left, loss=(cause, line) if self.keys and not left else self.loss)

    def equated(self, conditions: Iterable[Term]) -> "_Demand":
        return replace(self, keys=equated(self.keys + self.outer, conditions))

    def failure(self, cause: str, line: int | None) -> MixesDays:
        has_own_keys = any(key not in self.outer for key in self.keys)
        return MixesDays(*self.loss) if self.loss and not has_own_keys else MixesDays(cause, line)


class _Proof:
    def __init__(self, partition: Periodic) -> None:
        self._partition = partition
        self._years = years_of(partition)
        self._has_parameters = cache(_has_parameters)
        self._select = cache(self._prove_select)
        self.guards: dict[tuple[int | None, Term], Guard | None] = {}

    def relation(self, relation: Relation, source: Source, demand: _Demand) -> None:
        """The keys are over the columns of `source`, which line up with the relation's."""
        if not self._has_parameters(relation):
            return
        if isinstance(relation, Select):
            inner = [source.inside(key, relation) for key in demand.keys]
            cause = "the day is computed from an aggregate, a window, a parameter or a constant"
            line = next((key.line for key in inner if key.line), relation.line)
            self._select(relation, demand.narrowed(usable(inner), cause, line))
        elif isinstance(relation, SetOperation):
            for branch in relation.branches:
                self.relation(branch, source, demand)
        elif isinstance(relation, Unnest):
            bounds = spine_bounds(relation, source, self._partition)
            if not bounds or not all(self._is_implied(bound, demand) for bound in bounds):
                raise demand.failure("an array depends on the range of days", relation.line)
        else:
            what = "a recursive query" if isinstance(relation, Recursion) else "a table function"
            raise MixesDays(f"{what} depends on the range of days", relation.line)

    def _prove_select(self, select: Select, demand: _Demand) -> None:
        if select.limit:
            demand = demand.narrowed((), "LIMIT counts rows across days", select.limit.line)
        facts = select.facts()
        if grouping := select.grouping:
            keys = before_grouping(equated(before_grouping(demand.keys, select), facts), select)
            demand = demand.narrowed(keys, "GROUP BY mixes days", grouping.line)
        else:
            demand = replace(demand, keys=equated(demand.keys, facts))
        for window in select.windows():
            keys = within_window(demand.keys, window)
            demand = demand.narrowed(keys, "a window is not partitioned by the day", window.line)
        self._clause(select.after, demand, [])
        self._values(select.computed(), demand)
        demand = demand.equated(facts)
        self._clause(select.where, demand, select.sources())
        if select.rows:
            self._rows(select.rows, demand)

    def _rows(self, rows: Source | Join, demand: _Demand) -> None:
        if isinstance(rows, Source):
            self.relation(rows.relation, rows, demand)
            return
        if rows.kind == "FULL":
            keys = [k for key in demand.keys for k in split_by_full_join(key, rows) or ()]
        else:
            kept = [source for side in rows.kept_sides() for source in side.sources()]
            keys = [key for key in demand.keys if is_over(key, kept)]
        cause = "a join is not equated on the day"
        demand = demand.narrowed(keys, cause, rows.line)
        matched = demand.equated([*rows.on.conjuncts, *rows.facts()])
        self._clause(rows.on, matched, rows.sources())
        for side in (rows.left, rows.right):
            # An outer join keeps a side's rows whether or not they meet its condition.
            is_filtered = rows.kind == "INNER" or (
                rows.kind != "FULL" and side not in rows.kept_sides()
            )
            known = matched if is_filtered else demand
            own = [key for key in known.keys if is_over(key, side.sources())]
            self._rows(side, known.narrowed(own, cause, rows.line))

    def _clause(self, clause: Clause, demand: _Demand, sources: list[Source]) -> None:
        for condition in clause.conjuncts:
            bound = range_bound(condition, self._partition)
            if bound is None:
                self._values([condition], demand)
                continue
            guard = None
            if not self._is_implied(bound, demand):
                if clause.offset is not None:
                    guard = guard_for(condition, demand.keys, sources, self._partition)
                if guard is None:
                    raise demand.failure("a filter is not aligned with the day", condition.line)
            if self.guards.setdefault((clause.offset, condition), guard) != guard:
                raise MixesDays("a WITH query is read for different days", condition.line)

    def _is_implied(self, bound: Bound, demand: _Demand) -> bool:
        return any(Bound(key, bound.side).implies(bound, self._years) for key in demand.keys)

    def _values(self, terms: list[Term], demand: _Demand) -> None:
        for parameter in (part for term in terms for part in term.find("parameter")):
            cause = f"@{parameter.value} is used other than as a bound on the day"
            raise MixesDays(cause, parameter.line)
        for query in subqueries(terms):
            loss = "a subquery is not tied to the day of its row", query.line
            outer = usable(demand.keys + demand.outer)
            self.relation(query, Source(query), _Demand((), outer, loss))


def _has_parameters(relation: Relation) -> bool:
    return any(term.op == "parameter" for term in terms_under(relation))
