"""What a lake day's record remembers of its deliveries, beside the list of its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from tabflow_assets.model.records import BuildRecord, digest_of


def key_of(*parts: str) -> str:
    """A short stand-in for a digest or a path, since a record may hold thousands."""
    return digest_of(parts)[:12]


@dataclass(frozen=True, slots=True)
class DeliveryNotes:
    """Each field is None, or empty, in a record that was stored before it was noted."""

    columns: tuple[str, ...] | None = None
    """The declared columns that its files had, in lower case."""
    duplicates: str | None = None
    """`load.duplicates` at the time, if the day had several files for it to apply to."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The key of each file that is another one packed differently, and that other's key."""
    superseded: tuple[str, ...] | None = None
    """The keys of the deliveries that `keep: latest` has left behind, oldest first."""
    moved_in: tuple[str, ...] = ()
    """The keys of its files that were accepted as having moved here from another day."""

    @classmethod
    def of(cls, record: BuildRecord | None) -> Self:
        stored = record.delivery if record else {}
        columns, superseded = stored.get("columns"), stored.get("superseded")
        return cls(
            None if columns is None else tuple(columns),
            stored.get("duplicates"),
            stored.get("copies", {}),
            None if superseded is None else tuple(superseded),
            tuple(stored.get("moved_in", ())),
        )

    def to_json(self) -> dict[str, Any]:
        stored = {
            "columns": None if self.columns is None else list(self.columns),
            "duplicates": self.duplicates,
            "copies": dict(self.copies) or None,
            "superseded": None if self.superseded is None else list(self.superseded),
            "moved_in": list(self.moved_in) or None,
        }
        return {key: value for key, value in stored.items() if value is not None}
