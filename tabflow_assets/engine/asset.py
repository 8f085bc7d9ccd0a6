"""What every kind of asset does: observe (reads only), plan (pure) and execute."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
)

from tabflow_assets.core.files import Outlook
from tabflow_assets.core.incidents import Issue, IssueKind, Subject
from tabflow_assets.core.partitions import (
    UNPARTITIONED,
    KeyRange,
    Partitioning,
    PartitionKey,
    named,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.status import Caveat, Caveats, State
from tabflow_assets.engine.results import (
    AssetResult,
    Notice,
    PartitionResult,
    Reporter,
    Staged,
    Summary,
)

if TYPE_CHECKING:
    from tabflow_assets.engine.session import Session


class Action(Enum):
    NONE = auto()
    RUN = auto()
    """Build, fetch, export or refresh it."""
    REFUSE = auto()
    """Fail it without trying."""
    HOLD = auto()
    """It would be built, but it is frozen."""
    UPDATE = auto()
    """Correct what is noted of it, and leave its data."""
    CHECK = auto()
    """Likewise, and run its warning checks."""


@dataclass(slots=True)
class PartitionPlan:
    """The state of one partition, what to do about it, and why."""

    key: PartitionKey
    state: State
    action: Action
    reason: str
    attempt: str = ""
    """Identifies this work, so that a failure is not repeated while nothing changes."""
    caveat: Caveat | None = None
    """What its readers must know of it as it is stored."""
    next_record: BuildRecord | None = None
    """What will be stored once the action has succeeded."""
    takes_in: frozenset[str] = frozenset()
    """The dependencies whose new data the action would take in."""
    unforeseen: bool = False
    """Whether it, or what follows it, may have work that only a step can tell."""
    remarkable: bool = False
    """Whether there is something to say of it, even if it is current or frozen."""
    lost: bool = False
    """Whether it waits for something that will never come."""
    urgent: bool = False
    """Whether it must start now, even while what it reads is still being built."""
    done_at: datetime | None = None
    """When a queued asset last succeeded."""

    @property
    def is_tried(self) -> bool:
        return self.action in (Action.RUN, Action.REFUSE)

    @property
    def has_work(self) -> bool:
        return self.is_tried or self.action in (Action.UPDATE, Action.CHECK)

    def is_built(self, records: Records) -> bool:
        """Whether it has been built at some time, and still has what that gave."""
        has_result = self.state in (State.CURRENT, State.PROVISIONAL, State.OUTDATED, State.FROZEN)
        return has_result or self.key in records or self.done_at is not None

    @property
    def is_exceptional(self) -> bool:
        """Whether it differs from a build from scratch by design, which its reason explains."""
        return self.remarkable or self.action is Action.HOLD

    @property
    def is_settled(self) -> bool:
        """Whether there is nothing to do about it, and nothing to say."""
        is_calm = self.state.is_calm and self.action is Action.NONE
        return is_calm and not (self.remarkable or self.unforeseen)


Observed = TypeVar("Observed")
Planned = TypeVar("Planned", bound=PartitionPlan)


@dataclass(frozen=True)
class PlanContext(Generic[Observed]):
    """All that an asset is told when it plans."""

    keys: Sequence[PartitionKey]
    request: Request
    now: datetime
    """From before anything was observed, so a partition is never taken as complete too early."""
    observed: Mapping[PartitionKey, Observed]
    """Empty if it could not be observed."""
    failures: Mapping[PartitionKey, Failure]
    records: Mapping[str, Records]
    """Its own, and those of the assets in its `compares`, by name."""
    caveats: Caveats
    unobservable: Container[str] = ()
    """The assets whose records could not be read, and so only seem to have none."""


@dataclass(frozen=True)
class Step:
    """One asset's turn in a run. The runner holds the asset's write lock."""

    session: Session
    request: Request
    reporter: Reporter
    run_id: str
    result: AssetResult
    """The runner notes each partition here. An asset adds its checks and warnings."""
    began_at: datetime
    """From before the wait for the lock."""
    tries: Counter[PartitionKey] = field(default_factory=Counter)
    """For an asset to count how often it has postponed a partition."""

    @classmethod
    def aside(cls, session: Session, request: Request, reporter: Reporter, name: str) -> Step:
        """For work that is no part of a run, as in a preview or a migration."""
        asset = session.graph[name]
        result = AssetResult(name, asset.section, asset.verbs)
        return cls(session, request, reporter, "", result, session.now())

    def notify(self, notifications: Mapping[str, Notice]) -> None:
        """Warns in this run, and keeps the warnings for alerts and `status`."""
        self.result.warn(notifications.values())
        self.session.notifications.add(self.result.name, notifications, self.session.now())


@dataclass(frozen=True)
class Presentation:
    """What the UI shows of an asset."""

    group: str
    description: str = ""
    kinds: Iterable[str] = ()
    metadata: Mapping[str, object] = field(default_factory=dict)
    code: Mapping[str, str] = field(default_factory=dict)
    """Its source text, by language."""
    code_version: str | None = None
    schema: Schema = ()
    personal: frozenset[str] = frozenset()
    lineage: Mapping[str, Sequence[tuple[str, str]]] | None = None
    """For each column, the assets and columns that it is computed from."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """What each check promises, by name."""
    warning_checks: Container[str] = ()
    """Those that hold nothing back."""
    outside_deps: Sequence[str] = ()
    """Assets of other projects that it follows."""
    longest_silence: timedelta | None = None
    """How long it can go without being written while all is well."""


class Attention(NamedTuple):
    """Something that `status` lists as needing attention."""

    name: str | None
    headline: str
    cause: str
    keys: Sequence[PartitionKey] = ()
    holds_up: Sequence[str] = ()
    went_ahead: Sequence[str] = ()


Facts = Mapping[str, str | int | float | bool]


class Monitor(NamedTuple):
    """A periodic look at how a kind's assets stand in the service that holds them."""

    name: str
    service: str
    description: str
    look: Callable[[Session, Mapping[str, Facts]], tuple[Mapping[str, Facts], Sequence[str]]]
    """From what was last seen, to the facts that have changed and some warnings."""
    is_refusal: Callable[[Exception], bool]
    """Whether the error says that asking again soon would do harm."""


