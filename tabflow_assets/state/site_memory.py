"""What every process must know alike about the Tableau site: its session, limit and pauses."""

import json
import time
from collections.abc import Mapping
from typing import Any, Literal

from tabflow_assets.model.clock import is_ahead
from tabflow_assets.state.database import StateDatabase

Topic = Literal["session", "read_limit"]
Pause = Literal["requests", "starts", "unhurried_starts"]


class SiteMemory:
    def __init__(self, state: StateDatabase, *, simulated: bool = False) -> None:
        self._state = state
        # A limit learnt from the simulator must not slow a real site later.
        self._prefix = "simulated " if simulated else ""
        state.create_tables("refresh_site (topic TEXT PRIMARY KEY, value TEXT NOT NULL)")

    def recall(self, topic: Topic) -> dict[str, Any]:
        """The fields that were last remembered, if any."""
        return dict(self._read(topic) or {})

    def remember(self, topic: Topic, fields: Mapping[str, object]) -> None:
        self._write(topic, fields)

    def starts(self) -> list[float]:
        """When recent starts were sent."""
        return [at for at in self._read("starts") or () if not is_ahead(at, time.time())]

    def set_starts(self, times: list[float]) -> None:
        self._write("starts", times)

    def paused_until(self, what: Pause) -> float:
        began, until = self._read(f"pause {what}") or (0, 0)
        return 0.0 if is_ahead(began, time.time()) else float(until)

    def pause(self, what: Pause, until: float) -> None:
        """Never shortens a pause."""
        with self._state.transaction():
            self._write(f"pause {what}", [time.time(), max(until, self.paused_until(what))])

    def _read(self, topic: str) -> Any:
        rows = self._state.execute(
            "SELECT value FROM refresh_site WHERE topic = ?", [self._prefix + topic]
        )
        return json.loads(rows[0][0]) if rows else None

    def _write(self, topic: str, value: object) -> None:
        self._state.execute(
            "INSERT INTO refresh_site VALUES (?, ?) "
            "ON CONFLICT (topic) DO UPDATE SET value = excluded.value",
            [self._prefix + topic, json.dumps(value)],
        )
