"""Resolves a whole query: its functions, its CTEs and its set operations.

sqlglot's own resolver stops at the first unknown name and refuses some valid queries, so it
cannot tell users what is wrong with theirs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.context import Context
from tabflow_assets.sql.analysis.expressions import expand_function
from tabflow_assets.sql.analysis.from_clause import read_from
from tabflow_assets.sql.analysis.parsing import Unreadable, line_of, parse
from tabflow_assets.sql.analysis.relations import (
    Recursion,
    Relation,
    Select,
    SetOperation,
    Source,
    Unknown,
)
from tabflow_assets.sql.analysis.respell import OWN_FUNCTION
from tabflow_assets.sql.analysis.scope import Names, Scope, matching
from tabflow_assets.sql.analysis.selects import read_order_and_limit, read_select
from tabflow_assets.sql.analysis.shapes import LITERAL, UNKNOWN, common_shape
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Named, Term, opaque
from tabflow_assets.sql.script import Script


@dataclass(frozen=True)
class ResolvedQuery:
    source: Source
    """The query, as a table that its columns are read from."""
    columns: list[Named]
    problems: list[Problem]


def resolve(file: str, script: Script, tables: Mapping[str, Table]) -> ResolvedQuery:
    """Raises `SqlError` if it cannot be parsed. Bad names are listed, all at once."""
    names = {function.name.lower() for function in script.functions}
    functions = {OWN_FUNCTION + f.name.lower(): (f, parse(f, names)) for f in script.functions}
    for function, definition in functions.values():
        if not isinstance(definition.this, exp.UserDefinedFunction):
            raise Unreadable(f"the definition of {function.name}()", function.line, function.file)
    context = Context(file, tables, functions, _read_query)
    source = Source(context.query(parse(script.query, names), Scope()))
    # BigQuery checks a function even if nothing calls it.
    for name, (_, definition) in functions.items():
        expand_function(context, name, [opaque() for _ in definition.this.expressions], definition)
    columns = [(name, _with_line(term, source)) for name, term in Names.of(source).star]
    return ResolvedQuery(source, columns, context.problems)


def _with_line(column: Term, source: Source) -> Term:
    """A result column, marked with the line of the SELECT list that names it."""
    first = source.relation
    while isinstance(first, SetOperation):
        first = first.branches[0]
    line = source.inside(column, first).line if isinstance(first, Select) else None
    return replace(column, line=line or first.line)


def _read_query(context: Context, node: exp.Expr, scope: Scope) -> Relation:
    if ctes := node.args.get("with_"):
        scope = _read_ctes(context, ctes, scope)
    if isinstance(node, exp.Select):
        return read_select(context, node, scope)
    if isinstance(node, exp.SetOperation):
        relation = _read_set_operation(context, node, scope)
    elif isinstance(node, exp.Subquery):
        relation = _read_query(context, node.this, scope)
    elif isinstance(node, exp.Table):
        rows, names = read_from(context, node, [], scope)
        relation = replace(_projection(list(names.star)), rows=rows)
    else:
        raise Unreadable(node.key.upper(), line_of(node), context.shared_file)
    if not any(node.args.get(name) for name in ("order", "limit", "offset")):
        return relation
    source = Source(relation)
    select = replace(_projection(source.columns()), rows=source, is_value=relation.is_value)
    later = replace(scope.nested(Names.of(source)), aliases=source.columns())
    read_order_and_limit(context, node, later, select)
    return select


def _read_ctes(context: Context, node: exp.With, scope: Scope) -> Scope:
    ctes, recursions = list(node.expressions), {}
    if node.recursive:
        # These may read each other in any order, so each is unknown until its turn.
        for cte in ctes:
            recursions[cte] = Recursion(columns=[(ANY_COLUMN, UNKNOWN)], line=line_of(cte))
            scope = scope.with_cte(cte.alias, recursions[cte])
    for cte in ctes:
        recursion, first = recursions.get(cte), cte.this.unnest()
        while isinstance(first, exp.Union):
            first = first.this.unnest()
        reads_itself = any(t.name.lower() == cte.alias.lower() for t in cte.find_all(exp.Table))
        if recursion and reads_itself:
            start = _read_query(context, first, scope)
            earlier, recursion = recursion, Recursion(columns=start.columns, line=recursion.line)
            recursion.is_value, earlier.body = start.is_value, recursion
            scope = scope.with_cte(cte.alias, recursion)
        body = _read_query(context, cte.this, scope)
        if recursion:
            recursion.body = body
        scope = scope.with_cte(cte.alias, body)
    return scope


def _read_set_operation(context: Context, node: exp.SetOperation, scope: Scope) -> Relation:
    branches = [_read_query(context, side, scope) for side in (node.this, node.expression)]
    left, right = branches
    line = line_of(node.expression)
    if node.args.get("by_name"):
        names = _shared_names(node, left, right)
        branches = [_by_name(branch, names) for branch in branches]
    if left.is_open or right.is_open:
        columns = [(name, UNKNOWN) for name, _ in branches[0].columns]
        return Unknown(columns=columns, relations=[left, right], is_value=left.is_value, line=line)
    counts = [len(branch.columns) for branch in branches]
    if counts[0] != counts[1]:
        sides = f"{counts[0]} and {counts[1]} columns"
        context.report(node.expression, f"The sides of this {node.key.upper()} have {sides}.")
        return Unknown(columns=left.columns, relations=branches, is_value=left.is_value, line=line)
    pairs = zip(branches[0].columns, branches[1].columns, strict=True)
    return SetOperation(
        columns=[(name, common_shape([shape, other])) for (name, shape), (_, other) in pairs],
        is_value=left.is_value,
        operator=node.key.upper(),
        branches=branches,
        line=line,
    )


def _shared_names(node: exp.SetOperation, left: Relation, right: Relation) -> list[str]:
    """The columns of a set operation BY NAME or CORRESPONDING."""
    if listed := node.args.get("on"):
        return [column.name for column in listed]
    ours, theirs = ([name for name, _ in side.columns] for side in (left, right))
    if node.side == "LEFT":
        return ours
    if node.kind == "INNER":
        return [name for name in ours if name.lower() in map(str.lower, theirs)]
    return ours + [name for name in theirs if name.lower() not in map(str.lower, ours)]


def _by_name(relation: Relation, names: list[str]) -> Select:
    source, null = Source(relation), Term("null", shape=LITERAL)
    columns = [(name, next(iter(matching(source.columns(), name)), null)) for name in names]
    return replace(_projection(columns), rows=source)


def _projection(columns: list[Named]) -> Select:
    shapes = [(name, term.shape) for name, term in columns]
    return Select(columns=shapes, outputs=[term for _, term in columns])
