"""What each stored day was built from. Records live with the data, and decide what is stale."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from tabflow_assets.core.partitions import KeyRange, PartitionKey, Period
from tabflow_assets.core.schema import Column, ColumnType, Schema, walk_columns
from tabflow_assets.core.stored import read_versioned

RECORD_FORMAT = 2
VIEW_CONTENT = "view "
"""Starts the `content` of a view, which is a digest of its query and of all that this reads."""

Span = tuple[int, int]
"""Seconds since 1970, both ends included. A DATE or a DATETIME counts as if it were in UTC."""
SECONDS_OF_A_DAY = 86_400
# No day fits in a shorter gap, so closing one never makes a span touch another day.
_SHORTEST_DAY = 23 * 3600
_MOST_SPANS = 64


class Measures(NamedTuple):
    """What one pass over a day's rows tells of them."""

    rows: int
    content: str
    spans: Mapping[str, tuple[Span, ...]]


class LoadedFile(NamedTuple):
    path: str
    digest: str
    modified: str
    """An ISO timestamp in UTC."""
    md5: str | None = None


class InputVersion(NamedTuple):
    """One input as a build saw it."""

    digest: str
    """Of the versions of the input's days that were read."""
    days: KeyRange | None = None
    """None where the input was read whole."""
    late_days: tuple[PartitionKey, ...] = ()
    """The stored days outside `days` that were read too, such as those that hold late events."""


class Mark(NamedTuple):
    """A column that was marked personal when a day was built, and where its values went."""

    origin: str
    """`LAYER.TABLE.COLUMN`, in the day's table or upstream of it."""
    definition: str
    """Of that column, to tell a mark that was removed from a column that was redefined."""
    columns: tuple[str, ...] = ()
    """The day's columns that hold its values, in lower case."""
    suspects: tuple[str, ...] = ()
    """Those that may, since they come from rows that are older than the mark."""


class Restatement(NamedTuple):
    at: str
    by: str
    reason: str


class Erasure(NamedTuple):
    """Rows that were taken out of a stored day. It never says whose they were."""

    at: str
    by: str
    rows: int


@dataclass(frozen=True, slots=True)
class BuildRecord:
    day: PartitionKey
    version: str
    """New for each publish that changes the day's rows."""
    definition: str
    """The table's fingerprint at the time."""
    built_at: datetime
    complete: bool
    """Whether its inputs were known to be complete."""
    rows: int = 0
    files: tuple[LoadedFile, ...] = ()
    inputs: Mapping[str, InputVersion] = field(default_factory=dict)
    adopted: bool = False
    """Another tool built these rows, and we have yet to note the files or inputs that stand."""
    rejected_rows: int = 0
    restatements: tuple[Restatement, ...] = ()
    erasures: tuple[Erasure, ...] = ()
    earlier_builds: tuple[datetime, ...] = ()
    """When an unpartitioned table's rows changed before, which `settle` is measured from."""
    content: str = ""
    """Equal for equal rows, in any order. Empty if it is not known."""
    unchanged_since: datetime | None = None
    """When the version began, if not with this build: it gave the same rows, or was converted."""
    spans: Mapping[str, tuple[Span, ...]] = field(default_factory=dict)
    """The values of each column by which a reader picks its events."""
    lacks: str = ""
    """The gap in its inputs that keeps it provisional."""
    personal: tuple[Mark, ...] | None = None
    """Which columns hold personal values as it was built. None if that was not noted."""
    delivery: Mapping[str, Any] = field(default_factory=dict)
    """What the rules for deliveries remember of a lake day's files, as JSON."""
    gone: str = ""
    """What has become of its rows if they are no longer there, such as "has expired"."""
    without: str = ""
    """The days of its inputs that were gone when it was built."""
    merged: Mapping[str, str] = field(default_factory=dict)
    """For `latest` and `history`, the version of each day of the feed that went into its rows."""
    damage: str = ""
    """What is wrong with the stored rows. The warehouse finds this; it is never stored."""
    format: int = RECORD_FORMAT
    """Format 1 noted only the input days that the settings declared, whatever the query read."""

    @property
    def changed_at(self) -> datetime:
        return self.unchanged_since or self.built_at

    @property
    def is_of_a_view(self) -> bool:
        return self.content.startswith(VIEW_CONTENT)

    def was_erased_since(self, time: datetime) -> bool:
        return any(datetime.fromisoformat(erasure.at) >= time for erasure in self.erasures)

    def with_rows(self, measures: Measures, replaced: "BuildRecord | None") -> "BuildRecord":
        """The record of a build that gave these rows. The same rows keep their version."""
        record = replace(self, rows=measures.rows, content=measures.content, spans=measures.spans)
        if replaced is None or replaced.content != measures.content:
            return record
        return replace(
            record,
            version=replaced.version,
            unchanged_since=replaced.changed_at,
            earlier_builds=replaced.earlier_builds,
        )

    def to_json(self) -> str:
        inputs = {
            name: [seen.digest, *([seen.days.first, seen.days.last] if seen.days else [])]
            for name, seen in self.inputs.items()
        }
        stored = {
            "format": self.format,
            "day": self.day.label,
            "version": self.version,
            "definition": self.definition,
            "built_at": self.built_at,
            "complete": self.complete,
            "rows": self.rows,
            "files": self.files,
            "inputs": inputs,
            "adopted": self.adopted,
            "rejected_rows": self.rejected_rows,
            "restatements": self.restatements,
            "personal": self.personal,
        }
        optional = {
            "every": None if self.day.every is Period.DAY else self.day.every,
            "late_days": {n: seen.late_days for n, seen in self.inputs.items() if seen.late_days},
            "erasures": self.erasures,
            "earlier_builds": self.earlier_builds,
            "content": self.content,
            "unchanged_since": self.unchanged_since,
            "spans": self.spans,
            "lacks": self.lacks,
            "gone": self.gone,
            "without": self.without,
            "delivery": self.delivery,
            "merged": self.merged,
        }
        stored |= {key: value for key, value in optional.items() if value}
        return json.dumps(stored, separators=(",", ":"), default=_as_text)

    @classmethod
    def from_json(cls, text: str | bytes) -> "BuildRecord":
        stored = read_versioned(text, RECORD_FORMAT, "a table's build record")
        late, personal = stored.get("late_days", {}), stored.get("personal")
        marks = tuple(Mark(o, d, tuple(sure), tuple(maybe)) for o, d, sure, maybe in personal or ())
        since = stored.get("unchanged_since")
        return cls(
            day=PartitionKey.parse(stored["day"]).within(Period(stored.get("every", Period.DAY))),
            version=stored["version"],
            definition=stored["definition"],
            built_at=datetime.fromisoformat(stored["built_at"]),
            complete=stored["complete"],
            rows=stored["rows"],
            files=tuple(LoadedFile(*file) for file in stored["files"]),
            inputs={
                name: InputVersion(
                    digest,
                    KeyRange(*map(PartitionKey.parse, ends)) if ends else None,
                    tuple(map(PartitionKey.parse, late.get(name, ()))),
                )
                for name, (digest, *ends) in stored["inputs"].items()
            },
            adopted=stored["adopted"],
            rejected_rows=stored["rejected_rows"],
            restatements=tuple(Restatement(*entry) for entry in stored["restatements"]),
            erasures=tuple(Erasure(*entry) for entry in stored.get("erasures", ())),
            earlier_builds=tuple(map(datetime.fromisoformat, stored.get("earlier_builds", ()))),
            content=stored.get("content", ""),
            unchanged_since=datetime.fromisoformat(since) if since else None,
            spans={name: tuple(map(tuple, own)) for name, own in stored.get("spans", {}).items()},
            lacks=stored.get("lacks", ""),
            gone=stored.get("gone", ""),
            without=stored.get("without", ""),
            personal=None if personal is None else marks,
            delivery=stored.get("delivery", {}),
            merged=stored.get("merged", {}),
            format=stored["format"],
        )


