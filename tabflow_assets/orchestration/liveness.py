"""Tells a live run from one whose process died: each holds a lock, which dies with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tabflow_assets.state.database import StateStore


class LivenessLocks:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    @contextmanager
    def holding(self, run_id: str) -> Iterator[None]:
        with self._state.first_free_lock(_lock_name) as number:
            self._state.execute(
                "INSERT INTO run_seats VALUES (?, ?) "
                "ON CONFLICT (seat) DO UPDATE SET run_id = excluded.run_id",
                [number, run_id],
            )
            yield

    def is_alive(self, run_id: str) -> bool:
        rows = self._state.execute("SELECT seat FROM run_seats WHERE run_id = ?", [run_id])
        return any(self._state.is_locked(_lock_name(number)) for (number,) in rows)


def _lock_name(number: int) -> str:
    return f"run-{number}"
