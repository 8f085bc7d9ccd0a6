"""Notices when Dagster's storage, daemon or arrival sensor has stopped working."""

import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import dagster as dg
from dagster._core.scheduler.instigation import InstigatorStatus, SensorInstigatorData

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.project import Project
from tabflow_assets.core.settings import format_duration
from tabflow_assets.orchestration.history.instance import dagster_home
from tabflow_assets.orchestration.host.processes import LOCATION
from tabflow_assets.orchestration.sensors import SENSOR_NAME

_RESTART = "Start `tabflow up` again."
_DAGSTER_DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
# Reading a database through gets a 500th of the time, so a large one is read less often.
_REST_PER_SECOND_OF_READING = 500
_TIME_TO_BEGIN = timedelta(minutes=2)
# The first look at a long history is slow.
_TIME_TO_END = timedelta(minutes=30)


class StoredFiles:
    """The SQLite files and the lock that `up` keeps open. With `state`, there are none.

    A process goes on using a file that was deleted or replaced, while all others use the new one.
    """

    def __init__(self, project: Project) -> None:
        self._dagster = dagster_home(project)
        self._state = project.home / "state.db"
        databases = [self._state, *(self._dagster / name for name in _DAGSTER_DATABASES)]
        self._read_next_at = dict.fromkeys([] if project.environment.state else databases, 0.0)
        self._identities: dict[Path, object] = {}

    def note_open(self) -> None:
        """Takes the files that are there now for the ones in use."""
        if self._read_next_at:
            beside = [self._state.with_name("state.db-wal"), self._state.with_name("locks")]
            found = {path: _identity(path) for path in [*self._read_next_at, *beside]}
            self._identities = {path: identity for path, identity in found.items() if identity}

    @property
    def has_lost_state(self) -> bool:
        return any(not path.is_relative_to(self._dagster) for path in self._lost())

    def are_usable(self) -> bool:
        """No tick may send a heartbeat once they are not, in the moment before `up` exits."""
        try:
            self.require_usable()
        except TransientError:
            return False
        return True

    def require_usable(self) -> None:
        """A quick look at each: that it is the one in use, and that it opens."""
        if lost := self._lost():
            raise TransientError(f"{lost[0]} was deleted or replaced while in use. {_RESTART}")
        for path in self._identities.keys() & self._read_next_at:
            self._require(path, "SELECT 'ok' FROM sqlite_master LIMIT 1")

    def require_sound(self, *, now: bool = False) -> None:
        """Also reads those through whose turn it is, or with `now` all."""
        self.require_usable()
        for path, due in self._read_next_at.items():
            if now or time.monotonic() >= due:
                started = time.thread_time()
                self._require(path, "PRAGMA quick_check(1)")
                rest = (time.thread_time() - started) * _REST_PER_SECOND_OF_READING
                self._read_next_at[path] = time.monotonic() + rest

    def _require(self, path: Path, check: str) -> None:
        if not _passes(path, check):
            raise TransientError(f"{path} is damaged. {self._remedy(path)} {_RESTART}")

    def _lost(self) -> list[Path]:
        return [path for path, known in self._identities.items() if _identity(path) != known]

    def _remedy(self, path: Path) -> str:
        if path == self._state:
            return "Delete it, which loses no row."
        return f"Delete {self._dagster}, which loses only the UI's history."


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


def _passes(path: Path, check: str) -> bool:
    try:
        # A new connection, since an old one answers from the pages that it remembers.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=1)) as database:
            return database.execute(check).fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        # Any other, such as a lock or a full disk, may pass.
        return error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Pulse:
    """Follows the signs of life that Dagster stores for the arrival sensor and for each daemon.

    It adds up the time that its caller has watched, so a machine that slept is not taken for stuck.
    """

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._silences: dict[str, tuple[float | None, timedelta]] = {}
        self.is_sensor_stopped = False

    def take(self, watched: timedelta, look_every: timedelta) -> None:
        """`watched` is the time since it was last taken."""
        beats = self._instance.get_daemon_heartbeats()
        signs: dict[str, tuple[float | None, timedelta]] = {
            f"Dagster's {kind} daemon has done nothing": (
                beats[kind].timestamp if kind in beats else None,
                _TIME_TO_END,
            )
            for kind in self._instance.get_required_daemon_types()
        }
        ticks = self._read_sensor()
        if not self.is_sensor_stopped:
            began, ended = ticks.last_tick_start_timestamp, ticks.last_tick_success_timestamp
            signs["No look for files has succeeded"] = ended, _TIME_TO_END + look_every
            if ended or not began:
                signs["No look for files has begun"] = began, _TIME_TO_BEGIN + look_every
        self._require_changes(signs, watched)

    def _read_sensor(self) -> SensorInstigatorData:
        arrivals = SensorInstigatorData()
        for state in self._instance.all_instigator_state():
            data, origin = state.instigator_data, state.origin.repository_origin
            is_ours = origin.code_location_origin.location_name == LOCATION
            if not (is_ours and isinstance(data, SensorInstigatorData)):
                continue
            if state.instigator_name == SENSOR_NAME:
                arrivals, self.is_sensor_stopped = data, state.status is InstigatorStatus.STOPPED
        return arrivals

    def _require_changes(
        self, signs: Mapping[str, tuple[float | None, timedelta]], watched: timedelta
    ) -> None:
        before, self._silences = self._silences, {}
        for complaint, (sign, limit) in signs.items():
            last, silence = before.get(complaint, (sign, timedelta(0)))
            if sign in (None, last):
                sign, silence = last, silence + watched
            else:
                silence = timedelta(0)
            if silence > limit:
                raise TransientError(f"{complaint} for {format_duration(limit)}. {_RESTART}")
            self._silences[complaint] = sign, silence
