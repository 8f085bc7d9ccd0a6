"""Takes erased people's values out of the messages and counts that the state holds."""

import json
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from tabflow_assets.core.erasure import Mentions
from tabflow_assets.core.errors import TransientError
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore

_BUSY_SECONDS = 60
_TEXTS = {
    "failures": ["message"],
    "history": ["reason"],
    "incidents": ["title"],
    "notices": ["message"],
    "outbox": ["text"],
    "refresh_history": ["failure"],
}
_JSON = {"history": ["details"], "profiles": ["profile"]}


def scrub_state(state: StateStore, mentions: Mentions, tables: Collection[str]) -> None:
    """`tables` are those whose rows may have been theirs."""
    with state.transaction():
        for name in tables:
            Cache(state, f"days of files {name}").clear()
            # A warning that is about a value, such as a new one, goes whole.
            found = state.execute("SELECT id, subject FROM notices WHERE name = ?", [name])
            theirs = [[id_] for id_, subject in found if mentions.scrubbed(subject) != subject]
            state.execute_many("DELETE FROM notices WHERE id = ?", theirs)
        for columns, scrubbed in (
            (_TEXTS, mentions.scrubbed),
            (_JSON, lambda text: _scrubbed_json(mentions, text)),
        ):
            for table, column in ((t, c) for t, own in columns.items() for c in own):
                found = state.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {column} != ''")
                state.execute_many(
                    f"UPDATE {table} SET {column} = ? WHERE {column} = ?",
                    [(new, old) for (old,) in found if (new := scrubbed(old)) != old],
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
