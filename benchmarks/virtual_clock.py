"""A clock for the refresh queue that jumps ahead whenever all of its threads are waiting.

Work takes no time on it, so a simulated day gives the same figures on a busy machine.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, tzinfo
from unittest.mock import patch

from tabflow_assets.assets.datasource import outcomes, refresher
from tabflow_assets.assets.datasource.queue import Channel
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection

# The dispatcher looks for other runs' free slots twice a second, which would be most of the work.
_LEAST_IDLE_SECONDS = 10.0
_THREADS = "tableau-refresh"


class VirtualClock:
    def __init__(self) -> None:
        self.now = time.time()
        self._guard = threading.Condition()
        self._waiting: dict[
            threading.Thread, tuple[float, Callable[[], bool], threading.Event]
        ] = {}

    def spawn(self, work: Callable[[], None]) -> threading.Thread:
        """A thread that the clock waits for, as it does for the queue's own."""
        thread = threading.Thread(target=work, name=_THREADS, daemon=True)
        thread.start()
        return thread

    def advance(self, seconds: float) -> None:
        """Lets the queue's threads do all that they would in this time."""
        end = self.now + seconds
        with self._guard:
            while True:
                for thread, (until, is_called, woken) in list(self._waiting.items()):
                    if until <= self.now or is_called():
                        del self._waiting[thread]
                        woken.set()
                busy = (t for t in threading.enumerate() if t.name == _THREADS)
                if any(thread not in self._waiting for thread in busy):
                    self._guard.wait(0.005)
                elif any(is_called() for _, is_called, _ in self._waiting.values()):
                    continue
                elif self.now >= end:
                    return
                else:
                    self.now = min([end, *(until for until, _, _ in self._waiting.values())])

    def _wait(self, seconds: float, is_called: Callable[[], bool]) -> None:
        woken = threading.Event()
        with self._guard:
            self._waiting[threading.current_thread()] = (self.now + seconds, is_called, woken)
            self._guard.notify()
        woken.wait()

    @contextmanager
    def installed(self) -> Iterator[None]:
        clock, sleep, collect = self, TableauConnection.sleep, Channel.collect

        class Datetime(datetime):
            @classmethod
            def now(cls, tz: tzinfo | None = None) -> datetime:
                return datetime.fromtimestamp(clock.now, tz)

        def virtual_sleep(connection: TableauConnection, seconds: float) -> None:
            if seconds > 0:
                clock._wait(seconds, connection._stopped.is_set)
            sleep(connection, 0)

        def virtual_collect(channel: Channel, seconds: float | None) -> object:
            idle = float("inf") if seconds is None else _LEAST_IDLE_SECONDS
            clock._wait(idle, lambda: not channel._requests.empty())
            return collect(channel, 0)

        def virtual_result(channel: Channel) -> object:
            clock._wait(float("inf"), lambda: not channel._results.empty())
            return channel._results.get()

        with ExitStack() as patches:
            for owner, name, stand_in in (
                (time, "time", lambda: clock.now),
                (time, "monotonic", lambda: clock.now),
                (outcomes, "datetime", Datetime),
                (refresher, "datetime", Datetime),
                (TableauConnection, "sleep", virtual_sleep),
                (Channel, "collect", virtual_collect),
                (Channel, "next_result", virtual_result),
            ):
                patches.enter_context(patch.object(owner, name, stand_in))
            yield
