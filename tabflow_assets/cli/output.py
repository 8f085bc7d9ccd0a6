"""What commands print: text that stays text, JSON, questions, and a run's report.

Values, file names and servers' answers end up in every kind of message, so no message is trusted:
once a command has begun, standard output and error spell out the control characters that they are
given. Only the colours of `style` get through.
"""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TextIO

import typer

from tabflow_assets.core.errors import UsageError, count
from tabflow_assets.core.partitions import WHOLE, PartitionKey, describe_keys
from tabflow_assets.engine.results import AssetResult, RunReport, worded

P = ParamSpec("P")

# A carriage return is harmless only where it ends a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
# Stands for the escape character in our own colours. Data cannot know it.
_OWN_ESCAPE = os.urandom(12).hex()
_OWN_COLOUR = re.compile(rf"{_OWN_ESCAPE}(\[\d+m)")
_LEFT_RAW_BY_JSON = re.compile(r"[\x7f-\x9f]")
_COLOURS = {"skipped": None, "failed": "red"}


def printable(text: str) -> str:
    r"""The text with control characters spelled out, as in `\x1b`. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def style(text: str, colour: str | None = None, *, bold: bool | None = None) -> str:
    """The text in a colour or in bold, where it is printed to a terminal."""
    if not isinstance(sys.stdout, _Guarded):
        return text
    return typer.style(printable(text), colour, bold=bold).replace("\x1b", _OWN_ESCAPE)


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """The command with both streams guarded, also for the error that it may end with."""

    @wraps(command)
    def run(*arguments: P.args, **keywords: P.kwargs) -> None:
        guard_streams()
        command(*arguments, **keywords)

    return run


def guard_streams() -> None:
    sys.stdout, sys.stderr = _Guarded(unguarded(sys.stdout)), _Guarded(unguarded(sys.stderr))


def unguarded(stream: TextIO) -> TextIO:
    """The stream itself, for a writer that takes care of what it writes."""
    return stream.stream if isinstance(stream, _Guarded) else stream


class _Guarded(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self._colour = "\x1b\\1" if stream.isatty() else ""

    def write(self, text: str) -> int:
        self.stream.write(_OWN_COLOUR.sub(self._colour, printable(text)))
        return len(text)

    def flush(self) -> None:
        self.stream.flush()

    def close(self) -> None:
        """Leaves the stream open, since it is not ours."""

    def isatty(self) -> bool:
        return self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self.stream.encoding


def json_text(value: object, *, indent: int | None = None, ensure_ascii: bool = False) -> str:
    """The value as JSON, exactly, and with no control character left raw."""
    text = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    return _LEFT_RAW_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    # Escaped unless the output is UTF-8, so that it is valid JSON on any console.
    plain = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    typer.echo(json_text(value, indent=2, ensure_ascii=not plain))


def warn(message: str) -> None:
    typer.echo(f"{style('warning', 'yellow')}: {message}", err=True)


def complain(message: str) -> None:
    indented = message.replace("\n", "\n  ")
    typer.echo(f"{style('error', 'red', bold=True)}: {indented}", err=True)


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"{question} Nothing was changed. Add --yes to go ahead.")
    with suppress(typer.Abort):
        if typer.confirm(printable(question), err=True):
            return
    raise UsageError("Nothing was changed.")


def print_summary(report: RunReport) -> None:
    print_aligned([(name, list(_lines(result))) for name, result in report.results.items()])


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


def days_phrase(days: Sequence[PartitionKey]) -> str:
    if WHOLE in days or len(days) == 1:
        return describe_keys(days)
    return f"{count(len(days), days[0].every if days else 'day')} ({describe_keys(days)})"


def _lines(result: AssetResult) -> Iterator[str]:
    if summary := result.summary:
        yield style(summary.word, _COLOURS.get(summary.word, "green")) + summary.text
        return
    if result.done:
        counts = [done.rows for done in result.done.values() if done.rows is not None]
        rows = f", {count(sum(counts), 'row')}" if counts else ""
        yield f"{style(result.verbs[1], 'green')} {days_phrase(list(result.done))}{rows}"
    if result.failed or result.error:
        days = days_phrase(list(result.failed)) if result.failed else "before it could be planned"
        yield f"{style('failed', 'red')} {days}"
    for word, held in (("waiting", result.waiting), ("frozen", result.frozen)):
        if held:
            yield f"{style(word, 'yellow')} {days_phrase(list(held))}: {next(iter(held.values()))}"
    if not (result.done or result.failed or result.error or result.waiting or result.frozen):
        yield "up to date"
