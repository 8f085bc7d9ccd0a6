"""Warnings that are given once, and that alerts and `status` pass on."""

import uuid
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.state.database import StateStore

# `status` has entries of its own for these.
_NOT_ABOUT_DATA = ("frozen ", "lost ")


class Notification(NamedTuple):
    id: str
    name: str
    key: PartitionKey
    message: str


class Notifications:
    """A notification's subject says what it is about. Each asset has one to a subject."""

    def __init__(self, state: StateStore) -> None:
        self._state = state

    def subjects(self, names: Collection[str]) -> dict[str, set[str]]:
        """By asset, at least for these."""
        sql, only = "SELECT name, subject FROM notices", list(names) if len(names) == 1 else []
        found: dict[str, set[str]] = {}
        for name, subject in self._state.execute(sql + " WHERE name = ?" * len(only), only):
            found.setdefault(name, set()).add(subject)
        return found

    def add(
        self,
        name: str,
        by_subject: Mapping[str, tuple[PartitionKey, str]],
        at: datetime | None,
    ) -> None:
        """Without `at` they were given before this state began, and are not passed on."""
        when = int(not at), at and at.timestamp()
        self._state.execute_many(
            "INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [
                (name, subject, uuid.uuid4().hex, key.label, text.replace("\0", "\\0"), *when)
                for subject, (key, text) in by_subject.items()
            ],
        )

    def about_data(self, since: datetime) -> list[tuple[datetime, Notification]]:
        """The warnings about data that were given since then, with their times, oldest first."""
        rows = self._state.execute(
            "SELECT given_at, subject, id, name, day, message FROM notices "
            "WHERE given_at >= ? ORDER BY given_at, name, day, message",
            [since.timestamp()],
        )
        return [
            (
                datetime.fromtimestamp(at, UTC),
                Notification(id_, name, PartitionKey.parse(day), text),
            )
            for at, subject, id_, name, day, text in rows
            if not subject.startswith(_NOT_ABOUT_DATA)
        ]

    def unsent(self) -> list[Notification]:
        """Those that no alert has carried yet, by table and day."""
        rows = self._state.execute(
            "SELECT id, name, day, message FROM notices WHERE sent = 0 ORDER BY name, day, message"
        )
        return [
            Notification(id_, name, PartitionKey.parse(day), text) for id_, name, day, text in rows
        ]

    def mark_sent(self, ids: Iterable[str]) -> None:
        self._state.execute_many("UPDATE notices SET sent = 1 WHERE id = ?", [[i] for i in ids])

    def rename(self, old: str, new: str) -> None:
        with self._state.transaction():
            self.forget(new)
            self._state.execute("UPDATE notices SET name = ? WHERE name = ?", [new, old])

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM notices WHERE name = ?", [name])
