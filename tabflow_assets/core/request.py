"""What someone, or a sensor, asks to have brought up to date."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import FIRST_KEY, LAST_KEY, WHOLE, KeyRange, PartitionKey
from tabflow_assets.core.records import Failure, Restatement

_AFTER_AN_OUTAGE = Backoff(timedelta(seconds=15), timedelta(minutes=30))


class Mode(StrEnum):
    MANUAL = "manual"
    """A person asked, so whatever failed is tried again."""
    AUTOMATIC = "automatic"
    """Nobody is watching, so a day that failed on its data waits until something changes."""
    REPAIR = "repair"
    """As automatic, but failed days are tried again although nothing changed."""
    RETRY = "retry"
    """A person repeats an automatic run. As manual, but its range asks for no further rebuild."""
    REFRESH = "refresh"
    """Refresh the named datasources, due or not, and build nothing."""


# How runs that are stored with a tag of format 1 give their mode.
_MODE_FLAGS = {
    "refresh_now": Mode.REFRESH,
    "retry_failed": Mode.REPAIR,
    "automatic": Mode.AUTOMATIC,
}


def require_in_order(first: PartitionKey | None, last: PartitionKey | None) -> None:
    if first and last and last < first:
        raise UsageError(f"--to {last} is before --from {first}. Swap them.")


@dataclass(frozen=True)
class Request:
    names: tuple[str, ...] = ()
    """Of assets; none means all."""
    first: PartitionKey | None = None
    last: PartitionKey | None = None
    mode: Mode = Mode.MANUAL
    force: bool = False
    outdated: bool = False
    """Whether to rebuild days whose definition changed."""
    accept_loss: bool = False
    restatement: Restatement | None = None
    """Lets the named days change although they are frozen."""

    @property
    def is_automatic(self) -> bool:
        return self.mode in (Mode.AUTOMATIC, Mode.REPAIR)

    def names_key(self, name: str, key: PartitionKey) -> bool:
        """Whether the partition was asked for itself, and is not merely needed by one that was."""
        if self.names and name not in self.names:
            return False
        return key is WHOLE or self.reaches(key)

    def reaches(self, key: PartitionKey) -> bool:
        """Whether any of the partition's days lies from `first` to `last`."""
        return key in KeyRange(self.first or FIRST_KEY, self.last or LAST_KEY)

    def forces(self, name: str, key: PartitionKey = WHOLE) -> bool:
        return self.force and self.names_key(name, key)

    def gives_up(self, name: str, key: PartitionKey) -> bool:
        """Whether it may lose its rows. A plain --accept-loss must not empty all of history."""
        is_spelt_out = bool(self.first and self.last) if key else name in self.names
        return self.accept_loss and self.names_key(name, key) and (self.force or is_spelt_out)

    def restates(self, name: str, key: PartitionKey) -> bool:
        return self.restatement is not None and self.names_key(name, key)

    def retries(self, failure: Failure, now: datetime) -> bool:
        """Automation tries again after an outage, ever later, but not after a fault in the data."""
        if self.mode is not Mode.AUTOMATIC:
            return True
        return failure.outage and _AFTER_AN_OUTAGE.is_over(failure.count, failure.at, now)

    def to_json(self) -> str:
        """Leaves out what needs a person's consent each time, since a run's tags can be copied."""
        kept = ("names", "first", "last", "mode", "force", "outdated")
        return json.dumps({k: value for k in kept if (value := getattr(self, k))}, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Request":
        given = json.loads(text)
        first, last = (
            given.get(end) and PartitionKey.parse(given[end]) for end in ("first", "last")
        )
        flagged = next((mode for flag, mode in _MODE_FLAGS.items() if flag in given), Mode.MANUAL)
        names, mode = tuple(given.get("names", ())), Mode(given.get("mode", flagged))
        return cls(names, first, last, mode, "force" in given, "outdated" in given)
