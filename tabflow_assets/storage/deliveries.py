"""The rules for deliveries: how a lake table's files compare with those that it was loaded from.

Time stamps change when files are copied or sent again, so they only order deliveries that are
new at the same look. What is new is told by content.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.manifest import Handoff
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import BuildRecord, LoadedFile, Records, digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import InputStatus
from tabflow_assets.core.table import Table
from tabflow_assets.storage.handoff import compare_handoff

# What is still there is always remembered, and so are this many keys of what has gone.
GONE_KEYS_KEPT = 400

_Files = Sequence[StoredFile] | Sequence[LoadedFile]


def key_of(*parts: str) -> str:
    """A short stand-in for a digest or a path, since a record may hold thousands."""
    return digest_of(parts)[:12]


class Piece(NamedTuple):
    """One day's rows in a file that holds many days."""

    day: PartitionKey
    content: str
    """Their digest. Empty where the file spans the day and has no rows for it."""
    file: str
    """The file's key."""


@dataclass(frozen=True, slots=True)
class DeliveryNotes:
    """Each field is None, or empty, in a record that was stored before it was noted."""

    columns: tuple[str, ...] | None = None
    """The declared columns that its files had, in lower case."""
    duplicates: str | None = None
    """`load.duplicates` at the time, if the day had several files for it to apply to."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The key of each file that is another one packed differently, and that other's key."""
    superseded: tuple[str, ...] | None = None
    """The keys of the deliveries that `keep: latest` has left behind, oldest first."""
    moved_in: tuple[str, ...] = ()
    """The keys of its files that were accepted as having moved here from another day."""
    pieces: tuple[Piece, ...] = ()
    """What it was loaded from, where files hold many days."""
    order: tuple[str, ...] = ()
    """With `keep: latest`, the keys of each such export that has spanned it, oldest first."""

    @classmethod
    def of(cls, record: BuildRecord | None) -> Self:
        stored = record.delivery if record else {}
        columns, superseded = stored.get("columns"), stored.get("superseded")
        return cls(
            None if columns is None else tuple(columns),
            stored.get("duplicates"),
            stored.get("copies", {}),
            None if superseded is None else tuple(superseded),
            tuple(stored.get("moved_in", ())),
            tuple(Piece(PartitionKey.parse(day), *rest) for day, *rest in stored.get("pieces", ())),
            tuple(stored.get("order", ())),
        )

    def to_json(self) -> dict[str, Any]:
        stored = {
            "columns": None if self.columns is None else list(self.columns),
            "duplicates": self.duplicates,
            "copies": dict(self.copies) or None,
            "superseded": None if self.superseded is None else list(self.superseded),
            "moved_in": list(self.moved_in) or None,
            "pieces": [[day.label, *rest] for day, *rest in self.pieces] or None,
            "order": list(self.order) or None,
        }
        return {key: value for key, value in stored.items() if value is not None}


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
        known = {*there, *gone[-GONE_KEYS_KEPT:]} - own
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


class _File(Protocol):
    @property
    def digest(self) -> str: ...
    @property
    def md5(self) -> str | None: ...


class _Contents:
    """Files by their bytes. MD5 tells equal checksums apart where both sides have it."""

    def __init__(self, files: Iterable[_File] = ()) -> None:
        self._md5s: dict[str, list[str | None]] = defaultdict(list)
        for file in files:
            self.add(file)

    def add(self, file: _File) -> None:
        self._md5s[file.digest].append(file.md5)

    def __contains__(self, file: _File) -> bool:
        return self._position(file) is not None

    def take(self, file: _File) -> bool:
        """Removes one file with these bytes, and returns whether there was one."""
        if (position := self._position(file)) is not None:
            del self._md5s[file.digest][position]
        return position is not None

    def _position(self, file: _File) -> int | None:
        known = enumerate(self._md5s.get(file.digest, ()))
        return next((at for at, md5 in known if not (md5 and file.md5) or md5 == file.md5), None)


def distinct_files(files: Sequence[StoredFile]) -> tuple[list[StoredFile], list[StoredFile]]:
    """The first file of each content, and those that only repeat the bytes of one of them."""
    seen, first, repeats = _Contents(), list[StoredFile](), list[StoredFile]()
    for file in files:
        (repeats if file in seen else first).append(file)
        seen.add(file)
    return first, repeats


