"""A project's assets, what depends on what, and the part of them that a request selects."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TypeAlias

from tabflow_assets.core.errors import UsageError, unknown_name
from tabflow_assets.core.partitions import FIRST_KEY, LAST_KEY, KeyRange, PartitionKey, in_order
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Mode, Request, require_in_order
from tabflow_assets.core.selectors import is_selector, matched_by
from tabflow_assets.engine.asset import AnyAsset, QueuedAsset

Selection: TypeAlias = Mapping[str, Sequence[PartitionKey]]
"""The keys of each selected asset, in order. An asset comes after its dependencies."""


class AssetGraph(Mapping[str, AnyAsset]):
    """The assets by name, each after its dependencies."""

    def __init__(self, project: Project, kinds: Sequence[type[AnyAsset]]) -> None:
        self.kinds = kinds
        self._assets: dict[str, AnyAsset] = {}
        self._readers: dict[str, list[str]] = defaultdict(list)
        for kind in kinds:
            for asset in kind.of_project(project, self._assets):
                self._assets[asset.name] = asset
                for dep in asset.deps:
                    self._readers[dep].append(asset.name)
        self._places = {name: place for place, name in enumerate(self._assets)}
        self.queued = frozenset(n for n, a in self._assets.items() if isinstance(a, QueuedAsset))

    def __getitem__(self, name: str) -> AnyAsset:
        return self._assets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._assets)

    def __len__(self) -> int:
        return len(self._assets)

    @property
    def sections(self) -> list[str]:
        return [kind.section for kind in self.kinds]

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(set(names), key=self._places.__getitem__)

    def upstream(self, names: Iterable[str]) -> list[str]:
        """These and all that they depend on, however indirectly."""
        return self._reached(names, lambda name: self._assets[name].deps)

    def downstream(self, names: Iterable[str]) -> list[str]:
        """These and all that depends on them, however indirectly."""
        return self._reached(names, lambda name: self._readers.get(name, ()))

    def _reached(self, names: Iterable[str], edges: Callable[[str], Iterable[str]]) -> list[str]:
        reached = set(pending := list(names))
        while pending:
            new = set(edges(pending.pop())) - reached
            reached |= new
            pending += new
        return self.in_order(reached)

    def by_kind(self, names: Iterable[str]) -> dict[type[AnyAsset], list[AnyAsset]]:
        groups: dict[type[AnyAsset], list[AnyAsset]] = {}
        for asset in map(self._assets.__getitem__, names):
            groups.setdefault(type(asset), []).append(asset)
        return groups

    def connected_groups(self, names: Sequence[str], most: int) -> list[list[str]]:
        """The names in groups that do not depend on each other. Beyond `most`, some share."""
        members = {name: [name] for name in names}
        for name in names:
            for other in self._assets[name].deps:
                if other in members and members[other] is not members[name]:
                    smaller, larger = sorted((members[other], members[name]), key=len)
                    larger += smaller
                    members.update(dict.fromkeys(smaller, larger))
        places: dict[str, int] = {}
        groups: dict[int, list[str]] = {}
        for name in names:
            place = places.setdefault(members[name][0], len(places) % most)
            groups.setdefault(place, []).append(name)
        return list(groups.values())

    def expand(self, given: Iterable[str], among: Collection[str] | None = None) -> tuple[str, ...]:
        """The names, with each `mart.*` and `NAME+` replaced by what it selects `among` those."""
        names: list[str] = []
        for each in given:
            if each in self or not is_selector(each):
                names.append(each)
                continue
            if not (found := matched_by(each, self)):
                raise UsageError(unknown_name(each.removesuffix("+"), list(self)))
            found = self.downstream(found) if each.endswith("+") else found
            if not (found := [name for name in found if among is None or name in among]):
                raise UsageError(f'"{each}" selects nothing that this command takes.')
            names += found
        return tuple(dict.fromkeys(names))

    def select(self, request: Request, now: datetime) -> Selection:
        """The assets that the request names and all that they need, with the keys of each."""
        named = set(self.expand(request.names) or self)
        if unknown := sorted(named.difference(self)):
            raise UsageError("\n".join(unknown_name(name, list(self)) for name in unknown))
        require_in_order(request.first, request.last)
        if request.mode is not Mode.REFRESH:
            named.update(*(self[name].brings for name in list(named)))
        asked = KeyRange(request.first or FIRST_KEY, request.last or LAST_KEY)
        needs: dict[str, set[KeyRange]] = defaultdict(set, {name: {asked} for name in named})
        selection = {}
        names = self.in_order(named) if request.mode is Mode.REFRESH else self.upstream(named)
        for asset in map(self._assets.__getitem__, reversed(names)):
            own = selection[asset.name] = _keys_among(asset, needs[asset.name], now)
            for dep in map(self._assets.__getitem__, asset.deps if own else ()):
                first, last = asset.reads(dep, own[0]), asset.reads(dep, own[-1])
                # What reads all of a dependency is still bounded by --from and --to.
                needs[dep.name].add(KeyRange(first.first, last.last) if first and last else asked)
        return dict(reversed(selection.items()))

    def all_keys(self, names: Iterable[str], now: datetime) -> Selection:
        return {name: list(self[name].partitioning.keys(now)) for name in names}


def _keys_among(asset: AnyAsset, ranges: set[KeyRange], now: datetime) -> list[PartitionKey]:
    existing = asset.partitioning.keys(now)
    if not asset.partitioning:
        return list(existing) if ranges else []
    if asset.is_sequential:
        ranges = {
            KeyRange(FIRST_KEY, keys.last)
            for keys in ranges
            if existing.clipped(keys.first, keys.last)
        }
    return in_order(key for keys in ranges for key in existing.clipped(keys.first, keys.last))
