"""Calls of scalar functions, the user's own included."""

from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.allow_list import call_scalar, find_function
from tabflow_assets.sql.local.coercion import can_coerce, coerce
from tabflow_assets.sql.local.errors import in_file, invalid, located, not_supported
from tabflow_assets.sql.local.resolver import aggregates, expressions
from tabflow_assets.sql.local.resolver.context import Context, Named, Scope, Session
from tabflow_assets.sql.local.rules.arithmetic import float_sum
from tabflow_assets.sql.local.rules.registry import Function, Takes
from tabflow_assets.sql.local.syntax.nodes import Call, Expression, FunctionDefinition, Path
from tabflow_assets.sql.local.templates import is_repeatable
from tabflow_assets.sql.local.values import Value
from tabflow_assets.sql.script import in_declared_order

_MOST_INLINED = 200_000
_LONGEST_CHAIN = 400
_LONGEST_NESTED = 8
_CHAINED = {"+", "-", "*", "/", "||", "&", "|", "^"}


def resolve_call(node: Call, context: Context) -> Value:
    if node.name in _CHAINED:
        return _chain(node, context)
    own = context.session.functions
    if node.name in own:
        require_clauses(node, Takes.NOTHING)
        return _told_apart(_call_own(own[node.name], node, context), node, context.session)
    own_names = [definition.name for definition in own.values()]
    function = find_function(node.name, own_names, context.session.allow_unchecked)
    if not function.checked:
        context.session.unchecked_functions.add(node.name)
    if function.kind != "scalar":
        return aggregates.resolve_aggregate(node, function, context)
    require_clauses(node, Takes.NOTHING)
    arguments = [
        _keyword(argument, function) if _takes_keyword(function, position)
        else expressions.resolve(argument, context)
        for position, argument in enumerate(node.arguments)
    ]  # fmt: skip
    has_bare_null = any(each.is_literal and each.type == types.NULL for each in arguments)
    if has_bare_null and node.name in ("=", "!=", "<", "<=", ">", ">="):
        raise invalid(f"{node.name} cannot take a bare NULL. Write IS NULL or IS NOT NULL.")
    named = {name: expressions.resolve(value, context) for name, value in node.named.items()}
    value = call_scalar(node.name, arguments, named, node.safe)
    return value if arguments else _told_apart(value, node, context.session)


def _chain(node: Call, context: Context) -> Value:
    """`a + b - c`, from the left and in a loop: a flat sum is as deep a tree as it is long."""
    keys = context.grouping.keys_by_node if context.grouping else {}
    steps = [node]
    while isinstance(left := steps[-1].arguments[0], Call) and left.name in _CHAINED:
        if left in keys:
            break
        steps.append(left)
    if len(steps) >= _LONGEST_CHAIN:
        raise not_supported(f"An expression of over {_LONGEST_CHAIN} terms")
    value = expressions.resolve(left, context)
    pending = [(step, expressions.resolve(step.arguments[1], context)) for step in steps[::-1]]
    for done, (step, operand) in enumerate(pending):
        if value.type == types.FLOAT64 and len(steps) - done > _LONGEST_NESTED:
            terms = [(each.name, term) for each, term in pending[done:]]
            if all(sign in ("+", "-") and can_coerce(term, types.FLOAT64) for sign, term in terms):
                return float_sum([("+", value), *terms])
        with located(step.line):
            value = call_scalar(step.name, [value, operand])
    return value


def _told_apart(value: Value, node: Call, session: Session) -> Value:
    """Layers compute equal SQL once, which is right for one call of RAND() but not for two."""
    if is_repeatable(value):
        return value
    number = session.random_calls.setdefault(node, len(session.random_calls))
    return Value(f"({value.sql} /* draw {number} */)", value.type)


def require_clauses(node: Call, allowed: Takes) -> None:
    for given, clause, words in (
        (node.distinct, Takes.DISTINCT, "DISTINCT"),
        (node.ignore_nulls is not None, Takes.NULLS, "IGNORE NULLS or RESPECT NULLS"),
        (node.having, Takes.HAVING, "HAVING"),
        (node.order, Takes.ORDER_BY, "ORDER BY"),
        (node.limit, Takes.LIMIT, "LIMIT"),
        (node.window, Takes.OVER, "OVER"),
    ):
        if given and clause not in allowed:
            raise invalid(f"{node.name} does not take {words} here.")


def inline(definition: FunctionDefinition, arguments: list[Value], session: Session) -> Value:
    """The body, with the arguments in place. It sees nothing of the calling query."""
    session.calls_inlined += 1
    if session.calls_inlined > _MOST_INLINED:
        raise not_supported("A query that calls its own functions this often")
    parameters = []
    for (name, type), given in zip(definition.parameters, arguments, strict=True):
        value = coerce(given, type or given.type.settled, f'"{name}" of {definition.name}')
        constant = value.constant if value.parts is None else None
        parameters.append(Named(name, Value(value.sql, value.type, constant)))
    context = Context(session, scope=Scope(columns=parameters), clause="a function")
    with in_file(definition.file), located(definition.body.line):
        body = expressions.resolve(definition.body, context)
        type = definition.returns or body.type.settled
        return Value(coerce(body, type, f"The result of {definition.name}").sql, type)


def _call_own(definition: FunctionDefinition, node: Call, context: Context) -> Value:
    if node.safe:
        raise not_supported(f"{definition.name} with SAFE.")
    names = [name for name, _ in definition.parameters]
    given = in_declared_order(definition.name, names, node.arguments, list(node.named.items()))
    arguments = [expressions.resolve(argument, context) for argument in given]
    if not all(map(is_repeatable, arguments)):
        raise not_supported(f"A random value as an argument of {definition.name}")
    return inline(definition, arguments, context.session)


def _takes_keyword(function: Function, position: int) -> bool:
    found = (signature.parameters[position : position + 1] for signature in function.overloads)
    return any(parameter.type == "PART" for parameters in found for parameter in parameters)


def _keyword(node: Expression, function: Function) -> Value:
    """Such as MONTH, WEEK(MONDAY) or NFKC, which the grammar took for a name or a call."""
    match node:
        case Path(names=[word]):
            return Value("NULL", types.PART, word.upper())
        case Call(name="WEEK", arguments=[Path(names=[day])]):
            return Value("NULL", types.PART, f"WEEK({day.upper()})")
    raise invalid(f"{function.name} needs a bare keyword here, such as DAY, with no quotes.")