def files_to_read(table: Table, files: Sequence[StoredFile]) -> list[StoredFile]:
    load = table.settings.load
    return list(files) if load and load.counts_copies else distinct_files(files)[0]


@dataclass(slots=True)
class _Differences:
    """How the files that count for a day differ from those in its record."""

    files: tuple[StoredFile, ...]
    latest: Latest | None = None
    new: list[StoredFile] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Paths that hold other bytes now."""
    left_out: list[str] = field(default_factory=list)
    """Still there, but `from` or `keep` has stopped counting them."""
    gone: list[LoadedFile] = field(default_factory=list)
    """Neither their path nor their content is there."""
    renamed: bool = False
    starts_over: bool = False
    """Whether the files are a delivery that is meant to replace all that was loaded."""

    @property
    def change(self) -> str | None:
        if self.replaced:
            return f"{listed(self.replaced)} changed"
        return f"{listed([file.path for file in self.new])} came" if self.new else None

    @property
    def lost(self) -> list[LoadedFile]:
        """The files whose rows the day keeps, although they are gone."""
        return [] if self.starts_over else self.gone


class _Move(NamedTuple):
    origin: PartitionKey
    loaded: LoadedFile
    target: PartitionKey
    file: StoredFile


class FileComparison:
    """How the days of one lake table stand against their records.

    `records` holds all of the table's days. A move is seen only where `arrivals` has both of its
    days; `possible_origins` names the days to add for that.
    """

    def __init__(
        self,
        table: Table,
        arrivals: Mapping[PartitionKey, Arrival],
        records: Records,
        request: Request,
        now: datetime,
    ) -> None:
        self._table = table
        self._arrivals = arrivals
        self._records = records
        self._request = request
        self._now = now
        self._known: dict[PartitionKey, _Differences] = {}

    def compare(self, day: PartitionKey) -> InputStatus:
        table, arrival, record = self._table, self._arrivals.get(day), self._records.get(day)
        load = table.settings.load
        if load is None:
            return InputStatus(
                False, missing=f"{table.file('.yaml')} has no `load` to serve it here"
            )
        if arrival is None:
            return InputStatus(False, missing="its files were not looked at")
        complete = table.is_over(day, self._now) and not arrival.unfinished
        if isinstance(arrival, Handoff):
            return compare_handoff(arrival, record, complete)
        found, notes = self._differences(day), DeliveryNotes.of(record)
        sources = InputStatus(complete, found.files, change=found.change if record else None)
        self._note_missing(sources, day, arrival, record)
        if record is not None:
            sources.renamed = found.renamed
            sources.redefined = not sources.change and (
                bool(found.left_out) or _counts_otherwise(load, record, notes, found.files)
            )
            self._note_loss(sources, arrival, record, found)
            self._note_empty_uploads(sources, record, found)
        moved_in = self._accept_moves(sources, day, found)
        if found.latest or moved_in or notes.moved_in:
            self._remember(sources, record, found, moved_in)
        elif record is not None:
            sources.delivery = record.delivery
        if self._request.is_automatic and arrival.being_written and (sources.change or not record):
            sources.missing, sources.fault = f"{arrival.being_written} is still being written", None
            sources.being_written = True
        return sources

    @property
    def _load(self) -> Load:
        assert self._table.settings.load is not None
        return self._table.settings.load

    def _differences(self, day: PartitionKey) -> _Differences:
        if day not in self._known:
            may_go_back = self._request.accept_loss and self._is_named(day)
            arrival, record = self._arrivals[day], self._records.get(day)
            self._known[day] = _differences(self._load, arrival, record, may_go_back)
        return self._known[day]

    def _note_missing(
        self, sources: InputStatus, day: PartitionKey, arrival: Arrival, record: BuildRecord | None
    ) -> None:
        load = self._load
        if record and not (record.adopted or record.rows or record.files or sources.files):
            return  # It was built as an empty day, and can be again.
        if load.wait_for and not arrival.has_marker:
            sources.missing = f"no {load.wait_for} marker beside {arrival.where} yet"
        elif not sources.files and not (load.if_missing == "empty" and sources.complete and day):
            sources.missing = arrival.missing_reason or f"no file matches {arrival.where} yet"
        elif not sources.files and record is None and arrival.missing_reason:
            sources.warning = f"It counts as empty, but note that {arrival.missing_reason}."

    def _note_loss(
        self, sources: InputStatus, arrival: Arrival, record: BuildRecord, found: _Differences
    ) -> None:
        request, day, change = self._request, record.day, sources.change
        goes_back = bool(change and found.latest and not found.latest.is_new)
        if not found.lost:
            if record.rows and not found.files and not found.left_out:
                self._keep_rows_without_files(sources, arrival, day)
            elif goes_back and found.replaced and not request.accept_loss:
                sources.fault = (
                    f"{listed(found.replaced)} holds content again that was superseded, and keep: "
                    "latest does not return to that unasked. Put the later content back, or run "
                    "with --accept-loss to load what is there."
                )
            return
        gone = listed([file.path for file in found.lost])
        moved = [move for move in self._moves if move.origin == day]
        has_left = {move.loaded for move in moved} == set(found.lost) and bool(moved)
        is_asked_for = (
            (change and not goes_back) or has_left or (day is WHOLE and found.files and not change)
        )
        # A root that is not there says nothing about its files.
        can_be_seen = bool(found.files) or not arrival.missing_reason
        if can_be_seen and self._were_taken_in(found.lost):
            self._accept(sources, f"{gone} moved to another day")
        elif can_be_seen and request.accept_loss and (is_asked_for or self._is_named(day)):
            self._accept(sources, f"the loss of {gone} was accepted")
        elif change and not goes_back:
            sources.fault = (
                f"{change}, but {gone}, which the {'day' if day else 'table'} was loaded from, "
                "can no longer be found, so loading it again would lose rows. Put back what is "
                "gone, or run with --accept-loss to load what is there."
            )
        else:
            sources.change, sources.vanished = None, f"{gone} can no longer be found"
            if moved:
                sources.vanished = f"{moved[0].loaded.path} has moved to {moved[0].file.path}"
            if goes_back:
                sources.warning = (
                    f"{sources.vanished}, and keep: latest does not return to an older delivery, "
                    f"so the rows stay. To load {found.files[0].path}, run {self._command(day)}."
                )
            elif day is WHOLE and found.files:
                sources.warning = (
                    f"{sources.vanished}, so the table keeps its rows. To load only the files "
                    f"that are left, run {self._command(day)}."
                )

    def _keep_rows_without_files(
        self, sources: InputStatus, arrival: Arrival, day: PartitionKey
    ) -> None:
        """For rows that another tool built."""
        if self._request.accept_loss and self._is_named(day) and not arrival.missing_reason:
            self._accept(sources, "the loss of its rows was accepted")
        else:
            sources.vanished = "it has no files to be loaded from"

    def _accept(self, sources: InputStatus, change: str) -> None:
        sources.change = change
        if not sources.files:
            sources.missing = None

    def _is_named(self, day: PartitionKey) -> bool:
        return is_named(self._request, self._table.name, day)

    def _command(self, day: PartitionKey) -> str:
        days = f" --from {day} --to {day}" if day else ""
        return f"`tabflow run {self._table.name}{days} --accept-loss`"

    def _note_empty_uploads(
        self, sources: InputStatus, record: BuildRecord, found: _Differences
    ) -> None:
        """An upload that fails often leaves a file of no bytes."""
        if not record.rows or self._request.accept_loss or sources.vanished:
            return
        empty = [file.path for file in found.files if not file.size]
        if empty and len(empty) == len(found.files):
            # An extraction refuses an empty answer itself, so one that has landed is meant.
            empty = [] if self._table.settings.extract else empty
        elif empty:
            had_rows = {*found.replaced, *self._namesakes(record, found)}
            empty = [path for path in empty if path in had_rows]
        if empty and not sources.change:
            sources.vanished = f"{listed(empty)} has no bytes"
        elif empty and not sources.fault:
            sources.fault = (
                f"{listed(empty)} has no bytes, as after a failed upload, so loading it would "
                "lose rows. Deliver it again. If there really are no rows, deliver a file with "
                "only a header, or run with --accept-loss."
            )

    def _namesakes(self, record: BuildRecord, found: _Differences) -> Iterator[str]:
        """The files of a new folder that stand in for loaded ones with other bytes."""
        if found.starts_over or found.latest:
            names = {file.path.rpartition("/")[2]: file.digest for file in record.files}
            for file in found.files:
                if names.get(file.path.rpartition("/")[2], file.digest) != file.digest:
                    yield file.path

    @cached_property
    def _moves(self) -> list[_Move]:
        """Files that are new to a day, and gone from the one day that was loaded from them."""
        moves = []
        for target, file, origin in _candidates(self._table, self._arrivals, self._records):
            if origin not in self._arrivals or file not in self._differences(target).new:
                continue
            for loaded in self._differences(origin).lost:
                # Where equal files are expected, only its time shows that this is the same one.
                is_same = not self._load.counts_copies or (
                    loaded.modified == file.modified.isoformat()
                )
                if is_same and file in _Contents([loaded]):
                    moves.append(_Move(origin, loaded, target, file))
        return moves

    @cached_property
    def _taken_in(self) -> set[str]:
        return {key for r in self._records.values() for key in DeliveryNotes.of(r).moved_in}

    def _were_taken_in(self, files: Sequence[LoadedFile]) -> bool:
        """Whether the other half of an accepted move is done, so that this half must follow."""
        return all(key_of(file.path, file.digest) in self._taken_in for file in files)

    def _accept_moves(
        self, sources: InputStatus, day: PartitionKey, found: _Differences
    ) -> list[str]:
        """Returns the keys of the files that may move here. One that may not fails the day."""
        moves = [move for move in self._moves if move.target == day] if found.new else []
        request, table = self._request, self._table
        for origin, loaded, _, file in moves:
            record = self._records[origin]
            is_frozen = record.complete and table.is_past_freeze(origin, self._now)
            is_held = is_frozen and not request.restates(table.name, origin)
            loses_more = len(self._differences(origin).lost) > sum(
                move.origin == origin for move in self._moves
            )
            goes_too = request.reaches(origin) and (not loses_more or self._is_named(origin))
            if request.accept_loss and goes_too and not is_held:
                continue
            if is_held:
                way = (
                    f"first run `tabflow restate {table.name} --from {origin} --to {origin} "
                    "--accept-loss --reason TEXT`"
                )
            elif loses_more:
                way = f"first run {self._command(origin)}, which drops all its files that are gone"
            else:
                way = f"run `tabflow run {table.name} --accept-loss`"
            sources.fault = (
                f"{file.path} was loaded for {origin} as {loaded.path}, and that day still has its "
                f"rows, so they would count twice. Move the file back, or to move its rows, {way}. "
                "If it is a new file with the same content, set load.duplicates to keep in "
                f"{table.file('.yaml')}."
            )
            return []
        return [key_of(move.loaded.path, move.loaded.digest) for move in moves]

    def _remember(
        self,
        sources: InputStatus,
        record: BuildRecord | None,
        found: _Differences,
        moved: list[str],
    ) -> None:
        """Gives the notes that the day's next record, built or amended, is to hold."""
        notes, latest = DeliveryNotes.of(record), found.latest
        owed = [key for key in notes.moved_in if key in self._still_loaded]
        wanted = replace(notes, moved_in=(*owed, *moved))
        if latest and not sources.vanished:
            wanted = replace(wanted, superseded=latest.superseded)
            if latest.passed_over and not sources.change:
                sources.exception = f"keep: latest passes over {latest.passed_over}"
                sources.warning = (
                    f"{latest.passed_over} holds content that was superseded, and keep: latest "
                    f"does not return to that. To load it, run "
                    f"{self._command(record.day if record else WHOLE)}."
                )
        sources.delivery = wanted.to_json()
        is_at_rest = not (sources.change or sources.vanished or sources.redefined)
        sources.renamed |= record is not None and is_at_rest and wanted != notes

    @cached_property
    def _still_loaded(self) -> set[str]:
        return {key_of(f.path, f.digest) for r in self._records.values() for f in r.files}


