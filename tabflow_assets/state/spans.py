"""The spans of stored days whose records lack them, measured once for each version."""

import json
from collections.abc import Mapping

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Span
from tabflow_assets.state.database import StateStore

Spans = Mapping[str, tuple[Span, ...]]


class MeasuredSpans:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def of(self, name: str) -> dict[tuple[str, str], Spans]:
        """By the day's label and its version."""
        sql = "SELECT day, version, spans FROM measured_spans WHERE name = ?"
        return {
            (day, version): {
                column: tuple(map(tuple, own)) for column, own in json.loads(text).items()
            }
            for day, version, text in self._state.execute(sql, [name])
        }

    def remember(self, name: str, days: Mapping[PartitionKey, tuple[str, Spans]]) -> None:
        self._state.execute_many(
            "INSERT INTO measured_spans VALUES (?, ?, ?, ?) ON CONFLICT (name, day) "
            "DO UPDATE SET version = excluded.version, spans = excluded.spans",
            [(name, day.label, version, json.dumps(own)) for day, (version, own) in days.items()],
        )
