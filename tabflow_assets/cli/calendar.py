"""Draws days as a calendar: a row to a table, a character to a day."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from itertools import groupby

from tabflow_assets.cli.terminal import style
from tabflow_assets.model.days import DayRange
from tabflow_assets.operations.monitoring.standing import Days, days_by_state
from tabflow_assets.planning.verdict import DayState

# The worst comes first. Each can be told from the others without its colour.
_MARKS = {
    DayState.FAILED: ("X", "red"),
    DayState.WAITING: (".", "yellow"),
    DayState.STALE: ("s", "cyan"),
    DayState.OUTDATED: ("o", "magenta"),
    DayState.PROVISIONAL: ("+", "green"),
    DayState.CURRENT: ("#", "green"),
    DayState.FROZEN: ("=", "blue"),
}
_FEWEST_DAYS, _MOST_DAYS = 14, 92
_ROOM_FOR_COUNTS = 32


def coloured(state: DayState, text: str | None = None) -> str:
    return style(text or state.value, _MARKS[state][1])


def calendar(things: Mapping[str, Days], last: date | None, columns: int) -> Iterator[str]:
    """The days that fit, up to `last`. One mark on either side stands for the worst beyond."""
    indent = max(map(len, things)) + 2
    known = {day for days in things.values() for day in days if day}
    window = None
    if known:
        room = min(max(columns - indent - _ROOM_FOR_COUNTS - 6, _FEWEST_DAYS), _MOST_DAYS)
        last = max(min(last or date.max, max(known)), min(known))
        window = DayRange(last - timedelta(min(room - 1, (last - min(known)).days)), last)
    sides = (min(known) < window.first, max(known) > window.last) if window else (False, False)
    rows = _heading(window, *sides) if window else []
    width = max(map(len, rows), default=0)
    yield from (f"{'':{indent}}{row}".rstrip() for row in rows)
    for name, days in things.items():
        if None in days or window is None:
            state = coloured(days[None].state) if days else "no days yet"
            yield f"{name:{indent}}{state}"
        else:
            before = (
                _worst(days, (d for d in days if d and d < window.first)) + " " if sides[0] else ""
            )
            after = (
                " " + _worst(days, (d for d in days if d and d > window.last)) if sides[1] else ""
            )
            marks = "".join(_worst(days, [day]) for day in window)
            padding = " " * (width - len(window) - 2 * sum(sides))
            yield f"{name:{indent}}{before}{marks}{after}{padding}  {_counts(days)}"
    if window:
        yield ""
        yield "  ".join(f"{_mark(state)} {state}" for state in DayState)
        if any(sides):
            yield "Under < and > stands the worst of the days beyond. --to DAY shows other days."


def _heading(window: DayRange, has_earlier: bool, has_later: bool) -> list[str]:
    months = numbers = ""
    for _, grouped in groupby(window, lambda day: day.month):
        days = list(grouped)
        is_last = days[-1] == window.last
        labels = (f"{days[0]:%b %Y}", f"{days[0]:%b}", "")
        months += next(x for x in labels if is_last or len(x) < len(days)).ljust(len(days))
    for index, day in enumerate(window):
        if day.day in (1, 8, 15, 22) or (index == 0 and day.day % 7 not in (0, 6) and day.day < 27):
            numbers = numbers.ljust(index) + str(day.day)
    numbers = numbers.ljust(len(window)) + (" >" if has_later else "")
    return ["  " + months, "< " + numbers] if has_earlier else [months, numbers]


def _worst(days: Days, among: Iterable[date]) -> str:
    states = {days[day].state for day in among if day in days}
    return next((_mark(state) for state in _MARKS if state in states), " ")


def _mark(state: DayState) -> str:
    return coloured(state, _MARKS[state][0])


def _counts(days: Days) -> str:
    counts = [f"{len(own):,} {state}" for state, own in days_by_state(days).items() if own]
    return ", ".join(counts) or "no days yet"
