"""Finds and replaces the table names in a query.

It reads tokens and not a syntax tree, so it also serves syntax that only BigQuery can parse.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from tabflow_assets.core.query import TableReference
from tabflow_assets.sql.keywords import RESERVED
from tabflow_assets.sql.lexer import Kind, Token, tokenize

_AFTER_FROM = {"WHERE", "GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "LIMIT"}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT"}
_TABLE_OPERATORS = {"PIVOT", "UNPIVOT", "MATCH_RECOGNIZE"}
_OPERATOR_OPENERS = {"(", "INCLUDE", "EXCLUDE"}
_CLOSERS = {"(": ")", "[": "]", "<": ">"}


def referenced_tables(sql: str) -> list[TableReference]:
    """Every table named, in order, declared or not. CTEs and paths into arrays are left out."""
    return [path.reference for path in _paths(sql) if not path.is_call]


def table_functions(sql: str) -> list[TableReference]:
    """Every function other than UNNEST that is called in place of a table."""
    return [path.reference for path in _paths(sql) if path.is_call]


def replace_table_names(sql: str, names: Mapping[str, str], *, keep_names: bool = True) -> str:
    """Swaps each of these tables for a backticked name or a parenthesised query.

    Everything keeps its line, and with `keep_names` a table with no alias answers to its own.
    """
    for path in reversed(_paths(sql)):
        if path.reference.name in names and not path.is_call:
            alias = f" AS `{path.parts[-1]}`" if path.needs_alias and keep_names else ""
            start, end = path.tokens[0].start, path.tokens[-1].end
            breaks = "\n" * sql.count("\n", start, end)
            new = on_one_line(names[path.reference.name]) + alias + breaks
            # A backtick may have been all that parted the name from the next word.
            sql = sql[:start] + new + (" " if sql[end : end + 1] == "`" else "") + sql[end:]
    return sql


def on_one_line(sql: str) -> str:
    if "\n" not in sql:
        return sql
    tokens = tokenize(sql)
    rest = (" " * (before.end < token.start) + token.text for before, token in pairwise(tokens))
    return tokens[0].text + "".join(rest)


@dataclass
class _Select:
    outer: "_Select | None"
    aliases: dict[str, int] = field(default_factory=dict)
    """Where each name that its FROM clause brings in was first given."""


@dataclass
class _Bracket:
    closer: str
    select: _Select
    outer: _Select | None
    """The query whose aliases a query that starts here can see."""
    is_extract: bool = False
    in_from: bool = False


@dataclass(frozen=True)
class _Path:
    tokens: Sequence[Token]
    select: _Select
    is_call: bool
    needs_alias: bool

    @property
    def parts(self) -> list[str]:
        return "".join(token.name or token.text for token in self.tokens).split(".")

    @property
    def reference(self) -> TableReference:
        return TableReference(".".join(self.parts), self.tokens[0].line)

    def starts_at_alias(self) -> bool:
        first, start = self.parts[0].lower(), self.tokens[0].start
        if self.select.aliases.get(first, start) < start:
            return True
        select = self.select.outer
        while select and first not in select.aliases:
            select = select.outer
        return select is not None


@lru_cache(maxsize=16)
def _paths(sql: str) -> tuple[_Path, ...]:
    return tuple(_Scanner(sql).paths())


class _Scanner:
    def __init__(self, sql: str) -> None:
        self._tokens = tokenize(sql)
        self._at = 0
        self._brackets = [_Bracket("", _Select(None), None)]
        self._expects_table = False
        self._found: list[_Path] = []
        self._ctes: set[str] = set()

    def paths(self) -> list[_Path]:
        while self._at < len(self._tokens):
            self._step()
            self._at += 1
        return [path for path in self._found if path.is_call or not self._is_local(path)]

    def _is_local(self, path: _Path) -> bool:
        if len(path.parts) == 1:
            return path.parts[0].lower() in self._ctes
        return path.starts_at_alias()

    def _key(self, offset: int = 0) -> str:
        at = self._at + offset
        return self._tokens[at].key if 0 <= at < len(self._tokens) else ""

    def _name(self, offset: int = 0) -> str | None:
        key = self._key(offset)
        return self._tokens[self._at + offset].name if key and key not in RESERVED else None

    def _step(self) -> None:
        key, bracket = self._key(), self._brackets[-1]
        expected, self._expects_table = self._expects_table, False
        if key in ("(", "[") or (key == "<" and self._key(-1) in ("STRUCT", "ARRAY", "RANGE")):
            self._open(expected)
        elif key == bracket.closer:
            self._brackets.pop()
        elif expected and self._name():
            self._read_path()
        elif self._key(-1) != ".":
            self._read_word(key, bracket)

    def _open(self, is_table: bool) -> None:
        select = self._brackets[-1].select
        is_cte = self._key(-1) == "AS" and self._key(-3) in ("WITH", "RECURSIVE", ",")
        if is_cte and (name := self._name(-2)):
            self._ctes.add(name.lower())
        outer = select.outer if is_table or is_cte else select
        is_extract = self._key(-1) == "EXTRACT"
        self._brackets.append(_Bracket(_CLOSERS[self._key()], select, outer, is_extract, is_table))
        self._expects_table = is_table

    def _read_word(self, key: str, bracket: _Bracket) -> None:
        if key == "SELECT" or (key in _SET_OPERATORS and self._key(1) != "("):
            bracket.select, bracket.in_from = _Select(bracket.outer), False
        elif key == "FROM":
            is_comparison = self._key(-1) == "DISTINCT" and self._key(-2) in ("IS", "NOT")
            if not (bracket.is_extract or is_comparison):
                bracket.in_from = self._expects_table = True
        elif key == "JOIN" or (key == "," and bracket.in_from):
            bracket.in_from = self._expects_table = True
        elif key == "TABLE" and self._key(-1) in ("(", ",", ">"):
            self._expects_table = self._key(2) == "." or "." in (self._name(1) or "")
        elif key in _AFTER_FROM or (key, self._key(1)) == ("|", ">"):
            bracket.in_from = False
        elif key == "WITH":
            bracket.in_from &= self._key(1) == "OFFSET"
        elif self._key(-1) in ("AS", ")") and bracket.in_from and (name := self._name()):
            bracket.select.aliases.setdefault(name.lower(), self._tokens[self._at].start)

    def _read_path(self) -> None:
        first, is_argument = self._at, self._key(-1) == "TABLE"
        while self._path_continues():
            self._at += 1
        tokens, select = self._tokens[first : self._at + 1], self._brackets[-1].select
        is_operator = self._key(1) in _TABLE_OPERATORS and self._key(2) in _OPERATOR_OPENERS
        alias = None if is_operator else self._name(2 if self._key(1) == "AS" else 1)
        path = _Path(tokens, select, self._key(1) == "(", not (alias or is_argument))
        self._found.append(path)
        select.aliases.setdefault((alias or path.parts[-1]).lower(), tokens[-1].end)

    def _path_continues(self) -> bool:
        if not self._key(1):
            return False
        last, following = self._tokens[self._at : self._at + 2]
        if following.text == "." or (last.text.endswith(".") and following.kind is not Kind.SYMBOL):
            return True
        # Project names hold dashes, and a wildcard table ends in a star.
        touches = last.end == following.start
        return touches and (following.text in ("-", ":", "*") or last.text in ("-", ":"))
