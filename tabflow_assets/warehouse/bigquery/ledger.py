"""A table's build records, kept in a small table of their own and changed with its rows.

There is one row for each day, and a head row that names the stored table and holds a revision.
One transaction changes the rows, the records and the revision, and fails unless the revision is
the one that its sender saw. So rows and records cannot disagree, and a killed run's job that is
still on its way can neither double a day nor undo a later build. Each table has its own ledger
because BigQuery cancels transactions that change the same table at once.
"""

import json
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import TabflowError, TransientError
from tabflow_assets.core.partitions import PartitionKey, Period
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.stored import read_versioned
from tabflow_assets.core.table import Table
from tabflow_assets.state.cache import Cache
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource
from tabflow_assets.warehouse.bigquery.failures import TransactionConflict
from tabflow_assets.warehouse.bigquery.jobs import Jobs

LEDGER_FORMAT = 1
_HEAD = "head"
_COMMIT_ATTEMPTS = 8
# A job may change 4,000 partitions, and a request may hold 10 MB.
DAYS_PER_COMMIT = 2000
_BYTES_PER_COMMIT = 4 * 1024**2

_CREATE = f"""CREATE TABLE IF NOT EXISTS {{ledger}}
OPTIONS (description = 'What Tabflow built each day of one table from. Do not edit.')
AS SELECT '{_HEAD}' AS day, @head AS record, @seen AS revision"""

_COMMIT = f"""BEGIN TRANSACTION;
DELETE FROM {{ledger}}
WHERE IF(revision != @seen, ERROR('Another build was published first'), day IN UNNEST(@days));
INSERT INTO {{ledger}} (day, record, revision)
SELECT day, entry, IF(day = '{_HEAD}', @revision, NULL)
FROM (SELECT JSON_VALUE(entry, '$.day') AS day, entry FROM UNNEST(@entries) AS entry);
{{statements}}
COMMIT TRANSACTION;"""


class Head(NamedTuple):
    """What the records are about."""

    place: TableId
    day_column: str | None
    every: Period

    @classmethod
    def of(cls, table: Table, connection: Connection) -> Self:
        return cls(connection.place_of(table), table.day_column, table.partitioning.every)

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = read_versioned(text, LEDGER_FORMAT, "a table's ledger")
        every = Period(stored.get("every", Period.DAY))
        return cls(TableId(*stored["place"]), stored["day_column"], every)

    def to_json(self) -> str:
        return json.dumps({"format": LEDGER_FORMAT, "day": _HEAD, **self._asdict()})


@dataclass(frozen=True)
class Entries:
    """A ledger as it stood at one revision."""

    revision: str
    texts: dict[str, str]
    """By the day's label, the head too."""

    @classmethod
    def empty(cls, head: Head, revision: str) -> Self:
        return cls(revision, {_HEAD: head.to_json()})

    @cached_property
    def head(self) -> Head:
        return Head.from_json(self.texts[_HEAD])

    @cached_property
    def records(self) -> Records:
        texts = (text for day, text in sorted(self.texts.items()) if day != _HEAD)
        return {record.day: record for record in map(BuildRecord.from_json, texts)}


def first_ledger(connection: Connection, table: Table, stored: Resource) -> Entries:
    """How the ledger of a new table begins. Every job that might create it agrees on that."""
    return Entries.empty(Head.of(table, connection), f"new-{stored['creationTime']}")


