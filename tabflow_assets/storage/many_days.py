"""The rules for files that hold many days: which files give each day, and whether it changed.

A day is known by a digest of its rows, so a new export changes only the days that differ in it.
Even for weeks and months, files are chosen day by day, since an export may start on any day.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.partitions import FIRST_KEY, LAST_KEY, KeyRange, PartitionKey, hull
from tabflow_assets.core.records import BuildRecord, LoadedFile, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import InputStatus
from tabflow_assets.core.table import Table
from tabflow_assets.storage.deliveries import (
    GONE_KEYS_KEPT,
    DeliveryNotes,
    Piece,
    is_named,
    key_of,
    listed,
)

# One row with a mistyped date stretches a file's span over days that it says nothing about.
_MOST_EMPTIED = 7
_UNKNOWN_ROWS = "?"


@dataclass(frozen=True)
class FileDays:
    """What decoding one file found."""

    contents: Mapping[PartitionKey, str]
    """The digest of each day's rows. For a bad file, the days that could be made out."""
    fault: str | None = None

    @cached_property
    def rows_key(self) -> str:
        """The same for a copy, however it is packed."""
        return key_of(*(f"{day} {self.contents[day]}" for day in sorted(self.contents)))


@dataclass(frozen=True, slots=True, kw_only=True)
class ManyDayArrival(Arrival):
    """All the files of a table."""

    days: Mapping[str, FileDays] = field(compare=False, repr=False)
    """By path."""
    unread: str | None = None
    """A file that changed while it was being decoded, and is left out."""


def file_key(path: str, digest: str, by_folder: bool) -> str:
    return key_of(path.rpartition("/")[0], digest) if by_folder else key_of(digest)


class _Export:
    """One file, or with `keep: latest` and a wildcard in a folder's name, one folder."""

    def __init__(self, files: Sequence[StoredFile], arrival: ManyDayArrival) -> None:
        self.files = files
        self.days = {file.path: arrival.days[file.path] for file in files}
        self.keys = {f.path: file_key(f.path, f.digest, arrival.by_folder) for f in files}
        found = self.days.values()
        self.fault = next((each.fault for each in found if each.fault), None)
        self.filled = sorted({day for each in found for day in each.contents})
        is_unknown = any(each.fault and not each.contents for each in found)
        self.span = KeyRange(FIRST_KEY, LAST_KEY) if is_unknown else hull(self.filled)
        rows = () if self.fault else (key_of(*sorted({each.rows_key for each in found})),)
        self.marks = (*self.keys.values(), *rows)
        """By any of these it is known again, once it is copied, packed or added to."""

    def spans(self, day: PartitionKey) -> bool:
        return self.span is not None and day in self.span


class _Order:
    """The exports that have spanned one partition, oldest first.

    Time stamps change when files are copied, so they only order those that are new at one look.
    """

    def __init__(self, remembered: Sequence[str], offered: Sequence[_Export]) -> None:
        self._entries = [entry.split() for entry in remembered]
        self._ranks = {mark: n for n, entry in enumerate(self._entries) for mark in entry}
        self._present: set[int] = set()
        for export in offered:
            if (rank := self.rank(export.marks)) < 0:
                rank = len(self._entries)
                self._entries.append([])
            self._entries[rank] += [mark for mark in export.marks if mark not in self._ranks]
            self._ranks.update(dict.fromkeys(self._entries[rank], rank))
            self._present.add(rank)

    def rank(self, marks: Iterable[str]) -> int:
        """Below zero for one that was never seen."""
        return max(self._ranks.get(mark, -1) for mark in marks)

    def to_remember(self) -> tuple[str, ...]:
        gone = [n for n in range(len(self._entries)) if n not in self._present]
        kept = self._present.union(gone[-GONE_KEYS_KEPT:])
        return tuple(" ".join(self._entries[n]) for n in sorted(kept))


@dataclass
class _Choice:
    """What the files that are there give for one partition."""

    offered: Sequence[_Export]
    givers: Mapping[PartitionKey, Sequence[_Export]]
    """For each day that any export spans, those that count."""
    pieces: Sequence[Piece]
    order: _Order | None

    @cached_property
    def used(self) -> list[_Export]:
        return list(dict.fromkeys(export for own in self.givers.values() for export in own))

    @cached_property
    def files(self) -> tuple[StoredFile, ...]:
        """Those with rows in it or, if it is empty, those that say so."""
        spanning = [(file, export) for export in self.used for file in export.files]
        filled = [
            file
            for file, export in spanning
            if any(
                day in export.days[file.path].contents and export in own
                for day, own in self.givers.items()
            )
        ]
        keyed = {piece.file for piece in self.pieces if not piece.content}
        empty = [file for file, export in spanning if export.keys[file.path] in keyed]
        return tuple(dict.fromkeys([*filled, *empty])) or tuple(file for file, _ in spanning)

    def goes_back(self, loaded: Piece) -> bool:
        """Whether its day would now come from an older export than it did."""
        givers = self.givers.get(loaded.day)
        if not (self.order and givers):
            return False
        return self.order.rank(givers[0].marks) < self.order.rank([loaded.file])

    def supersedes(self, loaded: Piece) -> bool:
        givers = self.givers.get(loaded.day)
        if not (self.order and givers):
            return False
        return self.order.rank(givers[0].marks) > self.order.rank([loaded.file])


