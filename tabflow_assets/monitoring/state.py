"""What alerting stores: open incidents, messages for Slack, and the builds that are being timed."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from typing import Literal, NamedTuple

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.incidents import Incident, IssueKind, Subject
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.state.database import LockBusy, Row, StateStore

Mark = Literal["ui_url", "heartbeat_at", "sensor", "invalid"]


class Incidents:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def all(self) -> list[Incident]:
        return list(map(_from_row, self._state.execute("SELECT * FROM incidents ORDER BY since")))

    def replace(self, incidents: Iterable[Incident]) -> None:
        with self._state.transaction():
            self._state.execute("DELETE FROM incidents")
            self._state.execute_many(
                "INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", map(_to_row, incidents)
            )

    def recall(self, mark: Mark) -> str | None:
        rows = self._state.execute("SELECT value FROM alert_marks WHERE name = ?", [mark])
        return rows[0][0] if rows else None

    def remember(self, mark: Mark, value: str) -> None:
        self._state.execute(
            "INSERT INTO alert_marks VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            [mark, value],
        )


def _to_row(incident: Incident) -> Row:
    subjects = [(name, day.label, aspect) for name, day, aspect in incident.subjects]
    return (
        incident.kind.value,
        incident.group,
        json.dumps(subjects),
        incident.since.isoformat(),
        incident.run_id,
        incident.title,
        incident.ended and incident.ended.isoformat(),
    )


def _from_row(row: Row) -> Incident:
    kind, group, listed, since, run_id, title, ended = row
    subjects = frozenset(
        Subject(name, PartitionKey.parse(day), aspect and IssueKind(aspect))
        for name, day, aspect in json.loads(listed)
    )
    began, end = datetime.fromisoformat(since), ended and datetime.fromisoformat(ended)
    return Incident(IssueKind(kind), group, subjects, began, run_id, title, end)


class OutboxMessage(NamedTuple):
    """Times are seconds since 1970."""

    number: int
    text: str
    queued_at: float
    tries: int
    tried_at: float
    not_before: float
    """As Slack asked, with Retry-After."""
    error: str


class Outbox:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def add(self, texts: Iterable[str], now: float) -> None:
        self._state.execute_many(
            "INSERT INTO outbox SELECT COALESCE(MAX(number), 0) + 1, ?, ?, 0, 0, 0, '' FROM outbox",
            [(text, now) for text in texts],
        )

    def first(self) -> OutboxMessage | None:
        rows = self._state.execute("SELECT * FROM outbox ORDER BY number LIMIT 1")
        message = OutboxMessage(*rows[0]) if rows else None
        if message and is_ahead(message.tried_at, time.time()):
            return message._replace(tried_at=0, not_before=0)
        return message

    def count(self) -> int:
        return int(self._state.execute("SELECT COUNT(*) FROM outbox")[0][0])

    def sending(self, *, wait: bool) -> AbstractContextManager[None]:
        return self._state.lock("outbox", wait=wait)

    def remove(self, message: OutboxMessage) -> None:
        self._state.execute("DELETE FROM outbox WHERE number = ?", [message.number])

    def put_off(self, message: OutboxMessage, error: str, now: float, not_before: float) -> None:
        self._state.execute(
            "UPDATE outbox SET tries = tries + 1, tried_at = ?, not_before = ?, error = ?, "
            "queued_at = ? WHERE number = ?",
            [now, not_before, error, min(message.queued_at, now), message.number],
        )


class TimedBuilds:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    @contextmanager
    def timing(self, name: str, now: datetime) -> Iterator[None]:
        with self._lock(name):
            self._state.execute(
                "INSERT INTO timed_builds VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET began = excluded.began",
                [name, now.isoformat()],
            )
            try:
                yield
            finally:
                self._forget(name)

    def running(self) -> dict[str, datetime]:
        for (name,) in self._state.execute("SELECT name FROM timed_builds"):
            # The lock is free only if the build's process has died.
            with suppress(LockBusy), self._lock(name, wait=False):
                self._forget(name)
        rows = self._state.execute("SELECT name, began FROM timed_builds")
        return {name: datetime.fromisoformat(began) for name, began in rows}

    def _lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[None]:
        return self._state.lock(f"timed:{name}", wait=wait)

    def _forget(self, name: str) -> None:
        self._state.execute("DELETE FROM timed_builds WHERE name = ?", [name])
