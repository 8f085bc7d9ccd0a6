"""Turns sqlglot's expressions into terms. Calls of the project's own functions are expanded."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from tabflow_assets.core.schema import PARAMETER_TYPES
from tabflow_assets.sql.analysis.calls import nature_of, shape_of_call
from tabflow_assets.sql.analysis.context import Context
from tabflow_assets.sql.analysis.parsing import BIGQUERY, line_of
from tabflow_assets.sql.analysis.relations import Clause
from tabflow_assets.sql.analysis.scope import Names, Scope, column_in, field_in
from tabflow_assets.sql.analysis.shapes import (
    LITERAL,
    UNKNOWN,
    Shape,
    shape_of_type,
)
from tabflow_assets.sql.analysis.terms import Nature, Term, coalesce, conjuncts, opaque, record
from tabflow_assets.sql.keywords import DATE_PARTS
from tabflow_assets.sql.script import SqlError, in_declared_order

PARAMETERS = {name: Shape(type.value) for name, type in PARAMETER_TYPES.items()}
_WORDS = (exp.Var, exp.Identifier, exp.DataType, exp.JSONPath, exp.WeekStart, exp.Star)
_CHAINED = ((exp.Add, exp.Sub), (exp.Mul,), (exp.DPipe,), (exp.And,), (exp.Or,))
_LONGEST_NESTED = 32
_UNICODE_FORMS = {"NFC", "NFD", "NFKC", "NFKD"}
_SKETCH_FAMILIES = {"hll_count", "kll_quantiles"}


def read_term(context: Context, node: exp.Expr, scope: Scope) -> Term:
    if isinstance(node, exp.Paren | exp.Alias):
        return read_term(context, node.this, scope)
    if isinstance(node, exp.Literal):
        return Term("literal", value=(node.name, node.is_string), shape=LITERAL, node=node)
    if isinstance(node, _WORDS):
        text = node.name if isinstance(node, exp.Var) else node.sql(BIGQUERY)
        return Term(
            "word", value=text if isinstance(node, exp.JSONPath) else text.upper(), node=node
        )
    if isinstance(node, exp.Parameter | exp.Placeholder):
        return _parameter(context, node)
    if isinstance(node, exp.Query):
        return _subquery(context, node, scope)
    if isinstance(node, exp.Struct | exp.Tuple):
        return record([(name_of(f), _field_value(context, f, scope)) for f in node.expressions])
    with context.reporting(node):
        if isinstance(node, exp.Column):
            return _column(context, node, scope)
        if isinstance(node, exp.Dot):
            return _dotted(context, node, scope)
        return _call(context, node, scope)
    return opaque()


def read_clause(context: Context, node: exp.Expr | None, scope: Scope) -> Clause:
    if node is None:
        return Clause()
    own_parts = node.walk(prune=lambda part: isinstance(part, exp.Query))
    offsets = (part.meta.get("start") for part in own_parts if isinstance(part, exp.Identifier))
    offset = None if context.inside else next(filter(None, offsets), None)
    return Clause(conjuncts(read_term(context, node, scope)), offset)


def read_path(path: Sequence[str], scope: Scope) -> Term:
    """Resolves `a.b.c`: an alias or a column, and then fields."""
    first, *rest = path
    if rest and (columns := scope.table(first)) is not None:
        term, done = column_in(columns, rest[0], first), 2
    elif (found := scope.find(first)) is not None:
        term, done = found, 1
    else:
        raise scope.unknown(first, is_qualifier=bool(rest))
    for at in range(done, len(path)):
        term = field_in(term, path[at], ".".join(path[:at]))
    return term


def name_of(node: exp.Expr) -> str:
    """The name that an expression gives its column or field, if any."""
    if isinstance(node, exp.Paren):
        return name_of(node.this)
    if isinstance(node, exp.Alias | exp.Subquery):
        return node.alias
    is_field = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier)
    return node.name if is_field or isinstance(node, exp.Column | exp.PropertyEQ) else ""


def _field_value(context: Context, node: exp.Expr, scope: Scope) -> Term:
    return read_term(context, node.expression if isinstance(node, exp.PropertyEQ) else node, scope)


def _column(context: Context, node: exp.Column, scope: Scope) -> Term:
    path = [part.name for part in node.parts]
    # sqlglot takes a keyword for a column in the functions that it does not know well.
    word = ".".join(path).upper()
    is_part = isinstance(node.parent, exp.Anonymous) and word in DATE_PARTS
    if (is_part or word in _UNICODE_FORMS) and scope.find(node.name) is None:
        return Term("word", value=word)
    return replace(read_path(path, scope), line=line_of(node))


def _dotted(context: Context, node: exp.Dot, scope: Scope) -> Term:
    left, right = node.this, node.expression
    if not isinstance(right, exp.Func):
        return field_in(read_term(context, left, scope), right.name, left.sql(BIGQUERY))
    family = left.name.lower()
    parts = [read_term(context, part, scope) for part in (left, *right.iter_expressions())]
    nature = Nature.GROUP if family in _SKETCH_FAMILIES else Nature.OPAQUE
    return Term(f"{family}.{right.name.lower()}", tuple(parts), nature=nature)


def _parameter(context: Context, node: exp.Expr) -> Term:
    if isinstance(node.this, exp.Parameter):
        return opaque()  # A system variable, such as @@time_zone.
    if context.inside:
        fix = "Pass it as an argument."
        context.report(
            node, f"BigQuery allows no parameter, like @{node.name}, in a function. {fix}"
        )
        return opaque()
    name = node.name.lower()
    shape = PARAMETERS.get(name, UNKNOWN)
    return Term("parameter", value=name, shape=shape, line=line_of(node), node=node)


def _subquery(context: Context, node: exp.Expr, scope: Scope) -> Term:
    relation = context.query(node, scope)
    shapes = [shape for _, shape in relation.columns]
    shape = shapes[0] if len(shapes) == 1 else UNKNOWN
    return Term("query", value=relation, nature=Nature.OPAQUE, shape=shape, line=line_of(node))


def _call(context: Context, node: exp.Expr, scope: Scope) -> Term:
    if isinstance(node, exp.Anonymous) and node.name.lower() in context.functions:
        unnamed = [each for each in node.expressions if not isinstance(each, exp.Kwarg)]
        arguments = [read_term(context, argument, scope) for argument in unnamed]
        named = [
            (each.this.name, read_term(context, each.expression, scope))
            for each in node.expressions
            if isinstance(each, exp.Kwarg)
        ]
        return expand_function(context, node.name.lower(), arguments, node, named)
    if len(links := _chain(node)) > _LONGEST_NESTED:
        operands = [links[-1].this, *(link.expression for link in reversed(links))]
        # Regrouping would change what a difference means, so it gets no meaning.
        op = "chain" if any(isinstance(link, exp.Sub) for link in links) else node.key
        return _balanced(op, [read_term(context, operand, scope) for operand in operands])
    if isinstance(node, exp.AggFunc) and not isinstance(node.parent, exp.Window):
        # An aggregate takes the rows before the SELECT list, so their columns come first.
        columns = {name.lower() for name, _ in scope.names.columns}
        scope = replace(scope, aliases=[a for a in scope.aliases if a[0].lower() not in columns])
    roles, args, flags = [], [], []
    for role, given in sorted(_arguments(node, scope).items()):
        for item in given if isinstance(given, list) else [given]:
            if isinstance(item, exp.Expr):
                roles.append(role)
                args.append(read_term(context, item, scope))
            elif item is not None:
                flags.append((role, item))
    if isinstance(node, exp.Coalesce):
        return coalesce([args[-1], *args[:-1]])  # "this" sorts after "expressions".
    term = Term(node.key, tuple(args), tuple(roles), tuple(flags), nature_of(node), node=node)
    line = line_of(node) if term.nature is Nature.GROUP else None
    lines = (arg.line for arg in args if arg.line)
    return replace(term, shape=shape_of_call(term), line=line or next(lines, None))


def _chain(node: exp.Expr) -> list[exp.Expr]:
    """The operators of `a + b - c` or `a OR b OR c`, from the last to the first."""
    family = next((each for each in _CHAINED if isinstance(node, each)), ())
    links: list[exp.Expr] = []
    while isinstance(node, family):
        links.append(node)
        node = node.this
    return links


def _balanced(op: str, operands: Sequence[Term]) -> Term:
    """A long chain as a shallow tree, since all that reads terms is recursive."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    sides = _balanced(op, operands[half:]), _balanced(op, operands[:half])
    return Term(op, sides, ("expression", "this"), line=sides[1].line or sides[0].line)


