"""Finds the records in JSON text, one at a time."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.text import Block, Text, row_too_long
from tabflow_assets.ingest.limits import MAX_ROW_BYTES
from tabflow_assets.ingest.rows import RowOrigin
from tabflow_assets.ingest.values.json_text import DECODER, TOO_DEEP, RepeatedKey

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SAMPLE_BYTES = 100_000
_LONGEST_TOKEN = 16
_FIX = "Deliver it again as one JSON object a line, or as one array of objects."

Show = Callable[[str], str]
"""How a key is written in a message."""


class Record(NamedTuple):
    origin: RowOrigin
    value: object
    """A Fault where the text is not JSON."""


def is_json_lines(text: Text) -> bool:
    """As opposed to an array, or objects that each spread over lines."""
    first, second, *_ = [*text.peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES].lstrip().splitlines(), b"", b""]
    if first.startswith(b"["):
        return False
    is_open = first.count(b"{") > first.count(b"}") and first.rstrip().endswith((b"{", b",", b"["))
    return not is_open or second.startswith(b"{") or not second


def line_records(block: Block, show: Show = quoted) -> Iterator[Record]:
    for line, data in enumerate(block.data.splitlines(), block.line):
        text = data.decode()
        try:
            values = list(_values(text))
        except (ValueError, RecursionError) as error:
            values = [_not_json(error, show)]
        for value in values:
            yield Record(RowOrigin(line, text), value)


def _values(text: str) -> Iterator[object]:
    """Joining files that lack a final line break leaves two objects on one line."""
    at = _skip_space(text, 0)
    while at < len(text):
        value, end = DECODER.raw_decode(text, at)
        yield value
        at = _skip_space(text, end)


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _not_json(error: ValueError | RecursionError, show: Show, line: int | None = None) -> Fault:
    if isinstance(error, RepeatedKey):
        return Fault(f"The key {show(error.key)} is given twice in one object.", line=line)
    if not isinstance(error, json.JSONDecodeError):
        return Fault(f"The record {TOO_DEEP}.", line=line)
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return Fault("The JSON stops in mid-record, so it may be cut off.", _FIX, line=line)
    detail = error.msg.removesuffix(" at")
    return Fault(f"This is not valid JSON: {detail} at character {error.colno}.", _FIX, line=line)


class Document:
    """An array, or a run of objects, read through a window so that it may be of any size."""

    def __init__(self, text: Text, show: Show = quoted) -> None:
        self._show = show
        self._text = text
        self._window = ""
        self._at = 0
        self._line = 1
        self._count = 0

    def records(self) -> Iterator[Record]:
        while char := self._next_char():
            if char == "[":
                yield from self._array()
            else:
                yield self._record()

    def _array(self) -> Iterator[Record]:
        self._at += 1
        char = self._next_char()
        while char != "]":
            yield self._record()
            char = self._next_char()
            if not char:
                raise Fault("The array never closes, so it may be cut off.", _FIX, line=self._line)
            if char not in ",]":
                raise Fault("This is not valid JSON: a comma is missing.", _FIX, line=self._line)
            if char == ",":
                self._at += 1
                self._next_char()
        self._at += 1

    def _record(self) -> Record:
        while True:
            try:
                value, end = DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos + _LONGEST_TOKEN >= len(self._window)
                if not (near_end or error.msg.startswith("Unterminated")) or not self._extend():
                    line = self._line + self._window.count("\n", self._at, error.pos)
                    raise _not_json(error, self._show, line) from None
            except (ValueError, RecursionError) as error:
                raise _not_json(error, self._show, self._line) from None
            else:
                self._count += 1
                record = Record(
                    RowOrigin(self._line, self._window[self._at : end], self._count), value
                )
                self._advance(end)
                return record

    def _next_char(self) -> str:
        while True:
            self._advance(_skip_space(self._window, self._at))
            if self._at < len(self._window) or not self._extend():
                return self._window[self._at : self._at + 1]

    def _advance(self, end: int) -> None:
        self._line += self._window.count("\n", self._at, end)
        self._at = end

    def _extend(self) -> bool:
        if len(self._window) - self._at > MAX_ROW_BYTES:
            raise row_too_long(self._line)
        block = self._text.take_any()
        if block is not None:
            self._window, self._at = self._window[self._at :] + block.data.decode(), 0
        return block is not None