Command = Callable[..., str]
"""Spells a `tabflow` command from its words, for the environment at hand."""


class Asset(ABC, Generic[Observed, Planned]):
    """One thing in the graph. A kind of asset defines the four abstract methods.

    All the others have defaults, which a kind overrides where it has more to say.
    """

    section: ClassVar[str]
    """The key that this kind stands under in JSON output."""
    verbs: ClassVar[tuple[str, str]] = ("build", "built")
    is_loadable: ClassVar[bool] = False
    """Whether it is a table, which a user's own Dagster asset can take as a DataFrame."""
    is_external: ClassVar[bool] = False
    """Whether something else writes it, so that its records change with no run."""
    is_broken: ClassVar[bool] = False
    """Whether a fault in the project's files stops it, so that its state is unknown."""
    reports_waiting: ClassVar[bool] = True
    """Whether a run lists its waiting partitions, or leaves that to the asset that reads it."""

    name: str
    deps: Sequence[str] = ()
    partitioning: Partitioning = UNPARTITIONED
    brings: Sequence[str] = ()
    """What a person who asks for it gets too."""
    is_polled: bool = False
    """Whether old partitions change from outside, so that they are worth observing often."""
    lists: Sequence[str] = ()
    """The paths under storage roots that `observe` lists."""
    awaits_files: bool = False
    """Whether others put new files there, which must be seen soon."""
    follows_clock: bool = False
    """Whether time alone can make a settled partition of any age stale."""
    is_sequential: bool = False
    """Whether each partition is made from the earlier ones, which must be up to date first."""
    due: timedelta | None = None
    """How long after its end a partition is late."""
    sla: timedelta | None = None

    @classmethod
    @abstractmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        """The assets of this kind, each after those that it depends on."""

    @abstractmethod
    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, Observed]:
        """What the plan must know from outside. It only reads, or raises `TransientError`."""

    @abstractmethod
    def plan(self, context: PlanContext[Observed]) -> list[Planned]:
        """One plan for each key, in order. It does no I/O."""

    @abstractmethod
    def execute(self, step: Step, plans: Sequence[Planned]) -> Iterator[PartitionResult | Staged]:
        """Carries out the plans' actions, and yields a result for each partition that it tries.

        One that stages its partitions first yields each batch of them, to be published.
        """

    def held(self, session: Session) -> AbstractContextManager[None]:
        """Surrounds each turn of its step under its write lock."""
        return nullcontext()

    def check_stored(self, step: Step, keys: Sequence[PartitionKey]) -> None:
        """Runs its checks on what these partitions hold now, and puts that in the step's result."""

    # What it stores and reads.

    @property
    def compares(self) -> Sequence[str]:
        """The assets whose records its plan reads."""
        return self.deps

    def records(self, session: Session) -> Records:
        """What its partitions hold now, as the assets that read it compare it."""
        return {}

    def widened(self, session: Session) -> Partitioning | None:
        """Its partitioning, if that must grow to keep stored partitions in the plan."""
        return None

    def reads(self, dep: AnyAsset, key: PartitionKey) -> KeyRange | None:
        """The partitions of a dependency that must be up to date first; None means all."""
        return KeyRange(key, key) if key and dep.partitioning else None

    def overlaps(self, dep: AnyAsset, key: PartitionKey) -> KeyRange | None:
        """Those that the UI draws as the partition's inputs."""
        return self.reads(dep, key)

    def lacks(
        self, dep: AnyAsset, key: PartitionKey, stored: Records, now: datetime
    ) -> Iterable[PartitionKey]:
        """The partitions of a dependency that this one waits for, and that are not built."""
        return ()

    def outlook(
        self, session: Session, keys: Sequence[PartitionKey]
    ) -> Mapping[PartitionKey, Outlook]:
        """If it lands files for another asset: where more is to come, or nothing ever will."""
        return {}

    def must_observe_all(self, plans: Sequence[Planned]) -> bool:
        """Whether a step would misjudge these unsettled partitions if it observed only them."""
        return False

    # What a run does for all the selected assets of one kind.

    @classmethod
    def prepare(cls, session: Session, assets: Sequence[Self]) -> Iterable[tuple[str, str]]:
        """Readies them for their steps, and returns any warnings, each with an asset's name.

        Raises `UsageError` unless they may all be written.
        """
        return ()

    @classmethod
    def refusals(cls, session: Session, assets: Sequence[Self], *, here: bool) -> Mapping[str, str]:
        """Why `prepare` would raise, by name: on any machine, or `here` too. It only reads."""
        return {}

    @classmethod
    def leftovers(cls, session: Session) -> Iterable[tuple[str, str]]:
        """A warning for each thing of this kind that is stored but no longer defined."""
        return ()

    @classmethod
    def monitor(cls, project: Project) -> Monitor | None:
        return None

    # What people are told.

    def presentation(self) -> Presentation:
        return Presentation(self.name.partition(".")[0])

    def warnings(self, plans: Sequence[Planned], request: Request) -> Iterable[Notice]:
        """What every run says of these unsettled partitions."""
        return ()

    def notifications(self, plans: Sequence[Planned]) -> Mapping[str, Notice]:
        """What is said only once, and reaches alerts. Each key names its subject."""
        return {}

    def summary(self, plans: Sequence[Planned], now: datetime) -> Summary | None:
        """How it stands, for a kind that `status` shows as a line and not as a calendar."""
        return None

    def estimate_bytes(self, session: Session, keys: Sequence[PartitionKey]) -> int | None:
        """What running these would be billed for; None if that is free or unknown."""
        return None

    def issues(
        self, plans: Sequence[Planned], failures: Mapping[PartitionKey, Failure], now: datetime
    ) -> Iterator[Issue]:
        """What is wrong with these unsettled partitions, and is worth an alert."""
        for plan in plans:
            if plan.state is State.FAILED:
                run_id = failures[plan.key].run_id if plan.key in failures else ""
                subject = Subject(self.name, plan.key)
                yield Issue(subject, IssueKind.FAILED, plan.reason, run_id=run_id)

    def has_recovered(self, plan: Planned, *, saw_everything: bool) -> bool:
        """For an unsettled partition with no issue now. It may be being tried again."""
        if plan.state is State.WAITING:
            # Only a look at every asset can tell that nothing late waits for it any more.
            return saw_everything
        return plan.action is not Action.RUN

    def attention(
        self, session: Session, plans: Sequence[Planned], stored: Records
    ) -> Iterable[Attention]:
        """What raises no alert, but will not mend itself either."""
        return ()

    def blocked_by(self, error: str) -> str:
        """What the assets that fail to be observed for one reason have in common, if anything."""
        return ""

    def advice(
        self,
        plans: Sequence[Planned],
        failures: Mapping[PartitionKey, Failure],
        command: Command,
        asked_about: str,
    ) -> Iterator[str]:
        """What a person can do about it. What only follows from another cause gets none."""
        failed = [plan.key for plan in plans if plan.state is State.FAILED]
        on_outage = {key for key in failed if key in failures and failures[key].outage}
        run = command("run", asked_about)
        if on_outage:
            yield f"Run {run} once the outage is over. `tabflow up` keeps trying by itself."
        if on_data := [key for key in failed if key not in on_outage]:
            yield f"Correct {self.what_to_correct} for {named(self.name, on_data)}, then run {run}."

    @property
    def what_to_correct(self) -> str:
        return "the definition"


class JobQueue(Protocol):
    def submit(self, names: Sequence[str]) -> None:
        """Starts these, and returns at once."""

    def finish(self) -> Iterator[AssetResult]:
        """Yields one result for each that was submitted, as it happens."""


class QueuedAsset(Asset[Observed, Planned]):
    """An asset whose work is a job in another service.

    The service limits the jobs, so a kind's assets share one queue and one step, and take no lock.
    """

    step_name: ClassVar[str]

    @classmethod
    @abstractmethod
    def open_queue(
        cls, session: Session, request: Request, reporter: Reporter
    ) -> AbstractContextManager[JobQueue]: ...

    @abstractmethod
    def skipped(self, reason: str) -> AssetResult:
        """The result of a run that starts no job for it."""

    def execute(self, step: Step, plans: Sequence[Planned]) -> Iterator[PartitionResult]:
        raise TypeError(f"{self.name} runs in its queue")


AnyAsset: TypeAlias = Asset[Any, Any]
