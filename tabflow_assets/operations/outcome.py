"""What became of each thing in a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.status import Action, DayState, Verdict


class Notice(NamedTuple):
    day: DayKey
    message: str


@dataclass
class Outcome:
    """Of anything that is worked on by day: a table, an extraction or an export."""

    name: str
    written: dict[DayKey, int] = field(default_factory=dict)
    """The rows of each day that was done."""
    reasons: dict[DayKey, str] = field(default_factory=dict)
    """Why each day was built, or tried."""
    failed: dict[DayKey, str] = field(default_factory=dict)
    waiting: dict[DayKey, str] = field(default_factory=dict)
    frozen: dict[DayKey, str] = field(default_factory=dict)
    """Days that would have been rebuilt, and why."""
    warnings: list[Notice] = field(default_factory=list)
    error: str | None = None
    """What kept even its days from being worked out."""


@dataclass
class TableOutcome(Outcome):
    built: dict[DayKey, BuildRecord] = field(default_factory=dict)
    checks: dict[str, list[Notice]] = field(default_factory=dict)
    """Each check that ran, with what it found."""
    facts: dict[str, str | int] = field(default_factory=dict)
    stored_rows: int = 0

    def note_idle_days(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.sources.warning:
                self.warnings.append(Notice(verdict.day, verdict.sources.warning))
            if verdict.state is DayState.WAITING:
                self.waiting[verdict.day] = verdict.reason
            elif verdict.action is Action.HOLD:
                self.frozen[verdict.day] = verdict.reason