def _as_text(value: datetime | PartitionKey) -> str:
    return value.isoformat() if isinstance(value, datetime) else value.full_label


Records = Mapping[PartitionKey, BuildRecord]


@dataclass(frozen=True, slots=True)
class Failure:
    """The last attempt at a day, where it failed."""

    attempt: str
    """A digest of all that the attempt depended on. The failure stands while that is the same."""
    message: str
    at: datetime
    outage: bool = False
    count: int = 1
    run_id: str = ""


def new_version() -> str:
    return uuid.uuid4().hex[:16]


def digest_of(parts: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(parts).encode(), digest_size=10).hexdigest()


def version_of(records: Records, days: Iterable[PartitionKey] | None = None) -> str:
    """A digest that changes whenever the rows of one of these days, by default any, do."""
    if days is None:
        return digest_of(sorted(version_text(record) for record in records.values()))
    return digest_of(version_text(records[day]) for day in days if day in records)


def version_text(record: BuildRecord) -> str:
    """One day's part of that digest. Users have it stored, with "None" for a whole table."""
    return f"{record.day.label if record.day else None}:{record.version}"


def in_digest_order(schema: Schema) -> list[Column]:
    """The columns by name, since their order in the schema changes no row."""
    return sorted(schema, key=lambda column: column.name.lower())


def columns_at(schema: Schema, paths: Iterable[str]) -> dict[str, Column]:
    """The columns and nested fields with these dotted paths."""
    wanted = set(paths)
    return {path: column for path, column in walk_columns(schema) if path in wanted}


class MeasuresBuilder:
    """Adds up the measures of one day from groups of its rows."""

    def __init__(self, schema: Schema, event_columns: Sequence[str]) -> None:
        self._shape = [f"{c.name.lower()} {c.sql_type}" for c in in_digest_order(schema)]
        self._columns = columns_at(schema, event_columns)
        self._spans: dict[str, set[Span]] = {path: set() for path in event_columns}
        self._count = self._hashes = 0

    def add(self, count: int, hashes: int, *extremes: int | None) -> None:
        """`hashes` is the sum of the rows' hashes. Each event column has a least and a greatest."""
        self._count += count
        self._hashes += hashes
        for path, first, last in zip(self._columns, extremes[::2], extremes[1::2], strict=True):
            if first is not None and last is not None:
                self._spans[path].add((first, last))

    def measures(self) -> Measures:
        spans = {path: self._merged(path, own) for path, own in self._spans.items()}
        content = digest_of([*self._shape, str(self._count), str(self._hashes)])
        return Measures(self._count, content, spans)

    def _merged(self, path: str, spans: set[Span]) -> tuple[Span, ...]:
        if not spans:
            return ()
        is_date = self._columns[path].type is ColumnType.DATE
        closed = SECONDS_OF_A_DAY if is_date else _SHORTEST_DAY - 1
        merged: list[Span] = []
        for first, last in sorted(spans):
            if merged and first - merged[-1][1] <= closed:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        # A record stays small: beyond the limit the narrowest gaps close, which only over-reads.
        gaps = [(before[1], after[0]) for before, after in pairwise(merged)]
        widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: _MOST_SPANS - 1])
        ends = [merged[0][0], *(end for gap in widest for end in gap), merged[-1][1]]
        return tuple(zip(ends[::2], ends[1::2], strict=True))
