"""What happened to each asset, for `tabflow log`. No plan reads it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.state.database import StateStore

BUILD = "build"
REFRESH = "refresh"
RESTATEMENT = "restatement"
MIGRATION = "migration"
ERASURE = "erasure"

KEPT_FOR = timedelta(days=400)
MOST_PER_PARTITION = 30
MOST_PER_WHOLE = 2000
_LONGEST_REASON = 500
# The other kinds record what a person decided, and are kept as long as their table is.
_ROUTINE = f"kind IN ('{BUILD}', '{REFRESH}')"


@dataclass(frozen=True)
class Entry:
    name: str
    key: PartitionKey
    at: datetime
    kind: str
    """Any word. `log` shows one that it does not know by its reason."""
    reason: str
    rows_before: int | None = None
    rows_after: int | None = None
    changed: bool = True
    """False where the rows came out the same."""
    run_id: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    """As JSON, and never a value from a row: `by`, `commit`, `files` and the like."""


class History:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def add(self, entries: Sequence[Entry]) -> None:
        """Also forgets the oldest routine entries of the same assets, so the size is bounded."""
        if not entries:
            return
        state, oldest = self._state, (entries[0].at - KEPT_FOR).timestamp()
        with state.transaction():
            state.execute_many(
                "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row, entries)
            )
            state.execute_many(
                f"DELETE FROM history WHERE name = ? AND happened_at < ? AND {_ROUTINE}",
                [(name, oldest) for name in {entry.name for entry in entries}],
            )
            own = f"FROM history WHERE name = ? AND day = ? AND {_ROUTINE}"
            state.execute_many(
                f"DELETE {own} AND happened_at <= "
                f"(SELECT happened_at {own} ORDER BY happened_at DESC LIMIT 1 OFFSET ?)",
                [
                    (
                        *(e.name, e.key.full_label) * 2,
                        MOST_PER_PARTITION if e.key else MOST_PER_WHOLE,
                    )
                    for e in entries
                ],
            )

    def of(self, name: str) -> list[Entry]:
        """Oldest first."""
        rows = self._state.execute(
            "SELECT day, happened_at, kind, reason, rows_before, rows_after, changed, run_id, "
            "details FROM history WHERE name = ? ORDER BY happened_at, day",
            [name],
        )
        return [
            Entry(
                name,
                PartitionKey.parse(day),
                datetime.fromtimestamp(at, UTC),
                kind,
                reason,
                before,
                after,
                bool(changed),
                run_id,
                json.loads(details),
            )
            for day, at, kind, reason, before, after, changed, run_id, details in rows
        ]

    def rename(self, old: str, new: str) -> None:
        self._state.execute("UPDATE history SET name = ? WHERE name = ?", [new, old])

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM history WHERE name = ?", [name])


def _row(entry: Entry) -> Sequence[object]:
    reason = entry.reason[:_LONGEST_REASON].replace("\0", "\\0")
    return (
        *(entry.name, entry.key.full_label, entry.at.timestamp(), entry.kind, reason),
        *(entry.rows_before, entry.rows_after, int(entry.changed), entry.run_id),
        json.dumps(entry.details),
    )
