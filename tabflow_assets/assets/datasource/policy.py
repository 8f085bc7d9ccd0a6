"""How long to wait and when to give up. Pure: callers bring the clock and the jitter."""

from dataclasses import dataclass, replace
from typing import Self

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.tableau import TableauSettings

_LONGEST_IN_FIRSTS = 16
# With one request in five failing, ten in a row happen once in ten million.
_FEWEST_TRIES = 10


@dataclass(frozen=True)
class RetryCounts:
    """How one datasource has fared in this run."""

    failed_attempts: int = 0
    read_limit_hits: int = 0
    refusals: int = 0
    """Starts in a row that made no job."""
    refused_since: float | None = None


@dataclass(frozen=True)
class Policy:
    """All times are in seconds. A `jitter` is from 0 to 1."""

    poll_interval: float
    retry_delay: float
    timeout: float
    max_attempts: int

    @classmethod
    def of(cls, settings: TableauSettings) -> Self:
        return cls(
            settings.poll_interval.total_seconds(),
            max(settings.retry_delay.total_seconds(), 0.001),
            settings.timeout.total_seconds(),
            settings.max_attempts,
        )

    @property
    def patience(self) -> float:
        """How long an outage is sat out, or a cancelled job given to stop."""
        return max(20.0, 15 * self.retry_delay)

    @property
    def request_timeout(self) -> float:
        return min(60.0, max(5.0, 4 * self.poll_interval))

    def after_failure(
        self, error: errors.TableauError, counts: RetryCounts, *, now: float, jitter: float
    ) -> tuple[RetryCounts, float | None]:
        """The new counts, and the pause before the next start; None to give up."""
        if isinstance(error, errors.ReadLimitHit):
            return RetryCounts(
                counts.failed_attempts, counts.read_limit_hits + 1
            ), self.retry_pause(1, jitter)
        if isinstance(error, errors.JobFailed):
            failed = counts.failed_attempts + 1
            pause = self.retry_pause(failed, jitter) if failed < self.max_attempts else None
            return RetryCounts(failed, counts.read_limit_hits), pause
        if not isinstance(error, errors.Transient):
            return counts, None
        since = now if counts.refused_since is None else counts.refused_since
        counts = replace(counts, refusals=counts.refusals + 1, refused_since=since)
        if self.is_hopeless(error, counts.refusals, now - since):
            return counts, None
        if isinstance(error, errors.Throttled) and error.wait:
            return counts, error.wait
        if isinstance(error, errors.AlreadyQueued):
            # The other job may end at any moment, so these pauses stay short.
            return counts, self.retry_pause(min(counts.refusals, 3), jitter)
        return counts, self.retry_pause(counts.refusals, jitter)

    def is_hopeless(self, error: errors.Transient, tries: int, seconds: float) -> bool:
        """Whether a fault that uses up no attempt has lasted too long all the same."""
        if isinstance(error, errors.Throttled | errors.AlreadyQueued):
            return tries > 2 and seconds > self.timeout + self.patience
        return tries >= _FEWEST_TRIES // 2 and seconds > self.patience

    def retry_pause(self, failures: int, jitter: float) -> float:
        return _grown(self.retry_delay, failures, jitter)

    def resend_pause(self, failures: int, jitter: float) -> float:
        """Before repeating a request that is safe to repeat."""
        return _grown(min(self.poll_interval, self.retry_delay, 0.25), failures, jitter)

    def stops_resending(self, tries: int, seconds: float) -> bool:
        """Soon, because someone may be waiting to hear that the address is wrong."""
        return tries >= _FEWEST_TRIES and seconds > 5

    def poll_pause(self, elapsed: float, typical: float | None) -> float:
        """Looks are close together only around the time when the job usually ends."""
        expected = 0.9 * (typical or 0)
        pause = expected - elapsed if elapsed < expected else (elapsed - expected) / 3
        return min(self.poll_interval, max(self.poll_interval / 5, pause))

    def unseen_job_lasts(self, typical: float | None) -> float:
        """How long a job that cannot be looked at is presumed to hold its slot."""
        return min(self.timeout, max(self.patience, 2 * (typical or 0)))


def _grown(first: float, failures: int, jitter: float) -> float:
    return Backoff.of_seconds(first, first * _LONGEST_IN_FIRSTS).pause(failures, jitter)
