"""Resolves a FROM clause into sources and joins."""

from dataclasses import replace

from sqlglot import exp

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.analysis.context import Context
from tabflow_assets.sql.analysis.expressions import name_of, read_clause, read_path, read_term
from tabflow_assets.sql.analysis.parsing import line_of
from tabflow_assets.sql.analysis.pivots import read_pivot
from tabflow_assets.sql.analysis.relations import (
    Clause,
    Join,
    Relation,
    Scan,
    Source,
    Unknown,
    Unnest,
)
from tabflow_assets.sql.analysis.scope import Names, Scope, column_in
from tabflow_assets.sql.analysis.shapes import SCALAR, UNKNOWN, shape_of_column
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Term, coalesce, comparison, opaque

Rows = tuple[Source | Join, Names]


def read_from(context: Context, first: exp.Expr, joins: list[exp.Join], outer: Scope) -> Rows:
    rows, names = _read_item(context, first, outer, Names())
    for join in joins:
        right, right_names = _read_item(context, join.this, outer, names)
        kind = join.side or "INNER"
        if using := join.args.get("using"):
            on, names = _join_using(context, using, kind, names, right_names)
        else:
            names += right_names
            on = read_clause(context, join.args.get("on"), outer.nested(names))
        rows = Join(rows, right, kind, on, line_of(join))
    return rows, names


def _read_item(context: Context, node: exp.Expr, outer: Scope, before: Names) -> Rows:
    if joins := node.args.get("joins"):
        node.set("joins", None)
        try:
            return read_from(context, node, joins, outer)
        finally:
            node.set("joins", joins)
    if isinstance(node, exp.Subquery) and _is_bracketed_join(node):
        rows, names = _read_item(context, node.this, outer, before)
    else:
        rows = _read_source(context, node, outer, outer.nested(before))
        names = Names.of(rows)
    for pivot in node.args.get("pivots") or ():
        rows = Source(read_pivot(context, pivot, rows, outer.nested(names)), pivot.alias)
        names = Names.of(rows)
    return rows, names


def _is_bracketed_join(node: exp.Subquery) -> bool:
    inner = node.this
    if isinstance(inner, exp.Subquery) and not inner.args.get("joins"):
        return not node.alias and _is_bracketed_join(inner)
    return not node.alias and isinstance(inner, exp.Table | exp.Subquery | exp.Unnest)


def _read_source(context: Context, node: exp.Expr, outer: Scope, lateral: Scope) -> Source:
    if isinstance(node, exp.Unnest):
        array = read_term(context, node.expressions[0], lateral) if node.expressions else opaque()
        alias = next(iter(node.alias_column_names), node.alias)
        return _unnest(node, array, alias or "".join(map(name_of, node.expressions[:1])))
    if isinstance(node, exp.Query):
        return Source(context.query(node, outer), node.alias)
    if not isinstance(node, exp.Table) or node.find(exp.Func) is node.this:
        return Source(_table_function(context, node, lateral), node.alias)
    path = [part.name for part in node.parts]
    name, alias = ".".join(path), node.alias or path[-1]
    if name.lower() in outer.ctes:
        return Source(outer.ctes[name.lower()], alias)
    if table := context.tables.get(name):
        columns = [(column.name, shape_of_column(column)) for column in table.schema]
        file = context.shared_file
        return Source(Scan(columns=columns, table=table, line=line_of(node), file=file), alias)
    if len(path) == 1:
        hint = suggestion(name, [*outer.ctes, *context.tables])
        context.report(node, f'"{name}" is not a table, nor a WITH query above this line.{hint}')
    else:
        with context.reporting(node):
            return _unnest(node, read_path(path, lateral), alias)
    return Source(Unknown(columns=[(ANY_COLUMN, UNKNOWN)]), alias)


def _unnest(node: exp.Expr, array: Term, alias: str) -> Source:
    columns = [(alias, array.shape.element)]
    if offset := node.args.get("offset"):
        columns.append((offset.name if isinstance(offset, exp.Expr) else "offset", SCALAR))
    return Source(Unnest(columns=columns, array=array, is_value=True, line=line_of(node)), alias)


def _table_function(context: Context, node: exp.Expr, scope: Scope) -> Relation:
    """Its result may hold anything from the tables and queries that it is handed."""
    relations = []
    for part in node.walk(prune=lambda part: isinstance(part, exp.Query)):
        is_table = isinstance(part, exp.Table) and (
            ".".join(each.name for each in part.parts) in context.tables
            or part.name.lower() in scope.ctes
        )
        if part is not node and (is_table or isinstance(part, exp.Query)):
            relations.append(_read_source(context, part, scope, scope).relation)
    arguments = [read_term(context, each, scope) for each in node.find_all(exp.Parameter)]
    columns = [(ANY_COLUMN, UNKNOWN)]
    return Unknown(columns=columns, relations=relations, arguments=arguments, line=line_of(node))


def _join_using(
    context: Context, using: list[exp.Expr], kind: str, left: Names, right: Names
) -> tuple[Clause, Names]:
    """Each pair of columns becomes one, which comes first."""
    conditions, merged = [], []
    for node in using:
        pair = [opaque(), opaque()]
        for at, (side, names) in enumerate([("left", left), ("right", right)]):
            named = {name.lower() for name, _ in names.columns}
            values = [row for row in names.star if row[0].lower() not in named]
            with context.reporting(node):
                owner = f"the {side} side of the join"
                pair[at] = column_in([*names.columns, *values], node.name, owner)
        conditions.append(comparison("eq", *pair))
        merged.append((node.name, {"RIGHT": pair[1], "FULL": coalesce(pair)}.get(kind, pair[0])))
    both, used = left + right, {name.lower() for name, _ in merged}
    return Clause(conditions), replace(
        both,
        rows=[row for row in both.rows if row[0].lower() not in used - both.tables.keys()],
        columns=merged + [column for column in both.columns if column[0].lower() not in used],
        star=merged + [column for column in both.star if column[0].lower() not in used],
    )
