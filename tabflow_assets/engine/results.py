"""What came of a run, of each asset in it and of each partition, and who hears of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.partitions import WHOLE, PartitionKey, describe_keys, in_order
from tabflow_assets.core.records import Records

_MOST_MESSAGES_EACH = 20


class Notice(NamedTuple):
    key: PartitionKey
    message: str


class Summary(NamedTuple):
    """How an asset stands, or what came of it, where that is not told by partition."""

    word: str
    """Its state or its outcome."""
    text: str
    """What follows the word on one line."""
    json: Mapping[str, object]
    details: tuple[str, ...] = ()
    """The lines that `why` shows in place of `text`. The first follows the word."""


class CheckResult(NamedTuple):
    found: list[Notice]
    only_warns: bool = False


@dataclass(frozen=True)
class PartitionResult:
    key: PartitionKey
    rows: int | None = None
    """None where they were not counted."""
    metadata: Mapping[str, object] = field(default_factory=dict)
    """For the UI."""
    error: TabflowError | None = None
    """A `DataError` stands until something changes. Any other is tried again."""
    postponed: bool = False
    """Whether it is to be observed and planned once more, after others have had the lock."""


@dataclass
class Staged:
    """Partitions that have passed their checks, and that no reader sees until they are published.

    An asset yields it under its write lock, and goes on once whoever takes it has called `publish`.
    """

    keys: Sequence[PartitionKey]
    commit: Callable[[], None]
    is_published: bool = False
    error: Exception | None = None

    def publish(self) -> None:
        """A failure is kept for the asset, where it fails these partitions alone."""
        try:
            self.commit()
        except Exception as error:
            self.error = error
        else:
            self.is_published = True

    def handed_over(self) -> Iterator["Staged"]:
        """Yields itself, and then raises unless it was published."""
        yield self
        if not self.is_published:
            raise self.error or TabflowError("it was staged, but nothing published it")


@dataclass
class AssetResult:
    name: str
    section: str
    verbs: tuple[str, str]
    done: dict[PartitionKey, PartitionResult] = field(default_factory=dict)
    reasons: dict[PartitionKey, str] = field(default_factory=dict)
    """Why each partition was tried."""
    failed: dict[PartitionKey, str] = field(default_factory=dict)
    waiting: dict[PartitionKey, str] = field(default_factory=dict)
    held_up: dict[PartitionKey, str] = field(default_factory=dict)
    """Those of them that wait for a partition that failed."""
    frozen: dict[PartitionKey, str] = field(default_factory=dict)
    """Those that would have been rebuilt, and why."""
    warnings: list[Notice] = field(default_factory=list)
    error: str | None = None
    """A failure that is not one partition's."""
    checks: dict[str, CheckResult] = field(default_factory=dict)
    metadata: dict[str, object] = field(default_factory=dict)
    """What the UI shows with each partition that was done."""
    summary: Summary | None = None
    records: Records | None = None
    """What it held when its step gave up the lock, if the step read that."""

    def warn(self, notices: Iterable[Notice]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *notices]))

    def to_json(self) -> Mapping[str, object]:
        if self.summary:
            return self.summary.json
        groups: dict[str, Iterable[PartitionKey]] = {
            "built": self.done,
            "failed": self.failed,
            "waiting": self.waiting,
            "frozen": self.frozen,
        }
        return {word: [key.label for key in in_order(keys)] for word, keys in groups.items()}


Message = tuple[str | None, str | None, str]
"""The name and the partition's label that it is about, and the text."""


@dataclass
class RunReport:
    sections: Iterable[str]
    """The keys of its JSON form, which are there even if they are empty."""
    results: dict[str, AssetResult] = field(default_factory=dict)
    general_warnings: list[tuple[str | None, str]] = field(default_factory=list)
    general_errors: list[str] = field(default_factory=list)
    met_a_fault: bool = False
    """Whether something that was asked for cannot run as the project's files stand."""

    @property
    def warnings(self) -> list[Message]:
        return [
            *((name, None, text) for name, text in self.general_warnings),
            *(
                (result.name, None if key is WHOLE else key.label, text)
                for result in self.results.values()
                for key, text in result.warnings
            ),
        ]

    @property
    def errors(self) -> list[Message]:
        results = self.results.values()
        return [
            *((result.name, None, result.error) for result in results if result.error),
            *((r.name, key.label, r.failed[key]) for r in results for key in in_order(r.failed)),
            *((None, None, text) for text in self.general_errors),
        ]

    def followed_by(self, later: "RunReport") -> "RunReport":
        """The later run's report, with the assets that this one worked on."""
        worked_on = {n: r for n, r in self.results.items() if r.done or r.failed or r.error}
        errors = [*later.general_errors, *self.general_errors]
        return replace(later, results=later.results | worked_on, general_errors=errors)

    def to_json(self) -> dict[str, object]:
        sections: dict[str, dict[str, object]] = {section: {} for section in self.sections}
        for name, result in self.results.items():
            sections[result.section][name] = result.to_json()
        return {
            **sections,
            "warnings": [{"table": n, "day": day, "message": m} for n, day, m in self.warnings],
            "errors": [{"name": n, "day": day, "message": m} for n, day, m in self.errors],
        }


class Reporter:
    """Hears of work as it happens, from any thread. This base ignores it all."""

    @contextmanager
    def holding_lock(self, name: str) -> Iterator[None]:
        """Surrounds the time for which a step holds its asset's write lock."""
        yield

    def started(self, name: str, partitions: int) -> None:
        pass

    def advanced(self, name: str, partitions: int) -> None:
        pass

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        """News of a job in another service. The message starts with the name."""

    def ended(self, result: AssetResult) -> None:
        pass


class Reporters(Reporter):
    """Passes everything on to each listener."""

    def __init__(self, listeners: list[Reporter]) -> None:
        self.listeners = listeners

    @contextmanager
    def holding_lock(self, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            for listener in self.listeners:
                stack.enter_context(listener.holding_lock(name))
            yield

    def started(self, name: str, partitions: int) -> None:
        for listener in self.listeners:
            listener.started(name, partitions)

    def advanced(self, name: str, partitions: int) -> None:
        for listener in self.listeners:
            listener.advanced(name, partitions)

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        for listener in self.listeners:
            listener.job_event(name, message, is_warning=is_warning)

    def ended(self, result: AssetResult) -> None:
        for listener in self.listeners:
            listener.ended(result)


def worded(messages: Iterable[Message], where_the_rest_is: str = "--json lists") -> Iterator[str]:
    """The first few messages about each thing, each led by what it is about."""
    seen: Counter[str | None] = Counter()
    for name, label, text in _merged(messages):
        seen[name] += 1
        if seen[name] <= _MOST_MESSAGES_EACH:
            subject = " ".join(part for part in (name, label) if part and part != WHOLE.label)
            yield text if text.startswith(subject) else f"{subject}: {text}"
    for name, total in seen.items():
        if total > _MOST_MESSAGES_EACH:
            yield f"{name}: and {total - _MOST_MESSAGES_EACH} more, which {where_the_rest_is}."


def _merged(messages: Iterable[Message]) -> Iterator[Message]:
    """One message for all the days of which the same is said, as of a file that holds many."""
    alike: dict[Message, list[PartitionKey]] = defaultdict(list)
    for name, label, text in messages:
        if label and label != WHOLE.label:
            alike[name, "", text].append(PartitionKey.parse(label))
        else:
            alike[name, label, text] = []
    for (name, label, text), days in alike.items():
        yield name, describe_keys(days) if days else label, text