class ManyDayComparison:
    """How the partitions of one lake table stand against their records."""

    def __init__(
        self,
        table: Table,
        arrival: ManyDayArrival,
        records: Records,
        request: Request,
        now: datetime,
    ) -> None:
        assert table.settings.load is not None
        self._table, self._load, self._arrival = table, table.settings.load, arrival
        self._records, self._request, self._now = records, request, now
        self._offered: dict[PartitionKey, list[_Export]] = defaultdict(list)
        self._by_path: dict[str, tuple[StoredFile, _Export]] = {}
        own = table.partitioning.keys(now)
        for files in arrival.deliveries or [(file,) for file in arrival.files]:
            export = _Export(files, arrival)
            self._by_path |= {file.path: (file, export) for file in files}
            for key in own.clipped(export.span.first, export.span.last) if export.span else ():
                self._offered[key].append(export)

    def compare(self, key: PartitionKey) -> InputStatus:
        arrival, record = self._arrival, self._records.get(key)
        notes = DeliveryNotes.of(record)
        choice = self._choose(key, notes)
        status = InputStatus(self._table.is_over(key, self._now), choice.files)
        order = choice.order.to_remember() if choice.order else ()
        wanted = replace(notes, pieces=tuple(choice.pieces), order=order)
        status.delivery = wanted.to_json()
        self._note_missing(status, record)
        if fault := next((export.fault for export in choice.used if export.fault), None):
            status.change = status.fault = fault
        elif record is not None:
            self._note_difference(status, record, choice)
            is_at_rest = not (status.change or status.vanished or status.redefined)
            has_moved = _places(record.files) != _places(status.loaded_files)
            goes_back = any(map(choice.goes_back, notes.pieces or ()))
            status.renamed = is_at_rest and not goes_back and (has_moved or wanted != notes)
        if (status.change or not record) and not status.fault:
            self._note_stray_date(status, key, record, choice)
        growing = arrival.unread or (arrival.being_written if self._request.is_automatic else None)
        if growing and (status.change or not record):
            status.missing, status.fault = f"{growing} is still being written", None
            status.being_written = True
        return status

    def _choose(self, key: PartitionKey, notes: DeliveryNotes) -> _Choice:
        offered = self._offered.get(key, [])
        order = _Order(notes.order, offered) if self._load.keep == "latest" else None
        by_age = sorted(offered, key=lambda export: order.rank(export.marks)) if order else offered
        givers: dict[PartitionKey, Sequence[_Export]] = {}
        pieces = []
        for day in KeyRange(key, key).days if offered else ():
            if not (spanning := [export for export in by_age if export.spans(day)]):
                continue
            own = givers[day] = spanning[-1:] if order else spanning
            # With no rows, which export said so still decides whether another may replace that.
            empty = [Piece(day, "", own[0].marks[0])] if order else []
            pieces += self._pieces(day, own) or empty
        return _Choice(offered, givers, pieces, order)

    def _pieces(self, day: PartitionKey, exports: Sequence[_Export]) -> list[Piece]:
        """Files with the same rows throughout count once."""
        pieces: dict[str, Piece] = {}
        for export in exports:
            for path, found in export.days.items():
                if day in found.contents:
                    piece = Piece(day, found.contents[day], export.keys[path])
                    pieces.setdefault(path if self._load.counts_copies else found.rows_key, piece)
        return list(pieces.values())

    def _note_missing(self, status: InputStatus, record: BuildRecord | None) -> None:
        load, arrival = self._load, self._arrival
        if record and not (record.adopted or record.rows or record.files or status.files):
            return  # It was built as an empty day, and can be again.
        if load.wait_for and not arrival.has_marker:
            status.missing = f"no {load.wait_for} marker beside {arrival.where} yet"
        elif not status.files and not (load.if_missing == "empty" and status.complete):
            status.missing = arrival.missing_reason or f"no file in {arrival.where} spans it yet"

    def _note_difference(self, status: InputStatus, record: BuildRecord, choice: _Choice) -> None:
        if record.adopted or not record.files:
            self._note_first_files(status, record)
            return
        notes = DeliveryNotes.of(record)
        paths = {file_key(f.path, f.digest, self._arrival.by_folder): f.path for f in record.files}
        # Days that were loaded while the pattern had a date have no pieces.
        unknown = [Piece(record.day, _UNKNOWN_ROWS, file) for file in paths if record.rows]
        loaded = notes.pieces or unknown
        before, after = _rows(loaded), _rows(choice.pieces)
        if before == after:
            status.redefined = notes.duplicates not in (None, self._load.duplicates)
            if not status.files:
                status.vanished = self._absence(list(paths.values()))
            return
        in_use = {key for export in choice.used for key in export.keys.values()}
        went_back = {piece.day for piece in loaded if choice.goes_back(piece)}
        came = [
            file.path
            for file in status.files
            for export in [self._by_path[file.path][1]]
            if export.keys[file.path] not in paths
            and any(d not in went_back and export in own for d, own in choice.givers.items())
        ]
        is_correction = bool(came) and set(came) <= set(paths.values())
        status.change = f"{listed(came)} {'changed' if is_correction else 'came'}" if came else None
        altered = {day for day, _ in (before - after) + (after - before)}
        dropped = [
            piece
            for piece in loaded
            if piece.day in altered
            and (piece.file not in in_use or piece.day in went_back)
            and ((piece.day, piece.content) in before - after or piece.day in went_back)
            and not choice.supersedes(piece)
        ]
        lost = [
            paths.get(piece.file, record.files[0].path)
            for piece in dropped
            if piece.day in went_back or not self._is_replaced(paths[piece.file], piece.day)
        ]
        if lost:
            self._note_loss(status, record, list(dict.fromkeys(lost)), bool(went_back))
        elif not status.change:
            # The same bytes give other rows now, or `from` has stopped counting some.
            status.redefined = True

    def _note_first_files(self, status: InputStatus, record: BuildRecord) -> None:
        """For a day that was built empty, or by another tool."""
        if status.files and not record.adopted:
            status.change = f"{listed([file.path for file in status.files])} came"
        elif record.rows and not status.files:
            if self._accepts_loss(record.day):
                status.change, status.missing = "the loss of its rows was accepted", None
            else:
                status.vanished = "it has no files to be loaded from"

    def _is_replaced(self, path: str, day: PartitionKey) -> bool:
        """Whether the file was corrected in place, or is there and no longer counts."""
        if path not in self._by_path:
            return path in self._arrival.present and path != self._arrival.unread
        file, export = self._by_path[path]
        return bool(file.size) and export.spans(day)

    def _note_loss(
        self, status: InputStatus, record: BuildRecord, paths: Sequence[str], goes_back: bool
    ) -> None:
        day, absence = record.day, self._absence(paths)
        there = [self._by_path[path][0] for path in paths if path in self._by_path]
        # Where files add up, a row that left a corrected file may be in another of its days.
        must_ask = bool(status.change) or any(
            self._load.keep == "all" or not file.size for file in there
        )
        if self._accepts_loss(day, unnamed=must_ask):
            status.change = f"the loss of rows from {listed(paths)} was accepted"
            status.missing = status.missing if status.files else None
        elif must_ask:
            rolling = (
                "If each export stands in for the last, set load.keep to latest"
                if self._load.keep == "all"
                else "To keep the days that exports no longer hold, partition by day"
            )
            status.change = status.fault = (
                f"{absence}, so loading it again would lose rows. Put back what is gone, or run "
                f"with --accept-loss to load what is there. {rolling} in "
                f"{self._table.file('.yaml')}."
            )
        else:
            status.vanished = absence
            if goes_back:
                status.warning = (
                    f"{absence}, and keep: latest does not return to an older export, so the rows "
                    f"stay. To load {status.files[0].path}, run `tabflow run {self._table.name} "
                    f"--from {day} --to {day} --accept-loss`."
                )

    def _absence(self, paths: Sequence[str]) -> str:
        if paths[0] not in self._by_path:
            return f"{listed(paths)} can no longer be found"
        file, _ = self._by_path[paths[0]]
        return f"{file.path} {'no longer has the rows of it' if file.size else 'has no bytes'}"

    def _accepts_loss(self, day: PartitionKey, *, unnamed: bool = False) -> bool:
        # A root that is not there says nothing about its files.
        can_be_seen = not (self._arrival.missing_reason or self._arrival.unread)
        is_meant = unnamed or is_named(self._request, self._table.name, day)
        return self._request.accept_loss and can_be_seen and is_meant

    def _note_stray_date(
        self, status: InputStatus, key: PartitionKey, record: BuildRecord | None, choice: _Choice
    ) -> None:
        """Asks before a long stretch with no rows in the newest export empties what others hold."""
        if not choice.order or not choice.used or _rows(choice.pieces) or self._request.accept_loss:
            return
        others = (export for export in choice.offered if export not in choice.used)
        if not (record.rows if record else any(_has_rows(export, key) for export in others)):
            return
        export = choice.used[-1]
        at = bisect_left(export.filled, key)
        before, after = export.filled[at - 1], export.filled[min(at, len(export.filled) - 1)]
        if after.within(key.every) - before > _MOST_EMPTIED + 1:
            status.fault = (
                f"{export.files[0].path} has no rows between {before} and {after}, so loading it "
                "would empty days that had some. If one of those two dates is wrong, correct it. "
                "If the days are empty, run with --accept-loss."
            )


def _has_rows(export: _Export, key: PartitionKey) -> bool:
    return any(day in KeyRange(key, key) for day in export.filled)


def _rows(pieces: Iterable[Piece]) -> Counter[tuple[PartitionKey, str]]:
    return Counter((piece.day, piece.content) for piece in pieces if piece.content)


def _places(files: Iterable[LoadedFile]) -> set[tuple[str, str]]:
    return {(file.path, file.digest) for file in files}
