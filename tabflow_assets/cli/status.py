"""`tabflow status`."""

import shutil
from collections.abc import Iterator
from datetime import date
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_json
from tabflow_assets.cli.terminal import style

if TYPE_CHECKING:
    from tabflow_assets.operations.monitoring.status import Concern, Status

_MOST_CONCERNS = 30
_MOST_NAMES = 6


def command(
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
    from tabflow_assets.cli.calendar import calendar, coloured
    from tabflow_assets.model.settings import format_duration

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
