"""Chooses the delivery that counts under `keep: latest`: one file, or one folder of them.

Time stamps change when files are copied or sent again, so they only order deliveries that are
new at the same look. What is new is told by content.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from tabflow_assets.model.delivery import key_of
from tabflow_assets.model.files import Arrival, StoredFile
from tabflow_assets.model.records import LoadedFile

# What is still there is always remembered, and so are this many keys of what has gone.
_GONE_KEYS_KEPT = 400

_Files = Sequence[StoredFile] | Sequence[LoadedFile]


@dataclass(frozen=True, slots=True)
class Latest:
    files: tuple[StoredFile, ...]
    superseded: tuple[str, ...]
    """What to remember once these files are loaded."""
    is_new: bool = False
    """Whether they replace what was loaded. If not, any that differ are an earlier delivery."""
    passed_over: str | None = None
    """A file that looks like a later delivery, but would bring back superseded content."""


def choose_latest(
    arrival: Arrival, loaded: Sequence[LoadedFile], superseded: Sequence[str] | None
) -> Latest:
    """`superseded` is None where it was not noted."""
    history = _History(arrival, loaded, superseded)
    offered = arrival.deliveries
    new = [files for files in offered if history.is_new(files)]
    standing = new or [files for files in offered if history.is_loaded(files)]
    # Of several copies, the one that was loaded keeps its place.
    paths = {file.path for file in loaded}
    in_place = [files for files in standing if not new and files[0].path in paths]
    chosen = (in_place or standing or offered or [()])[-1]
    late = (files for files in reversed(offered) if not new and history.seems_later(files))
    passed_over = next((files[0].path for files in late if files not in standing), None)
    return Latest(chosen, history.leaving_behind(chosen), bool(new), passed_over)


class _History:
    def __init__(
        self, arrival: Arrival, loaded: Sequence[LoadedFile], superseded: Sequence[str] | None
    ) -> None:
        self._offered = arrival.deliveries
        self._by_folder = arrival.by_folder
        self._loaded = loaded
        self._digests = {file.digest for file in loaded}
        self._folders = {_folder(file.path) for file in loaded}
        if superseded is None:
            superseded = [key for files in self._earlier() for key in self._keys(files)]
        self._in_order = superseded
        self._superseded = set(superseded)

    def is_new(self, files: Sequence[StoredFile]) -> bool:
        digests, folder = {file.digest for file in files}, _folder(files[0].path)
        if self.is_loaded(files) and digests <= self._digests:
            return False
        old = any(map(self._is_superseded, files))
        if not self._by_folder:
            return not old
        if folder in self._folders and digests > self._digests:
            return True  # It was loaded while its files were still coming.
        # A straggler does not bring an earlier folder back.
        was_left = key_of(folder) in self._superseded and folder < min(self._folders, default="")
        return not (old and was_left) and _content_key(files) not in self._superseded

    def is_loaded(self, files: Sequence[StoredFile]) -> bool:
        """Whether these are the loaded delivery, a copy of it, or what is left of its folder."""
        digests = {file.digest for file in files}
        if self._by_folder:
            return digests == self._digests or _folder(files[0].path) in self._folders
        return digests <= self._digests

    def seems_later(self, files: Sequence[StoredFile]) -> bool:
        """By both its name and its time."""
        return bool(self._loaded) and (
            files[-1].path >= min(file.path for file in self._loaded)
            and max(file.modified for file in files) > max(map(_time, self._loaded))
            and not any(map(self._is_repacked, files))
        )

    def leaving_behind(self, chosen: Sequence[StoredFile]) -> tuple[str, ...]:
        own = set(self._keys(chosen))
        there = dict.fromkeys(key for files in self._offered for key in self._keys(files))
        was_replaced = self._digests != {file.digest for file in chosen}
        before = [*self._in_order, *(self._keys(self._loaded) if was_replaced else ())]
        gone = [key for key in dict.fromkeys(before) if key not in there]
        known = {*there, *gone[-_GONE_KEYS_KEPT:]} - own
        return tuple(key for key in dict.fromkeys([*before, *there]) if key in known)

    def _is_superseded(self, file: StoredFile) -> bool:
        return key_of(file.digest) in self._superseded or self._is_repacked(file)

    def _is_repacked(self, file: StoredFile) -> bool:
        return file.path.endswith(".gz") and _packed_key(file) in self._superseded

    def _keys(self, files: _Files) -> Iterator[str]:
        for file in files:
            yield key_of(file.digest)
            if not file.path.endswith(".gz"):
                yield _packed_key(file)
        if self._by_folder and files:
            yield _content_key(files)
            yield key_of(_folder(files[0].path))

    def _earlier(self) -> Iterator[Sequence[StoredFile]]:
        """What the loaded delivery must have superseded, for a record that does not say."""
        if not self._loaded:
            return
        last = max((_time(file), file.path) for file in self._loaded)
        times = {(file.path, file.digest): _time(file) for file in self._loaded}
        was_copied = any(
            times.get((file.path, file.digest), file.modified) != file.modified
            for files in self._offered
            for file in files
        )
        for files in self._offered:
            newest = max((file.modified, file.path) for file in files)
            if not self.is_loaded(files) and (newest[1] < last[1] if was_copied else newest < last):
                yield files


def _content_key(files: Iterable[StoredFile | LoadedFile]) -> str:
    return key_of("all of", *sorted({file.digest for file in files}))


def _packed_key(file: StoredFile | LoadedFile) -> str:
    """The same after `gzip` has packed the file, since that keeps its name and its time."""
    return key_of(file.path.removesuffix(".gz"), str(int(_time(file).timestamp())))


def _time(file: StoredFile | LoadedFile) -> datetime:
    return file.modified if isinstance(file, StoredFile) else datetime.fromisoformat(file.modified)


def _folder(path: str) -> str:
    return path.rpartition("/")[0]
