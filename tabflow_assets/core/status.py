"""What the planner concludes about one day."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import BuildRecord, InputVersion, LoadedFile


class DayState(StrEnum):
    CURRENT = "current"
    PROVISIONAL = "provisional"
    WAITING = "waiting"
    STALE = "stale"
    OUTDATED = "outdated"
    FAILED = "failed"
    FROZEN = "frozen"


class Action(Enum):
    NONE = auto()
    BUILD = auto()
    REFUSE = auto()
    """Fail the day without trying it."""
    HOLD = auto()
    """It would be built, but it is frozen."""
    AMEND = auto()
    """Correct its record, and leave its rows."""


class Caveat(NamedTuple):
    """Why a day's readers cannot take its stored rows as they stand."""

    state: DayState
    """Failed or waiting, which holds them; outdated; or provisional, where its rows may change."""
    causes: frozenset[str] = frozenset()
    """The tables whose own days failed or wait."""
    failed: bool = False
    """Whether one of the causes failed."""
    missed: frozenset[str] = frozenset()
    """The inputs whose new rows a failed day has not taken in."""

    @property
    def holds(self) -> bool:
        return self.state in (DayState.FAILED, DayState.WAITING)


Caveats = Mapping[str, Mapping[DayKey, Caveat]]


@dataclass(slots=True)
class Sources:
    """How a day's files, or its inputs, stand against its record."""

    complete: bool
    files: tuple[StoredFile, ...] = ()
    """All that count, those with the same bytes included."""
    inputs: Mapping[str, InputVersion] = field(default_factory=dict)
    change: str | None = None
    """What is new since the record."""
    missing: str | None = None
    """What a build would have to wait for."""
    awaits_input: bool = False
    vanished: str | None = None
    """Why the day cannot be built again without losing rows."""
    fault: str | None = None
    """Why a build must fail."""
    renamed: bool = False
    redefined: bool = False
    """What counts as its sources is no longer what the record lists, so the day is outdated."""
    warning: str | None = None
    held_by: Caveat | None = None
    """The input days that failed or wait, taken together."""
    lacks: str = ""
    """The gap in an input that it reads whole."""
    changed_inputs: frozenset[str] = frozenset()
    renoted: Mapping[str, InputVersion] = field(default_factory=dict)
    """Inputs that it was built from as they stand, although its record says so differently."""
    outdated_input: str | None = None
    unloaded: str | None = None
    """A change upstream that may turn out to touch it, once that is built."""
    exception: str | None = None
    """The setting by which it may differ from a build from scratch."""
    delivery: Mapping[str, Any] = field(default_factory=dict)
    """The notes that go with these files, which a `renamed` record takes along with them."""

    @property
    def loaded_files(self) -> tuple[LoadedFile, ...]:
        return tuple(
            LoadedFile(f.path, f.digest, f.modified.isoformat(), f.md5) for f in self.files
        )


@dataclass(slots=True)
class Verdict:
    day: DayKey
    state: DayState
    action: Action
    reason: str
    sources: Sources
    record: BuildRecord | None
    """What is stored; with `Action.AMEND`, what should be."""
    attempt: str = ""
    """Identifies this work, so that a failure is not repeated while nothing changes."""

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing to do about it, and nothing to say."""
        is_calm = self.state in (DayState.CURRENT, DayState.FROZEN) and self.action is Action.NONE
        sources = self.sources
        return is_calm and not (sources.warning or sources.vanished or sources.unloaded)

    def caveat(self, name: str) -> Caveat | None:
        """What its readers must know of it, as it is stored. `name` is its table's."""
        sources = self.sources
        if self.state is DayState.FAILED:
            return self.failure_caveat(name)
        if self.state is DayState.WAITING:
            return sources.held_by or Caveat(self.state, frozenset([name]))
        if self.state is DayState.FROZEN:
            return None
        if sources.unloaded:
            return Caveat(DayState.PROVISIONAL)
        return (
            Caveat(self.state) if self.state is DayState.OUTDATED and not sources.vanished else None
        )

    def failure_caveat(self, name: str) -> Caveat:
        missed = self.sources.changed_inputs if self.record else frozenset(self.sources.inputs)
        return Caveat(DayState.FAILED, frozenset([name]), failed=True, missed=missed)

    @property
    def has_lost_a_file(self) -> bool:
        """Whether one that it was loaded from no longer counts, whether or not it is there."""
        paths = {file.path for file in self.sources.files}
        return self.record is not None and any(f.path not in paths for f in self.record.files)

    @property
    def has_step(self) -> bool:
        return self.action in (Action.BUILD, Action.REFUSE)
