"""Spares a step the requests for what cannot have changed while it holds its table's lock."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

T = TypeVar("T")
_UNKNOWN = object()


@dataclass
class _Entry:
    value: Any = _UNKNOWN
    # Held while it is fetched, so that an answer from before a write cannot outlast that write.
    guard: threading.Lock = field(default_factory=threading.Lock)


class Memo:
    """Safe to share between threads. It remembers a key only inside `keeping`."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    @contextmanager
    def keeping(self, key: Hashable) -> Iterator[None]:
        self._entries[key] = _Entry()
        try:
            yield
        finally:
            self._entries.pop(key, None)

    def read(self, key: Hashable, fetch: Callable[[], T]) -> T:
        if (entry := self._entries.get(key)) is None:
            return fetch()
        with entry.guard:
            if entry.value is _UNKNOWN:
                entry.value = fetch()
            return cast(T, entry.value)

    def note(self, key: Hashable, value: object) -> None:
        if entry := self._entries.get(key):
            with entry.guard:
                entry.value = value

    @contextmanager
    def changing(self, key: Hashable) -> Iterator[None]:
        """Surrounds a write. One that fails may have got through all the same."""
        try:
            yield
        finally:
            self.note(key, _UNKNOWN)
