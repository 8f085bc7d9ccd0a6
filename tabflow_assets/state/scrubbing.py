"""Takes erased people's values out of the messages that the state holds."""

import json
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from tabflow_assets.core.erasure import Mentions
from tabflow_assets.core.errors import TransientError
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore

_BUSY_SECONDS = 60
_MESSAGES = {
    "failures": "message",
    "history": "reason",
    "incidents": "title",
    "notices": "message",
    "outbox": "text",
    "refresh_history": "failure",
}


def scrub_state(
    state: StateStore, mentions: Mentions, subjects: Mapping[str, Collection[str]]
) -> None:
    """`subjects` has each table whose rows may have been theirs, with the columns that tell."""
    with state.transaction():
        for name, columns in subjects.items():
            Cache(state, f"days of files {name}").clear()
            # A warning that is about one of the values, such as a new one, goes whole.
            found = state.execute("SELECT id, subject FROM notices WHERE name = ?", [name])
            theirs = [
                [id_]
                for id_, about in found
                if set(about.lower().split()) & set(columns) and mentions.scrubbed(about) != about
            ]
            state.execute_many("DELETE FROM notices WHERE id = ?", theirs)
        for table, column in _MESSAGES.items():
            _replace(state, table, column, mentions.scrubbed)
        in_json = partial(_scrubbed_json, mentions)
        _replace(state, "history", "details", in_json)
        _replace(state, "cache", "value", in_json, "substr(scope, 1, 9) = 'findings '")


def _replace(
    state: StateStore, table: str, column: str, clean: Callable[[str], str], only: str = "1 = 1"
) -> None:
    found = state.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {only} AND {column} != ''")
    state.execute_many(
        f"UPDATE {table} SET {column} = ? WHERE {only} AND {column} = ?",
        [(new, old) for (old,) in found if (new := clean(old)) != old],
    )


def _scrubbed_json(mentions: Mentions, text: str) -> str:
    stored = json.loads(text)
    return text if (clean := mentions.scrubbed_json(stored)) == stored else json.dumps(clean)


def compact(file: Path) -> None:
    """Rewrites a SQLite file, whose free pages and write-ahead log hold what was deleted."""
    try:
        with closing(sqlite3.connect(file, _BUSY_SECONDS, isolation_level=None)) as connection:
            connection.execute("VACUUM")
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        raise TransientError(f"{file} could not be rewritten: {error}.") from None
    if is_busy:
        raise TransientError(f"{file} could not be rewritten, since another program reads it.")
