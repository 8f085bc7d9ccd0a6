"""The cap on tables that build at once, shared by the runs of one lane in whatever processes."""

import time
from contextlib import ExitStack, suppress

from tabflow_assets.state.database import LockBusy, StateStore

_POLL_SECONDS = 0.1


class BuildSlots:
    """A slot is a lock, so it is free again at once if its holder dies. Closing it gives it up."""

    def __init__(self, state: StateStore, lane: str, count: int) -> None:
        self._state = state
        self._names = [f"build:{lane}:{number}" for number in range(count)]
        self._queue = f"build:{lane}:next"

    def first(self) -> ExitStack:
        """Waits for a slot, for a run that has none. Such a run goes before all that have one."""
        with self._state.lock(self._queue):
            while (slot := self._free()) is None:
                time.sleep(_POLL_SECONDS)
            return slot

    def another(self) -> ExitStack | None:
        """A further slot, if one is free and no run waits for its first."""
        return None if self._state.is_locked(self._queue) else self._free()

    def _free(self) -> ExitStack | None:
        slot = ExitStack()
        for name in self._names:
            with suppress(LockBusy):
                slot.enter_context(self._state.lock(name, wait=False))
                return slot
        return None
