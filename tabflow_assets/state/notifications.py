"""Warnings that are given once: drift, and changes to a frozen day's inputs."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from tabflow_assets.core.partitions import DayKey, day_label, parse_day_label
from tabflow_assets.state.database import StateDatabase


class StoredNotice(NamedTuple):
    id: str
    name: str
    day: DayKey
    message: str


class Notices:
    """A notice's subject says what it is about. Each table has one notice to a subject."""

    def __init__(self, state: StateDatabase) -> None:
        self._state = state
        state.create_tables(
            "notices (name TEXT, subject TEXT, id TEXT UNIQUE, day TEXT, message TEXT, "
            "sent BIGINT, PRIMARY KEY (name, subject))"
        )

    def subjects(self, name: str) -> set[str]:
        rows = self._state.execute("SELECT subject FROM notices WHERE name = ?", [name])
        return {subject for (subject,) in rows}

    def add(
        self,
        name: str,
        by_subject: Mapping[str, tuple[DayKey, str]],
        *,
        sent: bool = False,
        at: datetime | None = None,
    ) -> None:
        """With `at` they are warnings about data, which `since` finds."""
        lead = f"{at.astimezone(UTC).isoformat()} " if at else ""
        self._state.execute_many(
            "INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [
                (
                    name,
                    key,
                    lead + uuid.uuid4().hex,
                    day_label(day),
                    text.replace("\0", "\\0"),
                    int(sent),
                )
                for key, (day, text) in by_subject.items()
            ],
        )

    def since(self, time: datetime) -> list[tuple[datetime, StoredNotice]]:
        """The warnings about data that were given since then, oldest first."""
        rows = self._state.execute("SELECT id, name, day, message FROM notices WHERE id LIKE '% %'")
        timed = (
            (
                datetime.fromisoformat(id_.split()[0]),
                StoredNotice(id_, name, parse_day_label(day), text),
            )
            for id_, name, day, text in rows
        )
        return sorted((pair for pair in timed if pair[0] >= time), key=lambda pair: pair[0])

    def unsent(self) -> list[StoredNotice]:
        """Those that no alert has carried yet, by table and day."""
        rows = self._state.execute(
            "SELECT id, name, day, message FROM notices WHERE sent = 0 ORDER BY name, day, message"
        )
        return [
            StoredNotice(id_, name, parse_day_label(day), text) for id_, name, day, text in rows
        ]

    def mark_sent(self, ids: Iterable[str]) -> None:
        self._state.execute_many("UPDATE notices SET sent = 1 WHERE id = ?", [[i] for i in ids])

    def rename(self, old: str, new: str) -> None:
        with self._state.transaction():
            self.forget(new)
            self._state.execute("UPDATE notices SET name = ? WHERE name = ?", [new, old])

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM notices WHERE name = ?", [name])
