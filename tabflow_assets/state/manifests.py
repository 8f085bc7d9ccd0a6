"""Remembers the text of hand-off manifests, so that each is read once."""

from collections.abc import Mapping

from tabflow_assets.state.database import StateStore


class ManifestCache:
    """Each entry has a stamp of the file that it was read from, and is trusted only with it."""

    def __init__(self, state: StateStore) -> None:
        self._state = state

    def between(self, first: str, last: str) -> dict[str, tuple[str, str]]:
        rows = self._state.execute(
            "SELECT path, stamp, content FROM manifests WHERE path BETWEEN ? AND ?", [first, last]
        )
        return {path: (stamp, content) for path, stamp, content in rows}

    def remember(self, entries: Mapping[str, tuple[str, str]]) -> None:
        self._state.execute_many(
            "INSERT INTO manifests VALUES (?, ?, ?) ON CONFLICT (path) "
            "DO UPDATE SET stamp = excluded.stamp, content = excluded.content",
            [(path, *entry) for path, entry in entries.items()],
        )
