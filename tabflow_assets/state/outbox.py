"""Messages that Slack has yet to accept, in the order in which they arose."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

from tabflow_assets.model.clock import is_ahead
from tabflow_assets.state.database import StateDatabase


class Letter(NamedTuple):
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
    def __init__(self, state: StateDatabase) -> None:
        self._state = state
        state.create_tables(
            "outbox (number BIGINT PRIMARY KEY, text TEXT, queued_at DOUBLE PRECISION, "
            "tries BIGINT, tried_at DOUBLE PRECISION, not_before DOUBLE PRECISION, error TEXT)"
        )

    def add(self, texts: Iterable[str], now: float) -> None:
        self._state.execute_many(
            "INSERT INTO outbox SELECT COALESCE(MAX(number), 0) + 1, ?, ?, 0, 0, 0, '' FROM outbox",
            [(text, now) for text in texts],
        )

    def first(self) -> Letter | None:
        rows = self._state.execute("SELECT * FROM outbox ORDER BY number LIMIT 1")
        letter = Letter(*rows[0]) if rows else None
        if letter and is_ahead(letter.tried_at, time.time()):
            return letter._replace(tried_at=0, not_before=0)
        return letter

    def count(self) -> int:
        return int(self._state.execute("SELECT COUNT(*) FROM outbox")[0][0])

    def sending(self, *, wait: bool) -> AbstractContextManager[None]:
        return self._state.lock("outbox", wait=wait)

    def remove(self, letter: Letter) -> None:
        self._state.execute("DELETE FROM outbox WHERE number = ?", [letter.number])

    def put_off(self, letter: Letter, error: str, now: float, not_before: float) -> None:
        self._state.execute(
            "UPDATE outbox SET tries = tries + 1, tried_at = ?, not_before = ?, error = ?, "
            "queued_at = ? WHERE number = ?",
            [now, not_before, error, min(letter.queued_at, now), letter.number],
        )
