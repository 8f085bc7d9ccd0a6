"""Remembers the digests of local files, so that each is read once."""

from collections.abc import Mapping

from tabflow_assets.state.database import StateStore


class FileDigests:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def under(self, prefix: str) -> dict[str, tuple[str, str]]:
        rows = self._state.execute(
            "SELECT path, generation, digest FROM file_digests WHERE path >= ? AND path < ?",
            [prefix, prefix + "\U0010ffff"],
        )
        return {path: (generation, digest) for path, generation, digest in rows}

    def remember(self, entries: Mapping[str, tuple[str, str]]) -> None:
        self._state.execute_many(
            "INSERT INTO file_digests VALUES (?, ?, ?) ON CONFLICT (path) "
            "DO UPDATE SET generation = excluded.generation, digest = excluded.digest",
            [(path, *entry) for path, entry in entries.items()],
        )
