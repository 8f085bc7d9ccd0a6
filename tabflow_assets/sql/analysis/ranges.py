"""The values that a date or a time can take in the run of one day."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache, reduce

from tabflow_assets.core.partitions import ONE_DAY
from tabflow_assets.core.reads import (
    AllOf,
    AnyOf,
    Floor,
    Shift,
    Side,
    Steps,
    TimeTransform,
    Undo,
    WholeDays,
    bound_at,
    plain_shift,
)

# Days of a century, at every place in a week and at both ends of months and years.
_SAMPLE_DAYS = [
    datetime.fromisoformat(day)
    for day in (
        *("1990-01-01", "2024-02-29", "2025-12-31", "2026-01-01", "2026-03-01", "2026-03-31"),
        *("2026-05-15", "2026-07-04", "2026-10-01", "2026-11-30", "2090-12-31"),
    )
]


@dataclass(frozen=True)
class Range:
    """Each end is the steps that lead to it from the day, or None if it is open."""

    lower: Steps | None = None
    upper: Steps | None = None

    def __bool__(self) -> bool:
        return self.lower is not None or self.upper is not None

    def end(self, side: Side) -> Steps | None:
        return self.lower if side is Side.LOWER else self.upper

    def only(self, side: Side) -> "Range":
        return Range(lower=self.lower) if side is Side.LOWER else Range(upper=self.upper)

    def then(self, *steps: TimeTransform) -> "Range":
        """The range of what the steps make of a value in this one."""
        return Range(*(_extended(self.end(side), steps, side) for side in Side))

    def before(self, *steps: TimeTransform) -> "Range":
        """The range of a value that the steps take into this one."""
        return self.then(*(Shift(-s.by) if isinstance(s, Shift) else Undo(s) for s in steps[::-1]))

    def __and__(self, other: "Range") -> "Range":
        return Range(*(_narrower(self.end(side), other.end(side), side) for side in Side))

    def __or__(self, other: "Range") -> "Range":
        return Range(*(_wider(self.end(side), other.end(side), side) for side in Side))

    def width(self) -> timedelta:
        """A measure to compare closed ranges by."""
        firsts, lasts = (_samples(self.end(side) or (), side) for side in Side)
        ends = zip(firsts, lasts, strict=True)
        return max(last - first for first, last in ends)


def hull(ranges: Iterable[Range]) -> Range:
    """The range of a value that is in one of these."""
    return reduce(Range.__or__, listed) if (listed := list(ranges)) else Range()


def _extended(steps: Steps | None, more: Steps, side: Side) -> Steps | None:
    """Kept short, so that equal bounds look equal and plain ones are quick to work out."""
    if steps is None:
        return None
    for step in more:
        last, shift = steps[-1] if steps else None, plain_shift(steps)
        if shift is not None and step in (WholeDays(), Floor()):
            rounds_up = step == WholeDays() and side is Side.LOWER
            steps = (Shift(ONE_DAY * (-(-shift // ONE_DAY) if rounds_up else shift // ONE_DAY)),)
        elif isinstance(step, Shift) and isinstance(last, Shift):
            steps = (*steps[:-1], Shift(last.by + step.by))
        elif step != WholeDays() or last not in (WholeDays(), Floor()):
            steps = (*steps, step)
        if steps[-1:] == (Shift(timedelta(0)),):
            steps = steps[:-1]
    return steps


def _narrower(one: Steps | None, other: Steps | None, side: Side) -> Steps | None:
    """Both hold, so it is safe to drop one, and samples may decide that it adds nothing."""
    if one is None or other is None:
        return other if one is None else one
    pairs = zip(_samples(one, side), _samples(other, side), strict=True)
    gains = [(theirs - ours) * side.value for ours, theirs in pairs]
    if max(gains) <= timedelta(0):
        return one
    return other if min(gains) >= timedelta(0) else (AllOf((one, other)),)


def _wider(one: Steps | None, other: Steps | None, side: Side) -> Steps | None:
    if one is None or other is None:
        return None
    ours, theirs = plain_shift(one), plain_shift(other)
    if ours is not None and theirs is not None:
        return one if (ours < theirs) == (side is Side.LOWER) else other
    options = tuple(dict.fromkeys([*_options(one), *_options(other)]))
    return options[0] if len(options) == 1 else (AnyOf(options),)


def _options(steps: Steps) -> tuple[Steps, ...]:
    return steps[0].options if len(steps) == 1 and isinstance(steps[0], AnyOf) else (steps,)


@lru_cache(maxsize=4096)
def _samples(steps: Steps, side: Side) -> list[datetime]:
    return [bound_at(steps, day, side) for day in _SAMPLE_DAYS]
