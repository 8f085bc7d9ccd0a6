"""What someone, or a sensor, asks to have brought up to date."""

import json
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta

from tabflow_assets.core.backoff import wait_left
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import Failure, Restatement

_FIRST_RETRY = timedelta(seconds=15)
_LONGEST_RETRY = timedelta(minutes=30)


@dataclass(frozen=True)
class Request:
    names: tuple[str, ...] = ()
    """Tables, datasources and exports; none means everything."""
    first: date | None = None
    last: date | None = None
    force: bool = False
    outdated: bool = False
    """Whether to rebuild days whose definition changed."""
    accept_loss: bool = False
    refresh_now: bool = False
    """Refresh the named datasources, due or not, and build nothing."""
    automatic: bool = False
    """Nobody is watching, so a day that failed on its data waits until something changes."""
    retry_failed: bool = False
    """With `automatic`, try failed days again although nothing changed."""
    restatement: Restatement | None = None
    """Lets the named days change although they are frozen."""

    def names_day(self, name: str, day: DayKey) -> bool:
        """Whether the day was asked for itself, and is not merely needed by one that was."""
        if self.names and name not in self.names:
            return False
        return day is None or (self.first or day) <= day <= (self.last or day)

    def forces(self, name: str, day: DayKey = None) -> bool:
        return self.force and self.names_day(name, day)

    def restates(self, name: str, day: DayKey) -> bool:
        return self.restatement is not None and self.names_day(name, day)

    def retries(self, failure: Failure, now: datetime) -> bool:
        """Automation tries again after an outage, ever later, but not after a fault in the data."""
        if self.retry_failed or not self.automatic:
            return True
        delay: timedelta = _FIRST_RETRY * 2 ** min(failure.count - 1, 10)
        return failure.outage and not wait_left(min(delay, _LONGEST_RETRY), failure.at, now)

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value}, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Request":
        """Leaves out what needs a person's consent each time, since a run's tags can be copied."""
        given = json.loads(text) | {"restatement": None, "accept_loss": False}
        readers = {"names": tuple, "first": date.fromisoformat, "last": date.fromisoformat}
        for key in given.keys() & readers.keys():
            given[key] = readers[key](given[key])  # type: ignore[operator]
        return cls(**given)
