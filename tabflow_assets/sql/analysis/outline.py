"""What a query's text tells by itself: the tables that it names, and its fingerprint."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.query import QueryOutline, TableReference
from tabflow_assets.core.table import LAYERS
from tabflow_assets.sql.keywords import KEYWORDS
from tabflow_assets.sql.lexer import Kind, Token, tokenize
from tabflow_assets.sql.script import Script, SqlError, split_script
from tabflow_assets.sql.table_names import referenced_tables, table_functions

# These read only the tables that they are handed.
_TRANSPARENT_FUNCTIONS = ("ML.", "AI.", "GAP_FILL", "RANGE_SESSIONIZE", "VECTOR_SEARCH")
# Where these appear, the spelling of a column's name can end up in a value.
_NAMES_BECOME_VALUES = {"UNPIVOT", "TO_JSON", "TO_JSON_STRING", "JSON_OBJECT", "JSON_ARRAY"}


def outline_query(file: str, text: str, shared: Mapping[str, str]) -> QueryOutline:
    try:
        script = split_script(text, shared)
    except SqlError as error:
        return QueryOutline(problems=(Problem(error.file or file, error.line, error.message),))
    tables: list[TableReference] = []
    problems: list[Problem] = []
    for statement in script.statements:
        source = statement.file
        for name, line, _ in referenced_tables(statement.placed_text):
            if refusal := _foreign_table(name):
                problems.append(Problem(source or file, line, refusal))
            else:
                tables.append(TableReference(name, line, source))
        problems.extend(
            Problem(source or file, line, _hidden_tables(name))
            for name, line, _ in table_functions(statement.placed_text)
            if not name.upper().startswith(_TRANSPARENT_FUNCTIONS)
        )
    files = sorted({function.file for function in script.functions if function.file})
    return QueryOutline(tuple(tables), _fingerprint(script), tuple(files), tuple(problems))


def _foreign_table(name: str) -> str | None:
    parts = name.replace(":", ".").split(".")
    if len(parts) < 3 or parts[0] in LAYERS or "INFORMATION_SCHEMA" in name.upper():
        return None
    own = f"write {'.'.join(parts[-2:])}" if parts[-2] in LAYERS else "declare it with `external:`"
    return (
        f'"{name}" names a project, and a query reads only this project\'s tables. '
        "If another domain owns it, have that side define an export, and load it into lake/ with "
        f"`handoff: true`. If it is yours, {own}."
    )


def _hidden_tables(function: str) -> str:
    return (
        f"{function}() reads data that no file here declares, so its changes would be missed. "
        "Bring the data into lake/ with `extract:` or `external:`, and read that table."
    )


def _fingerprint(script: Script) -> str:
    """Stored with every built day: a change to this function outdates all users' tables."""
    functions = sorted(script.functions, key=lambda function: function.name.lower())
    statements = [tokenize(statement.text) for statement in (*functions, script.query)]
    keeps_names = any(t.key in _NAMES_BECOME_VALUES for tokens in statements for t in tokens)
    words = [list(_spellings(tokens, keeps_names)) for tokens in statements]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:32]


def _spellings(tokens: Sequence[Token], keeps_names: bool) -> Iterator[str]:
    """Case counts only in strings, after a dot (tables, JSON keys) and in names that are shown."""
    keys = ["", *(token.key for token in tokens), ""]
    for before, token, after in zip(keys, tokens, keys[2:], strict=False):
        if token.kind in (Kind.PARAMETER, Kind.NUMBER):
            yield token.text.upper()
        else:
            is_shown = keeps_names and token.key not in KEYWORDS
            yield token.text if after != "(" and (before == "." or is_shown) else token.key
