"""Works out the range of each date and time in a query, in the run of one day.

Whatever is found here holds for any rows that the inputs may have.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.reads import Constant, Side, WholeDays
from tabflow_assets.sql.analysis.bounds import parameter_steps
from tabflow_assets.sql.analysis.calls import handed_on
from tabflow_assets.sql.analysis.date_math import outermost_steps, whole_number
from tabflow_assets.sql.analysis.links import constant_of, links_of, plain_conjuncts
from tabflow_assets.sql.analysis.ranges import Range, hull
from tabflow_assets.sql.analysis.relations import (
    Join,
    Relation,
    Select,
    SetOperation,
    Source,
    Unnest,
    is_over,
    sources_of,
)
from tabflow_assets.sql.analysis.shapes import DATE, Shape
from tabflow_assets.sql.analysis.terms import Nature, Term, comparison, fields_of

Path = tuple[int, ...]
"""The position of a column, and then of each nested field."""
Ranges = tuple[tuple[Term, Range], ...]

# Conditions that contradict each other would narrow a range without end.
_MOST_ROUNDS = 8
_CHOICES = ("coalesce", "if", "case", "nullif", "greatest", "least", "safefunc")
_PICKS_A_ROW = {
    *("min", "max", "anyvalue", "firstvalue", "lastvalue", "lag", "lead", "window", "ignorenulls")
}


@dataclass
class Known:
    """What holds for some rows: each of these terms is NULL or in its range."""

    ranges: dict[Term, Range] = field(default_factory=dict)
    required: set[Term] = field(default_factory=set)
    """Those that are not NULL either."""

    def copy(self) -> "Known":
        return Known(dict(self.ranges), set(self.required))

    def frozen(self) -> Ranges:
        return tuple(self.ranges.items())

    def note(self, term: Term, found: Range) -> None:
        if found and term.shape.is_temporal and sources_of(term) and _has_one_value(term):
            found = found.then(WholeDays()) if term.shape == DATE else found
            self.ranges[term] = self.ranges.get(term, Range()) & found

    def require(self, term: Term, found: Range) -> None:
        """Notes that the term is in the range, and so what it is computed from is in another."""
        while found and term.shape.is_temporal:
            found = found.then(WholeDays()) if term.shape == DATE else found
            self.note(term, found)
            if term in self.ranges:
                self.required.add(term)
            inner, steps = (term.args[0], ()) if term.op == "safefunc" else outermost_steps(term)
            if inner is term:
                return
            term, found = inner, found.before(*steps)

    def requirements(self) -> Iterator[tuple[Term, Range]]:
        return (each for each in self.ranges.items() if each[0] in self.required)


def _has_one_value(term: Term) -> bool:
    """Random values, and those that we do not understand, may differ though they look alike."""
    return all(part.nature is not Nature.OPAQUE or part.op == "query" for part in term.walk())


class Knowledge:
    def __init__(self, partition: Periodic) -> None:
        self._partition = partition
        self.columns: Callable[[Relation, Ranges], Mapping[Path, Range]] = cache(self._columns)

    def range_of(self, term: Term, known: Known, wanted: Shape | None = None) -> Range:
        """Where the term lies unless it is NULL. A literal takes the `wanted` shape."""
        shape = term.shape if term.shape.is_temporal else wanted or term.shape
        found = self._computed(term, known, shape) & known.ranges.get(term, Range())
        return found.then(WholeDays()) if term.shape == DATE else found

    def _computed(self, term: Term, known: Known, shape: Shape) -> Range:
        if term.op == "parameter":
            steps = parameter_steps(term.value, self._partition)
            return Range(steps, steps)
        if (constant := constant_of(term, shape)) is not None:
            return Range((Constant(constant),), (Constant(constant),))
        if term.op == "query":
            # One that was worked out already belongs to the rows before they were grouped.
            found = {} if term in known.ranges else self.columns(term.value, known.frozen())
            return found.get((0,), Range())
        if term.op in _CHOICES:
            choices = [self.range_of(t, known, shape) for t in handed_on(term) if t.op != "null"]
            either = hull(choices)
            for choice in choices if term.op in ("greatest", "least") else ():
                either &= choice.only(Side.LOWER if term.op == "greatest" else Side.UPPER)
            return either
        inner, steps = outermost_steps(term)
        return Range() if inner is term else self.range_of(inner, known).then(*steps)

    def given(self, known: Known, conditions: Iterable[Term]) -> Known:
        """What is known of the rows that also meet the conditions."""
        parts = [part for each in conditions for part in plain_conjuncts(each)]
        known = known.copy()
        for _ in range(_MOST_ROUNDS):
            before = known.copy()
            for part in parts:
                for term, found in self.bounds_from(part, parts, known):
                    known.require(term, found)
            if known == before:
                break
        return known

    def bounds_from(
        self, condition: Term, others: Sequence[Term], known: Known
    ) -> list[tuple[Term, Range]]:
        """The terms that the condition keeps from being NULL or outside a range."""
        if condition.op == "or":
            start = Known(known.ranges)
            first, *rest = (self._branch(start, each) for each in _alternatives(condition))
            shared = [term for term in first if all(term in each for each in rest)]
            return [(term, hull(each[term] for each in (first, *rest))) for term in shared]
        if condition.op == "in":
            subject = condition.all_in("this")[0]
            if not subject.shape.is_temporal:
                return []
            listed = condition.all_in("expressions", "query")
            found = [self.range_of(each, known, subject.shape) for each in listed]
            for unnest in condition.all_in("unnest"):
                arrays = unnest.all_in("expressions")
                found += [self._elements(array, known, subject.shape) for array in arrays]
            return [(subject, hull(found))]
        return [
            (
                link.subject,
                self.range_of(link.limit, known, link.subject.shape)
                .only(link.side)
                .then(*link.limit_steps)
                .before(*link.subject_steps),
            )
            for link in links_of(condition, others)
        ]

    def _branch(self, known: Known, condition: Term) -> dict[Term, Range]:
        """One pass serves a branch of OR, as the rounds around it repeat that."""
        parts, known = plain_conjuncts(condition), known.copy()
        for part in parts:
            for term, found in self.bounds_from(part, parts, known):
                known.require(term, found)
        return dict(known.requirements())

    def _elements(self, array: Term, known: Known, shape: Shape) -> Range:
        if ends := _series_ends(array):
            first, last = (self.range_of(end, known, array.shape.element) for end in ends)
            return Range(first.lower, last.upper)
        listed = array.all_in("expressions") if array.op == "array" else []
        return hull(self.range_of(each, known, shape) for each in listed)

    def of_rows(self, rows: Source | Join | None, outer: Known) -> Known:
        """What a FROM clause adds to what is known around it."""
        known = Known(dict(outer.ranges))
        if isinstance(rows, Join):
            known = self.of_rows(rows.right, self.of_rows(rows.left, known))
            matched = self.given(known, rows.on.conjuncts)
            sources = [source for side in filtered_sides(rows) for source in side.sources()]
            for term, found in matched.requirements():
                if is_over(term, sources) and path_of(term):
                    known.note(term, found)
        elif rows and isinstance(rows.relation, Unnest):
            _, element = rows.columns()[0]
            known.note(element, self._elements(rows.relation.array, known, element.shape))
        elif rows:
            columns = [column for _, column in rows.columns()]
            for path, found in self.columns(rows.relation, _around(rows, outer)).items():
                if column := term_at(columns, path):
                    known.note(column, found)
        return known

    def of_results(self, select: Select, groups: Known) -> Known:
        """What is known once a SELECT's HAVING and QUALIFY are met."""
        known = groups.copy()
        for term in (*select.outputs, *select.after.conjuncts):
            for part in term.walk():
                if part.op == "query" and part.shape.is_temporal:
                    known.ranges[part] = self.range_of(part, groups)
                elif part.op in _PICKS_A_ROW:
                    known.note(part, self._picked(part, groups))
        return self.given(known, select.after.conjuncts)

    def _picked(self, term: Term, rows: Known) -> Range:
        if term.op in _PICKS_A_ROW:
            return hull(self._picked(each, rows) for each in handed_on(term))
        return self.range_of(term, rows)

    def _columns(self, relation: Relation, outer: Ranges) -> Mapping[Path, Range]:
        """The range of each column and field of a relation."""
        if isinstance(relation, SetOperation):
            left, right = (self.columns(branch, outer) for branch in relation.branches)
            if relation.operator != "UNION":
                return left
            return {path: found | right[path] for path, found in left.items() if path in right}
        if not isinstance(relation, Select):
            return {}
        around = Known(dict(outer))
        rows = self.given(self.of_rows(relation.rows, around), row_facts(relation))
        known = self.of_results(relation, of_groups(relation, rows, around))
        return {path: self.range_of(term, known) for path, term in time_fields(relation.outputs)}


