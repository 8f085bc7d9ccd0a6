"""`tabflow why`, written as a tree from what was asked about down to the files."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from textwrap import indent
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import days_phrase, print_json, style
from tabflow_assets.cli.status import coloured
from tabflow_assets.core.errors import UsageError, count
from tabflow_assets.core.partitions import WHOLE, PartitionKey, describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Restatement
from tabflow_assets.core.status import State
from tabflow_assets.monitoring.columns import ColumnExplanation, explain_column, names_a_column
from tabflow_assets.monitoring.status import keys_by_state
from tabflow_assets.monitoring.why import ChainLink, Explanation
from tabflow_assets.project.impact import titles_of

_MOST_DAYS = 7
_MOST_FILES = 5


class Chain:
    """Asked about one day, it shows how each day on the way was built; else only what is amiss."""

    def __init__(self, explanation: Explanation, zone: ZoneInfo) -> None:
        self._explanation = explanation
        self._zone = zone
        self._shown: set[str] = set()

    def lines(self) -> Iterator[str]:
        yield from self._tree(self._explanation.name, "")
        if workbooks := self._explanation.workbooks:
            yield "\nShown in:"
            for each in workbooks:
                yield "  " + "  ".join(
                    filter(None, [each.title, each.settings.owner, each.settings.url])
                )
        steps = self._explanation.next_steps
        yield "\nWhat to do:" if steps else "\nThere is nothing to do now."
        yield from (indent(step, "  ") for step in steps)

    def _tree(self, name: str, margin: str) -> Iterator[str]:
        link, asked = self._explanation.chain[name], self._explanation
        heading = f"{margin}{'reads ' if margin else ''}{style(name, bold=True)}"
        if name in self._shown:
            yield f"{heading}, as above"
            return
        if margin and link.is_plain and not asked.key:
            yield f"{heading}, which is up to date"
            return
        self._shown.add(name)
        yield heading
        yield from (indent(line, margin + "  ") for line in self._about(link))
        for other in link.reads:
            yield from self._tree(other, margin + "  ")

    def _about(self, link: ChainLink) -> Iterator[str]:
        if summary := link.summary:
            reason, *more = summary.details
            yield _hanging(coloured(State(summary.word)) + (f": {reason}" if reason else ""))
            yield from more
            return
        if link.error:
            yield _hanging(f"{coloured(State.FAILED, 'error')}: {link.error}")
        if not link.plans:
            yield "none of its days is concerned"
        for state, days in keys_by_state(link.plans.values()).items():
            yield from self._state(link, state, days)
        if link.records and link.name == self._explanation.name and not self._is_detailed(link):
            last = list(link.records.values())[-1]
            yield _hanging("\n".join([f"its last built day is {last.day}", *self._built(last)]))
        restated: dict[Restatement, list[PartitionKey]] = {}
        for day, record in link.records.items():
            for restatement in record.restatements:
                restated.setdefault(restatement, []).append(day)
        for (at, by, reason), days in sorted(restated.items()):
            when = self._time(datetime.fromisoformat(at))
            yield _hanging(f"restated {days_phrase(days)} on {when} by {by}: {reason}")
        erased: dict[tuple[str, str], dict[PartitionKey, int]] = {}
        for day, record in link.records.items():
            for at, by, rows in record.erasures:
                erased.setdefault((at, by), {})[day] = rows
        for (at, by), counts in sorted(erased.items()):
            where = f" from {days_phrase(list(counts))}" * any(counts)
            when = self._time(datetime.fromisoformat(at))
            yield f"erased {count(sum(counts.values()), 'row')}{where} on {when} by {by}"

    def _state(self, link: ChainLink, state: State, days: Sequence[PartitionKey]) -> Iterator[str]:
        is_detailed = self._is_detailed(link)
        is_calm = state.is_calm
        telling = [day for day in days if link.plans[day].is_exceptional or not is_calm]
        if is_detailed or (len(telling) == len(days) <= _MOST_DAYS // 2):
            for day in days:
                line = f"{coloured(state)}{f' {day}' if day else ''}: {link.reason(day)}"
                built = (
                    self._built(link.records[day]) if is_detailed and day in link.records else ()
                )
                yield _hanging("\n".join([line, *built]))
        elif days:
            yield f"{coloured(state)} {days_phrase(days)}"
            alike = len({link.reason(day) for day in telling}) == 1
            for own in [telling] if alike else [[day] for day in (*telling[:1], *telling[-1:])]:
                yield indent(_hanging(f"{describe_keys(own)}: {link.reason(own[0])}"), "  ")

    def _is_detailed(self, link: ChainLink) -> bool:
        return WHOLE in link.plans or bool(self._explanation.key and len(link.plans) <= _MOST_DAYS)

    def _built(self, record: BuildRecord) -> Iterator[str]:
        rejected = f", {record.rejected_rows:,} rejected" if record.rejected_rows else ""
        verb = "adopted" if record.adopted else "built"
        holds = "as a view" if record.is_of_a_view else count(record.rows, "row")
        yield f"{verb} {self._time(record.built_at)}, {holds}{rejected}"
        yield from (f"from {file.path}" for file in record.files[:_MOST_FILES])
        if len(record.files) > _MOST_FILES:
            yield f"and {len(record.files) - _MOST_FILES} more files, which --json lists"
        yield from (
            f"from {name} {seen.days or ''}".rstrip() for name, seen in record.inputs.items()
        )

    def _time(self, instant: datetime) -> str:
        return f"{instant.astimezone(self._zone):%Y-%m-%d %H:%M %Z}"


def _hanging(text: str) -> str:
    return text.replace("\n", "\n  ")


def _show_column(project: Project, column: ColumnExplanation, *, as_json: bool) -> None:
    if as_json:
        print_json(column.to_json())
        return
    lines = list(_origins(column, column.name, "", set()))
    readers = titles_of(project, column.readers.names)
    readers += [f"{name}, which may, but has a fault" for name in column.unknown_readers]
    lines.append("\nRead by:" if readers else "\nNothing in the project reads it.")
    typer.echo("\n".join([*lines, *(f"  {reader}" for reader in readers)]))


def _origins(column: ColumnExplanation, name: str, margin: str, shown: set[str]) -> Iterator[str]:
    heading = f"{margin}{'from ' if margin else ''}{style(name, bold=True)}"
    if (source := column.chain.get(name)) is None:
        yield f"{heading}, by Python that cannot be followed"
        return
    if name in shown:
        yield f"{heading}, as above"
        return
    shown.add(name)
    yield f"{heading}  {source.type}{', personal' if source.personal else ''}"
    how = f"{source.expression}, in {source.file}" if source.expression else f"in {source.file}"
    if source.loaded_from:
        headers = "".join(f', as "{header}"' for header in source.headers)
        how = f"read from {source.loaded_from}{headers}"
    yield from (indent(line, margin + "  ") for line in (source.description, how) if line)
    for origin in source.origins:
        yield from _origins(column, origin, margin + "  ", shown)


def command_why(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="A table, datasource, export, extraction or TABLE.COLUMN."
        ),
    ],
    day: Annotated[
        PartitionKey | None,
        typer.Argument(parser=options.parse_day_option, metavar="[DAY]", help="By default all."),
    ] = None,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Say why something is in its state, down to the file, and what to do. It changes nothing.

    Of a column, it says what it means, where it comes from, and all that reads it.

    \b
    Examples:
      tabflow why tableau.ad_report
      tabflow why mart.dau 2026-03-14
      tabflow why mart.dau.users
    """
    from tabflow_assets.monitoring.why import explain

    with options.open_session(project, env, partial=True) as session:
        options.mention_faults(session.project)
        if names_a_column(session.project, name):
            if day:
                raise UsageError("A column is the same on every day. Leave the day out.")
            _show_column(session.project, explain_column(session.project, name), as_json=as_json)
            return
        explanation = explain(session, name, day)
    if as_json:
        print_json(explanation.to_json())
    else:
        typer.echo("\n".join(Chain(explanation, session.project.zone).lines()))
