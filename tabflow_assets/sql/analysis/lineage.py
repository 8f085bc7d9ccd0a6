"""Which input columns each result column is computed from. Where unsure, it carries them all."""

from collections.abc import Iterator
from typing import NamedTuple

from tabflow_assets.core.query import Origin
from tabflow_assets.core.schema import Column
from tabflow_assets.sql.analysis.calls import COUNTS, handed_on
from tabflow_assets.sql.analysis.relations import (
    Recursion,
    Relation,
    Scan,
    Select,
    SetOperation,
    Unnest,
    relations_under,
    terms_under,
)
from tabflow_assets.sql.analysis.terms import Term, fields_of

# A recursive query could otherwise lengthen a path for ever.
_DEEPEST_FIELD = 16


class _Column(NamedTuple):
    relation: Relation
    position: int


class _Need(NamedTuple):
    """A value that the result is made from."""

    of: Term | _Column
    path: tuple[int, ...] = ()
    """The nested field of it that matters, by position. Arrays in between are passed over."""
    carries: bool = True


def origins_of(term: Term) -> tuple[Origin, ...]:
    found: dict[tuple[str, str], bool] = {}
    pending, seen = [_Need(term)], set()
    while pending:
        need = pending.pop()
        of = need.of
        # Terms are told apart by identity, as comparing deep ones is slow.
        if (key := (id(of) if isinstance(of, Term) else of, *need[1:])) in seen:
            continue
        seen.add(key)
        if isinstance(of, Term):
            pending.extend(_term_needs(of, need.path[:_DEEPEST_FIELD], need.carries))
        elif isinstance(of.relation, Scan):
            column = _named(of.relation, of.position)
            found[column] = found.get(column, False) or need.carries
        else:
            pending.extend(_column_needs(of, need.path, need.carries))
    return tuple(Origin(*column, carries) for column, carries in sorted(found.items()))


def copies_of(
    term: Term, column: Column, prefix: str = ""
) -> dict[str, tuple[tuple[str, str], ...]]:
    """For the column or each of its fields, those whose values it may take unchanged."""
    path = prefix + column.name.lower()
    if not column.fields:
        return {path: found} if (found := _copied(term, ())) else {}
    copies = {}
    if column.repeated:
        for index, field in enumerate(column.fields):
            if found := _copied(term, (index,)):
                copies[f"{path}.{field.name.lower()}"] = found
        return copies
    given = fields_of(term)
    by_name = {name.lower(): field for name, field in given}
    for field, (_, by_position) in zip(column.fields, given, strict=False):
        copies |= copies_of(by_name.get(field.name.lower(), by_position), field, f"{path}.")
    return copies


def _copied(term: Term, path: tuple[int, ...]) -> tuple[tuple[str, str], ...]:
    found, pending, seen = set(), [_Need(term, path)], set()
    while pending:
        of, path, _ = pending.pop()
        if (key := (id(of) if isinstance(of, Term) else of, path)) in seen:
            continue
        seen.add(key)
        if isinstance(of, Term):
            # A member of a JSON value is a field too, but has no position.
            is_field = of.op == "field" and isinstance(of.value, int)
            is_part = is_field or of.op in ("column", "query") or (of.op == "record" and path)
            whole = (_Need(arg, path) for arg in handed_on(of))
            pending.extend(_term_needs(of, path[:_DEEPEST_FIELD], True) if is_part else whole)
        elif isinstance(of.relation, Scan):
            found.add((of.relation.table.name, _path_in(of.relation, of.position, path)))
        elif _passes_columns_on(of):
            pending.extend(_column_needs(of, path, True))
    return tuple(sorted(found))


def _passes_columns_on(column: _Column) -> bool:
    relation = column.relation
    if isinstance(relation, Unnest):
        return column.position == 0
    return isinstance(relation, Select) or _is_aligned(relation)


def _is_aligned(relation: Relation) -> bool:
    """Whether each of its columns is that in the same place of each of its inputs."""
    return (
        isinstance(relation, SetOperation | Recursion)
        and not relation.is_open
        and all(len(each.columns) == len(relation.columns) for each in relation.inputs())
    )


def _path_in(scan: Scan, position: int, path: tuple[int, ...]) -> str:
    name, shape = scan.columns[position]
    for index in path:
        fields = (shape.element if shape.kind == "ARRAY" else shape).fields
        if index < len(fields):
            name, shape = f"{name}.{fields[index][0]}", fields[index][1]
    return name.lower()


def columns_read(top: Relation) -> tuple[tuple[str, str], ...]:
    slots = [term.value for term in terms_under(top) if term.op == "column"]
    columns = [_Column(slot.source.relation, slot.position) for slot in slots]
    for relation in relations_under(top):
        if not isinstance(relation, Select):
            columns += [column for each in relation.inputs() for column in _all_columns(each)]
    named = (_named(r, position) for r, position in columns if isinstance(r, Scan))
    return tuple(sorted(set(named)))


def _named(scan: Scan, position: int) -> tuple[str, str]:
    return scan.table.name, scan.columns[position][0]


def _all_columns(relation: Relation) -> list[_Column]:
    return [_Column(relation, position) for position in range(len(relation.columns))]


def _term_needs(term: Term, path: tuple[int, ...], carries: bool) -> Iterator[_Need]:
    if term.op == "column":
        yield _Need(_Column(term.value.source.relation, term.value.position), path, carries)
    elif term.op == "query":
        columns = _all_columns(term.value)
        yield from (_Need(column, path if len(columns) == 1 else (), carries) for column in columns)
    elif term.op == "exists":
        # Its filters are its value: EXISTS (SELECT 1 ... WHERE email = 'x') tells of an email.
        for query in term.find("query"):
            for relation in relations_under(query.value):
                terms = relation.filters() if isinstance(relation, Select) else []
                yield from (_Need(condition, (), carries) for condition in terms)
    elif term.op == "field":
        inner = (term.value, *path) if isinstance(term.value, int) else ()
        yield _Need(term.args[0], inner, carries)
    elif term.op == "record" and path and path[0] < len(term.args):
        yield _Need(term.args[path[0]], path[1:], carries)
    else:
        whole = {id(arg) for arg in handed_on(term)}
        for role, arg in zip(term.roles or [""] * len(term.args), term.args, strict=True):
            is_hidden = term.op in COUNTS or role == "partition_by"
            yield _Need(arg, path if id(arg) in whole else (), carries and not is_hidden)


def _column_needs(column: _Column, path: tuple[int, ...], carries: bool) -> list[_Need]:
    relation, position = column
    if isinstance(relation, Select):
        return [_Need(relation.outputs[position], path, carries)]
    if isinstance(relation, Unnest):
        return [_Need(relation.array, path, carries)]
    inputs = relation.inputs()
    if _is_aligned(relation):
        return [_Need(_Column(each, position), path, carries) for each in inputs]
    columns = [_Need(column, (), carries) for each in inputs for column in _all_columns(each)]
    return columns + [_Need(term, (), carries) for term in relation.terms()]