def is_named(request: Request, name: str, day: PartitionKey) -> bool:
    """Whether the request spells out the day. --accept-loss alone must not empty aged-out days."""
    is_spelt_out = bool(request.first and request.last) if day else name in request.names
    return request.names_key(name, day) and (request.force or is_spelt_out)


def compare_files(
    table: Table,
    day: PartitionKey,
    arrival: Arrival,
    copied: BuildRecord,
    request: Request,
    now: datetime,
) -> InputStatus:
    """For an extraction's source files, of whose rows nothing is known."""
    records = {day: replace(copied, rows=1)}
    return FileComparison(table, {day: arrival}, records, request, now).compare(day)


def possible_origins(
    table: Table, arrivals: Mapping[PartitionKey, Arrival], records: Records
) -> list[PartitionKey]:
    """The days that have not been looked at, and from which a file may have moved."""
    origins = {origin for _, _, origin in _candidates(table, arrivals, records)}
    return [*sorted(origins.difference(arrivals))]


def _candidates(
    table: Table, arrivals: Mapping[PartitionKey, Arrival], records: Records
) -> Iterator[tuple[PartitionKey, StoredFile, PartitionKey]]:
    """Each file with its day, if only one day, and another, was loaded from its bytes."""
    load = table.settings.load
    if load is None or load.handoff or table.settings.extract:
        return
    only_day: dict[str, PartitionKey] = {}
    for day, record in records.items():
        for loaded in record.files:
            if only_day.setdefault(loaded.digest, day) != day:
                only_day[loaded.digest] = WHOLE
    for day, arrival in arrivals.items():
        for file in arrival.every_file:
            origin = only_day.get(file.digest)
            if day and origin and origin != day and file.size and records[origin].rows:
                yield day, file, origin