def _arguments(node: exp.Expr, scope: Scope) -> dict[str, object]:
    """A window's arguments include those of the named windows that it builds on."""
    arguments = dict(node.args)
    seen: set[str] = set()
    while isinstance(node, exp.Window) and node.alias.lower() in scope.windows.keys() - seen:
        seen.add(node.alias.lower())
        node = scope.windows[node.alias.lower()]
        arguments = node.args | {role: given for role, given in arguments.items() if given}
    return arguments


def expand_function(
    context: Context,
    name: str,
    arguments: list[Term],
    call: exp.Expr,
    named: Sequence[tuple[str, Term]] = (),
) -> Term:
    function, definition = context.functions[name]
    declared, body = definition.this.expressions, definition.expression
    try:
        arguments = in_declared_order(function.name, [d.name for d in declared], arguments, named)
    except SqlError as error:
        context.report(call, error.message)
        return opaque(arguments)
    returns = definition.find(exp.ReturnsProperty)
    if body is None or definition.find(exp.LanguageProperty):
        return _coerced(opaque(arguments), returns and returns.this)
    bound = [
        (each.name, _coerced(argument, each.args.get("kind")))
        for each, argument in zip(declared, arguments, strict=True)
    ]
    result = read_term(replace(context, inside=function), body, Scope(Names(columns=bound)))
    return _coerced(result, returns and returns.this)


def _coerced(term: Term, written: exp.Expr | None) -> Term:
    shape = shape_of_type(written) if written else UNKNOWN
    if shape in (UNKNOWN, term.shape):
        return term
    return Term("cast", (term,), ("this",), shape, shape=shape, line=term.line)
