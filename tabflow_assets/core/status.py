"""The states of a partition, and how its files or inputs stand against its record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import InputVersion, LoadedFile


class State(StrEnum):
    CURRENT = "current"
    PROVISIONAL = "provisional"
    WAITING = "waiting"
    STALE = "stale"
    OUTDATED = "outdated"
    FAILED = "failed"
    FROZEN = "frozen"
    EXPIRED = "expired"

    @property
    def is_calm(self) -> bool:
        """Whether a partition can rest in it for good."""
        return self in _CALM


_CALM = frozenset([State.CURRENT, State.FROZEN, State.EXPIRED])


class Caveat(NamedTuple):
    """Why a day's readers cannot take its stored rows as they stand."""

    state: State
    """Failed or waiting, which holds them; outdated; expired; or provisional, if it may change."""
    causes: frozenset[str] = frozenset()
    """The tables whose own days failed or wait."""
    failed: bool = False
    """Whether one of the causes failed."""
    missed: frozenset[str] = frozenset()
    """The inputs whose new rows a failed day has not taken in."""

    @property
    def holds(self) -> bool:
        return self.state in (State.FAILED, State.WAITING)


Caveats = Mapping[str, Mapping[PartitionKey, Caveat]]


@dataclass(slots=True)
class InputStatus:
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
    being_written: bool = False
    """Whether all that it waits for is the end of a file that is there."""
    vanished: str | None = None
    """Why the day cannot be built again without losing rows."""
    lost: str = ""
    """The days of its inputs that it reads, and that have expired or are gone."""
    needs_lost: bool = False
    """Whether it would wait for one of those, were it not lost."""
    has_only_lost: bool = False
    """Whether an input has nothing left for it."""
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
