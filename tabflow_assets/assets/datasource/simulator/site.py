"""The simulated site: its content, and jobs that queue, take time and meet a read limit."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from tabflow_assets.core.tableau import ContentKind

READ_LIMIT_NOTE = (
    "Exceeded rate limits: Your project exceeded quota for tabledata.list bytes per second "
    "per project."
)
SUCCESS, FAILED, CANCELLED, DONE_THROUGH_BRIDGE = 0, 1, 2, 3
# BigQuery refuses a reader early in its job.
_SHARE_BEFORE_REFUSAL = 0.25


class Rows(NamedTuple):
    """Some rows of a table or an extract, such as one day's."""

    size: int
    latest: Any
    """The greatest value of the key, which is the field that increments go by."""
    sums: Mapping[str, Any] = {}
    """By caption."""


@cache
def stable_id(*names: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(names)))


@dataclass(eq=False)
class Published:
    name: str
    project: tuple[str, ...] = ("Default",)
    kind: ContentKind = "datasource"
    id: str = ""
    tasks: tuple[str, ...] = ("RefreshExtractTask",)
    schedule_minutes: int | None = None
    """The interval of its tasks' own schedule, which is listed but never fires."""
    seconds: float = 0.05
    bridge: bool = False
    owned: bool = True
    """Whether the user who signs in owns it."""
    failures: list[str] = field(default_factory=list)
    """The notes with which its next jobs fail."""
    failure_count: int = 0
    fields: tuple[str, ...] = ()
    """Captions. "Unit Cost" is the column unit_cost of its first table."""
    measures: tuple[str, ...] = ()
    """The same, for the fields that Tableau adds up."""
    source: Callable[[Any], Sequence[Rows]] = lambda after: ()
    """The rows beyond a key, or with None all, in order. It is read when a job is queued."""
    extract: Sequence[Rows] = ()
    extract_time: float | None = None
    full_time: float | None = None
    increment_time: float | None = None
    updated_at: float | None = None
    has_extract: bool = True
    task_state: str | None = None
    tables: tuple[str, ...] = ()
    """Those that it is connected to, as `project.dataset.table`."""
    custom_sql: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    """The fields by which it filters its rows."""
    shows: Mapping["Published", tuple[str, ...]] = field(default_factory=dict)
    """For a workbook, the published datasources and the fields of each that its sheets use."""

    def __post_init__(self) -> None:
        self.id = self.id or stable_id(self.kind, *self.project, self.name)

    def task_id(self, task_type: str) -> str:
        return stable_id(self.id, task_type)


@dataclass(eq=False)
class SimulatedJob:
    content: Published
    rows: Sequence[Rows]
    incremental: bool
    created_at: float
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    started_at: float | None = None
    ends_at: float = float("inf")
    ended: bool = False
    finish_code: int = SUCCESS
    note: str = ""


@dataclass
class Site:
    """Jobs advance when someone looks, to the exact instants at which things happened."""

    content: list[Published] = field(default_factory=list)
    read_limit: int | None = None
    """A job that begins while this many are running fails."""
    backgrounders: int = 100
    refuses_while_running: bool = True
    """Whether 409093 covers a running job, as well as a queued one."""
    seconds_to_cancel: float = 0.0
    overload_note: str = READ_LIMIT_NOTE
    on_refresh: Callable[[Published], None] = lambda content: None
    jobs: dict[str, SimulatedJob] = field(default_factory=dict)
    most_at_once: int = 0
    guard: threading.RLock = field(default_factory=threading.RLock)
    _active: list[SimulatedJob] = field(default_factory=list)

    def queue(self, content: Published, *, incremental: bool = False) -> SimulatedJob | None:
        """None if it has a job already."""
        # An increment appends the rows beyond the greatest key, and looks at no other.
        kept = content.extract if incremental else ()
        keys = [part.latest for part in kept if part.latest is not None]
        began = time.time()
        rows = [*kept, *content.source(keys[-1] if keys else None)]
        with self.guard:
            # Reading a table holds up the whole site, so that time does not count for other jobs.
            for job in self._active:
                job.ends_at += (time.time() - began) * (job.ends_at > began)
            self.advance()
            for job in self._active:
                if job.content is content and (self.refuses_while_running or not job.started_at):
                    return None
            job = SimulatedJob(content, rows, incremental, time.time())
            self.jobs[job.id] = job
            self._active.append(job)
            self.most_at_once = max(self.most_at_once, len(self._active))
            self._begin_queued(job.created_at)
            return job

    def cancel(self, job: SimulatedJob) -> None:
        with self.guard:
            self.advance()
            stops_at = time.time() + self.seconds_to_cancel
            if stops_at < job.ends_at:
                job.ends_at, job.finish_code, job.note = stops_at, CANCELLED, ""

    def hurry(self) -> None:
        """Ends the running jobs now, and makes later ones short."""
        with self.guard:
            for content in self.content:
                content.seconds = 0.01
            for job in self._active:
                job.ends_at = min(job.ends_at, time.time())

    def advance(self) -> None:
        with self.guard:
            while self._active:
                job = min(self._active, key=lambda job: job.ends_at)
                if job.ends_at > time.time():
                    return
                self._end(job)
                self._begin_queued(job.ends_at)

    def _begin_queued(self, now: float) -> None:
        running = sum(job.started_at is not None for job in self._active)
        for job in self._active:
            if job.started_at is None and job.finish_code != CANCELLED:
                if running >= self.backgrounders:
                    return
                self._begin(job, now, running)
                running += 1

    def _begin(self, job: SimulatedJob, now: float, others: int) -> None:
        content, seconds = job.content, job.content.seconds
        if self.read_limit is not None and others >= self.read_limit:
            job.finish_code, job.note = FAILED, self.overload_note
            seconds *= _SHARE_BEFORE_REFUSAL
        elif content.failures:
            job.finish_code, job.note = FAILED, content.failures.pop(0)
        elif content.bridge:
            job.finish_code = DONE_THROUGH_BRIDGE
        job.started_at, job.ends_at = now, now + seconds

    def _end(self, job: SimulatedJob) -> None:
        self._active.remove(job)
        job.ended = True
        content = job.content
        if job.finish_code == FAILED:
            content.failure_count += 1
        elif job.finish_code != CANCELLED:
            content.failure_count, content.extract, content.extract_time = 0, job.rows, job.ends_at
            if job.incremental:
                content.increment_time = job.ends_at
            else:
                content.full_time = job.ends_at
            self.on_refresh(content)
