"""What is remembered of refreshes: their history, the job slots, and the limits of the site."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self, TypeAlias

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.project import Project
from tabflow_assets.state.database import LockBusy, Row, StateStore

RefreshDetails: TypeAlias = dict[str, str | int | float | bool]
Topic = Literal["session", "read_limit", "polls", "lineage"]
ExtractTopic = Literal["kind", "held", "job", "if_full", "accepted", "simulated_rows"]
Pause = Literal["requests", "starts", "unhurried_starts", "quota"]
Starts = Literal["starts", "retries"]


@dataclass(frozen=True)
class Setback:
    """Why a datasource's jobs keep failing."""

    signature: str
    repeats: int
    """Failed jobs in a row with that signature."""
    lasting_runs: int = 0
    """Runs that have ended on it since it was taken to be one that no job can mend."""
    settings: str = ""
    """A digest of the datasource's file, as the last job failed."""
    tables_version: str | None = None


@dataclass(frozen=True)
class RefreshState:
    """What is remembered of one datasource. The defaults mean that it was never refreshed."""

    tables_version: str | None = None
    """Of its tables, just before the start of the last verified refresh was sent."""
    succeeded_at: datetime | None = None
    failed_at: datetime | None = None
    failure: str | None = None
    failed_runs: int = 0
    """Since the last success."""
    typical_duration: timedelta | None = None
    """Of one successful job."""
    typical_wait: timedelta | None = None
    """From being asked for to the start of the job that succeeded: the queue and the retries."""
    simulated: bool = False
    setback: Setback | None = None
    incremental: bool = False
    """Whether it was an incremental extract when it was last refreshed."""
    full_at: datetime | None = None
    """When it was last refreshed in full."""
    behind: str = ""
    """What its incremental extract lacks, and no increment can bring."""
    unverified: str = ""
    """Why its last refresh could not be checked."""
    failed_checks: int = 0
    checked_at: datetime | None = None


@dataclass(frozen=True)
class RefreshOutcome:
    name: str
    status: Literal["refreshed", "failed", "skipped"]
    attempts: int = 0
    """The jobs that were started."""
    simulated: bool = False
    message: str = ""
    """It starts with the name, as each warning does."""
    warnings: tuple[str, ...] = ()
    facts: RefreshDetails = field(default_factory=dict)
    is_unverified: bool = False


@dataclass(frozen=True)
class RefreshEvent:
    name: str
    message: str
    """It starts with the name."""
    level: Literal["info", "warning"] = "info"


_PLAIN_DETAILS = ("incremental", "behind", "unverified", "failed_checks")
_INSTANT_DETAILS = ("full_at", "checked_at")


