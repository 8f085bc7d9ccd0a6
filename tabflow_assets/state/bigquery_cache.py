"""What we remember of BigQuery in the state database. All of it can be found out again."""

import json
from typing import Any

from tabflow_assets.state.database import StateStore


class BigQueryCache:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def get(self, name: str, stamp: str = "") -> Any:
        """None unless it was stored under this stamp."""
        rows = self._state.execute(
            "SELECT content FROM bigquery_cache WHERE name = ? AND stamp = ?", [name, stamp]
        )
        return json.loads(rows[0][0]) if rows else None

    def put(self, name: str, content: object, stamp: str = "") -> None:
        self._state.execute(
            "INSERT INTO bigquery_cache VALUES (?, ?, ?) ON CONFLICT (name) "
            "DO UPDATE SET stamp = excluded.stamp, content = excluded.content",
            [name, stamp, json.dumps(content)],
        )

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM bigquery_cache WHERE name = ?", [name])
