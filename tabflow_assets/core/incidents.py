"""Things that are wrong, and the incidents in which people are told of them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from tabflow_assets.core.partitions import WHOLE, PartitionKey

SENSOR_STOPPED = (
    "New files are not loaded, and datasources are not refreshed when they fall due. "
    "Turn on tabflow_arrivals under Automation in the UI."
)


class IssueKind(StrEnum):
    FAILED = "failed"
    LATE = "late"
    """A day past `due` waits for it."""
    BEHIND = "behind"
    """Likewise, but nothing is lacking except its build."""
    OVERDUE = "overdue"
    """Older than `fresh_within`, or lacking rows that no refresh may bring."""
    UNVERIFIED = "unverified"
    """Refreshed, but its check cannot be made."""
    BLOCKED = "blocked"
    """Its files cannot be listed, or it may not be written."""
    OVER_BUDGET = "over budget"
    """Its rebuilds wait for another day's budget."""
    SLOW = "slow"
    CRASHED = "crashed"
    INVALID = "invalid"
    STOPPED = "stopped"
    """No plan could be made or begun."""
    PAUSED = "paused"
    """The arrival sensor is turned off."""


class Subject(NamedTuple):
    """What is wrong. It belongs to one incident at a time, whatever else befalls it."""

    name: str
    key: PartitionKey = WHOLE
    aspect: IssueKind | None = None
    """Set for the issues that stand beside those of the thing's own days."""


@dataclass(frozen=True)
class Issue:
    subject: Subject
    kind: IssueKind
    cause: str
    group: str = ""
    """New issues of one kind and group are one incident. By default, the subject's name."""
    run_id: str = ""
    """Days that fail in one run are one incident, even if they are noticed apart."""
    past_due: frozenset[Subject] = frozenset()
    """The days past `due` that it explains."""
    grace: timedelta = timedelta(0)
    """How long it must last to be worth a message."""

    @property
    def key(self) -> tuple[IssueKind, str]:
        return self.kind, self.group or self.subject.name


@dataclass(frozen=True)
class Incident:
    kind: IssueKind
    group: str
    subjects: frozenset[Subject]
    """Those that are not well yet."""
    since: datetime
    run_id: str = ""
    title: str = ""
    """What its message was about; empty until there has been one."""
    ended: datetime | None = None
