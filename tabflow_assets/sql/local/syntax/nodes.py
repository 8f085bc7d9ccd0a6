"""The tree of a query. Nodes compare by identity."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tabflow_assets.sql.local.types import SqlType


@dataclass(eq=False)
class Expression:
    line: int

    @property
    def children(self) -> list["Expression"]:
        """The expressions directly inside it, those of a subquery apart."""
        return []

    def walk(self) -> Iterator["Expression"]:
        pending: list[Expression] = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(node.children))


@dataclass(eq=False)
class Literal(Expression):
    type: SqlType
    value: str | bytes | int | None
    """A FLOAT64 keeps its digits as text, since it may become a NUMERIC."""


@dataclass(eq=False)
class Parameter(Expression):
    name: str


@dataclass(eq=False)
class Path(Expression):
    names: list[str]


@dataclass(eq=False)
class Compound(Expression):
    arguments: list[Expression]

    @property
    def children(self) -> list[Expression]:
        return self.arguments


@dataclass(eq=False)
class FieldAccess(Compound):
    name: str


@dataclass(eq=False)
class Cast(Compound):
    """Its arguments are the operand, and any FORMAT and time zone."""

    type: SqlType
    safe: bool = False


@dataclass(eq=False)
class Interval(Compound):
    part: str
    last_part: str | None = None


@dataclass(eq=False)
class ArrayOf(Compound):
    type: SqlType | None = None


@dataclass(eq=False)
class StructOf(Compound):
    names: list[str | None]
    type: SqlType | None = None


@dataclass(eq=False)
class Subquery(Compound):
    """The argument, for the kind IN, is what is looked for."""

    kind: str
    query: "Query"


@dataclass(eq=False)
class Ordering:
    key: Expression
    descending: bool
    nulls_first: bool


@dataclass(eq=False)
class Frame:
    unit: str
    bounds: list[tuple[Expression | None, str]]
    """The start and the end: a distance with PRECEDING or FOLLOWING, or just the words."""


@dataclass(eq=False)
class Window:
    base: str | None = None
    partition: list[Expression] = field(default_factory=list)
    order: list[Ordering] = field(default_factory=list)
    frame: Frame | None = None


@dataclass(eq=False)
class Call(Compound):
    """Of a function, or of an operator, whose name is its symbol or its keywords."""

    name: str
    named: dict[str, Expression] = field(default_factory=dict)
    safe: bool = False
    distinct: bool = False
    ignore_nulls: bool | None = None
    having: tuple[str, Expression] | None = None
    where: Expression | None = None
    order: list[Ordering] = field(default_factory=list)
    limit: Expression | None = None
    window: Window | None = None

    @property
    def children(self) -> list[Expression]:
        window = self.window or Window()
        keys = [ordering.key for ordering in (*self.order, *window.order)]
        having = [self.having[1]] if self.having else []
        return [*self.arguments, *self.named.values(), *having, *keys, *window.partition]


@dataclass(eq=False)
class Item:
    expression: Expression
    alias: str | None


@dataclass(eq=False)
class Star:
    line: int
    of: Expression | None
    without: list[str]
    replacements: list[Item]


@dataclass(eq=False)
class Source:
    line: int


@dataclass(eq=False)
class Table(Source):
    names: list[str]
    alias: str | None
    offset: str | None


@dataclass(eq=False)
class Unnest(Source):
    array: Expression
    alias: str | None
    offset: str | None


@dataclass(eq=False)
class Derived(Source):
    query: "Query"
    alias: str | None


@dataclass(eq=False)
class Join(Source):
    kind: str
    left: Source
    right: Source
    on: Expression | None = None
    using: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Pivot(Source):
    input: Source
    aggregates: list[Item]
    key: Expression
    values: list[Item]
    alias: str | None


@dataclass(eq=False)
class Unpivot(Source):
    input: Source
    include_nulls: bool
    value_names: list[str]
    label_name: str
    groups: list[tuple[list[str], Expression | None]]
    alias: str | None


@dataclass(eq=False)
class Select:
    line: int
    items: list[Item | Star]
    distinct: bool = False
    shape: str | None = None
    """STRUCT or VALUE, after SELECT AS."""
    source: Source | None = None
    where: Expression | None = None
    grouping_sets: list[list[Expression]] | None = None
    """A plain GROUP BY has one."""
    group_by_all: bool = False
    having: Expression | None = None
    qualify: Expression | None = None
    windows: dict[str, Window] = field(default_factory=dict)


@dataclass(eq=False)
class SetOperation:
    line: int
    operator: str
    by_name: bool
    inputs: list["Query"]


@dataclass(eq=False)
class Query:
    line: int
    body: "Select | SetOperation | Query"
    named: list[tuple[str, "Query"]] = field(default_factory=list)
    recursive: bool = False
    order: list[Ordering] = field(default_factory=list)
    limit: Expression | None = None
    offset: Expression | None = None


@dataclass(eq=False)
class FunctionDefinition:
    name: str
    parameters: list[tuple[str, SqlType | None]]
    """The type is None for ANY TYPE."""
    returns: SqlType | None
    body: Expression
    file: str | None


def implicit_name(expression: Expression) -> str | None:
    """What BigQuery calls a column or a field that has no alias."""
    if isinstance(expression, Path):
        return expression.names[-1]
    return expression.name if isinstance(expression, FieldAccess) else None
