"""`tabflow diff`, and a comparison as text or as Markdown."""

import html
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from decimal import Decimal
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import days_phrase, json_text, print_json, printable, style
from tabflow_assets.cli.progress import show_progress
from tabflow_assets.core.bigquery import format_size
from tabflow_assets.core.errors import count
from tabflow_assets.core.partitions import PartitionKey, describe_keys
from tabflow_assets.core.request import Request

if TYPE_CHECKING:
    from tabflow_assets.assets.table.comparison import Comparison, Example, Figures, Number
    from tabflow_assets.core.project import Project
    from tabflow_assets.tools.diff import Diff, TableDiff

_MOST_DAYS, _MOST_VALUES, _MOST_ERRORS, _LONGEST_VALUE = 31, 20, 3, 60
# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_MARKDOWN = 60_000
# All that Markdown could act on. An underscore inside a word is inert, and so is a dot but in www.
_MARKUP = re.compile(r"[^\w .,=\"'-]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)
_NOTHING = "No definition differs from what is stored, so there is nothing to compare."

ByOption = Annotated[
    str | None,
    typer.Option("--by", metavar="COLUMN", help="Also show the figures for each of its values."),
]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def command_diff(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Tables; by default all that changed."),
    ] = None,
    first: options.FromOption = None,
    last: options.ToOption = None,
    by: ByOption = None,
    shape: Annotated[Format, typer.Option("--format", help="How to write it.")] = Format.TEXT,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if any row differs.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it would be billed for, and stop.")
    ] = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Show which figures your edits would move, and change nothing.

    It builds the changed tables and all downstream in scratch space, by default for the last
    seven complete days, and any running week or month.

    \b
    Examples:
      tabflow diff
      tabflow diff mart.sales --by region --from 2026-03-01 --to 2026-03-31
      tabflow diff --env prod --format markdown
    """
    from tabflow_assets.tools.diff import Change, open_trial

    with options.open_session(project, env, partial=True) as session:
        change = Change(session, Request(tuple(names or ()), first, last))
        with show_progress() as reporter, open_trial(change, by, reporter) as trial:
            size = trial.estimate_bytes() if change.names else None
            if size is not None or dry_run:
                tables, billed = count(len(change.names), "table"), format_size(size or 0)
                said = f"To build and compare {tables}, about {billed} will be billed."
                typer.echo(said, err=not dry_run)
            if dry_run:
                return
            # What a .py table prints must not get into the result.
            with redirect_stdout(sys.stderr):
                diff = trial.carry_out()
    if as_json or shape is Format.JSON:
        print_json(diff.to_json())
    else:
        write = as_markdown if shape is Format.MARKDOWN else as_text
        typer.echo("\n".join(write(diff, change.project)))
    if change.broken or diff.has_failed or (check and diff.differs):
        raise typer.Exit(2 if change.broken else 1)


def as_text(diff: "Diff", project: "Project") -> Iterator[str]:
    for name, table in diff.tables.items():
        yield f"{style(name, bold=True)}: {_outcome(table)}"
        lines = comparison_lines(table.comparison) if table.comparison.differs else ()
        yield from (f"  {line}" for line in (*lines, *_remarks(table)))
        for error in _errors(table):
            yield f"  {style('failed', 'red')} {error}".replace("\n", "\n    ")
    yield from (f"{kind}: {', '.join(names)}" for kind, names in _affected(diff, project))
    yield f'Nothing in "{diff.against}" was changed.' if diff.tables else _NOTHING


def comparison_lines(comparison: "Comparison") -> Iterator[str]:
    """The changed columns, a table of figures and the examples, for a terminal."""
    yield from _column_lines(comparison, str)
    if rows := list(_figure_rows(comparison, str)):
        rows.insert(0, ("", "", "before", "after", ""))
        w = [max(len(row[index]) for row in rows) for index in range(4)]
        for group, label, old, new, mark in rows:
            yield f"{group:{w[0]}}  {label:{w[1]}}  {old:>{w[2]}}  {new:>{w[3]}}  {mark}".rstrip()
    yield from (_example(example, str) for example in comparison.examples)


def as_markdown(diff: "Diff", project: "Project") -> Iterator[str]:
    yield f"### What this changes in {_code(diff.against)}\n"
    if not diff.tables:
        yield _NOTHING
    for kind, names in _affected(diff, project):
        yield f"**{kind}:** {', '.join(map(_code, names[:100]))}\n"
    room = _LONGEST_MARKDOWN - 200 * len([*diff.datasources, *diff.workbooks, *diff.exports][:200])
    for index, (name, table) in enumerate(diff.tables.items()):
        section = "\n".join(_markdown_of(name, table))
        if (room := room - len(section) - 1) < 0:
            rest = count(len(diff.tables) - index, "more table")
            yield f"There is no room for {rest}. `tabflow diff` shows all."
            return
        yield section


def _markdown_of(name: str, table: "TableDiff") -> Iterator[str]:
    comparison = table.comparison
    yield f"#### {_code(name)}: {_outcome(table)}\n"
    if comparison.differs and (rows := list(_figure_rows(comparison, _code))):
        yield "| | | before | after | |\n|---|---|--:|--:|---|"
        yield from (f"| {' | '.join(row)} |" for row in rows)
        yield ""
    items = [
        *_column_lines(comparison, _code),
        *(_example(example, _code) for example in comparison.examples),
        *map(_inert, _remarks(table)),
    ]
    if items:
        yield "".join(f"- {item}\n" for item in items)
    for error in _errors(table):
        yield f"<pre>failed {html.escape(printable(error), quote=False)}</pre>\n"


def _code(text: str) -> str:
    """Markdown that shows the text as it is. GitHub makes no mention or link inside the element."""
    return f"<code>{_inert(text)}</code>"


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", printable(text))


def _outcome(table: "TableDiff") -> str:
    total = table.comparison.total
    if not table.days:
        return "fails" if table.errors else "no rows were compared"
    rows = f"{count(total.added, 'row')} added and {total.removed:,} removed"
    same = (
        "the same rows in its other columns" if any(table.comparison.columns) else "the same rows"
    )
    return f"{rows if total.differs else same}, in {days_phrase(table.days)}"


def _remarks(table: "TableDiff") -> Iterator[str]:
    if table.frozen:
        yield f"Frozen, so it would stay: {days_phrase(table.frozen)}."
    if table.waiting:
        why = next(iter(table.waiting.values()))
        yield f"Not compared: {days_phrase(list(table.waiting))}, since {why}."
    yield from (*table.notes, *table.comparison.notes)


def _errors(table: "TableDiff") -> Iterator[str]:
    alike: dict[str, list[PartitionKey]] = defaultdict(list)
    for day, message in table.errors:
        alike[message].append(day)
    for message, days in list(alike.items())[:_MOST_ERRORS]:
        yield f"on {describe_keys(days)}: {message}" if any(days) else f"since {message}"
    if rest := [day for days in list(alike.values())[_MOST_ERRORS:] for day in days]:
        yield f"on {describe_keys(rest)} too. --format json gives each cause."


def _affected(diff: "Diff", project: "Project") -> Iterator[tuple[str, list[str]]]:
    from tabflow_assets.project.impact import titles_of

    kinds = {"Datasources": diff.datasources, "Workbooks": diff.workbooks, "Exports": diff.exports}
    return ((f"{k} affected", titles_of(project, names)) for k, names in kinds.items() if names)


def _column_lines(comparison: "Comparison", quote: Callable[[str], str]) -> Iterator[str]:
    for kind, names in comparison.columns._asdict().items():
        if names:
            yield f"columns {kind}: {', '.join(map(quote, names))}"


def _figure_rows(
    comparison: "Comparison", quote: Callable[[str], str]
) -> Iterator[tuple[str, str, str, str, str]]:
    """The total, and then each day and each value of `--by` that has a changed row."""
    if not comparison.days:
        return
    days = [(str(day), own) for day, own in comparison.days.items() if own.differs]
    values = [(value, own) for value, own in comparison.by if own.differs]
    groups: list[tuple[str, Figures]] = [
        ("in all", comparison.total),
        *(days if len(comparison.days) > 1 and len(days) <= _MOST_DAYS else ()),
        *((quote(f"{comparison.by_column}={_value(v)}"), own) for v, own in values[:_MOST_VALUES]),
    ]
    for place, (title, own) in enumerate(groups):
        mark = f"{own.added:,} added, {own.removed:,} removed" if own.differs else ""
        yield title, "rows", f"{own.before:,}", f"{own.after:,}", mark
        for name, pair in own.sums.items():
            old, new = map(_number, pair)
            if old != new or not place:
                yield "", f"sum of {quote(name)}", old, new, "" if old == new else "changed"
    if len(values) > _MOST_VALUES:
        yield f"and {count(len(values) - _MOST_VALUES, 'more value')}", "", "", "", ""


def _example(example: "Example", quote: Callable[[str], str]) -> str:
    def listed(values: Mapping[str, object]) -> str:
        return quote(", ".join(f"{name}={_value(value)}" for name, value in values.items()))

    key, old, new = example
    if old is None or new is None:
        return f"{'added' if old is None else 'removed'} {listed(old or new or {})}"
    moves = [f"{n} from {_value(old[n])} to {_value(new[n])}" for n in new if old[n] != new[n]]
    what = quote(", ".join(moves)) if moves else "only in columns that are not shown"
    return f"changed {listed(key) if key else 'a row'}: {what}"


def _value(value: object) -> str:
    from tabflow_assets.assets.table.comparison import Digits

    text = "NULL" if value is None else value if isinstance(value, Digits) else json_text(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _number(value: "Number") -> str:
    if value is None:
        return "-"
    text = format(Decimal(str(value)), ",f")
    return text.rstrip("0").rstrip(".") if "." in text else text
