"""A text file as blocks of whole lines, in UTF-8."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import webencodings

from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault


class Block(NamedTuple):
    data: bytes
    line: int
    """The number of its first line."""


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    # Unlike `bytes.count`, this lets other threads run.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + lone_returns


def row_too_long(line: int) -> Fault:
    return Fault(
        f"The row is longer than {limits.MAX_ROW_BYTES // limits.MB} MB, which is the limit.",
        "Check that its lines end and its quotes close, and deliver the file again.",
        line=line,
    )


def _utf8_chunks(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """A byte-order mark decides, and otherwise the encoding."""
    # Python's decoders for these two insist on the mark.
    codec = codecs.lookup(f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding)
    chunks = iter(partial(stream.read, limits.BLOCK_BYTES), b"")
    texts, _ = webencodings.iter_decode(chunks, webencodings.Encoding(encoding, codec), "strict")
    yield from map(str.encode, texts)


class Text:
    def __init__(self, stream: IO[bytes], encoding: str | None) -> None:
        self._encoding = encoding
        self._chunks = _utf8_chunks(stream, encoding or "utf-8")
        self._pending = b""
        self.line = 1
        """The number of the next line to be taken."""

    def peek(self, size: int) -> bytes:
        """At least this much of what comes next, if there is that much."""
        while len(self._pending) < size and self._read_more():
            pass
        return self._pending

    def take(self) -> Block | None:
        """About a block of whole lines; None at the end. A footer is whole in the last block."""
        size = limits.BLOCK_BYTES
        while len(data := self.peek(size)) >= size:
            limit = len(data) - limits.BLOCK_BYTES // 16
            # A final CR may be the first half of a CRLF.
            if end := data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, limit - 1) + 1:
                return self._cut(end)
            if len(data) > limits.MAX_ROW_BYTES:
                raise row_too_long(self.line)
            size = len(data) + 1
        return self._cut(len(data))

    def take_any(self) -> Block | None:
        """About a block of whole characters, for a format whose rows are not lines."""
        size = len(self.peek(limits.BLOCK_BYTES))
        return self._cut(size - 1 if size > 1 and self._pending.endswith(b"\r") else size)

    def blocks(self, comment: str | None) -> Iterator[Block]:
        """Those that are not blank, with the lines that start with `comment` emptied."""
        commented = rb"(?<![^\r\n])%s[^\r\n]*" % re.escape((comment or "").encode())
        for data, line in iter(self.take, None):
            if (data := re.sub(commented, b"", data) if comment else data) and not data.isspace():
                yield Block(data, line)

    def skip_to(self, line: int) -> None:
        while self.line < line and (block := self.take()):
            *_, rest = re.split(rb"\r\n?|\n", block.data, maxsplit=line - block.line)
            self.give_back(rest if self.line >= line else b"")

    def give_back(self, data: bytes) -> None:
        """Returns the end of the last block taken."""
        self._pending = data + self._pending
        self.line -= count_lines(data)

    def _cut(self, end: int) -> Block | None:
        block = Block(self._pending[:end], self.line)
        self._pending = self._pending[end:]
        self.line += count_lines(block.data)
        return block if block.data else None

    def _read_more(self) -> bool:
        try:
            chunk = next(self._chunks, b"")
        except UnicodeDecodeError as error:
            cause = f"These bytes are not valid {self._encoding or error.encoding}."
            raise self._not_text(cause, error.object[: error.start]) from None
        # Text in UTF-16 or ISO-2022-JP is also valid UTF-8, but for these control characters.
        for sign, name in ((b"\0", "a NUL byte"), (b"\x1b$B", "an ISO-2022-JP escape")):
            if sign[:1] in chunk and sign in chunk:
                raise self._not_text(f"It holds {name}.", chunk.partition(sign)[0])
        self._pending += chunk
        return bool(chunk)

    def _not_text(self, cause: str, before: bytes) -> Fault:
        return Fault(
            f"{cause} The file is in another encoding, is not text, or is damaged.",
            f"{'Change' if self._encoding else 'Set'} load.encoding to the file's encoding, such "
            "as cp1252 (Western), cp1250 (Central European), cp932 (Japanese), gbk (Chinese) or "
            "utf-16, or deliver it again as UTF-8.",
            line=self.line + count_lines(self._pending + before),
        )
