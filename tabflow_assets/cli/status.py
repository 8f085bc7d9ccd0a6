"""`tabflow status`, and its calendar: a row to a table, a character to a day."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from itertools import groupby
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_json, style
from tabflow_assets.core.partitions import DayRange
from tabflow_assets.core.status import DayState
from tabflow_assets.operations.monitoring.standing import Days, days_by_state

if TYPE_CHECKING:
    from tabflow_assets.operations.monitoring.status import Concern, Status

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
_MOST_CONCERNS = 30
_MOST_NAMES = 6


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


def command_status(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Only these, and what they need."),
    ] = None,
    last: Annotated[
        date | None,
        typer.Option(
            "--to", parser=options.parse_day_option, metavar="DAY", help="The calendar's last day."
        ),
    ] = None,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Show a calendar of every table's days, and what needs attention. It changes nothing.

    \b
    Examples:
      tabflow status
      tabflow status mart.dau --to 2025-12-31
    """
    from tabflow_assets.operations.monitoring.status import status

    with options.open_session(project, env) as session:
        found = status(session, tuple(names or ()))
    if as_json:
        print_json(found.to_json())
    else:
        typer.echo("\n".join(_lines(found, last)))


def _lines(found: "Status", last: date | None) -> Iterator[str]:
    from tabflow_assets.core.settings import format_duration

    standing, project = found.standing, found.standing.project
    now = standing.now.astimezone(project.zone)
    automation = f"`tabflow up` is {'running' if found.is_up else 'not running'}"
    yield f"{project.name}, {project.env_name}, at {now:%Y-%m-%d %H:%M %Z}. {automation}.\n"
    if things := standing.by_day:
        yield from calendar(things, last, shutil.get_terminal_size((100, 24)).columns)
        yield ""
    width = max(map(len, standing.datasources), default=0)
    for name, one in standing.datasources.items():
        age = one.refreshed_at and format_duration(max(now, one.refreshed_at) - one.refreshed_at)
        refreshed = f"refreshed {age} ago" if age else "never refreshed"
        note = " (simulated)" if one.simulated else ""
        reason = "" if one.state == "failed" or one.says_only_never else f"; {one.reason}"
        yield f"{name:{width}}  {coloured(one.state, f'{one.state:7}')}  {refreshed}{note}{reason}"
    if standing.datasources:
        yield ""
    yield "Needs attention:" if found.attention else "Nothing needs attention."
    for concern in found.attention[:_MOST_CONCERNS]:
        yield indent(_concern(concern), "  ")
    if len(found.attention) > _MOST_CONCERNS:
        yield f"  and {len(found.attention) - _MOST_CONCERNS} more, which --json lists."
    if found.attention:
        yield "`tabflow why NAME [DAY]` says what to do."


def _concern(concern: "Concern") -> str:
    details = concern.cause
    effects = {"Holds up": concern.holds_up, "Went ahead without it:": concern.went_ahead}
    for words, names in effects.items():
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            details += f"\n{words} {', '.join(names[:_MOST_NAMES])}{more}."
    return f"{style(concern.headline, bold=True)}\n{indent(details, '  ')}"
