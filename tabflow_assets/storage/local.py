"""A folder on this machine as a storage root."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.stored import DRAFT_PREFIX, remove_if_abandoned, write_atomically
from tabflow_assets.state.cache import LAST_CHARACTER, Cache
from tabflow_assets.storage.root import FileChanged, Root

_RESCAN_SECONDS = 0.5
_DEEPEST_FOLDER = 32
# A writer that cannot be seen, or that closes the file between writes, is given this long.
_QUIET_TIME = timedelta(seconds=2)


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


def _generation(stat: os.stat_result) -> str:
    # The change time catches a rewrite that keeps the size and restores the modified time.
    return f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"


class LocalRoot(Root):
    def __init__(self, name: str, folder: Path, digests: Cache | None = None) -> None:
        super().__init__(name)
        self._folder = str(folder)
        self._digests = digests
        self._undecodable: dict[str, str] = {}
        self._open_files = OpenFiles()

    def locate(self, path: str) -> str:
        return f"{self._folder}/{self.relative(self._undecodable.get(path, path))}"

    def absence(self) -> str | None:
        try:
            Path(self._folder).stat()
        except FileNotFoundError:
            return f"{self._folder}, the storage root {self.name}, does not exist"
        except OSError:
            pass  # Listing it gives the cause.
        return None

    def list(self, prefix: str, wanted: Callable[[str], bool]) -> list[StoredFile]:
        known = self._digests.entries(prefix, prefix + LAST_CHARACTER) if self._digests else {}
        learned: dict[str, tuple[str, str]] = {}
        files = []
        for path, entry in self._walk(prefix.rpartition("/")[0] or self.name, prefix):
            if not wanted(path) or (stat := _stat(path, entry)) is None:
                continue
            generation = _generation(stat)
            cached_generation, digest = known.get(path, ("", ""))
            try:
                if cached_generation != generation:
                    digest = _digest(entry.path)
                    learned[path] = generation, digest
            except FileNotFoundError:
                continue
            except OSError as error:
                # Listed all the same, so that opening it fails its own day and no other.
                digest = f"unreadable:{error.errno}:{path}"
            modified = datetime.fromtimestamp(stat.st_mtime, UTC)
            files.append(StoredFile(path, stat.st_size, digest, modified, generation))
        if self._digests:
            self._digests.put(learned)
        return sorted(files, key=lambda file: file.path)

    def _walk(self, folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        try:
            with os.scandir(self.locate(folder)) as scan:
                entries = list(scan)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise TransientError(f"{folder} cannot be listed: {error.strerror}.") from None
        for entry in entries:
            path = f"{folder}/{entry.name}"
            if entry.name.startswith(DRAFT_PREFIX):
                remove_if_abandoned(Path(entry.path))
            # No wildcard matches a project's .git, .venv or .tabflow, which are large.
            if not path.startswith(prefix) or (path.startswith("./.") and prefix == "./"):
                continue
            if entry.is_file():
                yield self._printable(path), entry
            elif entry.is_dir() and path.count("/") < _DEEPEST_FOLDER:
                yield from self._walk(path, prefix)

    def _printable(self, path: str) -> str:
        """A name that is not UTF-8, as from a Japanese zip file, could be stored nowhere."""
        escaped = path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
        if escaped != path:
            self._undecodable[escaped] = path
        return escaped

    def is_being_written(self, file: StoredFile, now: datetime) -> bool:
        if abs(now - file.modified) < _QUIET_TIME:
            return True
        inode, changed_at = file.generation.partition("-")[0], file.generation.rpartition("-")[2]
        return self._open_files.has(self.locate(file.path), int(inode), int(changed_at) / 1e9)

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[BinaryIO]:
        try:
            stream = Path(self.locate(file.path)).open("rb")  # noqa: SIM115
        except FileNotFoundError:
            raise FileChanged(file.path) from None
        except OSError as error:
            raise TransientError(f"{file.path} cannot be read: {error.strerror}.") from None
        with stream:
            self._require_unchanged(file)
            try:
                yield stream
            except Exception:
                # A half-written file is the real cause of whatever its reader met.
                self._require_unchanged(file)
                raise
            self._require_unchanged(file)

    def _require_unchanged(self, file: StoredFile) -> None:
        try:
            generation = _generation(Path(self.locate(file.path)).stat())
        except OSError:
            generation = None
        if generation != file.generation:
            raise FileChanged(file.path) from None

    def put(self, source: Path, path: str) -> None:
        target = Path(self.locate(path))
        try:
            for draft in target.parent.glob(".*.tmp"):
                remove_if_abandoned(draft)
            write_atomically(target, source)
        except OSError as error:
            raise TransientError(f"{path} cannot be written: {error.strerror}.") from None

    def delete(self, path: str) -> None:
        try:
            Path(self.locate(path)).unlink(missing_ok=True)
        except OSError as error:
            raise TransientError(f"{path} cannot be removed: {error.strerror}.") from None


def _stat(path: str, entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        # With a made-up time, `keep: latest` could prefer an older delivery.
        raise TransientError(f"{path} cannot be listed: {error.strerror}.") from None


def _digest(location: str) -> str:
    with Path(location).open("rb") as stream:
        return "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()[:32]
