"""Observes a table that another tool writes, and gives it records that move when it does.

A day that had rows and has none now keeps its last record, marked as gone, so that nothing that
was built from it is emptied.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any, NamedTuple, TypedDict

from tabflow_assets.core.backoff import is_ahead, wait_left
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import Refusal, TabflowError, Unobservable, UsageError
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, Period, describe_keys
from tabflow_assets.core.records import BuildRecord, Records, digest_of
from tabflow_assets.core.schema import ColumnType, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import day_of_row, on_days, start_literal
from tabflow_assets.sql.quoting import quote_name, quote_text
from tabflow_assets.state.cache import Cache
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, in_parallel
from tabflow_assets.warehouse.bigquery.definition import (
    partitioned_by,
    schema_of,
)
from tabflow_assets.warehouse.bigquery.expiry import EXPIRED, kept_from
from tabflow_assets.warehouse.bigquery.failures import Rejected
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.queries import is_sharded, shards_of, stored_relation
from tabflow_assets.warehouse.bigquery.results import dicts_of
from tabflow_assets.warehouse.bigquery.views import Source, is_view, sources_of

# Each shard takes a request, so those that rarely change are looked at less often.
RECENT_SHARDS = 40
OLD_SHARD_INTERVAL = timedelta(hours=1)
SCANNED_BYTES_A_DAY = 100 * 1024**3
"""Automation spaces its scans of a table's rows so that they bill no more, but scans daily."""
_AFTER_A_REFUSAL = timedelta(hours=1)
# A query of PARTITIONS fails if it would read more.
_TABLES_PER_QUERY = 1000
# By the length of a partition's id: how it is spelt, and a time that reaches into the next one.
_PERIODS = {
    4: ("%Y", timedelta(366)),
    6: ("%Y%m", timedelta(31)),
    8: ("%Y%m%d", timedelta(1)),
    10: ("%Y%m%d%H", timedelta(hours=1)),
}
_GONE = "is gone"


class Stamp(NamedTuple):
    version: str
    rows: int
    changed_at: float
    partitions: tuple[str, ...] = ()
    """The ids of BigQuery's partitions that hold the day's rows."""
    gone: str = ""


Days = dict[PartitionKey, Stamp]
_EMPTY = Stamp("empty", 0, 0.0)


class _ShardLook(TypedDict):
    """As it is cached."""

    created: str | None
    """By the listing, which shows a shard that was replaced without a request for it."""
    at: float
    modified: str
    size: str
    seen: Stamp


@dataclass
class _Memory:
    """What is kept from one look to the next."""

    days: Days = field(default_factory=dict)
    shards: dict[str, _ShardLook] = field(default_factory=dict)
    behind: dict[str, _ShardLook] = field(default_factory=dict)
    """Of the tables behind a view."""
    source: str = ""
    """The table's own metadata, as the days were found under it."""
    periods: dict[str, str] = field(default_factory=dict)
    """The version of each month or year, if the table is partitioned by those."""
    scanned_at: float = 0
    scanned_bytes: int = 0
    refusal: tuple[str, float, str] | None = None
    """The limits under which the last look was refused, when, and why."""

    @classmethod
    def from_json(cls, text: str | None) -> "_Memory":
        memory = cls(**json.loads(text or "{}"))
        days = {PartitionKey.parse(str(day)): _stamp_from(s) for day, s in memory.days.items()}
        return replace(memory, days=days)

    def to_json(self) -> str:
        days = {day.label: stamp for day, stamp in self.days.items()}
        return json.dumps(asdict(replace(self, days={})) | {"days": days})


def _stamp_from(values: Any) -> Stamp:
    stamp = Stamp(*values)
    return stamp._replace(partitions=tuple(stamp.partitions))


def _stamp(stored: Resource) -> Stamp:
    keys = ("creationTime", "lastModifiedTime", "numRows", "numBytes")
    version = digest_of(str(stored.get(key)) for key in keys)
    return Stamp(version, int(stored.get("numRows", 0)), int(stored["lastModifiedTime"]) / 1000)


def _with_losses(before: Days, found: Days) -> Days:
    """The days that were found, and marked as gone those that have lost rows that they had."""
    days = dict(found)
    for day, old in before.items():
        new = found.get(day)
        if new and new.version == old.version and not old.gone:
            days[day] = old
        elif old.rows and (new is None or (day and not new.rows)):
            days[day] = old._replace(gone=_GONE)
        elif new and new.partitions:
            alike = {id_ for id_ in old.partitions if len(id_) == len(new.partitions[0])}
            if not alike.issubset(new.partitions):
                partitions = tuple(sorted({*alike, *new.partitions}))
                days[day] = new._replace(partitions=partitions, gone="is partly gone")
    return days