class RefreshHistory:
    """A history belongs to the address that was refreshed, and says nothing about another.

    One that has no address yet takes the first that it is seen with.
    """

    def __init__(
        self,
        state: StateStore,
        *,
        simulated: bool = False,
        addresses: Mapping[str, str] | None = None,
    ) -> None:
        self._state = state
        self._simulated = simulated
        self._addresses = addresses or {}

    @classmethod
    def of(cls, project: Project, state: StateStore, names: Iterable[str] | None = None) -> Self:
        """For these datasources, by default all."""
        site, datasources = project.environment.tableau, project.datasources
        addresses = {name: datasources[name].address(site) for name in names or datasources}
        return cls(state, simulated=site is None, addresses=addresses)

    def states(self, names: Iterable[str]) -> dict[str, RefreshState]:
        return {name: self.state_of(name) for name in names}

    def state_of(self, name: str) -> RefreshState:
        rows = self._state.execute("SELECT * FROM refresh_history WHERE name = ?", [name])
        if rows and rows[0][-3:-1] == (self._simulated, "") and name in self._addresses:
            sql = "UPDATE refresh_history SET address = ? WHERE name = ? AND address = ''"
            self._state.execute(sql, [self._addresses[name], name])
        return self._own(rows[0] if rows else None)

    def record_success(
        self,
        name: str,
        tables_version: str | None,
        *,
        at: datetime,
        duration: timedelta,
        wait: timedelta,
        **findings: Any,
    ) -> None:
        """`findings` are further fields of the new state."""
        with self._state.transaction():
            before = self.state_of(name)
            after = RefreshState(
                tables_version,
                succeeded_at=at,
                typical_duration=_blend(before.typical_duration, duration),
                typical_wait=_blend(before.typical_wait, wait),
                simulated=self._simulated,
                full_at=before.full_at,
            )
            self._store(name, replace(after, **findings))

    def record_failure(
        self, name: str, failure: str, *, at: datetime, setback: Setback | None = None
    ) -> None:
        """A failure that was no job's leaves the setback as it is."""
        with self._state.transaction():
            before = self.state_of(name)
            failed = replace(
                before, failed_at=at, failure=failure, setback=setback or before.setback
            )
            self._store(name, replace(failed, failed_runs=before.failed_runs + 1))

    def amend(self, name: str, **changes: Any) -> None:
        with self._state.transaction():
            self._store(name, replace(self.state_of(name), **changes))

    def _own(self, row: Row | None) -> RefreshState:
        if row and (state := _from_row(row)).simulated == self._simulated:
            name, *_, address, _ = row
            if address in ("", self._addresses.get(name, address)):
                return state
        return RefreshState(simulated=self._simulated)

    def _store(self, name: str, state: RefreshState) -> None:
        instants = [at and at.timestamp() for at in (state.succeeded_at, state.failed_at)]
        spans = [
            None if span is None else span.total_seconds()
            for span in (state.typical_duration, state.typical_wait)
        ]
        failure = [state.failure, state.failed_runs]
        owner = [int(state.simulated), self._addresses.get(name, "")]
        details = {key: getattr(state, key) for key in _PLAIN_DETAILS}
        details["setback"] = state.setback and asdict(state.setback)
        details |= {key: at.timestamp() for key in _INSTANT_DETAILS if (at := getattr(state, key))}
        self._state.execute("DELETE FROM refresh_history WHERE name = ?", [name])
        self._state.execute(
            "INSERT INTO refresh_history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [name, state.tables_version, *instants, *failure, *spans, *owner, json.dumps(details)],
        )


def _blend(typical: timedelta | None, latest: timedelta) -> timedelta:
    return latest if typical is None else (typical + latest) / 2


def _from_row(row: Row) -> RefreshState:
    _, version, succeeded_at, failed_at, failure, failed_runs, duration, wait, simulated = row[:9]
    stored = json.loads(row[-1])
    details = {key: stored[key] for key in _PLAIN_DETAILS if key in stored}
    details |= {k: datetime.fromtimestamp(stored[k], UTC) for k in _INSTANT_DETAILS if k in stored}
    return RefreshState(
        tables_version=version,
        succeeded_at=None if succeeded_at is None else datetime.fromtimestamp(succeeded_at, UTC),
        failed_at=None if failed_at is None else datetime.fromtimestamp(failed_at, UTC),
        failure=failure,
        failed_runs=failed_runs,
        typical_duration=None if duration is None else timedelta(seconds=duration),
        typical_wait=None if wait is None else timedelta(seconds=wait),
        simulated=bool(simulated),
        setback=Setback(**stored["setback"]) if stored.get("setback") else None,
        **details,
    )


def is_incremental(project: Project, state: StateStore, name: str) -> bool:
    """Whether the datasource is an incremental extract, by its file or else its last refresh.

    It asks nothing of Tableau. Such an extract keeps the rows that leave its tables, until a full
    refresh, which it gets only if its settings have `allows_full`.
    """
    said = project.datasources[name].settings.says_incremental
    if said is not None:
        return said
    return RefreshHistory.of(project, state, [name]).state_of(name).incremental


@dataclass(frozen=True)
class Slot:
    content_id: str
    """Tableau's id for what is refreshed, which has one slot at most."""
    name: str
    owner: int | None
    """The queue that looks after it; None once that has gone."""
    job_id: str | None = None
    tables_version: str | None = None
    sent_at: float | None = None
    """When a start was last sent. With no `job_id`, a job that we cannot name may exist."""
    held_until: float = 0.0
    """When to presume that such a job has ended, if Tableau will not say."""
    peak: int = 1
    """The most jobs that were in flight at once during this one, itself included."""
    probe: bool = False
    """Whether it is one more than the learnt limit allows, to test that limit."""
    running: bool = True
    """False while an ended job is verified: it leaves the cap, but nobody may repeat it yet."""


