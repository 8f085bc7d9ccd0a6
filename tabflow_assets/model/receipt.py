"""What is known of the last fetch of a day. A receipt is stored beside the landed files."""

import json
from dataclasses import dataclass
from datetime import datetime

from tabflow_assets.model.errors import InvalidCall
from tabflow_assets.model.records import LoadedFile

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
            stored = json.loads(text)
            if stored["format"] > RECEIPT_FORMAT:
                raise InvalidCall(
                    f"A newer Tabflow extracted these files (receipt format {stored['format']}). "
                    "Upgrade Tabflow to go on extracting."
                )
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
