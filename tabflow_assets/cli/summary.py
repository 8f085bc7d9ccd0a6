"""A run's report, for people."""

from collections.abc import Iterator, Sequence

import typer

from tabflow_assets.cli.output import complain, warn
from tabflow_assets.cli.terminal import style
from tabflow_assets.model.days import DayKey, describe_days
from tabflow_assets.model.refresh import RefreshOutcome
from tabflow_assets.model.wording import count
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.operations.report import RunReport, worded

_VERBS = {"extract": ("fetch", "fetched"), "export": ("export", "exported")}


def print_summary(report: RunReport) -> None:
    rows = [(outcome.name, list(_table_lines(outcome))) for outcome in report.outcomes]
    rows += [(outcome.name, [_refresh_line(outcome)]) for outcome in report.datasources.values()]
    print_aligned(rows)


def print_aligned(rows: Sequence[tuple[str, Sequence[str]]]) -> None:
    width = max((len(name) for name, _ in rows), default=0)
    for name, lines in rows:
        for index, line in enumerate(lines):
            typer.echo(f"{'' if index else name:{width}}  {line}")


def print_messages(report: RunReport) -> None:
    for text in worded(report.warnings):
        warn(text)
    for text in worded(report.errors):
        complain(text)


def verbs(outcome: Outcome) -> tuple[str, str]:
    """What is done to it, in the present and in the past."""
    return _VERBS.get(outcome.name.partition(".")[0], ("build", "built"))


def days_phrase(days: Sequence[DayKey]) -> str:
    if None in days or len(days) == 1:
        return describe_days(days)
    return f"{count(len(days), 'day')} ({describe_days(days)})"


def _table_lines(outcome: Outcome) -> Iterator[str]:
    if outcome.written:
        rows = sum(outcome.written.values())
        # Files that were copied as they are have no row count.
        counted = (
            f", {count(rows, 'row')}" if rows or not outcome.name.startswith("extract.") else ""
        )
        yield f"{_word(verbs(outcome)[1], 'green')} {days_phrase(list(outcome.written))}{counted}"
    if outcome.failed or outcome.error:
        days = days_phrase(list(outcome.failed)) if outcome.failed else "before it could be planned"
        yield f"{_word('failed', 'red')} {days}"
    for word, held in (("waiting", outcome.waiting), ("frozen", outcome.frozen)):
        if held:
            yield f"{_word(word, 'yellow')} {days_phrase(list(held))}: {next(iter(held.values()))}"
    if not (
        outcome.written or outcome.failed or outcome.error or outcome.waiting or outcome.frozen
    ):
        yield "up to date"


def _refresh_line(outcome: RefreshOutcome) -> str:
    note = " (simulated)" if outcome.simulated else ""
    if outcome.status == "skipped":
        return f"skipped{note}: {outcome.message}"
    colour = "green" if outcome.status == "refreshed" else "red"
    return f"{_word(outcome.status, colour)}{note}, {count(outcome.attempts, 'attempt')}"


def _word(word: str, colour: str) -> str:
    return style(word, colour)