class RefreshSlots:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    @contextmanager
    def lease(self) -> Iterator[int]:
        """Yields an owner: a number that is one queue's for as long as it lives."""
        with self._state.first_free_lock(_lock_name) as owner:
            self._release(owner)
            yield owner

    def release_dead_owners(self, own: int) -> None:
        for owner in {slot.owner for slot in self.all()}:
            if owner is not None and owner != own:
                # Under the lock, so that the slots of a queue that has just taken it are safe.
                with suppress(LockBusy), self._state.lock(_lock_name(owner), wait=False):
                    self._release(owner)

    def all(self) -> list[Slot]:
        slots = []
        for row in self._state.execute("SELECT * FROM refresh_slots"):
            slot = Slot(*row)
            slots.append(replace(slot, probe=bool(slot.probe), running=bool(slot.running)))
        return slots

    def find(self, content_id: str) -> Slot | None:
        return next((slot for slot in self.all() if slot.content_id == content_id), None)

    def put(self, slot: Slot) -> None:
        values = [int(value) if isinstance(value, bool) else value for value in astuple(slot)]
        with self._state.transaction():
            self.remove(slot.content_id)
            self._state.execute(
                f"INSERT INTO refresh_slots VALUES ({', '.join('?' * len(values))})", values
            )

    def remove(self, content_id: str) -> None:
        self._state.execute("DELETE FROM refresh_slots WHERE content_id = ?", [content_id])

    def note_peak(self) -> None:
        peak = sum(slot.running and slot.sent_at is not None for slot in self.all())
        self._state.execute(
            "UPDATE refresh_slots SET crowd = ? WHERE running = 1 AND crowd < ?", [peak, peak]
        )

    def _release(self, owner: int) -> None:
        with self._state.transaction():
            self._state.execute(
                "DELETE FROM refresh_slots WHERE seat = ? AND sent_at IS NULL", [owner]
            )
            self._state.execute("UPDATE refresh_slots SET seat = NULL WHERE seat = ?", [owner])


def _lock_name(owner: int) -> str:
    return f"refresh-queue-{owner}"


class SiteMemory:
    def __init__(self, state: StateStore, *, simulated: bool = False) -> None:
        self._state = state
        # A limit learnt from the simulator must not slow a real site later.
        self._prefix = "simulated " if simulated else ""

    def recall(self, topic: Topic | ExtractTopic, content_id: str = "") -> dict[str, Any]:
        """The fields that were last remembered, if any, of the site or of one extract."""
        return dict(self._read(f"{topic} {content_id}".strip()) or {})

    def remember(
        self, topic: Topic | ExtractTopic, fields: Mapping[str, object], content_id: str = ""
    ) -> None:
        self._write(f"{topic} {content_id}".strip(), fields)

    def starts(self, which: Starts = "starts") -> list[float]:
        """When recent starts were sent."""
        return [at for at in self._read(which) or () if not is_ahead(at, time.time())]

    def set_starts(self, times: list[float], which: Starts = "starts") -> None:
        self._write(which, times)

    def paused_until(self, what: Pause) -> float:
        began, until = self._read(f"pause {what}") or (0, 0)
        return 0.0 if is_ahead(began, time.time()) else float(until)

    def pause(self, what: Pause, until: float) -> None:
        """Never shortens a pause."""
        with self._state.transaction():
            self._write(f"pause {what}", [time.time(), max(until, self.paused_until(what))])

    def _read(self, topic: str) -> Any:
        rows = self._state.execute(
            "SELECT value FROM refresh_site WHERE topic = ?", [self._prefix + topic]
        )
        return json.loads(rows[0][0]) if rows else None

    def _write(self, topic: str, value: object) -> None:
        self._state.execute(
            "INSERT INTO refresh_site VALUES (?, ?) "
            "ON CONFLICT (topic) DO UPDATE SET value = excluded.value",
            [self._prefix + topic, json.dumps(value)],
        )
