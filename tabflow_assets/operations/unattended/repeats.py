"""Slows a run that is asked for again and again because it changes nothing, as when it crashes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tabflow_assets.core.backoff import wait_left
from tabflow_assets.operations.unattended.dispatch import Launch

_FIRST_PAUSE = timedelta(seconds=30)
_LONGEST_PAUSE = timedelta(minutes=30)


@dataclass(frozen=True)
class _Tried:
    names: frozenset[str]
    times: int
    at: datetime

    @property
    def pause(self) -> timedelta:
        """The first repeat comes at once, since a single kill says nothing about the work."""
        doublings = min(self.times - 2, 10)
        if doublings < 0:
            return timedelta(0)
        return min(_FIRST_PAUSE * (1 << doublings), _LONGEST_PAUSE)


class Repeats:
    def __init__(self) -> None:
        self._tried: dict[str, _Tried] = {}

    def admit(
        self, launches: Sequence[Launch], running: Collection[str], now: datetime
    ) -> list[Launch]:
        asked = {launch.signature for launch in launches}
        self._tried = {
            signature: tried
            for signature, tried in self._tried.items()
            if signature in asked or not tried.names.isdisjoint(running)
        }
        admitted = []
        for launch in launches:
            tried = self._tried.get(launch.signature)
            if tried is None or not wait_left(tried.pause, tried.at, now):
                times = tried.times + 1 if tried else 1
                self._tried[launch.signature] = _Tried(frozenset(launch.work.names), times, now)
                admitted.append(launch)
        return admitted

    def stalled(self, launches: Sequence[Launch]) -> list[Launch]:
        """Those that have had two runs or more."""
        tried = ((launch, self._tried.get(launch.signature)) for launch in launches)
        return [launch for launch, before in tried if before and before.times > 1]
