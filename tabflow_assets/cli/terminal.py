"""Keeps data from driving the terminal.

Values, file names and servers' answers end up in every kind of message, so no message is trusted:
once a command has begun, standard output and error spell out the control characters that they are
given. Only the colours of `style` get through.
"""

import io
import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TextIO

import typer

P = ParamSpec("P")

# A carriage return is harmless only where it ends a line.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
# Stands for the escape character in our own colours. Data cannot know it.
_OWN_ESCAPE = os.urandom(12).hex()
_OWN_COLOUR = re.compile(rf"{_OWN_ESCAPE}(\[\d+m)")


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
