"""What is kept of each fetch: its receipt, and any token that was rotated."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime

from tabflow_assets.core.records import LoadedFile
from tabflow_assets.core.stored import read_versioned
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore

RECEIPT_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Receipt:
    fetched_at: datetime
    """When the fetch began."""
    final: bool
    """Whether the source had stopped changing the day by then."""
    file_digest: str = ""
    """Of the landed file. The receipt says nothing about a file with other bytes."""
    content: str = ""
    """Equal for equal rows, in any order."""
    rows: int | None = None
    sources: tuple[LoadedFile, ...] = ()
    """The files that were copied."""
    superseded: tuple[str, ...] | None = None
    """With `keep: latest`, the keys of the source's deliveries that those left behind."""

    def to_json(self) -> str:
        return json.dumps(
            {
                "format": RECEIPT_FORMAT,
                "fetched_at": self.fetched_at.isoformat(),
                "final": self.final,
                "file_digest": self.file_digest,
                "content": self.content,
                "rows": self.rows,
                "sources": self.sources,
                "superseded": self.superseded,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> "Receipt | None":
        """None if the text is damaged."""
        try:
            stored = read_versioned(text, RECEIPT_FORMAT, "an extraction's receipt")
            return cls(
                datetime.fromisoformat(stored["fetched_at"]),
                stored["final"],
                stored["file_digest"],
                stored["content"],
                stored["rows"],
                tuple(LoadedFile(*file) for file in stored["sources"]),
                None if stored.get("superseded") is None else tuple(stored["superseded"]),
            )
        except (ValueError, KeyError, TypeError):
            return None


class Extractions:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def token_lock(self, name: str) -> AbstractContextManager[None]:
        return self._state.lock(f"extract-token:{name}")

    def receipts(self, table: str) -> Cache:
        """By day label: the digest of the receipt's file, and its text."""
        return Cache(self._state, f"receipts {table}")

    def sealed_token(self, name: str) -> str | None:
        rows = self._state.execute("SELECT sealed FROM extraction_tokens WHERE name = ?", [name])
        return rows[0][0] if rows else None

    def keep_sealed_token(self, name: str, sealed: str) -> None:
        self._state.execute(
            "INSERT INTO extraction_tokens VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed",
            [name, sealed],
        )
