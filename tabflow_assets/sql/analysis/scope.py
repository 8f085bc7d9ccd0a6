"""Which names an expression can see, by BigQuery's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.analysis.relations import Relation, Source, sources_of
from tabflow_assets.sql.analysis.shapes import JSON, LITERAL, UNKNOWN
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Named, Term, fields_of, opaque, record


class BadName(Exception):
    """A name that means nothing here, or more than one thing."""


@dataclass(frozen=True)
class Names:
    """What a FROM clause, or a part of one, brings into scope."""

    rows: Sequence[Named] = ()
    """Each alias, with the whole row that it stands for."""
    columns: Sequence[Named] = ()
    star: Sequence[Named] = ()
    tables: Mapping[str, Sequence[Named]] = field(default_factory=dict)
    """The columns behind each alias, in lower case, that is not a single value."""

    @classmethod
    def of(cls, source: Source) -> "Names":
        columns, alias = source.columns(), source.alias
        if not source.relation.is_value:
            rows = [(alias, record(columns))] if alias else []
            return cls(rows, columns, columns, {alias.lower(): columns})
        (_, value), *offset = columns
        fields = fields_of(value)
        return cls([(alias, value)], fields + offset, (fields or [(alias, value)]) + offset)

    def __add__(self, other: "Names") -> "Names":
        return Names(
            [*self.rows, *other.rows],
            [*self.columns, *other.columns],
            [*self.star, *other.star],
            {**self.tables, **other.tables},
        )


@dataclass(frozen=True)
class Scope:
    names: Names = field(default_factory=Names)
    outer: "Scope | None" = None
    aliases: Sequence[Named] = ()
    """The SELECT list, in the clauses that can see it."""
    ctes: Mapping[str, Relation] = field(default_factory=dict)
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)

    def nested(self, names: Names) -> "Scope":
        return Scope(names, self, ctes=self.ctes)

    def with_cte(self, name: str, relation: Relation) -> "Scope":
        return replace(self, ctes={**self.ctes, name.lower(): relation})

    def table(self, alias: str) -> Sequence[Named] | None:
        """The columns of the table with this alias."""
        if alias.lower() in self.names.tables:
            return self.names.tables[alias.lower()]
        is_hidden = matching([*self.names.rows, *self.names.columns], alias)
        return self.outer.table(alias) if self.outer and not is_hidden else None

    def find(self, name: str) -> Term | None:
        for candidates in (self.aliases, self.names.rows, self.names.columns):
            if found := matching(candidates, name):
                return only(found, name)
        outer = self.outer.find(name) if self.outer else None
        if maybe := matching(self.names.columns, ANY_COLUMN):
            return opaque([*maybe, *filter(None, [outer])])
        return outer

    def unknown(self, name: str, is_qualifier: bool) -> BadName:
        visible: list[Named] = []
        scope: Scope | None = self
        while scope:
            visible += scope.names.rows if is_qualifier else scope.aliases
            visible += scope.names.columns
            scope = scope.outer
        what = "table alias or column" if is_qualifier else "column"
        return BadName(f'Unknown {what} "{name}".{suggestion(name, _spelled(visible))}')


def matching(candidates: Sequence[Named], name: str) -> list[Term]:
    folded = name.lower()
    return [term for own, term in candidates if own.lower() == folded]


def only(found: Sequence[Term], name: str) -> Term:
    if all(term == found[0] for term in found):
        return found[0]
    aliases = sorted({source.alias for term in found for source in sources_of(term)} - {""})
    choices = " or ".join(f"{alias}.{name}" for alias in aliases)
    fix = f"Write {choices}." if len(aliases) > 1 else "Give each a name of its own."
    raise BadName(f'"{name}" is ambiguous: more than one column has that name. {fix}')


def column_in(columns: Sequence[Named], name: str, owner: str) -> Term:
    if found := matching(columns, name):
        return only(found, name)
    if maybe := matching(columns, ANY_COLUMN):
        return opaque(maybe)
    raise BadName(f'Unknown column "{name}" in {owner}.{suggestion(name, _spelled(columns))}')


def field_in(term: Term, name: str, owner: str) -> Term:
    if term.shape in (JSON, UNKNOWN, LITERAL):
        return Term("field", (term,), value=name, shape=JSON if term.shape == JSON else UNKNOWN)
    if term.shape.kind == "ARRAY":
        raise BadName(f'{owner} is an array, so it has no field "{name}". UNNEST it first.')
    if term.shape.kind != "RECORD":
        raise BadName(f'{owner} is not a STRUCT, so it has no field "{name}".')
    return column_in(fields_of(term), name, owner)


def _spelled(columns: Sequence[Named]) -> list[str]:
    return [name for name, _ in columns if name not in ("", ANY_COLUMN)]