def _around(source: Source, known: Known) -> Ranges:
    """What is known of the outer columns that a source reads, as that of a subquery may."""
    return tuple(each for each in known.frozen() if is_over(each[0], source.relation.outer_sources))


def of_groups(select: Select, rows: Known, outer: Known) -> Known:
    """What still holds, of that known of the rows that pass WHERE, once they are aggregated.

    An aggregate gives a row even if none passes, and ROLLUP blanks a part of an expression.
    """
    has_totals = bool(select.grouping and select.grouping.optional_keys)
    own = {
        term: found
        for term, found in rows.ranges.items()
        if is_over(term, select.sources()) and (path_of(term) or not has_totals)
    }
    return Known(outer.ranges | own)


def row_facts(select: Select) -> list[Term]:
    """The conditions that hold on every row before grouping."""
    return [*select.facts(), *_series_facts(select.rows)]


def _series_facts(rows: Source | Join | None) -> list[Term]:
    if isinstance(rows, Join):
        return [fact for side in rows.kept_sides() for fact in _series_facts(side)]
    if rows and isinstance(rows.relation, Unnest) and (ends := _series_ends(rows.relation.array)):
        _, element = rows.columns()[0]
        return [comparison("gte", element, ends[0]), comparison("lte", element, ends[1])]
    return []


