"""`tabflow status`, and its calendar: a row to a table, a character to a day."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_json, style
from tabflow_assets.core.partitions import LAST_KEY, WHOLE, KeyRange, PartitionKey, Period
from tabflow_assets.core.project import Project
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Attention

if TYPE_CHECKING:
    from tabflow_assets.monitoring.status import Status

Days = Mapping[PartitionKey, State]

# The worst comes first. Each can be told from the others without its colour.
_MARKS = {
    State.FAILED: ("X", "red"),
    State.WAITING: (".", "yellow"),
    State.STALE: ("s", "cyan"),
    State.OUTDATED: ("o", "magenta"),
    State.PROVISIONAL: ("+", "green"),
    State.CURRENT: ("#", "green"),
    State.FROZEN: ("=", "blue"),
    State.EXPIRED: ("-", "blue"),
}
_FEWEST_DAYS, _MOST_DAYS = 14, 92
_ROOM_FOR_COUNTS = 32
_MOST_ENTRIES = 30
_MOST_NAMES = 6


def coloured(state: State, text: str | None = None) -> str:
    return style(text or state.value, _MARKS[state][1])


def calendar_rows(found: "Status") -> dict[str, Days]:
    """The state of each day, for the assets that are not shown as a line."""
    return {
        name: {plan.key: plan.state for plan in own.partitions}
        for name, own in found.plan.assets.items()
        if not found.summary(name)
    }


def calendar(things: Mapping[str, Days], last: PartitionKey | None, columns: int) -> Iterator[str]:
    """The days that fit, up to `last`. One mark on either side stands for the worst beyond."""
    indent = max(map(len, things)) + 2
    known = {day for days in things.values() for day in days if day}
    window = None
    if known:
        room = min(max(columns - indent - _ROOM_FOR_COUNTS - 6, _FEWEST_DAYS), _MOST_DAYS)
        last = max(min(last or LAST_KEY, max(known)), min(known))
        window = KeyRange(last.shifted(-min(room - 1, last - min(known))), last)
    sides = (min(known) < window.first, max(known) > window.last) if window else (False, False)
    rows = _heading(window, *sides) if window else []
    width = max(map(len, rows), default=0)
    yield from (f"{'':{indent}}{row}".rstrip() for row in rows)
    for name, days in things.items():
        if WHOLE in days or window is None:
            state = coloured(days[WHOLE]) if days else "no days yet"
            yield f"{name:{indent}}{state}"
        else:
            before = (
                _worst(days, (d for d in days if d and d.last_day < window.first)) + " "
                if sides[0]
                else ""
            )
            after = (
                " " + _worst(days, (d for d in days if d and d > window.last)) if sides[1] else ""
            )
            # A week or a month has its mark on each of its days.
            every = next((day.every for day in days), Period.DAY)
            marks = "".join(_worst(days, [day.within(every)]) for day in window)
            padding = " " * (width - len(window) - 2 * sum(sides))
            yield f"{name:{indent}}{before}{marks}{after}{padding}  {_counts(days)}"
    if window:
        yield ""
        yield "  ".join(f"{_mark(state)} {state}" for state in State)
        if any(sides):
            yield "Under < and > stands the worst of the days beyond. --to DAY shows other days."


def _heading(window: KeyRange, has_earlier: bool, has_later: bool) -> list[str]:
    months = numbers = ""
    for _, grouped in groupby(window, lambda day: day.value.month):
        days = list(grouped)
        is_last = days[-1] == window.last
        labels = (f"{days[0]:%b %Y}", f"{days[0]:%b}", "")
        months += next(x for x in labels if is_last or len(x) < len(days)).ljust(len(days))
    for index, day in enumerate(window):
        number = day.value.day
        if number in (1, 8, 15, 22) or (index == 0 and number % 7 not in (0, 6) and number < 27):
            numbers = numbers.ljust(index) + str(number)
    numbers = numbers.ljust(len(window)) + (" >" if has_later else "")
    return ["  " + months, "< " + numbers] if has_earlier else [months, numbers]


def _worst(days: Days, among: Iterable[PartitionKey]) -> str:
    states = {days[day] for day in among if day in days}
    return next((_mark(state) for state in _MARKS if state in states), " ")


def _mark(state: State) -> str:
    return coloured(state, _MARKS[state][0])


def _counts(days: Days) -> str:
    counts = Counter(days.values())
    return (
        ", ".join(f"{counts[state]:,} {state}" for state in State if counts[state]) or "no days yet"
    )


def command_status(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Only these, and what they need."),
    ] = None,
    last: Annotated[
        PartitionKey | None,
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
    from tabflow_assets.monitoring.status import status

    with options.open_session(project, env, partial=True) as session:
        options.mention_faults(session.project)
        found = status(session, tuple(names or ()))
    if as_json:
        print_json(found.to_json())
    else:
        typer.echo("\n".join(_lines(found, session.project, last)))


def _lines(found: "Status", project: Project, last: PartitionKey | None) -> Iterator[str]:
    now = found.plan.state.now.astimezone(project.zone)
    automation = f"`tabflow up` is {'running' if found.is_up else 'not running'}"
    yield f"{project.name}, {project.env_name}, at {now:%Y-%m-%d %H:%M %Z}. {automation}.\n"
    summaries = {name: summary for name in found.plan.assets if (summary := found.summary(name))}
    if rows := calendar_rows(found):
        yield from calendar(rows, last, shutil.get_terminal_size((100, 24)).columns)
        yield ""
    width = max(map(len, summaries), default=0)
    for name, summary in summaries.items():
        state = coloured(State(summary.word), f"{summary.word:7}")
        yield f"{name:{width}}  {state}  {summary.text}"
    if summaries:
        yield ""
    yield "Needs attention:" if found.attention else "Nothing needs attention."
    for entry in found.attention[:_MOST_ENTRIES]:
        yield indent(_attention(entry), "  ")
    if len(found.attention) > _MOST_ENTRIES:
        yield f"  and {len(found.attention) - _MOST_ENTRIES} more, which --json lists."
    if found.attention:
        yield "`tabflow why NAME [DAY]` says what to do."


def _attention(entry: Attention) -> str:
    details = entry.cause
    effects = {"Holds up": entry.holds_up, "Goes on without it:": entry.went_ahead}
    for words, names in effects.items():
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            details += f"\n{words} {', '.join(names[:_MOST_NAMES])}{more}."
    return f"{style(entry.headline, bold=True)}\n{indent(details, '  ')}"
