"""Back-off, and other waits that count from a stored moment, on a clock that may have been wrong.

A moment that lies ahead was noted before the clock was set back. Nobody knows when it really was,
so no wait is counted from it.
"""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Self

# Machines that share a state database disagree a little, and `now` may have been read a while ago.
_SKEW_SECONDS = 60
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Backoff:
    """A wait that doubles with each failure, up to a limit."""

    first: timedelta
    longest: timedelta

    @classmethod
    def of_seconds(cls, first: float, longest: float) -> Self:
        return cls(timedelta(seconds=first), timedelta(seconds=longest))

    def delay(self, failures: int) -> timedelta:
        """After this many failures in a row."""
        return min(self.first * (1 << min(max(failures - 1, 0), _MOST_DOUBLINGS)), self.longest)

    def pause(self, failures: int, jitter: float | None = None) -> float:
        """The delay in seconds, and up to a quarter more, by a jitter from 0 to 1 or at random."""
        jitter = random.random() if jitter is None else jitter
        return self.delay(failures).total_seconds() * (1 + jitter / 4)

    def pauses(self) -> Iterator[float]:
        return map(self.pause, count(1))

    def is_over(self, failures: int, since: datetime, now: datetime) -> bool:
        return not wait_left(self.delay(failures), since, now)


def parse_retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for. Unlike urllib3, it takes fractions too."""
    if header.strip().replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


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
