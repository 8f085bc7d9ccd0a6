"""The incidents that are open or have just ended, and what alerting remembers beside them."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from tabflow_assets.model.days import day_label, parse_day_label
from tabflow_assets.model.incidents import Incident, Kind, Subject
from tabflow_assets.state.database import Row, StateDatabase

Mark = Literal["ui_url", "heartbeat_at", "sensor"]


class Incidents:
    def __init__(self, state: StateDatabase) -> None:
        self._state = state
        state.create_tables(
            "incidents (kind TEXT, grouping_key TEXT, subjects TEXT, since TEXT, run_id TEXT, "
            "title TEXT, ended TEXT)",
            "alert_marks (name TEXT PRIMARY KEY, value TEXT)",
        )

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
    subjects = [(name, day_label(day), aspect) for name, day, aspect in incident.subjects]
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
        Subject(name, parse_day_label(day), aspect and Kind(aspect))
        for name, day, aspect in json.loads(listed)
    )
    began, end = datetime.fromisoformat(since), ended and datetime.fromisoformat(ended)
    return Incident(Kind(kind), group, subjects, began, run_id, title, end)
