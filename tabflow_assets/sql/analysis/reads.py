"""Proves which rows of each input can affect the run of one day.

It goes from the result down to the tables. Each relation is handed a *need*: ranges for some of
its columns, such that rows outside them can come or go without changing the result. Runs are
shown only the rows that are needed, so a range that is not certain is left open.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.reads import Read
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.day_keys import is_decided_by, split_by_full_join
from tabflow_assets.sql.analysis.knowledge import (
    Knowledge,
    Known,
    Path,
    Ranges,
    of_groups,
    path_of,
    row_facts,
    term_at,
)
from tabflow_assets.sql.analysis.links import links_of, plain_conjuncts
from tabflow_assets.sql.analysis.ranges import Range
from tabflow_assets.sql.analysis.relations import (
    Join,
    Relation,
    Scan,
    Select,
    SetOperation,
    Source,
    Unnest,
    is_over,
    subqueries,
)
from tabflow_assets.sql.analysis.terms import Term


class _Need(NamedTuple):
    """The rows of a relation that can affect the result."""

    ranges: tuple[tuple[Path, Range], ...] = ()
    """These columns are in these ranges, and not NULL."""
    doubted: frozenset[int] = frozenset()
    """The columns that are in conditions which prove nothing."""
    outer: Ranges = ()
    """Of the row that a correlated subquery runs for."""


def prove_reads(query: Relation, partition: Periodic) -> list[tuple[Scan, Read]]:
    """Each way in which the query reads a partitioned table."""
    proof = _Proof(partition)
    proof.relation(query, _Need())
    return list(proof.reads)


class _Proof:
    def __init__(self, partition: Periodic) -> None:
        self._knowledge = Knowledge(partition)
        self._seen: set[tuple[Relation, _Need]] = set()
        self._windows = cache(Select.windows)
        self.reads: dict[tuple[Scan, Read], None] = {}

    def relation(self, relation: Relation, need: _Need) -> None:
        outer = tuple(each for each in need.outer if is_over(each[0], relation.outer_sources))
        need = need._replace(outer=outer)
        if (relation, need) in self._seen:
            return
        self._seen.add((relation, need))
        if isinstance(relation, Scan):
            if relation.table.partitioning:
                self.reads[relation, _read(relation, need)] = None
        elif isinstance(relation, Select):
            self._select(relation, need)
        elif isinstance(relation, SetOperation):
            for branch in relation.branches:
                self.relation(branch, need)
        else:
            around = _Need(outer=outer if isinstance(relation, Unnest) else ())
            for below in [*relation.inputs(), *subqueries(relation.terms())]:
                self.relation(below, around)

    def _select(self, select: Select, need: _Need) -> None:
        knowledge, facts, outer = self._knowledge, row_facts(select), Known(dict(need.outer))
        rows = knowledge.given(knowledge.of_rows(select.rows, outer), facts)
        results = knowledge.of_results(select, of_groups(select, rows, outer))
        for path, found in () if select.limit else need.ranges:
            if term := term_at(select.outputs, path):
                results.require(term, found)
        results = knowledge.given(results, select.after.conjuncts)
        for term, found in results.requirements():
            if self._keeps_rows_apart(select, term):
                rows.require(term, found)
        rows = knowledge.given(rows, facts)
        doubted = {
            *(column for at in need.doubted for column in select.outputs[at].find("column")),
            *self._doubted(select.after.conjuncts, results),
            *self._doubted(select.where.conjuncts, rows),
        }
        self._subqueries(
            [*select.computed(), *select.after.conjuncts], of_groups(select, rows, outer)
        )
        self._filters(select.where.conjuncts, rows)
        if select.rows:
            self._rows(select.rows, rows, outer, doubted)

    def _keeps_rows_apart(self, select: Select, term: Term) -> bool:
        """Whether no group or window of the SELECT holds rows that differ in this term."""
        groups = [window.all_in("partition_by") for window in self._windows(select)]
        groups += [list(select.grouping.keys)] if select.grouping else []
        return term.is_stable and all(is_decided_by(term, keys) for keys in groups)

    def _rows(self, rows: Source | Join, known: Known, outer: Known, doubted: set[Term]) -> None:
        """Only rows that meet the requirements of `known` matter. `outer` is what they can see."""
        if isinstance(rows, Join):
            self._join(rows, known, outer, doubted)
            return
        own = [(path_of(term), found) for term, found in _requirements_on(rows, known)]
        need = _Need(
            tuple((path, found) for path, found in own if path),
            frozenset(each.value.position for each in doubted if each.value.source is rows),
            outer.frozen(),
        )
        self.relation(rows.relation, need)

    def _join(self, join: Join, known: Known, outer: Known, doubted: set[Term]) -> None:
        knowledge, sides = self._knowledge, (join.left, join.right)
        unmatched = knowledge.of_rows(join.right, knowledge.of_rows(join.left, outer))
        for side in sides:
            for term, found in _requirements_on(side, known):
                unmatched.require(term, found)
        # A row of one side that finds no match fails any requirement on the other side.
        has_left, has_right = (any(_requirements_on(side, known)) for side in sides)
        keeps_left = join.kind in ("LEFT", "FULL") and not has_right
        keeps_right = join.kind in ("RIGHT", "FULL") and not has_left
        for term, found in known.requirements() if join.kind == "FULL" else ():
            for key in split_by_full_join(term, join) or ():
                unmatched.require(key, found)
        matched = knowledge.given(unmatched, join.on.conjuncts)
        doubted = doubted | set(self._doubted(join.on.conjuncts, matched))
        self._filters(join.on.conjuncts, matched)
        left, right = (unmatched if keeps else matched for keeps in (keeps_left, keeps_right))
        self._rows(join.left, left, outer, doubted)
        beside = knowledge.of_rows(join.left, outer)
        for term, found in _requirements_on(join.left, left):
            beside.note(term, found)
        self._rows(join.right, right, beside, doubted)

    def _filters(self, conditions: Iterable[Term], known: Known) -> None:
        for condition in conditions:
            query, subject = condition.arg("query"), condition.arg("this")
            if condition.op == "in" and query and subject and query.shape == subject.shape:
                # Unlike NOT IN, this cannot tell a NULL in the list from no match.
                found = self._knowledge.range_of(subject, known)
                ranges = (((0,), found),) if found else ()
                self.relation(query.value, _Need(ranges, outer=known.frozen()))
                self._subqueries([subject], known)
            else:
                self._subqueries([condition], known)

    def _subqueries(self, terms: Iterable[Term], known: Known) -> None:
        for query in subqueries(terms):
            self.relation(query, _Need(outer=known.frozen()))

    def _doubted(self, conditions: Iterable[Term], known: Known) -> Iterator[Term]:
        """The columns of the conditions that bound nothing."""
        parts = [part for each in conditions for part in plain_conjuncts(each)]
        for part in parts:
            bounded = Known()
            for term, found in self._knowledge.bounds_from(part, parts, known):
                bounded.require(term, found)
            columns = set(part.find("column"))
            ends = {unwind(link.subject)[0] for link in links_of(part, parts)}
            is_plain = columns <= ends and columns & bounded.required
            is_null_test = part.op == "not" and part.args[0].op == "is"
            if not (is_plain or (is_null_test and part.args[0].arg("this") in columns)):
                yield from columns - bounded.required


def _requirements_on(rows: Source | Join, known: Known) -> Iterator[tuple[Term, Range]]:
    """Those on these rows alone, which a row of NULLs in their place would fail."""
    for term, found in known.requirements():
        parts = term.args if term.op == "coalesce" else [term]
        if all(map(path_of, parts)) and is_over(term, rows.sources()):
            yield term, found


def _read(scan: Scan, need: _Need) -> Read:
    ranges = dict(need.ranges)
    position = [name for name, _ in scan.columns].index(scan.table.day_column or "")
    days = ranges.pop((position,), Range())
    read = Read(days.lower, days.upper, has_unknown_filter=position in need.doubted)
    closed = [path for path, each in ranges.items() if None not in (each.lower, each.upper)]
    if not closed:
        return read
    path = min(closed, key=lambda path: (ranges[path].width(), path))
    names, columns = [], scan.table.schema
    for at in path:
        names.append(columns[at].name)
        columns = columns[at].fields
    first, last = ranges[path].lower or (), ranges[path].upper or ()
    return replace(read, event_column=".".join(names), first_event=first, last_event=last)
