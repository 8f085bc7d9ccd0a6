"""A query as a graph of relations. A CTE is one relation, however often it is read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.shapes import Shape
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Named, Term


@dataclass(eq=False, repr=False, kw_only=True)
class Relation:
    columns: list[tuple[str, Shape]]
    line: int | None = None
    is_value: bool = False
    """Whether each row is one value, as from UNNEST or SELECT AS STRUCT: its first column."""

    @property
    def is_open(self) -> bool:
        return any(name == ANY_COLUMN for name, _ in self.columns)

    @cached_property
    def outer_sources(self) -> frozenset["Source"]:
        """Those of the queries around it whose columns it reads. Ask once it is resolved."""
        under = list(relations_under(self))
        own = {source for each in under if isinstance(each, Select) for source in each.sources()}
        read = {source for each in under for term in each.terms() for source in sources_of(term)}
        return frozenset(read - own)

    def terms(self) -> list[Term]:
        """Every expression of its own."""
        return []

    def inputs(self) -> list["Relation"]:
        """What it takes rows from, apart from the subqueries in its expressions."""
        return []


class Slot(NamedTuple):
    source: "Source"
    position: int


@dataclass(eq=False, repr=False)
class Source:
    """One use of a relation in a FROM clause."""

    relation: Relation
    alias: str = ""

    def columns(self) -> list[Named]:
        return [
            (name, Term("column", value=Slot(self, position), shape=shape))
            for position, (name, shape) in enumerate(self.relation.columns)
        ]

    def sources(self) -> list["Source"]:
        return [self]

    def conditions(self) -> list[Term]:
        return []

    def facts(self) -> list[Term]:
        return []

    def inside(self, term: Term, select: "Select") -> Term:
        """A term over our columns, as the SELECT that makes them computes it."""
        return term.swapped(
            lambda part: (
                select.outputs[part.value.position]
                if part.op == "column" and part.value.source is self
                else None
            )
        )


@dataclass(frozen=True)
class Clause:
    """A WHERE, ON, HAVING or QUALIFY."""

    conjuncts: Sequence[Term] = ()
    offset: int | None = None
    """Of some name in it, in the query's text; None where no filter can be added to it."""


@dataclass(eq=False, repr=False)
class Join:
    left: "Source | Join"
    right: "Source | Join"
    kind: str
    """INNER, LEFT, RIGHT or FULL. A cross join is an inner one with no condition."""
    on: Clause
    line: int | None

    def kept_sides(self) -> list["Source | Join"]:
        """The sides that are never padded with NULLs."""
        sides = {"INNER": [self.left, self.right], "LEFT": [self.left], "RIGHT": [self.right]}
        return sides.get(self.kind, [])

    def sources(self) -> list[Source]:
        return self.left.sources() + self.right.sources()

    def conditions(self) -> list[Term]:
        return [*self.left.conditions(), *self.right.conditions(), *self.on.conjuncts]

    def facts(self) -> list[Term]:
        """The conditions that hold on every row that comes out."""
        own = self.on.conjuncts if self.kind == "INNER" else ()
        return [*own, *(fact for side in self.kept_sides() for fact in side.facts())]


@dataclass(eq=False, repr=False, kw_only=True)
class Scan(Relation):
    table: Table
    file: str | None = None
    """Set where it stands in a shared function's file."""


@dataclass(eq=False, repr=False, kw_only=True)
class Unnest(Relation):
    """Its columns are the element and, WITH OFFSET, the position."""

    array: Term

    def terms(self) -> list[Term]:
        return [self.array]


@dataclass(frozen=True)
class Grouping:
    keys: Sequence[Term]
    """Those that every group has."""
    optional_keys: Sequence[Term] = ()
    """Those that ROLLUP, CUBE or GROUPING SETS leave out of some groups."""
    line: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Select(Relation):
    outputs: list[Term]
    rows: Source | Join | None = None
    where: Clause = field(default_factory=Clause)
    grouping: Grouping | None = None
    after: Clause = field(default_factory=Clause)
    """HAVING and QUALIFY."""
    order: Sequence[Term] = ()
    limit: Term | None = None

    def sources(self) -> list[Source]:
        return self.rows.sources() if self.rows else []

    def facts(self) -> list[Term]:
        """The conditions that hold on every row before grouping."""
        return [*self.where.conjuncts, *(self.rows.facts() if self.rows else ())]

    def computed(self) -> list[Term]:
        """Every expression that is not a filter."""
        keys = [*self.grouping.keys, *self.grouping.optional_keys] if self.grouping else []
        return [*self.outputs, *keys, *self.order, *filter(None, [self.limit])]

    def windows(self) -> list[Term]:
        terms = [*self.outputs, *self.after.conjuncts, *self.order]
        own = [window for term in terms for window in term.find("window")]
        # One that is handed to a function may end up in a subquery of the function's body.
        inner = [term for query in subqueries(terms) for term in terms_under(query)]
        return own + [
            term
            for term in inner
            if term.op == "window" and sources_of(term) <= set(self.sources())
        ]

    def filters(self) -> list[Term]:
        joins = self.rows.conditions() if self.rows else []
        return [*joins, *self.where.conjuncts, *self.after.conjuncts]

    def terms(self) -> list[Term]:
        return [*self.computed(), *self.filters()]

    def inputs(self) -> list[Relation]:
        return [source.relation for source in self.sources()]


@dataclass(eq=False, repr=False, kw_only=True)
class SetOperation(Relation):
    """Its branches have its columns, in its order."""

    operator: str
    branches: list[Relation]

    def inputs(self) -> list[Relation]:
        return self.branches


@dataclass(eq=False, repr=False, kw_only=True)
class Recursion(Relation):
    """A recursive CTE. The body is set last, since it reads this very relation."""

    body: Relation | None = None

    def inputs(self) -> list[Relation]:
        return [self.body] if self.body else []


@dataclass(eq=False, repr=False, kw_only=True)
class Unknown(Relation):
    """Rows made from these relations and values in a way that we do not follow."""

    relations: list[Relation] = field(default_factory=list)
    arguments: list[Term] = field(default_factory=list)

    def terms(self) -> list[Term]:
        return self.arguments

    def inputs(self) -> list[Relation]:
        return self.relations


def subqueries(terms: Iterable[Term]) -> list[Relation]:
    return [query.value for term in terms for query in term.find("query")]


def relations_under(top: Relation) -> Iterator[Relation]:
    """Itself and all that it reads, each once."""
    pending, seen = [top], {top}
    while pending:
        yield (relation := pending.pop())
        for below in [*relation.inputs(), *subqueries(relation.terms())]:
            if below not in seen:
                seen.add(below)
                pending.append(below)


def terms_under(top: Relation) -> Iterator[Term]:
    for relation in relations_under(top):
        for term in relation.terms():
            yield from term.walk()


def sources_of(term: Term) -> set[Source]:
    return {column.value.source for column in term.find("column")}


def is_over(term: Term, sources: Iterable[Source]) -> bool:
    """Whether it reads columns of these sources, and of no others."""
    own = sources_of(term)
    return bool(own) and own <= set(sources)