class Ledger:
    def __init__(self, connection: Connection, cache: Cache, place: TableId) -> None:
        self._connection = connection
        self._cache, self._memo = cache, connection.memo
        self.id = place
        self._key, self._job_key = f"records {self.id}", f"job {self.id}"

    def held(self) -> AbstractContextManager[None]:
        """Surrounds the time for which the caller has the table's lock. It is then read once.

        A killed run's job may still commit, but the revision then fails ours, which reads again.
        """
        return self._memo.keeping(self._key)

    def read(self) -> Entries | None:
        """Starts no job, and fetches the records only if their revision has moved."""
        return self._memo.read(self._key, self._fetch)

    def _fetch(self) -> Entries | None:
        column = self._connection.text_rows(self.id, ["revision"]) or []
        if (revision := next((value for (value,) in column if value), None)) is None:
            return None
        if texts := self._cache.get(self._key, revision):
            return Entries(revision, json.loads(texts))
        rows = self._connection.text_rows(self.id, ["day", "record", "revision"]) or []
        if (revision := next((row[2] for row in rows if row[2]), None)) is None:
            return None
        return self._remembered(Entries(revision, {day: text for day, text, _ in rows}))

    def start(self, jobs: Jobs, table: Table) -> None:
        """Begins an empty ledger, instead of any earlier one."""
        self.delete()
        self.create(jobs, Entries.empty(Head.of(table, self._connection), uuid.uuid4().hex))

    def create(self, jobs: Jobs, empty: Entries) -> None:
        """Does nothing if it exists."""
        self._connection.create_dataset_for(self.id)
        values = {"head": empty.texts[_HEAD], "seen": empty.revision}
        with self._memo.changing(self._key):
            jobs.query("records", _CREATE.format(ledger=self.id.sql), values)
        self._connection.keep_for_ever(self.id)

    def delete(self) -> None:
        with self._memo.changing(self._key):
            self._connection.delete_table(self.id)
        self._cache.forget([self._key])

    def commit(
        self,
        jobs: Jobs,
        records: Sequence[BuildRecord],
        statements_for: Callable[[Sequence[BuildRecord]], str] = lambda records: "",
        new_head: Head | None = None,
        without: Collection[PartitionKey] = (),
        if_absent: Entries | None = None,
    ) -> None:
        """Stores the records, each in one transaction with the statements that write its day.

        The records of the days `without` are removed. A ledger that does not exist yet is created
        as `if_absent` by the same job.
        """
        if abandoned := self._cache.get(self._job_key):
            # It could do no harm, but BigQuery would cancel our transaction while it runs.
            jobs.cancel(json.loads(abandoned))
        removed = set(map(str, without))
        for batch in _batches(records):
            seen = self._required(if_absent)
            texts = {record.day.label: record.to_json() for record in batch}
            texts[_HEAD] = (new_head or seen.head).to_json()
            sql = _COMMIT.format(ledger=self.id.sql, statements=statements_for(batch))
            if seen is if_absent:
                sql = f"{_CREATE.format(ledger=self.id.sql)};\n{sql}"
            self._transact(jobs, sql, seen, Entries(uuid.uuid4().hex, texts), removed, if_absent)
            if_absent = None
        self._cache.forget([self._job_key])

    def _transact(
        self,
        jobs: Jobs,
        sql: str,
        seen: Entries,
        new: Entries,
        removed: set[str],
        if_absent: Entries | None,
    ) -> None:
        waits = Backoff.of_seconds(0.5, 16).pauses()
        for _ in range(_COMMIT_ATTEMPTS):
            values: dict[str, str | list[str]] = {"seen": seen.revision, "revision": new.revision}
            values |= {"days": [*removed, *new.texts], "entries": list(new.texts.values())}
            values["head"] = seen.texts[_HEAD]
            try:
                with self._memo.changing(self._key):
                    jobs.query("publish", sql, values, self._note_job)
            except TabflowError as error:
                before, seen = seen, self._required(if_absent)
                if seen.revision == new.revision:
                    return  # The job failed, or was lost to us, only after it had committed.
                if seen.revision == before.revision:
                    if not isinstance(error, TransactionConflict):
                        raise
                    time.sleep(next(waits))
            else:
                kept = {day: text for day, text in seen.texts.items() if day not in removed}
                entries = self._remembered(Entries(new.revision, kept | new.texts))
                self._memo.note(self._key, entries)
                return
        raise TransientError(
            "Something else keeps changing the table in BigQuery. Run again later."
        )

    def _note_job(self, job_id: str) -> None:
        self._cache.put({self._job_key: ("", json.dumps(job_id))})

    def _required(self, if_absent: Entries | None) -> Entries:
        if (entries := self.read() or if_absent) is None:
            raise TransientError(
                f"The build records in {self.id} were removed in mid-run. Run again."
            )
        return entries

    def _remembered(self, entries: Entries) -> Entries:
        self._cache.put({self._key: (entries.revision, json.dumps(entries.texts))})
        return entries


def _batches(records: Sequence[BuildRecord]) -> Iterator[list[BuildRecord]]:
    """At least one, so that the head can be rewritten alone."""
    batch: list[BuildRecord] = []
    size = 0
    for record in records:
        added = len(record.to_json())
        if batch and (len(batch) == DAYS_PER_COMMIT or size + added > _BYTES_PER_COMMIT):
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += added
    yield batch
