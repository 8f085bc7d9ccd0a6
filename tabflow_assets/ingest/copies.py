"""Finds files whose content, once unpacked, is that of an earlier file of the same day."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from tabflow_assets.core.files import StoredFile
from tabflow_assets.ingest.formats.source import SourceFile
from tabflow_assets.ingest.formats.unpack import PEEK_BYTES, peek
from tabflow_assets.ingest.limits import BLOCK_BYTES


class Place(NamedTuple):
    file: StoredFile
    position: int
    """Among the sources in that file."""
    name: str
    is_whole_file: bool


class Copies:
    """Most files differ in their first bytes. Only those that do not are read a second time."""

    def __init__(
        self, open_sources: Callable[[StoredFile], AbstractContextManager[Iterator[SourceFile]]]
    ) -> None:
        self._open_sources = open_sources
        self._by_head: dict[bytes, Place] = {}
        self._by_content: dict[bytes, Place] = {}
        self._digests: dict[str, list[bytes]] = {}

    def original_of(self, source: SourceFile, place: Place) -> Place | None:
        """Asked of each source in turn, before any of it is read."""
        head = peek(source.stream, PEEK_BYTES)
        first = self._by_head.setdefault(hashlib.sha256(head).digest(), place)
        if first is not place and len(head) == PEEK_BYTES:
            self._by_content.setdefault(self._digest(first), first)
            first = self._by_content.setdefault(self._digest(place), place)
        return None if first is place else first

    def _digest(self, place: Place) -> bytes:
        if place.file.path not in self._digests:
            with self._open_sources(place.file) as found:
                self._digests[place.file.path] = [_digest(source) for source in found]
        return self._digests[place.file.path][place.position]


def _digest(source: SourceFile) -> bytes:
    if source.stream.seekable():
        source.stream.seek(0)
    digest = hashlib.sha256()
    while block := source.stream.read(BLOCK_BYTES):
        digest.update(block)
    return digest.digest()
