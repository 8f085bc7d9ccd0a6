"""All that the planner is told about the world."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tabflow_assets.core.files import Arrival
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.status import Caveats


@dataclass(frozen=True)
class Facts:
    now: datetime
    """From before anything was listed, so a day is never taken as complete too early."""
    records: Mapping[str, Records]
    arrivals: Mapping[str, Mapping[DayKey, Arrival]] = field(default_factory=dict)
    """A day that is absent was not looked at, and counts as unchanged."""
    failures: Mapping[str, Mapping[DayKey, Failure]] = field(default_factory=dict)
    unreachable: Mapping[str, str] = field(default_factory=dict)
    """Tables whose files could not be listed, and why."""
    caveats: Caveats = field(default_factory=dict)
    """Of days that are read, but not planned now."""
