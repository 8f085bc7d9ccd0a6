"""Tables, subqueries and arrays in a FROM clause."""

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.errors import invalid, located
from tabflow_assets.sql.local.resolver import expressions, joins, names, pivots, queries
from tabflow_assets.sql.local.resolver.context import Context, Named, Relation, Scope
from tabflow_assets.sql.local.rules.casts import from_storage
from tabflow_assets.sql.local.syntax import nodes
from tabflow_assets.sql.local.values import Value, make_struct


def resolve_source(node: nodes.Source, context: Context) -> Scope:
    with located(node.line):
        if unnest := as_unnest(node, context):
            return unnested(unnest, Scope().sql, context)
        match node:
            case nodes.Join():
                return joins.resolve_join(node, context)
            case nodes.Pivot():
                return _scope_of(pivots.resolve_pivot(node, context), node.alias, context)
            case nodes.Unpivot():
                return _scope_of(pivots.resolve_unpivot(node, context), node.alias, context)
            case nodes.Derived():
                return _scope_of(queries.resolve_query(node.query, context), node.alias, context)
        assert isinstance(node, nodes.Table)
        return _table(node, context)


def as_unnest(node: nodes.Source, context: Context) -> nodes.Unnest | None:
    """`FROM orders AS o, o.items` unnests without saying so."""
    if isinstance(node, nodes.Table) and node.names[1:] and names.is_known(node.names[0], context):
        if ".".join(node.names) in context.session.catalog:
            return None
        path = nodes.Path(node.line, node.names)
        return nodes.Unnest(node.line, path, node.alias or node.names[-1], node.offset)
    return node if isinstance(node, nodes.Unnest) else None


def array_of(node: nodes.Unnest, context: Context) -> Value:
    array = expressions.resolve(node.array, context.before_grouping("UNNEST"))
    if not array.type.is_array:
        raise invalid(f"UNNEST takes an array, and this is {array.type.settled}.")
    return array


def unnested(node: nodes.Unnest, rows: str, context: Context, keep_empty: bool = False) -> Scope:
    """Its SQL gives each of `rows` once for each element; its names are the element's alone."""
    array = array_of(node, context)
    stored, element, offset = map(context.session.fresh, ("array", node.alias, "offset"))
    # A second list beside it makes DuckDB pad an empty one with NULL.
    padding = f", unnest([NULL]) AS {context.session.fresh('padding')}" if keep_empty else ""
    sql = (
        f"(SELECT * EXCLUDE ({stored}), unnest({stored}) AS {element}, "
        f"unnest(range(len({stored}))) AS {offset}{padding} "
        f"FROM (SELECT *, {array.sql} AS {stored} FROM {rows}))"
    )
    scope = value_scope(sql, Value(element, array.type.element.settled), node.alias)
    numbered = [Named(node.offset, Value(offset, types.INT64))] if node.offset else []
    return Scope(sql, scope.columns + numbered, scope.ranges, offset)


def _table(node: nodes.Table, context: Context) -> Scope:
    name, session = ".".join(node.names), context.session
    if node.offset:
        raise invalid("WITH OFFSET follows an array, not a table.")
    if named := context.queries.get(name.lower()):
        relation = queries.project(named.columns, named.sql, session)
        return _named_scope(relation, named.is_value, node.alias or name)
    if name not in session.catalog:
        advice = suggestion(name, [*session.catalog, *context.queries])
        raise invalid(f'There is no table "{name}".{advice}')
    session.tables.add(name)
    columns = []
    for each in session.catalog[name]:
        type = types.PENDING if name == session.untyped else types.type_of(each)
        stored = from_storage(f"stored.{types.identifier(each.name)}", type)
        columns.append(Named(each.name, stored))
    view = f"{'.'.join(map(types.identifier, node.names))} AS stored"
    return _named_scope(
        queries.project(columns, view, session), False, node.alias or node.names[-1]
    )


def _scope_of(relation: Relation, alias: str | None, context: Context) -> Scope:
    settled = queries.project(relation.columns, f"({relation.ordered_sql})", context.session)
    return _named_scope(settled, relation.is_value, alias)


def _named_scope(relation: Relation, is_value: bool, alias: str | None) -> Scope:
    sql, columns = f"({relation.sql})", relation.columns
    if is_value:
        return value_scope(sql, columns[0].value, alias)
    row = make_struct([each.name for each in columns], [each.value for each in columns])
    return Scope(sql, columns, [Named(alias, row)] if alias else [])


def value_scope(sql: str, value: Value, alias: str | None) -> Scope:
    columns = names.named_fields(value) if value.type.is_struct else [Named(alias, value)]
    return Scope(sql, columns, [Named(alias, value)] if alias else [])
