"""Finds the files that make each day of a lake table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.partitions import WHOLE, PartitionKey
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
    # Markers first: one seen before the files were listed proves that the listing is whole.
    markers = listing.find(_marker_patterns(load, pattern))
    files = listing.find([pattern])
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
        self._taken: set[str] = set()
        self.paths: set[str] = set()
        """Every path that was seen, wanted or not."""

    def find(self, patterns: Sequence[PathPattern]) -> _ByDay:
        """Leaves out the files that an earlier call found."""
        found: _ByDay = defaultdict(list)
        for pattern in patterns:
            for prefix in self._prefixes(pattern):
                for day, file in self._matching(pattern, prefix):
                    if file.path not in self._taken:
                        self._taken.add(file.path)
                        found[day].append(file)
        return found

    def _matching(self, pattern: PathPattern, prefix: str) -> list[tuple[PartitionKey, StoredFile]]:
        days: dict[str, PartitionKey] = {}

        def wanted(path: str) -> bool:
            self.paths.add(path)
            matches, days[path] = pattern.day_of(path)
            return matches and days[path] in self._wanted_days

        return [(days[file.path], file) for file in self._root.list(prefix, wanted)]

    def _prefixes(self, pattern: PathPattern) -> Iterator[str]:
        many = len(self._days) > _FEW_DAYS or not pattern.dated
        prefixes = {pattern.prefix()} if many else set(map(pattern.prefix, self._days))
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
