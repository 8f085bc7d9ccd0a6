"""What the parts of the resolver share while they read one query."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlglot import exp

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.parsing import line_of
from tabflow_assets.sql.analysis.relations import Relation
from tabflow_assets.sql.analysis.scope import BadName, Scope
from tabflow_assets.sql.script import Function


@dataclass
class Context:
    file: str
    tables: Mapping[str, Table]
    functions: Mapping[str, tuple[Function, exp.Expr]]
    """With their parsed definitions, by the lower-case name that calls have once respelled."""
    read_query: Callable[["Context", exp.Expr, Scope], Relation]
    """Handed in, since queries hold expressions and expressions hold queries."""
    inside: Function | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def shared_file(self) -> str | None:
        """The file being read, if that is not the query's own."""
        return self.inside.file if self.inside else None

    def query(self, node: exp.Expr, scope: Scope) -> Relation:
        return self.read_query(self, node, scope)

    def at(self, node: exp.Expr, message: str) -> Problem:
        return Problem(self.shared_file or self.file, line_of(node), message)

    def report(self, node: exp.Expr, message: str) -> None:
        self.problems.append(self.at(node, message))

    @contextmanager
    def reporting(self, node: exp.Expr) -> Iterator[None]:
        """Notes a bad name and carries on after the block, so that all are found at once."""
        try:
            yield
        except BadName as error:
            self.report(node, str(error))
