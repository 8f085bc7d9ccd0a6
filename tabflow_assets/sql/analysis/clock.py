"""Finds where a query computes with the time at which it runs, rather than only selecting it."""

from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from tabflow_assets.core.reads import Floor, ToClock
from tabflow_assets.sql.analysis.calls import CLOCK_FUNCTIONS
from tabflow_assets.sql.analysis.date_math import outermost_steps, text_of, unwind, zone_named
from tabflow_assets.sql.analysis.relations import (
    Relation,
    Select,
    SetOperation,
    relations_under,
)
from tabflow_assets.sql.analysis.terms import Term
from tabflow_assets.sql.keywords import CLOCK_WORDS
from tabflow_assets.sql.lexer import Kind, Token, tokenize
from tabflow_assets.sql.script import Script

_INSTANT = ""
_CASTS = ("cast", "trycast", "time", "tsordstotime")
_CONVERSIONS = (*_CASTS, "date", "datetime", "tsordstodatetime", "timestamp", "extract")


def clock_zones(query: Relation) -> tuple[str, ...]:
    """The zones in which a new day can change the result; "" stands for the project's."""
    clock = _Clock()
    zones = {zone for relation in relations_under(query) for zone in clock.computed_in(relation)}
    return tuple(sorted(zones))


def mentioned_clock_zones(script: Script) -> tuple[str, ...]:
    """As `clock_zones`, for a query that cannot be analysed: every mention counts."""
    return tuple(sorted({zone for _, _, zones in clock_mentions(script) for zone in zones}))


def clock_mentions(script: Script) -> Iterator[tuple[str | None, Token, set[str]]]:
    """Each word that reads the clock, with its shared file and the zones that it may mean."""
    for statement in reversed(script.statements):
        tokens = tokenize(statement.placed_text)
        for at, token in enumerate(tokens):
            if token.key == "CURRENT_TIMESTAMP":
                # An instant may be read as a date in any zone that the text names.
                named = map(_name, filter(None, map(_zone_in, tokens)))
                yield statement.file, token, {_INSTANT, "UTC", *named}
            elif token.key in CLOCK_WORDS:
                zone = next(map(_zone_in, tokens[at + 2 : at + 3]), None)
                yield statement.file, token, {_name(zone) if zone else "UTC"}


def _zone_in(token: Token) -> tzinfo | None:
    return zone_named(token.text.strip("'\"")) if token.kind is Kind.STRING else None


class _Clock:
    def __init__(self) -> None:
        self._column = cache(self._held_in_column)

    def computed_in(self, relation: Relation) -> Iterator[str]:
        if isinstance(relation, Select):
            for term in relation.computed():
                yield from self._beyond_selecting(term)
            yield from self._used(relation.filters())
        elif not (isinstance(relation, SetOperation) and relation.operator == "UNION"):
            yield from self._used(relation.terms())
            for below in relation.inputs():
                for position in range(len(below.columns)):
                    yield from self._column(below, position)

    def _beyond_selecting(self, term: Term) -> Iterator[str]:
        if term.op == "record":
            for part in term.args:
                yield from self._beyond_selecting(part)
        elif not self._held(term):
            yield from self._used([term])

    def _used(self, terms: Iterable[Term]) -> Iterator[str]:
        for term in terms:
            if zones := self._held(unwind(term)[0]):
                yield from _converted(zones, term)
            else:
                yield from self._used(term.args)

    def _held(self, term: Term) -> frozenset[str]:
        """The zones of the clock readings that the term is, at most converted to another type."""
        if term.op in CLOCK_FUNCTIONS:
            if term.op == "currenttimestamp":
                return frozenset([_INSTANT])
            return frozenset([_name(zone_named(text_of(term.args[0]))) if term.args else "UTC"])
        if term.op == "column":
            return self._column(term.value.source.relation, term.value.position)
        if term.op == "query":
            return self._column(term.value, 0)
        if term.op in ("record", "field"):
            return frozenset().union(*map(self._held, term.args))
        if term.op not in _CONVERSIONS:
            return frozenset()
        inner = outermost_steps(term)[0]
        if inner is term and term.op in _CASTS:
            inner = term.arg("this") or term
        return frozenset() if inner is term else _converted(self._held(inner), term)

    def _held_in_column(self, relation: Relation, position: int) -> frozenset[str]:
        if isinstance(relation, Select):
            return self._held(relation.outputs[position])
        branches = relation.branches if isinstance(relation, SetOperation) else []
        return frozenset().union(*(self._column(branch, position) for branch in branches))


def _converted(zones: frozenset[str], term: Term) -> frozenset[str]:
    """An instant takes the zone in which the term reads it as a date or a local time."""
    for step in unwind(term)[1] if _INSTANT in zones else ():
        if isinstance(step, ToClock | Floor):
            return zones - {_INSTANT} | {_name(step.zone) if isinstance(step, ToClock) else "UTC"}
    return zones


def _name(zone: tzinfo | None) -> str:
    """A name from the time zone database. An offset goes by a zone that has it all year."""
    if zone is None or isinstance(zone, ZoneInfo):
        return zone.key if zone else _INSTANT
    seasons = [datetime.fromisoformat(day) for day in ("2026-01-01", "2026-07-01")]
    names = sorted(available_timezones(), key=lambda name: (not name.startswith("Etc/"), name))
    same = (n for n in names if all(ZoneInfo(n).utcoffset(t) == zone.utcoffset(t) for t in seasons))
    return next(same, _INSTANT)
