"""Finds erased people's rows in all that an environment stores, and removes them."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from tabflow_assets.assets.table.erasure_list import Marks, lists_in_force
from tabflow_assets.assets.table.many_day_files import discard_split_rows
from tabflow_assets.assets.table.merged_days import Feed
from tabflow_assets.assets.table.preflight import finish_interrupted
from tabflow_assets.core.erasure import Erased, ErasedColumn, Mentions, new_salt
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import BuildRecord, Erasure, new_version
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.core.table import Table, is_table_name, rejected_name
from tabflow_assets.engine.session import Session
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.history import ERASURE, Entry, History
from tabflow_assets.storage.scratch_folder import remove_abandoned
from tabflow_assets.warehouse.deferral import kept_with
from tabflow_assets.warehouse.interface import Eraser, StoredCopy
from tabflow_assets.warehouse.sieve import people_of

_REJECTED_TEXT = "text"


@dataclass(frozen=True)
class Matches:
    """What one stored table, or its backup, holds of the people."""

    copy: StoredCopy
    erased: Erased
    rows: Mapping[PartitionKey, int]

    @property
    def title(self) -> str:
        return self.copy.stored.name + " (backup)" * self.copy.is_backup


@dataclass
class Sweep:
    """One pass over an environment's tables, for the people of these lists."""

    session: Session
    lists: Sequence[Marks]
    eraser: Eraser
    findings: dict[tuple[str, bool], Matches] = field(default_factory=dict)
    """By name and by whether it is the backup, for each copy that has one of the subjects."""
    unsearched: list[StoredCopy] = field(default_factory=list)
    """The copies that have none."""

    def search(self) -> None:
        """It changes nothing, and holds no lock."""
        for names in self._groups().values():
            for copy in self._copies(names):
                if (finding := self._find(copy)) is None:
                    self.unsearched.append(copy)
                else:
                    self.findings[copy.stored.name, copy.is_backup] = finding

    def remove(self, by: str) -> None:
        """Inputs go before their readers, so that no build in between can copy a row back."""
        session = self.session
        remove_abandoned(session.project.home / "scratch")
        for owner, names in self._groups().items():
            finish_interrupted(session, owner)
            with session.locks.writing(owner):
                for name in names:
                    self.eraser.clear_away(name)
                discard_split_rows(session, owner)
                # A build that began before the list grew may have stored its first rows since.
                is_written = owner in session.project.written_tables
                for copy in self._copies(kept_with(owner) if is_written else names):
                    if finding := self._find(copy):
                        self.findings[copy.stored.name, copy.is_backup] = finding
                        self._remove(owner, finding, by)
            if (fetched := session.project.home / "extracting" / owner).exists():
                with session.locks.writing(extraction_name(owner)):
                    shutil.rmtree(fetched, ignore_errors=True)

    def _groups(self) -> dict[str, list[str]]:
        """In build order, the stored tables that each table's lock stands for."""
        project, stored = self.session.project, self.session.warehouse.stored_tables()
        undefined = [name for name in stored if is_table_name(name)]
        groups = {name: kept_with(name) for name in (*project.tables, *undefined)}
        grouped = {name for names in groups.values() for name in names}
        groups |= {name: [name] for name in stored if name not in grouped}
        return {owner: [n for n in names if n in stored] for owner, names in groups.items()}

    def _copies(self, names: Sequence[str]) -> Iterator[StoredCopy]:
        migrator = self.session.migrator()
        for name in names:
            for stored, is_backup in (migrator.stored(name), False), (migrator.backup(name), True):
                if stored and not stored.is_view:
                    yield StoredCopy(stored, is_backup)

    def _find(self, copy: StoredCopy) -> Matches | None:
        """Only the days that have changed since it was last searched are read."""
        stored = copy.stored
        before = self.findings.get((stored.name, copy.is_backup))
        if before and before.copy == copy:
            return before
        if stored.name == rejected_name(stored.name):
            return self._find_rejected(copy)
        erased = [
            column
            for marks in self.lists
            for column in marks.erased(stored.schema, marks.subjects_as_stored(stored))
        ]
        if not erased:
            return None
        if before is None or before.erased != erased:
            return Matches(copy, erased, self.eraser.count(copy, erased))
        seen = {day: record.version for day, record in before.copy.stored.records.items()}
        changed = {day for day, record in stored.records.items() if seen.get(day) != record.version}
        rows = {day: rows for day, rows in before.rows.items() if day not in changed}
        if changed:
            rows |= self.eraser.count(copy, erased, changed)
        return Matches(copy, erased, rows)

    def _find_rejected(self, copy: StoredCopy) -> Matches | None:
        """They have no columns, so they are told by their text, and then removed by it."""
        lake = f"lake.{copy.stored.name.partition('.')[2]}"
        table = self.session.migrator().stored(lake)
        people = [
            column.people
            for marks in self.lists
            if table
            for column in marks.erased(table.schema, marks.subjects_as_stored(table))
        ]
        if not people:
            return None
        texts = list(filter(Mentions(people).in_row, self.eraser.texts(copy, _REJECTED_TEXT)))
        erased = [ErasedColumn(_REJECTED_TEXT, ColumnType.STRING, people_of(new_salt(), texts))]
        return Matches(copy, erased, self.eraser.count(copy, erased) if texts else {})

    def _remove(self, owner: str, finding: Matches, by: str) -> None:
        session, copy, now = self.session, finding.copy, self.session.now()
        name, stored, version = copy.stored.name, copy.stored.records, new_version()
        records = [
            replace(
                self._to_be_rebuilt(owner, copy, stored[day], now),
                version=version,
                rows=max(0, stored[day].rows - rows),
                content="",
                damage="",
                unchanged_since=now,
                earlier_builds=() if day else (*stored[day].earlier_builds, stored[day].changed_at),
                erasures=(*stored[day].erasures, Erasure(now.isoformat(), by, rows)),
            )
            for day, rows in sorted(finding.rows.items())
            if day in stored
        ]
        if records:
            session.locks.require_held(owner)
            self.eraser.remove(copy, finding.erased, records)
        if len(records) < len(finding.rows):
            self.eraser.remove_unrecorded(copy, finding.erased)
        if name == owner and not copy.is_backup:
            entries = [
                Entry(
                    *(name, record.day, now, ERASURE),
                    "the rows of erased people were removed",
                    rows_before=stored[record.day].rows,
                    rows_after=record.rows,
                    details={"by": by},
                )
                for record in records
            ]
            History(session.state).add(entries)

    def _to_be_rebuilt(
        self, owner: str, copy: StoredCopy, record: BuildRecord, now: datetime
    ) -> BuildRecord:
        """Makes a derived day stale, since a build without the people may give more than the rest.

        A column may mix their values with others, and an older change may be the newest now.
        """
        project = self.session.project
        table = project.tables.get(owner)
        if table is None or table.source is None or table.is_past_freeze(record.day, now):
            return record
        if copy.stored.name != owner:
            return replace(record, definition="") if self._must_merge_afresh(table) else record
        inputs = {
            name: seen._replace(digest="")
            for name, seen in record.inputs.items()
            if name in table.inputs and not project.is_external(project.tables[name])
        }
        return replace(record, inputs={**record.inputs, **inputs})

    def _must_merge_afresh(self, table: Table) -> bool:
        """Whether a key of a `latest` table can change hands, and all its feed can be read."""
        session, latest = self.session, table.settings.latest
        if latest is None:
            return False
        subjects = {path for marks in self.lists for path in marks.subjects_of(latest.of)}
        feed = Feed(session.project, latest.of, session.catalog.records(latest.of), session.now())
        merged = session.catalog.records(table.name).get(WHOLE)
        is_by_key = subjects <= {name.lower() for name in latest.key}
        return not (is_by_key or (merged and feed.gone(merged.merged)))


@contextmanager
def open_sweep(session: Session, lists: Sequence[Marks]) -> Iterator[Sweep]:
    with session.eraser() as eraser:
        yield Sweep(session, lists, eraser)


def catch_up_with_base(session: Session) -> None:
    """Removes from a deferring environment's own tables whoever was erased where it defers to."""
    lists = lists_in_force(session)
    cache = Cache(session.state, "erasures")
    stamp = " ".join(f"{marks.list.salt[:8]}:{marks.list.size}" for marks in lists)
    if cache.get("applied", stamp) is None:
        if session.warehouse.stored_tables():
            with open_sweep(session, lists) as sweep:
                sweep.remove(f"the list of {session.project.environment.defer_to}")
        # The subjects of a faulty table are not known until it is mended.
        if not session.project.broken:
            cache.put({"applied": (stamp, "")})
