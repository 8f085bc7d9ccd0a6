"""The interface of a storage root. Paths start with the root's name, as users write them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.files import StoredFile


class FileChanged(TransientError):
    """The file was replaced, removed or still growing since it was listed."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} changed while it was being read, so it may still be being written. "
            "Run again once it is whole. To avoid this, write it under a name that starts "
            "with a dot and then rename it, or set load.wait_for."
        )


class Root(ABC):
    """Safe to share between threads. A failure to reach the root is an `TransientError`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def list(self, prefix: str, wanted: Callable[[str], bool]) -> list[StoredFile]:
        """The wanted files whose path starts with the prefix, at any depth, ordered by path."""

    def list_each(
        self, prefixes: Sequence[str], wanted: Callable[[str], bool]
    ) -> Sequence[StoredFile]:
        """As `list`, for sorted prefixes of which none starts with another."""
        return [file for prefix in prefixes for file in self.list(prefix, wanted)]

    @abstractmethod
    def open(self, file: StoredFile) -> AbstractContextManager[BinaryIO]:
        """A seekable stream of exactly the bytes that were listed, or else `FileChanged`."""

    @abstractmethod
    def put(self, source: Path, path: str) -> None:
        """Copies a local file in. It appears, or replaces another, whole and at once."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Removes a file, if it exists."""

    @abstractmethod
    def locate(self, path: str) -> str:
        """The path's real place: a URL, or an absolute path on this machine."""

    def absence(self) -> str | None:
        """Says so if the root itself is not there, and that is no error."""
        return None

    def is_being_written(self, file: StoredFile, now: datetime) -> bool:
        """Whether more of a listed file may be on its way. An object in a bucket appears whole."""
        return False

    def may_be_new(self, file: StoredFile, now: datetime) -> bool:
        """Whether it may have come while it was listed. A copied file can keep an old time."""
        return True

    def relative(self, path: str) -> str:
        return path.removeprefix(self.name).removeprefix("/")


class Storage:
    def __init__(self, locations: Mapping[str, str], connect: Callable[[str, str], Root]) -> None:
        """`connect` makes a root from its name and its location."""
        self._locations = locations
        self._connect = connect
        self._roots: dict[str, Root] = {}
        self._guard = threading.Lock()

    def root_of(self, path: str) -> Root:
        name = path.partition("/")[0]
        with self._guard:
            if name not in self._roots:
                self._roots[name] = self._connect(name, self._locations[name])
            return self._roots[name]

    def open(self, file: StoredFile) -> AbstractContextManager[BinaryIO]:
        return self.root_of(file.path).open(file)
