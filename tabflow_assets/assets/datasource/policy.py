"""How long to wait and when to give up. Pure: callers bring the clock and the jitter."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.tableau import TableauSettings

_LONGEST_IN_FIRSTS = 16
# With one request in five failing, ten in a row happen once in ten million.
_FEWEST_TRIES = 10
MISMATCH = "mismatch"
# Of failed jobs with one note that says nothing which we know, as in another language.
_ONE_JOB_A_RUN_AFTER, _LASTING_AFTER = 10, 15

# Words in a job's note. Google's own stay in English inside a localised one.
_BIGQUERY_OVERLOAD = (
    "tabledata.list bytes per second",
    "exceeded rate limits",
    "ratelimitexceeded",
    "resource_exhausted",
    "too many concurrent queries",
)
_OVERLOAD = (
    *_BIGQUERY_OVERLOAD,
    "all_agents_busy",
    "maximum concurrency reached",
    "too many connections",
)
_SITE_QUOTA = ("no more non-interactive quota",)
_PASSING = (
    "timed out",
    "timeout",
    "try again",
    "temporar",
    "unavailable",
    "backend error",
    "backenderror",
    "deadlock",
    "connection reset",
)
_LASTING = (
    "credential",
    "invalid_grant",
    "expired or revoked",
    "token expired",
    "token has expired",
    "username or password",
    "login failed",
    "authentication failed",
    "access denied",
    "permission denied",
    "not found: table",
    "not found: dataset",
    "was not found in location",
    "does not exist",
    "unrecognized name",
    "unknown column",
)


@dataclass(frozen=True)
class RetryCounts:
    """How one datasource has fared in this run."""

    failed_attempts: int = 0
    read_limit_hits: int = 0
    refusals: int = 0
    """Starts in a row that made no job."""
    refused_since: float | None = None
    signature: str = ""
    repeats: int = 0
    """Failed jobs in a row with that signature, those of earlier runs included."""

    def is_lasting(self, error: errors.JobFailed) -> bool:
        return 0 < error.lasting_after <= self.repeats


@dataclass(frozen=True)
class Policy:
    """All times are in seconds. A `jitter` is from 0 to 1."""

    poll_interval: float
    retry_delay: float
    timeout: float
    max_attempts: int
    overload_notes: tuple[str, ...] = ()
    lasting_notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: TableauSettings) -> Self:
        return cls(
            settings.poll_interval.total_seconds(),
            max(settings.retry_delay.total_seconds(), 0.001),
            settings.timeout.total_seconds(),
            settings.max_attempts,
            settings.overload_notes,
            settings.lasting_notes,
        )

    @property
    def patience(self) -> float:
        """How long an outage is sat out, or a cancelled job given to stop."""
        return max(20.0, 15 * self.retry_delay)

    @property
    def request_timeout(self) -> float:
        return min(60.0, max(5.0, 4 * self.poll_interval))

    def overload_in(self, note: str) -> str | None:
        """The limit that a failed job's note says was met because too many ran at once."""
        if _says(note, _BIGQUERY_OVERLOAD):
            return "BigQuery's read limit"
        return "the source's limit" if _says(note, (*_OVERLOAD, *self.overload_notes)) else None

    def is_site_quota(self, note: str) -> bool:
        return _says(note, _SITE_QUOTA)

    def job_failure(self, message: str, note: str) -> errors.JobFailed:
        """Its note tells whether the failure passes or lasts, or leaves that to its repeats."""
        signature = re.sub(r"[\w-]*\d[\w-]*", "#", note)[:200] or "no note"
        if _says(note, self.lasting_notes):
            return errors.JobFailed(message, signature, 1)
        if _says(note, _PASSING) or self.overload_in(note):
            return errors.JobFailed(message)
        return errors.JobFailed(message, signature, 1 if _says(note, _LASTING) else _LASTING_AFTER)

    def after_failure(
        self, error: errors.TableauError, counts: RetryCounts, *, now: float, jitter: float
    ) -> tuple[RetryCounts, float | None]:
        """The new counts, and the pause before the next start; None to give up."""
        if isinstance(error, errors.ReadLimitHit):
            hit = replace(counts, read_limit_hits=counts.read_limit_hits + 1)
            return replace(hit, refusals=0, refused_since=None), self.retry_pause(1, jitter)
        if isinstance(error, errors.JobFailed):
            failed = counts.failed_attempts + 1
            repeats = counts.repeats + 1 if error.signature == counts.signature else 1
            counts = RetryCounts(failed, counts.read_limit_hits, 0, None, error.signature, repeats)
            is_old = bool(error.signature) and repeats > max(failed, _ONE_JOB_A_RUN_AFTER)
            stops = failed >= self.max_attempts or is_old or counts.is_lasting(error)
            return counts, None if stops else self.retry_pause(failed, jitter)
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
        return min(max(self.poll_interval, elapsed / 30), max(self.poll_interval / 5, pause))

    def unseen_job_lasts(self, typical: float | None) -> float:
        """How long a job that cannot be looked at is presumed to hold its slot."""
        return min(self.timeout, max(self.patience, 2 * (typical or 0)))


def _says(note: str, phrases: Iterable[str]) -> bool:
    return any(" ".join(phrase.casefold().split()) in note.casefold() for phrase in phrases)


def _grown(first: float, failures: int, jitter: float) -> float:
    return Backoff.of_seconds(first, first * _LONGEST_IN_FIRSTS).pause(failures, jitter)
