"""What names mean at one place in a query."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tabflow_assets.core.schema import Schema
from tabflow_assets.sql.local.syntax.nodes import Expression, FunctionDefinition, Window
from tabflow_assets.sql.local.types import SqlType
from tabflow_assets.sql.local.values import Value


@dataclass
class Session:
    """What one translation is given, and what it finds on the way."""

    catalog: Mapping[str, Schema]
    functions: Mapping[str, FunctionDefinition]
    allow_unchecked: bool
    untyped: str | None = None
    """A table of the catalog whose columns are known only by name."""
    unchecked_functions: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    hidden_columns: dict[SqlType, str] = field(default_factory=dict)
    names_given: int = 0
    calls_inlined: int = 0
    random_calls: dict[Expression, int] = field(default_factory=dict)

    def fresh(self, hint: str | None) -> str:
        """A quoted name that nothing else in the translation has."""
        self.names_given += 1
        return f'"{re.sub(r"[^A-Za-z0-9]", "_", hint or "column")}_{self.names_given}"'


class Named(NamedTuple):
    name: str | None
    value: Value


@dataclass(frozen=True)
class Relation:
    sql: str
    """It may give more columns than `columns`, such as those that `order` needs."""
    columns: list[Named]
    is_value: bool = False
    """Its rows are single values, as after SELECT AS STRUCT."""
    order: str = ""

    @property
    def order_by(self) -> str:
        return f" ORDER BY {self.order}" if self.order else ""

    @property
    def ordered_sql(self) -> str:
        return f"SELECT * FROM ({self.sql}){self.order_by}" if self.order else self.sql


@dataclass(frozen=True)
class Scope:
    """A FROM clause."""

    sql: str = "(SELECT 1 AS nothing)"
    columns: list[Named] = field(default_factory=list)
    ranges: list[Named] = field(default_factory=list)
    """Each table's alias, with its row as one value."""
    position: str = ""
    """The offset, where the clause is one UNNEST, whose order an ARRAY subquery keeps."""


@dataclass(eq=False)
class Resolved(Expression):
    """A column that is known already, such as one that `*` stands for."""

    name: str | None
    value: Value


@dataclass
class Layer:
    """Columns computed in one SELECT, so that the next can use each by name, and freely."""

    session: Session
    names: dict[str, str] = field(default_factory=dict)

    def add(self, sql: str) -> str:
        if sql not in self.names:
            self.names[sql] = self.session.fresh("step")
        return self.names[sql]

    def store(self, value: Value) -> Value:
        return Value(self.add(value.sql), value.type)

    @property
    def items(self) -> list[str]:
        return [f"{sql} AS {name}" for sql, name in self.names.items()]

    def over(self, source: str) -> str:
        return f"(SELECT *, {', '.join(self.items)} FROM {source})" if self.names else source


@dataclass
class Grouping:
    inputs: Layer
    results: Layer
    keys: dict[str, Value] = field(default_factory=dict)
    """By the SQL that computes each before grouping."""
    keys_by_node: dict[Expression, Value] = field(default_factory=dict)
    sets: list[list[str]] = field(default_factory=list)
    is_distinct: bool = False
    """The keys are the columns of a SELECT DISTINCT."""


@dataclass
class Windows:
    inputs: Layer
    sizes: Layer
    results: Layer
    named: Mapping[str, Window]


@dataclass(frozen=True)
class Context:
    session: Session
    queries: Mapping[str, Relation] = field(default_factory=dict)
    """Those that WITH clauses have named."""
    scope: Scope = field(default_factory=Scope)
    outer: "Context | None" = None
    aliases: Mapping[str, list[Expression]] = field(default_factory=dict)
    grouping: Grouping | None = None
    windows: Windows | None = None
    clause: str = "SELECT"

    def inside(self, scope: Scope, clause: str = "SELECT") -> "Context":
        """That of a query nested here."""
        return Context(self.session, self.queries, scope, self, clause=clause)

    def before_grouping(self, clause: str) -> "Context":
        return replace(self, grouping=None, windows=None, clause=clause)
