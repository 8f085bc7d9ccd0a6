"""Back-off, and other waits that count from a stored moment, on a clock that may have been wrong.

A moment that lies ahead was noted before the clock was set back. Nobody knows when it really was,
so no wait is counted from it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

# Machines that share a state database disagree a little, and `now` may have been read a while ago.
_SKEW_SECONDS = 60
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Backoff:
    """A wait that doubles with each failure, up to a limit."""

    first: timedelta
    longest: timedelta

    def delay(self, failures: int) -> timedelta:
        """After this many failures in a row."""
        return min(self.first * (1 << min(max(failures - 1, 0), _MOST_DOUBLINGS)), self.longest)

    def is_over(self, failures: int, since: datetime, now: datetime) -> bool:
        return not wait_left(self.delay(failures), since, now)


def is_ahead(moment: datetime | float, now: datetime | float) -> bool:
    """Whether something is noted to have happened in the future. Numbers are seconds since 1970."""
    return _seconds(moment) > _seconds(now) + _SKEW_SECONDS


def wait_left(wait: timedelta, since: datetime, now: datetime) -> timedelta:
    """What remains of a wait that began at `since`; zero once it is over."""
    if is_ahead(since, now):
        return timedelta(0)
    return max(timedelta(0), wait - max(timedelta(0), now - since))


def _seconds(moment: datetime | float) -> float:
    return moment.timestamp() if isinstance(moment, datetime) else moment
