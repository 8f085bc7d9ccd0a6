"""What an erasure could not reach, so that a person can see to it."""

from collections.abc import Iterator, Sequence, Set
from contextlib import closing
from datetime import datetime

from tabflow_assets.assets.datasource.state import RefreshHistory, is_incremental
from tabflow_assets.assets.table.erasing import Sweep
from tabflow_assets.assets.table.erasure_list import Marks
from tabflow_assets.assets.table.preflight import leftovers
from tabflow_assets.core.erasure import Erased, ErasedColumn, Mentions
from tabflow_assets.core.errors import DataError, TabflowError
from tabflow_assets.core.export import handoff_folder
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import WHOLE, PartitionKey, named
from tabflow_assets.core.table import Table, rejected_name
from tabflow_assets.ingest.delivery import Delivery
from tabflow_assets.project.subjects import out_of_reach, subject_columns
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.handoff import look_in_folder
from tabflow_assets.warehouse.interface import StoredCopy
from tabflow_assets.warehouse.sieve import matches

# Beyond this, a file that may hold them is named without being read.
MOST_BYTES_READ = 2 * 1024**3


class Remains:
    def __init__(
        self, sweep: Sweep, subject: str, given: Marks, since: datetime, are_new: bool
    ) -> None:
        """`since` is when the erasure began, and `are_new` whether loads still let them all in."""
        self._sweep, self._session, self._project = sweep, sweep.session, sweep.session.project
        self._subject, self._given, self._since, self._are_new = subject, given, since, are_new
        self._traced = given.traced(self._project.tables.values())
        self._erased = {
            name: erased
            for name, table in self._project.tables.items()
            if (erased := given.erased(table.schema, self._traced[name]))
        }
        self._bytes_left = MOST_BYTES_READ

    def by_kind(self, unreached_environments: Sequence[str]) -> dict[str, list[str]]:
        return {
            "files": list(dict.fromkeys(self._landed_files())),
            "tables": [*self._tables(), *self._outdated_days()],
            "exports": list(self._exports()),
            "datasources": list(self._datasources()),
            "environments": list(unreached_environments),
            "copies": list(self._copies()),
        }

    def _landed_files(self) -> Iterator[str]:
        for name, erased in self._erased.items():
            table = self._project.tables[name]
            if table.settings.load is None or self._project.is_external(table):
                continue
            try:
                for day, file in self._suspects(table):
                    if (remark := self._look_into(table, day, file, erased)) is not None:
                        yield file.path + remark
            except TabflowError as error:
                yield f"{table.settings.load.path}, which could not be searched: {error}"

    def _suspects(self, table: Table) -> Iterator[tuple[PartitionKey, StoredFile]]:
        """All of its files but those that were loaded whole into days that held nobody."""
        session, load = self._session, table.settings.load
        assert load is not None
        records = session.catalog.records(table.name)
        rejects = self._sweep.findings.get((rejected_name(table.name), False))
        is_searched = (table.name, False) in self._sweep.findings
        began = self._given.notes.began
        cleared = {
            file.digest
            for day, record in records.items()
            if is_searched and not (table.has_many_day_files or record.damage or record.gone)
            if not (record.erasures or (rejects and day in rejects.rows))
            if self._are_new or (began and record.built_at < datetime.fromisoformat(began))
            for file in record.files
        }
        days = sorted({*table.partitioning.keys(session.now()), *records})
        keys = [WHOLE] if table.has_many_day_files else days
        if load.handoff:
            folders = look_in_folder(
                session.storage, session.state, handoff_folder(load.path), keys
            )
            files = {day: list(found.files.values()) for day, found in folders.items()}
        else:
            files = {
                day: arrival.every_file
                for day, arrival in find_arrivals(session.storage, load, keys).items()
            }
        return ((day, f) for day, own in files.items() for f in own if f.digest not in cleared)

    def _look_into(
        self, table: Table, day: PartitionKey, file: StoredFile, erased: Erased
    ) -> str | None:
        """What to say after the file's name; None if it holds none of them."""
        if file.size > self._bytes_left:
            return ", which may, and was not read"
        self._bytes_left -= file.size
        delivery = Delivery(table, day, [file], self._session.storage.open)
        try:
            with closing(delivery.batches()) as batches:
                if any(matches(erased, batch).any() for batch in batches):
                    return ""
        except DataError:
            return ", which may, and cannot be decoded"
        mentions = Mentions.of(erased)
        return "" if any(mentions.in_row(row.text) for row in delivery.rejected) else None

    def _tables(self) -> Iterator[str]:
        project, sweep = self._project, self._sweep
        unreached = out_of_reach(project, self._traced)
        for name, table in project.tables.items():
            own = {subject for held in self._traced[name].values() for subject in held}
            if project.is_external(table) and name in self._erased:
                yield f"{name} is {table.settings.external}, which another tool writes."
            elif name in unreached:
                kept = "Days that were not rebuilt keep" if table.source else "It keeps"
                yield f"{name}: {unreached[name]}. {kept} what was there."
            elif own and name not in self._erased and not table.is_view:
                yield f"{name} is marked by {', '.join(sorted(own))}, which is another subject."
        undefined = leftovers(self._session)
        for copy in sweep.unsearched:
            name = copy.stored.name
            if name in undefined:
                if not copy.is_backup:
                    yield f"{name} is no longer defined. `tabflow drop {name}` removes it."
            elif copy.is_backup and (name in self._erased or name in unreached):
                drop = f"tabflow drop {name} --backup"
                yield f"The backup of {name} has no subject. `{drop}` removes it."
        for finding in sweep.findings.values():
            for file in sweep.eraser.unreadable(finding.copy):
                yield f"{file} is damaged, and could not be searched. Delete it."

    def _outdated_days(self) -> Iterator[str]:
        """Those that have the value where only an earlier definition could have put it.

        They are not erased, since no lineage says that it is the same kind of value there.
        """
        migrator, unsearched = self._session.migrator(), self._sweep.unsearched
        readers = set(self._project.with_readers(self._erased))
        for name in dict.fromkeys(copy.stored.name for copy in unsearched):
            if name not in self._project.written_tables:
                continue
            # Afresh, since the run that followed the erasure may have rebuilt or migrated it.
            for stored, is_backup in (migrator.stored(name), False), (migrator.backup(name), True):
                if stored and not stored.is_view and (is_backup or name not in self._erased):
                    yield from self._in_outdated_days(StoredCopy(stored, is_backup), readers)

    def _in_outdated_days(self, copy: StoredCopy, readers: Set[str]) -> Iterator[str]:
        name = copy.stored.name
        table, title = (
            self._project.tables[name],
            f"The backup of {name}" if copy.is_backup else name,
        )
        days = [
            day
            for day, record in copy.stored.records.items()
            if record.definition != table.fingerprint and not readers.isdisjoint(record.inputs)
        ]
        if not (days and (suspects := self._suspect_columns(table, copy.stored))):
            return
        try:
            found = self._sweep.eraser.count(copy, suspects, days)
        except TabflowError as error:
            yield f"{title} has outdated days, which could not be searched: {error}"
            return
        if found:
            columns = " or ".join(dict.fromkeys(f'"{column.path}"' for column in suspects))
            fix = (
                f"`tabflow drop {name} --backup` removes it."
                if copy.is_backup
                else "Restate those days, or mark the column as `subject` and erase again."
            )
            yield f"{named(title, found)} has the value in {columns}, from an earlier query. {fix}"

    def _suspect_columns(self, table: Table, stored: StoredTable) -> Erased:
        """Those that it no longer defines, and those that are named as a subject's column is."""
        known = [column for own in self._erased.values() for column in own]
        others = subject_columns(table.schema).keys() - {column.path for column in known}
        return [
            ErasedColumn(path, column.type, people)
            for path, column in subject_columns(stored.schema).items()
            if path not in others
            for people in dict.fromkeys(each.people for each in known)
        ]

    def _exports(self) -> Iterator[str]:
        """The days that were sent before their rows were erased, and not again."""
        session = self._session
        for export in self._project.exports.values():
            name, sent = export.settings.table, {column.name.lower() for column in export.schema}
            if not any(c.path.partition(".")[0] in sent for c in self._erased.get(name, ())):
                continue
            table, records = self._project.tables[name], session.catalog.records(name)
            keys = sorted({*table.partitioning.keys(session.now()), *records})
            try:
                folders = look_in_folder(session.storage, session.state, export.folder, keys)
            except TabflowError as error:
                yield f"{export.name} could not be looked at: {error}"
                continue
            behind = [
                day
                for day, found in folders.items()
                if found.files
                and not (
                    (record := records.get(day))
                    and not record.gone
                    and found.manifest
                    and found.manifest.source_version == record.version
                )
            ]
            if behind:
                yield (
                    f"{named(export.name, behind)} could not be sent again, so its files in "
                    f"{export.folder} may hold them. `tabflow why {export.name}` says why."
                )

    def _datasources(self) -> Iterator[str]:
        session, project = self._session, self._project
        history = RefreshHistory.of(project, session.state)
        for name, datasource in project.datasources.items():
            read = [t.name for t in project.upstream_of(datasource.reads) if t.name in self._erased]
            if not read:
                continue
            state = history.state_of(name)
            erased_at = [
                datetime.fromisoformat(erasure.at)
                for table in read
                for record in session.catalog.records(table).values()
                for erasure in record.erasures
            ]
            last = max(erased_at, default=None)
            if is_incremental(project, session.state, name):
                # It may hold days that the tables no longer have.
                needed = max(last or self._since, self._since) if self._are_new else last
                if not (state.full_at and state.full_at >= (needed or self._since)):
                    yield (
                        f"{name} is an incremental extract, and still holds the rows until a full "
                        "refresh."
                    )
            elif last and not (state.succeeded_at and state.succeeded_at >= last):
                yield f"{name} has not been refreshed, and holds the rows until it is."

    def _copies(self) -> Iterator[str]:
        environment = self._project.environment
        if environment.bigquery:
            yield (
                "BigQuery keeps deleted rows for time travel, up to 7 days, then for 7 days of "
                "fail-safe, and the results of queries for a day."
            )
        if environment.state:
            yield "Postgres keeps earlier messages in dead rows and its log, until it reuses them."
        if self._project.base:
            yield f'The tables of "{self._project.base.env_name}", which are only read here.'
        yield (
            "Copies that others took: exports that were received, downloads from Tableau, alerts "
            "that were sent, backups of disks and buckets, and other environments."
        )
