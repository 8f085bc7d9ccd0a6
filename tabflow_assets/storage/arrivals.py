"""Finds the files that make each day of a lake table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.partitions import WHOLE, PartitionKey, Period
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.root import Root, Storage

# Up to this many days are listed one by one; more share a single listing.
_FEW_DAYS = 4

_ByDay = dict[PartitionKey, list[StoredFile]]


def find_arrivals(
    storage: Storage, load: Load, days: Sequence[PartitionKey], now: datetime | None = None
) -> dict[PartitionKey, Arrival]:
    """Given the time, it also finds out which files are still being written."""
    pattern, root = PathPattern(load.path), storage.root_of(load.path)
    if absence := root.absence():
        return {day: Arrival(pattern.for_day(day), missing_reason=absence) for day in days}
    listing = _Listing(root, days)
    marker_patterns = _marker_patterns(load, pattern)
    markers, files = listing.find(marker_patterns, pattern)
    if any(now is None or root.may_be_new(m, now) for own in markers.values() for m in own):
        # Only a marker that was there before the listing began proves that the listing is whole.
        _, files = listing.find(marker_patterns, pattern)
    marked_folders = {_folder(marker) for found in markers.values() for marker in found}
    arrivals = {}
    for day in days:
        own, marked = files.get(day, []), day in markers or WHOLE in markers
        deliveries: tuple[tuple[StoredFile, ...], ...] = ()
        if load.keep == "latest":
            own = [file for file in own if _folder(file) in marked_folders] or own
            deliveries = _deliveries(own, pattern)
        growing = (file.path for file in own if now and root.is_being_written(file, now))
        arrivals[day] = Arrival(
            pattern.for_day(day),
            deliveries[-1] if deliveries else tuple(own),
            marked,
            present=listing.paths,
            deliveries=deliveries,
            by_folder=pattern.varies_by_folder,
            being_written=next(growing, None),
        )
    return arrivals


def _marker_patterns(load: Load, pattern: PathPattern) -> list[PathPattern]:
    if not load.wait_for:
        return []
    each_folder_is_a_delivery = load.keep == "latest" and pattern.varies_by_folder
    beside_files = [pattern.neighbour(load.wait_for)] if each_folder_is_a_delivery else []
    return [pattern.sibling(load.wait_for), *beside_files]


class _Listing:
    def __init__(self, root: Root, days: Sequence[PartitionKey]) -> None:
        self._root = root
        self._days = days
        self._wanted_days = {*days, None}
        self._every = days[0].every if days else Period.DAY
        self.paths: set[str] = set()
        """Every path that was seen, wanted or not."""

    def find(self, markers: Sequence[PathPattern], files: PathPattern) -> tuple[_ByDay, _ByDay]:
        """The markers and the files, from one listing."""
        found: tuple[_ByDay, _ByDay] = defaultdict(list), defaultdict(list)
        patterns, places = [*markers, files], dict[str, tuple[_ByDay, PartitionKey]]()

        def wanted(path: str) -> bool:
            self.paths.add(path)
            for pattern in patterns:
                matches, day = pattern.day_of(path, self._every)
                if matches and day in self._wanted_days:
                    places[path] = found[pattern is files], day
                    return True
            return False

        for file in self._root.list_each(list(self._prefixes(patterns)), wanted):
            by_day, day = places[file.path]
            by_day[day].append(file)
        return found

    def _prefixes(self, patterns: Sequence[PathPattern]) -> Iterator[str]:
        days = [WHOLE] if len(self._days) > _FEW_DAYS else self._days
        prefixes = {p.prefix(day if p.dated else WHOLE) for p in patterns for day in days}
        for prefix in sorted(prefixes):
            if not any(prefix != other and prefix.startswith(other) for other in prefixes):
                yield prefix


def _deliveries(
    files: list[StoredFile], pattern: PathPattern
) -> tuple[tuple[StoredFile, ...], ...]:
    """Each file, or each folder if the pattern spans several, with the newest last."""
    groups, by_folder = defaultdict(list), pattern.varies_by_folder
    for file in files:
        groups[_folder(file) if by_folder else file.path].append(file)
    by_time = sorted(groups.values(), key=lambda own: max((f.modified, f.path) for f in own))
    return tuple(map(tuple, by_time))


def _folder(file: StoredFile) -> str:
    return file.path.rpartition("/")[0]