def _differences(
    load: Load, arrival: Arrival, record: BuildRecord | None, may_go_back: bool
) -> _Differences:
    loaded = record.files if record else ()
    notes, found = DeliveryNotes.of(record), _Differences(arrival.files)
    if arrival.deliveries:
        # With `keep: all`, a record has notes and nothing was superseded.
        superseded = notes.superseded or (() if record and record.delivery else None)
        found.latest = choose_latest(arrival, loaded, superseded)
        if may_go_back and found.latest.passed_over:
            found.latest = choose_latest(arrival, loaded, ())
        found.files = found.latest.files
    files = found.files
    if (record and record.adopted) or _places(loaded) == _places(files):
        return found

    absent, found.new = _unmatched(loaded, files, load.counts_copies)
    if notes.copies and not load.counts_copies:
        there = {notes.copies.get(key := key_of(file.digest), key) for file in files}
        absent = [f for f in absent if notes.copies.get(key := key_of(f.digest), key) not in there]
    if absent and found.latest and found.latest.is_new:
        found.new = found.new or list(files)
    paths = {file.path for file in files}
    found.renamed = not absent and not found.new
    found.replaced = [file.path for file in absent if file.path in paths]
    stays = [file for file in absent if file.path in paths or file.path in arrival.present]
    found.left_out = [file.path for file in stays if file.path not in paths]
    # A copy that vanished takes nothing with it, if its twin is accounted for.
    twins, staying = _Contents(() if load.counts_copies else stays), set(stays)
    found.gone = [file for file in absent if file not in staying and file not in twins]
    if record and found.new:
        still_here = _Contents(file for file in files if file.size)
        is_wholly_new = not any(file.path in paths or file in still_here for file in loaded)
        found.starts_over = (
            found.latest.is_new if found.latest else record.day is WHOLE and is_wholly_new
        ) or not (record.rows or record.rejected_rows)
    return found


