"""Filters that make a run over a range read, for each day, only what that day alone would.

`utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)` picks the files to read. A row that was
delivered a week late passes it in a long range and fails it in a run of its own day. So the same
condition is added again, with the parameters that the row's own day would have had.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from tabflow_assets.core.partitions import Periodic
from tabflow_assets.core.schema import PARAMETER_TYPES
from tabflow_assets.sql.analysis.bounds import Bound, range_bound, years_of
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.parsing import BIGQUERY
from tabflow_assets.sql.analysis.relations import Source, is_over, sources_of
from tabflow_assets.sql.analysis.shapes import DATE, TIMESTAMP
from tabflow_assets.sql.analysis.terms import Term
from tabflow_assets.sql.expressions import first_day_of, last_day_of
from tabflow_assets.sql.keywords import RESERVED
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.script import Statement

_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
# What sqlglot writes back with the meaning that it read.
_WRITABLE = {
    *("add", "sub", "neg", "interval", "cast", "trycast", "coalesce", "extract", "attimezone"),
    *("date", "dateadd", "datesub", "datetrunc", "lastday", "strtodate", "strtotime"),
    *("datetime", "datetimeadd", "datetimesub", "datetimetrunc", "unixtotime", "safefunc"),
    *("timestamp", "timestampadd", "timestampsub", "timestamptrunc", "tsordstodatetime"),
}


class _Unwritable(Exception):
    pass


class Guard(NamedTuple):
    condition: str
    shortcut: str | None
    """Implies the condition, holds for rows that came on time, and is far cheaper to test."""


def guard_for(
    condition: Term, keys: Sequence[Term], sources: Sequence[Source], partition: Periodic
) -> Guard | None:
    """A range bound as it would be on the row's own day; None if we cannot write it."""
    candidates = [key for key in keys if is_over(key, sources)]
    # A key of the same table lets the engine apply the filter before any join.
    for key in sorted(candidates, key=lambda key: sources_of(key) != sources_of(condition)):
        try:
            day = _sql(_written(key, sources, {}))
            values = _parameters_on(day, partition)
            left, right = (
                _sql(_written(condition.all_in(role)[0], sources, values))
                for role in ("this", "expression")
            )
            shortcut = _shortcut(condition, key, sources, partition)
        except _Unwritable:
            continue
        return Guard(f"{left} {_OPERATORS[condition.op]} {right}", shortcut)
    return None


def _shortcut(
    condition: Term, key: Term, sources: Sequence[Source], partition: Periodic
) -> str | None:
    """That the bounded date is the row's day in UTC, or else its own day."""
    bound = range_bound(condition, partition)
    if bound is None or bound.subject.shape != DATE:
        return None
    instant, _ = unwind(key, undoable=True)
    in_utc = date_term(instant)
    for day in [in_utc, key] if instant.shape == TIMESTAMP else [key]:
        if Bound(key, bound.side).implies(replace(bound, subject=day), years_of(partition)):
            return " = ".join(_sql(_written(term, sources, {})) for term in (bound.subject, day))
    return None


def add_guards(text: str, query: Statement, guards: Mapping[int, Sequence[Guard]]) -> str:
    """Each goes first in its clause, on the same line. A run of one day skips them."""
    tokens = tokenize(text)
    shift = text.rindex(query.text, 0, tokens[-1].end) - (query.line - 1)
    for offset, own in sorted(guards.items(), reverse=True):
        depth = 0
        for token in reversed([token for token in tokens if token.start < offset + shift]):
            depth = max(0, depth + {")": 1, "(": -1}.get(token.text, 0))
            if depth == 0 and token.key in ("WHERE", "ON"):
                added = f" (@start_date = @end_date OR {_all_of(own)}) AND "
                text = text[: token.end] + added + text[token.end :].removeprefix(" ")
                break
    return text


def _all_of(guards: Sequence[Guard]) -> str:
    parts = []
    for shortcut, group in groupby(guards, lambda guard: guard.shortcut):
        conditions = " AND ".join(guard.condition for guard in group)
        parts.append(f"({shortcut} OR {conditions})" if shortcut else conditions)
    return " AND ".join(parts)


def sql_of(term: Term, sources: Sequence[Source]) -> str | None:
    """Date arithmetic or a comparison as a user would write it, for a message."""
    if term.op in _OPERATORS or term.op == "eq":
        left, right = (sql_of(term.all_in(role)[0], sources) for role in ("this", "expression"))
        return left and right and f"{left} {_OPERATORS.get(term.op, '=')} {right}"
    try:
        node = _written(term, sources, {name: f"@{name}" for name in PARAMETER_TYPES})
    except _Unwritable:
        return None
    for column in node.find_all(exp.Column) if len(sources) == 1 else ():
        column.set("table", None)
    for name in node.find_all(exp.Identifier):
        name.set("quoted", not name.name.isidentifier() or name.name.upper() in RESERVED)
    return _sql(node.unnest())


def _parameters_on(day: str, partition: Periodic) -> dict[str, str]:
    first, last = first_day_of(day, partition.every), last_day_of(day, partition.every)
    return {
        "start_date": first,
        "end_date": last,
        "start_time": f"TIMESTAMP({first}, '{partition.zone}')",
        "end_time": f"TIMESTAMP(DATE_ADD({last}, INTERVAL 1 DAY), '{partition.zone}')",
    }


def date_term(time: Term) -> Term:
    """DATE(time)."""
    return Term("date", (time,), ("this",), shape=DATE, node=exp.Date())


def _sql(node: exp.Expr) -> str:
    # sqlglot would write INTERVAL '1' DAY, where BigQuery's reference asks for a number.
    return re.sub(r"INTERVAL '(-?\d+)'", r"INTERVAL \1", node.sql(BIGQUERY))


def _written(term: Term, sources: Sequence[Source], parameters: Mapping[str, str]) -> exp.Expr:
    if term.op == "parameter":
        return sqlglot.parse_one(parameters[term.value], dialect=BIGQUERY)
    if term.op == "column":
        return _column(term, sources)
    if term.op == "field" and isinstance(term.value, int):
        (record,) = term.args
        name = _identifier(record.shape.fields[term.value][0])
        return exp.Dot(this=_written(record, sources, parameters), expression=name)
    if term.op in ("literal", "word") and term.node:
        return term.node.copy()
    if term.op not in _WRITABLE or term.node is None:
        raise _Unwritable
    node = type(term.node)(**dict(term.value or ()))
    for role, arg in zip(term.roles, term.args, strict=True):
        written = _written(arg, sources, parameters)
        (node.append if role == "expressions" else node.set)(role, written)
    return exp.paren(node, copy=False) if term.op in ("add", "sub") else node


def _column(term: Term, sources: Sequence[Source]) -> exp.Expr:
    source, position = term.value
    names = [name.lower() for name, _ in source.relation.columns]
    if source not in sources or names.count(names[position]) > 1:
        raise _Unwritable
    if source.relation.is_value:
        return exp.Column(this=_identifier(names[position] if position else source.alias))
    table = _identifier(source.alias) if source.alias or len(sources) > 1 else None
    return exp.Column(this=_identifier(names[position]), table=table)


def _identifier(name: str) -> exp.Identifier:
    if not name:
        raise _Unwritable
    return exp.to_identifier(name, quoted=True)