def _series_ends(array: Term) -> tuple[Term, Term] | None:
    """The least and the greatest that GENERATE_DATE_ARRAY or its kin may hold."""
    start, end, step = array.arg("start"), array.arg("end"), array.arg("step")
    if array.op not in ("generatedatearray", "generatetimestamparray") or not (start and end):
        return None
    stride = whole_number(step.arg("this")) if step else 1
    if not stride or not (_has_one_value(start) and _has_one_value(end)):
        return None
    return (start, end) if stride > 0 else (end, start)


def _alternatives(condition: Term) -> list[Term]:
    if condition.op != "or":
        return [condition]
    return [each for arg in condition.args for each in _alternatives(arg)]


def filtered_sides(join: Join) -> list[Source | Join]:
    """The sides whose rows come out only where they meet the join's condition."""
    sides = {"INNER": [join.left, join.right], "LEFT": [join.right], "RIGHT": [join.left]}
    return sides.get(join.kind, [])


def path_of(term: Term) -> Path | None:
    """Where a term is in its source, if it is just a column or a field of one."""
    if term.op == "column":
        return (term.value.position,)
    if term.op == "field" and isinstance(term.value, int) and (path := path_of(term.args[0])):
        return (*path, term.value)
    return None


def term_at(columns: Sequence[Term], path: Path) -> Term | None:
    if path[0] >= len(columns):
        return None
    term = columns[path[0]]
    return term_at([each for _, each in fields_of(term)], path[1:]) if path[1:] else term


def time_fields(columns: Sequence[Term], above: Path = ()) -> Iterator[tuple[Path, Term]]:
    """Each date and time among the columns and their fields."""
    for position, term in enumerate(columns):
        if term.shape.is_temporal:
            yield (*above, position), term
        elif term.shape.kind == "RECORD":
            yield from time_fields([each for _, each in fields_of(term)], (*above, position))
