"""`tabflow log`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from textwrap import indent
from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import days_phrase, print_json, style
from tabflow_assets.core.errors import UsageError, count
from tabflow_assets.core.partitions import PartitionKey, in_order, start_of
from tabflow_assets.core.settings import parse_day, parse_duration
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.log import Log, log_of
from tabflow_assets.state.history import BUILD, ERASURE, MIGRATION, REFRESH, RESTATEMENT, Entry

_VERBS = {
    REFRESH: "refreshed",
    RESTATEMENT: "restated",
    MIGRATION: "migrated",
    ERASURE: "erased from",
}
_MOST_GROUPS = 50
_MOST_CAUSES = 3


def command_log(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A table, datasource, workbook or export.")
    ],
    day: Annotated[
        PartitionKey | None,
        typer.Argument(parser=options.parse_day_option, metavar="[DAY]", help="By default all."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Only what happened since a day, or within 3d or 12h."),
    ] = None,
    upstream: Annotated[
        bool, typer.Option("--upstream", help="For a table, add what changed in all that it reads.")
    ] = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """List each build: when, why, its rows before and after, and the definition's commit.

    For a datasource, a workbook or an export, it adds what changed upstream.

    \b
    Examples:
      tabflow log mart.dau 2026-03-14
      tabflow log tableau.ad_report --since 2026-03-17
    """
    with options.open_session(project, env, partial=True) as session:
        options.mention_faults(session.project)
        log = log_of(session, name, day, since=_instant(session, since), upstream=upstream)
    if as_json:
        print_json(log.to_json())
    else:
        typer.echo("\n".join(_lines(session, log)))


def _instant(session: Session, text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        return session.now() - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return start_of(PartitionKey.of(parse_day(text)), session.project.zone)
    raise UsageError(f'--since "{text}" must be a day, like 2026-03-17, or a duration, like 3d.')


def _lines(session: Session, log: Log) -> Iterator[str]:
    """What one run did to one asset is one paragraph."""
    groups: dict[object, list[Entry]] = {}
    for entry in log.entries:
        minute = entry.at.replace(second=0, microsecond=0)
        run = entry.run_id if entry.kind == BUILD else (entry.reason, entry.run_id or entry.at)
        group = groups.setdefault((entry.name, entry.kind, entry.changed, run or minute), [])
        group.append(entry)
    for group in list(groups.values())[:_MOST_GROUPS]:
        newest = group[0]
        when = f"{newest.at.astimezone(session.project.zone):%Y-%m-%d %H:%M %Z}"
        verb = _VERBS.get(newest.kind, newest.kind)
        if newest.kind == BUILD:
            verb = session.graph[newest.name].verbs[1]
        days = f" {days_phrase(in_order(e.key for e in group))}" if newest.key else ""
        yield f"{when}  {style(newest.name, bold=True)} {verb}{days}{_rows(group)}"
        yield from (indent(line, "  ") for line in _causes(group))
    if len(groups) > _MOST_GROUPS:
        yield f"And {len(groups) - _MOST_GROUPS:,} earlier, which --json lists."
    if not groups:
        yield f"Nothing has happened to {log.name} in that time."


def _rows(group: Sequence[Entry]) -> str:
    if all(entry.rows_after is None for entry in group):
        return ""
    after = count(sum(entry.rows_after or 0 for entry in group), "row")
    if not group[0].changed:
        return f": the same {after}"
    if all(entry.rows_before is None for entry in group):
        return f": {after}"
    return f": {sum(entry.rows_before or 0 for entry in group):,} -> {after}"


def _causes(group: Sequence[Entry]) -> Iterator[str]:
    reasons = list(dict.fromkeys(entry.reason for entry in group))
    details, said = group[0].details, " ".join(reasons[:_MOST_CAUSES])
    by = f"by {details['by']}: " if "by" in details else ""
    yield from (by + reason for reason in reasons[:_MOST_CAUSES])
    if len(reasons) > _MOST_CAUSES:
        yield f"and {count(len(reasons) - _MOST_CAUSES, 'more reason')}, which --json lists"
    for key, lead in (("files", "from"), ("files_gone", "without"), ("inputs", "with changes in")):
        named = dict.fromkeys(name for entry in group for name in entry.details.get(key, ()))
        if unsaid := [name for name in named if name not in said]:
            more = ", ..." if len(unsaid) > _MOST_CAUSES else ""
            yield f"{lead} {', '.join(unsaid[:_MOST_CAUSES])}{more}"
    redefined = next((e.details for e in group if e.details.get("definition_changed")), None)
    if redefined and (change := redefined.get("changed_in")):
        yield f"new definition from {change['id'][:10]} by {change['author']}: {change['subject']}"
    elif redefined and "definition changed" not in said:
        yield "with a new definition"
    if "commit" in details and group[0].kind != REFRESH:
        edits = ", with uncommitted edits" if details.get("uncommitted") else ""
        yield f"at commit {details['commit'][:10]}{edits}"
