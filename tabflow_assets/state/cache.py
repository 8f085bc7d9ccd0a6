"""The state database's cache of what is slow to find out, such as the digests of files."""

from collections.abc import Iterable, Mapping

from tabflow_assets.state.database import StateStore

Entries = dict[str, tuple[str, str]]
"""By key, a stamp of what the value was read from, and the value. It holds while the stamp does."""

LAST_CHARACTER = "\U0010ffff"


class Cache:
    """The entries of one scope."""

    def __init__(self, state: StateStore, scope: str) -> None:
        self._state = state
        self._scope = scope

    def get(self, key: str, stamp: str = "") -> str | None:
        """None unless it was stored under this stamp."""
        stored, value = self.entries(key, key).get(key, (None, None))
        return value if stored == stamp else None

    def entries(self, first: str = "", last: str = LAST_CHARACTER) -> Entries:
        """Those with keys from `first` to `last`, by code point."""
        rows = self._state.execute(
            "SELECT name, stamp, value FROM cache WHERE scope = ? AND name BETWEEN ? AND ?",
            [self._scope, first, last],
        )
        return {key: (stamp, value) for key, stamp, value in rows}

    def put(self, entries: Mapping[str, tuple[str, str]]) -> None:
        self._state.execute_many(
            "INSERT INTO cache VALUES (?, ?, ?, ?) ON CONFLICT (scope, name) "
            "DO UPDATE SET stamp = excluded.stamp, value = excluded.value",
            [(self._scope, key, *entry) for key, entry in entries.items()],
        )

    def forget(self, keys: Iterable[str]) -> None:
        self._state.execute_many(
            "DELETE FROM cache WHERE scope = ? AND name = ?", [(self._scope, key) for key in keys]
        )

    def clear(self) -> None:
        self._state.execute("DELETE FROM cache WHERE scope = ?", [self._scope])