def _of_shards(days: Days) -> Stamp:
    """Of a week, a month or a whole table, from those of its shards in order."""
    lost = [day for day, stamp in days.items() if stamp.gone]
    return Stamp(
        digest_of(stamp.version for stamp in days.values()),
        sum(stamp.rows for stamp in days.values()),
        max(stamp.changed_at for stamp in days.values()),
        gone=f"has lost its shards of {describe_keys(lost)}" if lost else "",
    )


class Observer:
    """Serves one look. With `is_unattended`, a costly one may be put off."""

    def __init__(
        self, connection: Connection, cache: Cache, table: Table, now: datetime, is_unattended: bool
    ) -> None:
        self._connection = connection
        self._cache = cache
        self._table = table
        self._now = now
        self._is_unattended = is_unattended
        self._place = connection.place_of(table)
        self._key = f"seen {table.name} {self._place}"
        days = table.partitioning
        self._meaning = f"{days.column} {days.zone} {days.every}" if days else ""

    def records(self) -> Records:
        """Raises `Unobservable` if BigQuery will not say how the table stands."""
        table, now = self._table, self._now
        every = table.partitioning.every
        stamps = {day.within(every): stamp for day, stamp in self._observe().items()}
        if table.partitioning and table.settings.load and table.settings.load.if_missing == "empty":
            complete = (day for day in table.partitioning.keys(now) if table.is_over(day, now))
            stamps = dict.fromkeys(complete, _EMPTY) | stamps
        return {
            day: BuildRecord(
                day=day,
                version=seen.version,
                definition=table.fingerprint,
                built_at=datetime.fromtimestamp(seen.changed_at, UTC),
                complete=table.is_over(day, now),
                rows=seen.rows,
                gone=seen.gone,
            )
            for day, seen in stamps.items()
        }

    def _observe(self) -> Days:
        known = self._cache.get(self._key, self._meaning)
        memory = self._memory = _Memory.from_json(known)
        limits = digest_of([self._connection.settings.limits])
        if self._is_unattended and memory.refusal and memory.refusal[0] == limits:
            _, refused_at, cause = memory.refusal
            if self._must_wait(_AFTER_A_REFUSAL, refused_at):
                raise Unobservable(cause)
        try:
            days = self._shards() if is_sharded(self._place) else self._one_table()
            memory.refusal = None
        except TabflowError as error:
            cause = f"{self._table.file('.yaml')}: {self._place} cannot be observed. {error}"
            if isinstance(error, Refusal | Rejected):
                memory.refusal = limits, self._now.timestamp(), cause
            raise Unobservable(cause) from None
        finally:
            if (text := memory.to_json()) != known:
                self._cache.put({self._key: (self._meaning, text)})
        return days

    def _must_wait(self, wait: timedelta, since: float) -> bool:
        return bool(wait_left(wait, datetime.fromtimestamp(since, UTC), self._now))

    def _shards(self) -> Days:
        shards, now = shards_of(self._connection, self._place), self._now
        recent, known = set(list(shards)[-RECENT_SHARDS:]), self._memory.shards
        due = (now - OLD_SHARD_INTERVAL).timestamp()

        def look(day: PartitionKey) -> _ShardLook | None:
            shard, listed = shards[day]
            last = known.get(shard.name)
            lately = last is not None and last["at"] > due and not is_ahead(last["at"], now)
            is_same = last and lately and last["created"] == listed.get("creationTime")
            return (
                last if is_same and day not in recent else self._look(self._connection.table(shard))
            )

        looks = zip(shards.values(), in_parallel(look, shards), strict=True)
        seen = self._without_edits_of_metadata(
            {shard.name: new for (shard, _), new in looks if new}
        )
        found = {day: seen[shard.name] for day, (shard, _) in shards.items() if shard.name in seen}
        days = self._memory.days = _with_losses(self._memory.days, found)
        own = self._table.partitioning
        if own and own.every is Period.DAY:
            return days
        groups: dict[PartitionKey, Days] = defaultdict(dict)
        for day in sorted(days):
            groups[own.key_of(day.value)][day] = days[day]
        return {key: _of_shards(group) for key, group in groups.items()}

    def _look(self, stored: Resource | None) -> _ShardLook | None:
        if stored is None:
            return None
        return _ShardLook(
            created=stored.get("creationTime"),
            at=self._now.timestamp(),
            modified=stored["lastModifiedTime"],
            size=" ".join(str(stored.get(k)) for k in ("creationTime", "numRows", "numBytes")),
            seen=_stamp(stored),
        )

    def _without_edits_of_metadata(self, looks: dict[str, _ShardLook]) -> dict[str, Stamp]:
        """By table. A new label moves its time too, but not the time that its rows were written."""
        known, doubtful = self._memory.shards, []
        for name, new in looks.items():
            if (old := known.get(name)) and old["size"] == new["size"]:
                if old["modified"] == new["modified"]:
                    new["seen"] = old["seen"]
                else:
                    doubtful.append(name)
        written = defaultdict(list)
        for start in range(0, len(doubtful), _TABLES_PER_QUERY):
            for row in self._partitions_of(doubtful[start : start + _TABLES_PER_QUERY]):
                written[row["table_name"]].append(row.get("last_modified_time"))
        for name, times in written.items():
            if all(at and at.timestamp() <= int(known[name]["modified"]) / 1000 for at in times):
                looks[name]["seen"] = known[name]["seen"]
        self._memory.shards = looks
        return {name: _stamp_from(look["seen"]) for name, look in looks.items()}

    def _one_table(self) -> Days:
        memory, partitioning = self._memory, self._table.partitioning
        stored = self._connection.table(self._place)
        if stored and is_view(stored):
            stored = self._as_a_table(stored)
        if stored is None or (look := self._look(stored)) is None:
            memory.days, memory.source, memory.periods = _with_losses(memory.days, {}), "", {}
            return memory.days
        if stored.get("type", "TABLE") != "TABLE":
            raise UsageError(
                f"It is of type {stored['type']}, whose changes BigQuery does not report. "
                "Set `external` to a table that holds its rows."
            )
        if not partitioning:
            (whole,) = self._without_edits_of_metadata(
                {self._place.name: look | {"at": 0}}
            ).values()
            memory.days = {WHOLE: whole}
            return memory.days
        shape = digest_of([self._table.fingerprint, str(partitioning)])
        if not memory.source.startswith(shape):
            memory.periods, memory.scanned_at = {}, 0
            memory.days = {day: s for day, s in memory.days.items() if partitioning.start <= day}
        source = shape + look["seen"].version
        if source != memory.source and not self._is_too_soon():
            memory.days = _with_losses(memory.days, self._days(stored))
            memory.source = source
        if not (begins := kept_from(stored, self._now)):
            return memory.days
        # BigQuery may list a partition for days after it has stopped showing its rows.
        last = self._day_at(stored, begins - timedelta.resolution)
        expired = KeyRange(partitioning.start, last).clipped(None, partitioning.end)
        return memory.days | {d: memory.days.get(d, _EMPTY)._replace(gone=EXPIRED) for d in expired}

    def _as_a_table(self, view: Resource) -> Resource:
        """A view as if it were a table whose metadata moves whenever anything behind it does."""
        sources = list(sources_of(self._connection, Source(self._place, view)))
        recent = [source.place for source in sources if source.is_shard][-RECENT_SHARDS:]
        known, due = self._memory.behind, (self._now - OLD_SHARD_INTERVAL).timestamp()

        def look(source: Source) -> _ShardLook | None:
            if not source.is_shard:
                return self._look(source.resource)
            last = known.get(str(source.place))
            lately = last is not None and last["at"] > due and not is_ahead(last["at"], self._now)
            is_same = last and lately and last["created"] == source.resource.get("creationTime")
            is_kept = is_same and source.place not in recent
            return last if is_kept else self._look(self._connection.table(source.place))

        found = zip(sources, in_parallel(look, sources), strict=True)
        looks = self._memory.behind = {str(source.place): new for source, new in found if new}
        parts = sorted(f"{name} {new['size']} {new['modified']}" for name, new in looks.items())
        if any(source.reads_the_clock for source in sources):
            zone = self._table.partitioning.zone if self._table.partitioning else UTC
            parts += [str(self._now.astimezone(each).date()) for each in (zone, UTC)]
        modified = max(int(new["modified"]) for new in looks.values())
        moving = {"lastModifiedTime": str(modified), "numBytes": digest_of(parts), "numRows": 0}
        return {"schema": view.get("schema", {}), "type": "TABLE", **moving}

    def _is_too_soon(self) -> bool:
        wait = self._table.settings.bigquery.scan_every
        if wait is None:
            wait = timedelta(days=min(self._memory.scanned_bytes / SCANNED_BYTES_A_DAY, 1))
        return self._is_unattended and self._must_wait(wait, self._memory.scanned_at)

    def _days(self, stored: Resource) -> Days:
        """From the partitions' metadata, and from rows only as far as that cannot tell."""
        memory = self._memory
        if (partitions := self._dated_partitions(stored)) is None:
            return self._from_rows(stored, None)
        own_unit = self._table.partitioning.every.upper()
        if stored["timePartitioning"].get("type", "DAY") in ("DAY", "HOUR", own_unit):
            return self._from_metadata(stored, partitions)
        versions = {id_: stamp.version for id_, stamp in partitions.items()}
        moved = {id_ for id_, _ in versions.items() ^ memory.periods.items()}
        unsure = {day for id_ in moved for day in self._days_of(stored, id_)}
        kept = {d: s for d, s in memory.days.items() if d not in unsure and not s.gone}
        days = kept | (self._from_rows(stored, unsure) if unsure else {})
        memory.periods = versions
        return days

    def _dated_partitions(self, stored: Resource) -> dict[str, Stamp] | None:
        """By id. None unless a row's partition tells its day, and BigQuery dates their changes."""
        own = find_column(schema_of(stored), self._table.day_column or "")
        if "timePartitioning" not in stored or (own and own.name != partitioned_by(stored)):
            return None
        partitions = {}
        for row in self._partitions_of([self._place.name]):
            if (id_ := row["partition_id"] or "").isdigit() and row["total_rows"]:
                if (changed := row.get("last_modified_time")) is None:
                    return None
                # A deletion may leave the time as it was.
                version = digest_of([changed.isoformat(), str(row["total_rows"])])
                partitions[id_] = Stamp(version, row["total_rows"], changed.timestamp())
        return partitions

    def _from_metadata(self, stored: Resource, partitions: Mapping[str, Stamp]) -> Days:
        """A partition that overlaps two days changes both, and its rows are taken to be shared."""
        shares: dict[PartitionKey, dict[str, Stamp]] = defaultdict(dict)
        for id_, stamp in sorted(partitions.items()):
            days = self._days_of(stored, id_)
            for day in days:
                shares[day][id_] = stamp._replace(rows=ceil(stamp.rows / len(days)))
        found = {}
        for day, own in shares.items():
            versions, rows, times, *_ = zip(*own.values(), strict=True)
            version = versions[0] if len(own) == 1 else digest_of(versions)
            found[day] = Stamp(version, sum(rows), max(times), tuple(own))
        return found

    def _days_of(self, stored: Resource, partition_id: str) -> KeyRange:
        """The days that one of BigQuery's partitions overlaps."""
        spelling, step = _PERIODS[len(partition_id)]
        begins = datetime.strptime(partition_id, spelling)  # noqa: DTZ007
        if not 1 < begins.year < 9999:  # A stand-in for "never" or "unknown".
            key = self._table.partitioning.key_of(begins.date())
            return KeyRange(key, key)
        ends = datetime.strptime(f"{begins + step:{spelling}}".zfill(len(partition_id)), spelling)  # noqa: DTZ007
        last = self._day_at(stored, ends - timedelta.resolution)
        return KeyRange(self._day_at(stored, begins), last)

    def _day_at(self, stored: Resource, time: datetime) -> PartitionKey:
        """The day of a row that BigQuery partitions by this time. Only a TIMESTAMP has a zone."""
        partitioning, name = self._table.partitioning, partitioned_by(stored)
        assert partitioning
        fields = stored["schema"]["fields"]
        is_instant = any(f["name"] == name and f["type"] == ColumnType.TIMESTAMP for f in fields)
        return partitioning.key_at(time.replace(tzinfo=UTC if is_instant else partitioning.zone))

    def _from_rows(self, stored: Resource, only: Collection[PartitionKey] | None) -> Days:
        """Reads the declared columns of these days, or of all, and is billed for that."""
        own = self._table.partitioning
        assert own
        within = f" AND {on_days(self._table, only)}" if only else ""
        sql = (
            f"SELECT {day_of_row(self._table, '_row')} AS day, COUNT(*) AS total, "
            "SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING(_row)) AS NUMERIC)) AS content "
            f"FROM {stored_relation(self._table, self._place, stored)} AS _row "
            f"WHERE _row.{quote_name(own.column)} >= {start_literal(own.start, own)}{within} "
            "GROUP BY 1"
        )
        job = Jobs(self._connection, self._table).query("observe", sql)
        rows, changed_at = dicts_of(self._connection, job), _stamp(stored).changed_at
        self._memory.scanned_at = self._now.timestamp()
        self._memory.scanned_bytes = job.total_bytes_billed or 0
        return {
            own.key_of(row["day"]): Stamp(
                digest_of([str(row["content"])]), row["total"], changed_at
            )
            for row in rows
        }

    def _partitions_of(self, names: Collection[str]) -> list[dict[str, Any]]:
        view = f"`{self._place.project}.{self._place.dataset}`.INFORMATION_SCHEMA.PARTITIONS"
        sql = f"SELECT * FROM {view} WHERE table_name IN ({', '.join(map(quote_text, names))})"
        return dicts_of(self._connection, Jobs(self._connection, self._table).query("observe", sql))


def newest_stored(connection: Connection, place: TableId) -> Resource | None:
    """The table, or the newest of its shards."""
    if not is_sharded(place):
        return connection.table(place)
    shards = shards_of(connection, place)
    return connection.table(shards[max(shards)][0]) if shards else None