def _places(files: Sequence[LoadedFile] | Sequence[StoredFile]) -> list[tuple[str | None, ...]]:
    return [(file.path, file.digest, file.md5) for file in files]


def _unmatched(
    loaded: Sequence[LoadedFile], files: Sequence[StoredFile], counts_copies: bool
) -> tuple[list[LoadedFile], list[StoredFile]]:
    """The loaded files whose bytes are no longer there, and the files whose bytes are new."""
    same = set(_places(loaded)) & set(_places(files)) if counts_copies else set()
    loaded = [file for file in loaded if (file.path, file.digest, file.md5) not in same]
    files = [file for file in files if (file.path, file.digest, file.md5) not in same]
    was, now = _Contents(loaded), _Contents(files)
    # Where copies count, each file answers for one other only.
    has = _Contents.take if counts_copies else _Contents.__contains__
    return [f for f in loaded if not has(now, f)], [f for f in files if not has(was, f)]


def _counts_otherwise(
    load: Load, record: BuildRecord, notes: DeliveryNotes, files: Sequence[StoredFile]
) -> bool:
    """Whether a change of `load.duplicates` bears on this day. It is in no fingerprint."""
    if notes.duplicates:
        return notes.duplicates != load.duplicates
    if not load.counts_copies or record.adopted:
        return False
    may_hide_copies = not record.delivery and any(f.path.lower().endswith(".zip") for f in files)
    return may_hide_copies or any(file.size for file in distinct_files(files)[1])


def listed(paths: Sequence[str]) -> str:
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
