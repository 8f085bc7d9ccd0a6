"""Tells which files a process on this machine has open for writing, where /proc shows that."""

import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

_RESCAN_SECONDS = 0.5


class OpenFiles:
    """One scan serves until a file changes, or is asked about that was open."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._scanned_at = 0.0
        self._names: dict[int, list[str]] = {}

    def has(self, location: str, inode: int, changed_at: float) -> bool:
        with self._guard:
            is_old = abs(time.time() - self._scanned_at) > _RESCAN_SECONDS
            if is_old and (
                changed_at >= self._scanned_at - _RESCAN_SECONDS or inode in self._names
            ):
                self._scanned_at, self._names = time.time(), {}
                for number, descriptor in _writable_descriptors():
                    self._names.setdefault(number, []).append(descriptor)
            descriptors = self._names.get(inode, ())
        return any(_is_same_file(descriptor, location) for descriptor in descriptors)


def _is_same_file(descriptor: str, location: str) -> bool:
    try:
        return os.path.samefile(descriptor, location)  # noqa: PTH121
    except OSError:
        return False


def _writable_descriptors() -> Iterator[tuple[int, str]]:
    """The inode of each, and its path under /proc. Other users' processes may be hidden."""
    for process in _entries("/proc"):
        for link in _entries(f"{process.path}/fd") if process.name.isdigit() else ():
            with suppress(OSError):
                # The link's own permissions say how the file was opened.
                if link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                    yield link.stat().st_ino, link.path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            return list(scan)
    except OSError:
        return []
