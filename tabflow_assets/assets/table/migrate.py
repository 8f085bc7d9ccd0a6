"""Brings stored tables up to their schemas, and takes a migration back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import cast

from tabflow_assets.assets.table.checks import withheld_text
from tabflow_assets.assets.table.conversion import Conversion, Guard
from tabflow_assets.assets.table.erasure_list import follow_project
from tabflow_assets.assets.table.inputs import InputDays
from tabflow_assets.assets.table.preflight import (
    apply_safe_changes,
    check_ownership,
    finish_interrupted,
    migration_lock,
)
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.core.errors import (
    DataError,
    InvalidProject,
    TransientError,
    UsageError,
    count,
    unknown_name,
)
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import (
    WHOLE,
    PartitionKey,
    Period,
    consecutive_batches,
    describe_keys,
    in_order,
    named,
)
from tabflow_assets.core.records import BuildRecord, InputVersion, new_version
from tabflow_assets.core.request import Request
from tabflow_assets.core.schema_changes import (
    SchemaChange,
    breaking_problems,
    keeps_its_days,
    table_changes,
)
from tabflow_assets.core.selectors import is_selector
from tabflow_assets.core.status import State
from tabflow_assets.core.table import SqlSource, Table, rejected_rows_table
from tabflow_assets.engine.asset import Action, Step
from tabflow_assets.engine.plan import make_plan, observe
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.project.git_history import checkout_of
from tabflow_assets.sql.script import SqlError
from tabflow_assets.state.history import MIGRATION, Entry, History

_Row = dict[str, object]


class TableConversion:
    def __init__(self, session: Session, stored: StoredTable, table: Table) -> None:
        self.stored = stored
        self._table = table
        self._personal = session.personal_values({table.name: stored.records})
        self._note_of_all = self._personal.migrated(stored, table, stored.records.values())
        hidden = self._personal.hiding(table, self._note_of_all)
        self._conversion = Conversion(stored, hidden)
        self.obstacles = self._conversion.obstacles
        self._rows: dict[PartitionKey, int] = {}
        # In this session the table's name stands for its stored columns, not the declared ones.
        before = replace(table, schema=stored.schema, personal=hidden.personal)
        before = self._personal.as_noted(before, stored.records.values())
        tables = {**session.project.tables, table.name: before}
        self._session = session.with_project(replace(session.project, tables=tables))

    def check(self) -> list[str]:
        """Reads the rows, and returns why they cannot be converted."""
        table, project, sql = self._table, self._session.project, self._conversion.survey_query()
        try:
            with self._session.warehouse.query(sql) as result:
                days = result.as_dicts()
        except (DataError, UsageError) as error:
            cause = error.message if isinstance(error, SqlError) else str(error)
            hidden = withheld_text(project, sql, project.functions.values())
            cause = hidden if hidden and isinstance(error, DataError) else cause
            return [
                f"{table.file('.yaml')}: the stored rows of {table.name} cannot be converted: "
                f"{cause.rstrip('.')}. `fill` and `convert` read the stored columns."
            ]
        self._rows = {
            table.partitioning.key_of(cast(date, day["day"])): cast(int, day["total"])
            for day in days
        }
        return [
            self._refusal(guard, broken, index)
            for index, guard in enumerate(self._conversion.guards)
            if (broken := [day for day in days if day[f"count{index}"]])
        ]

    def carry_out(self, reporter: Reporter) -> None:
        """After `check`, with nothing published since."""
        source = SqlSource(self._conversion.rows_query(), self._session.project.functions)
        records = self._records()
        reporter.started(self._table.name, len(records))
        with self._session.migrator().replacing(replace(self._table, source=source)) as stage:
            for days in consecutive_batches(records, self._session.warehouse.days_per_stage):
                stage.add_query([records[day] for day in days])
                reporter.advanced(self._table.name, len(days))
            counts = stage.row_counts()
            if {day: rows for day, rows in counts.items() if rows} != self._rows:
                raise TransientError(
                    f"Something else wrote to {self._table.name} while it was being converted, "
                    "so it was left as it is. Stop that writer, and run this again."
                )
            self._session.locks.require_held(self._table.name)
            stage.publish([replace(record, rows=counts[day]) for day, record in records.items()])

    def _records(self) -> dict[PartitionKey, BuildRecord]:
        """A day that has rows and no record counts as built, as it would by `adopt`."""
        same_days = keeps_its_days(self.stored, self._table)
        kept = self.stored.records if same_days else {}
        now, version = self._session.now(), new_version()
        adopted = {
            day: BuildRecord(day, version, "", now, self._table.is_over(day, now), adopted=True)
            for day in self._rows
        }
        if any(change.alters_values for change in table_changes(self.stored, self._table)):
            # What was built from the old values must follow.
            kept = {
                day: replace(record, version=version, unchanged_since=now)
                for day, record in kept.items()
            }
        records = {**adopted, **kept}
        for day, record in records.items():
            # A new day's rows may come from any old one.
            note = self._note_of_all
            if same_days or not self.stored.records:
                note = self._personal.migrated(self.stored, self._table, [record])
            # The digest and the spans were those of the old rows.
            records[day] = replace(record, personal=note, content="", spans={})
        return records

    def _refusal(self, guard: Guard, broken: list[_Row], index: int) -> str:
        first, *others = (PartitionKey.of(cast(date, day["day"])) for day in broken)
        rows, value = cast(int, broken[0][f"count{index}"]), broken[0][f"least{index}"]
        where = f"in {count(rows, 'row')}" + (f" of {first}" if first else "")
        such_as = f', such as "{str(value)[:100]}"' if value else ""
        also = f", and on {describe_keys(others)}" if any(others) else ""
        return f"{self._table.name}: {guard.complaint} {where}{such_as}{also}. {guard.fix}"


class TableRebuild:
    """Builds every stored day aside, so it refuses where one is frozen or its sources are gone."""

    def __init__(
        self, session: Session, stored: StoredTable, table: Table, obstacles: Sequence[str]
    ) -> None:
        self.stored = stored
        self._session = session
        self._table = table
        self._obstacles = obstacles
        self._request = Request((table.name,), force=True)

    def check(self) -> list[str]:
        name, faults = self._table.name, list(self._faults(self._plans()))
        if not faults:
            return []
        nor = "Nor can it" if self._obstacles else "It cannot"
        return [
            *(f"{name}: {obstacle}" for obstacle in self._obstacles),
            *(f"{name}: {nor} be built afresh, since {fault}." for fault in faults),
        ]

    def carry_out(self, reporter: Reporter) -> None:
        from tabflow_assets.assets.table.materialization import staged_materialization

        session, table = self._session, self._table
        due = [plan for plan in self._plans() if plan.action is Action.RUN]
        reporter.started(table.name, len(due))
        path = staged_materialization(
            Step.aside(session, self._request, reporter, table.name), table
        )
        with session.migrator().replacing(path.staged_as(due)) as stage:
            staging, passed = path.stage_and_check(stage, due)
            for day, error in staging.errors.items():
                hint = " If an input lacks a new column's values, `tabflow run` that input first."
                raise DataError(
                    f"{table.name} {day.label}: {error}\n{table.name} was left as it is."
                    + (hint if table.inputs else "")
                )
            path.publish(staging, passed)

    def _plans(self) -> list[TablePlan]:
        session, table = self._session, self._table
        same_days = keeps_its_days(self.stored, table)
        days = list(self.stored.records) if same_days else table.partitioning.keys(session.now())
        selection = {table.name: in_order(days)}
        state = observe(session, selection)
        if not same_days and table.partitioning:
            every = table.partitioning.every
            kept = {day: r for day, r in self.stored.records.items() if day and day.every is every}
            state = replace(state, records={**state.records, table.name: kept})
        planned = make_plan(session.graph, selection, state, self._request)
        return cast(list[TablePlan], planned.assets[table.name].partitions)

    def _faults(self, plans: Sequence[TablePlan]) -> Iterator[str]:
        partition = self._table.partitioning
        causes: dict[str, list[PartitionKey]] = {}
        for plan in plans:
            if plan.record is None or plan.state is State.EXPIRED:
                continue
            if plan.state is State.FROZEN:
                causes.setdefault("are frozen", []).append(plan.key)
            elif partition and plan.key and not partition.has(plan.key):
                causes.setdefault("are outside its days now", []).append(plan.key)
            elif plan.action is not Action.RUN:
                causes.setdefault("lack files or inputs that they need", []).append(plan.key)
        for cause, days in causes.items():
            yield f"its rows of {describe_keys(days)} {cause}"
        if not (causes or keeps_its_days(self.stored, self._table)):
            yield from self._frozen_in_old_days()
            yield from self._lost_in_new_days([v for v in plans if v.action is Action.RUN])

    def _frozen_in_old_days(self) -> Iterator[str]:
        now, records = self._session.now(), self.stored.records.items()
        if days := [d for d, r in records if r.complete and self._table.is_past_freeze(d, now)]:
            yield f"its rows of {describe_keys(days)} are frozen"

    def _lost_in_new_days(self, due: Sequence[TablePlan]) -> Iterator[str]:
        records, name = self.stored.records.values(), self._table.name
        present = {file.digest for plan in due for file in plan.inputs.files}
        way_out = f"`tabflow drop {name}` gives up its rows"
        if gone := [f.path for record in records for f in record.files if f.digest not in present]:
            yield f"{gone[0]}, which it was loaded from, is not among its files now. {way_out}"
        elif not due and any(record.rows for record in records):
            yield f"none of its days can be built yet. {way_out}"


class ViewChange:
    """Replaces a view, or puts a view and a table in each other's place.

    It keeps no backup, so it refuses a table whose rows its inputs would not give again.
    """

    def __init__(self, session: Session, stored: StoredTable, table: Table) -> None:
        self.stored = stored
        self._session = session
        self._table = table

    def check(self) -> list[str]:
        filled = [record for record in self.stored.records.values() if record.rows]
        if not filled:
            return []
        last = max(filled, key=lambda record: record.built_at)
        inputs = self._inputs({name for record in filled for name in record.inputs})
        days = [
            record.day
            for record in filled
            if record.adopted
            or record.files
            or record.definition != last.definition
            or not all(_is_as_read(inputs.get(n), seen) for n, seen in record.inputs.items())
            or any(record.merged.keys() - map(str, own.stored) for own in inputs.values())
        ]
        if not days:
            return []
        name = self._table.name
        return [
            f"A view holds no rows, and those of {named(name, days)} might not be built the same "
            f"again from what is stored now. Give them up with `tabflow drop {name}`."
        ]

    def _inputs(self, names: Iterable[str]) -> dict[str, InputDays]:
        """Those that are still defined. A cumulative table's own rows are still stored too."""
        session, now = self._session, self._session.now()
        found = {}
        for table in filter(None, map(session.project.tables.get, names)):
            is_own = table.name == self._table.name
            records = self.stored.records if is_own else session.catalog.records(table.name)
            expired = session.project.expired_days(table, now)
            found[table.name] = InputDays(table, records, {}, now, expired)
        return found

    def carry_out(self, reporter: Reporter) -> None:
        warehouse = self._session.warehouse
        if self.stored.is_view and self._table.is_view:
            warehouse.define_view(self._table)
        else:
            warehouse.drop(self._table.name)
            warehouse.prepare(self._table)


def _is_as_read(days: InputDays | None, seen: InputVersion) -> bool:
    if days is None:
        return False
    if seen.days is None:
        return not days.lost and days.whole.digest == seen.digest
    is_lost = days.lost_in(seen.days) or any(map(days.is_lost, seen.late_days))
    return not is_lost and days.version(seen.days, seen.late_days) == seen.digest


Migration = TableConversion | TableRebuild | ViewChange


@dataclass(frozen=True)
class Applied:
    table: Table
    changes: Sequence[SchemaChange] = ()
    renamed: bool = False
    migrated: bool = False
    """Whether it was replaced, and so has a new backup."""
    rebuilt: bool = False


def tables_to_change(session: Session, names: Sequence[str]) -> list[Table]:
    """Those named, by default all that we write, in build order."""
    tables, written = session.project.tables, session.project.written_tables
    names = session.graph.expand(names, among=written) if any(map(is_selector, names)) else names
    for name in names:
        if name not in tables:
            raise UsageError(unknown_name(name, list(tables)))
        if name not in written:
            raise UsageError(f"{name} is `external`: another tool writes it, and must change it.")
    return [table for name, table in written.items() if name in names or not names]


def apply_schemas(
    session: Session,
    names: Sequence[str] = (),
    *,
    breaking: bool = False,
    rebuild: bool = False,
    reporter: Reporter | None = None,
) -> Iterator[Applied]:
    """Yields each table as it is done. No schema changes unless every table passes its checks."""
    tables, migrator = tables_to_change(session, names), session.migrator()
    prepared = check_ownership(session, tables)
    follow_project(session)
    yield from (Applied(table, renamed=True) for table in prepared.renamed)
    for error in prepared.held_up.values():
        raise error
    pairs = [(stored, table) for table in tables if (stored := migrator.stored(table.name))]
    if not breaking and (problems := [p for pair in pairs for p in breaking_problems(*pair)]):
        raise InvalidProject(problems)
    migrations = {
        table.name: _migration(session, stored, table, rebuild)
        for stored, table in pairs
        if breaking_problems(stored, table)
    }
    _require_passing(list(migrations.values()), "Nothing was changed.")
    for stored, table in pairs:
        changes = table_changes(stored, table)
        if migration := migrations.get(table.name):
            carry_out(session, table, migration, rebuild, reporter or Reporter())
        else:
            apply_safe_changes(session, [table])
        if changes:
            rebuilt = isinstance(migration, TableRebuild)
            has_backup = isinstance(migration, TableConversion | TableRebuild)
            yield Applied(table, changes, migrated=has_backup, rebuilt=rebuilt)


def built_since_backup(session: Session, table: Table) -> list[PartitionKey]:
    """The days that `undo` would set back."""
    migrator = session.migrator()
    finish_interrupted(session, table.name)
    if (backup := migrator.backup(table.name)) is None:
        raise UsageError(f"{table.name} has no backup, so there is no migration to undo.")
    stored = migrator.stored(table.name)
    times = {day: record.built_at for day, record in backup.records.items()}
    records = stored.records.items() if stored else ()
    return [day for day, record in records if times.get(day) != record.built_at]


def undo(session: Session, table: Table) -> None:
    """The migrated table becomes the backup, so nothing is lost by this either."""
    session.warehouse.require_ownership([table])
    with migration_lock(session, table.name):
        migrator = session.migrator()
        stored, backup = migrator.stored(table.name), migrator.backup(table.name)
        if stored and backup and _period(stored) != _period(backup):
            _drop_rejected_rows(session, table)
        migrator.restore(table.name)
        reason = "it changed places with its backup"
        History(session.state).add([Entry(table.name, WHOLE, session.now(), MIGRATION, reason)])


def _migration(session: Session, stored: StoredTable, table: Table, rebuild: bool) -> Migration:
    if stored.is_view or table.is_view:
        return ViewChange(session, stored, table)
    conversion = TableConversion(session, stored, table)
    if rebuild or conversion.obstacles:
        return TableRebuild(session, stored, table, conversion.obstacles)
    return conversion


def _require_passing(migrations: Sequence[Migration], otherwise: str) -> None:
    if faults := [fault for migration in migrations for fault in migration.check()]:
        raise UsageError("\n".join([*faults, otherwise]))


def carry_out(
    session: Session, table: Table, migration: Migration, rebuild: bool, reporter: Reporter
) -> None:
    with migration_lock(session, table.name):
        stored = session.migrator().stored(table.name)
        if stored is None or not breaking_problems(stored, table):
            return
        if stored != migration.stored:
            # A build that was under way has published since the check.
            migration = _migration(session, stored, table, rebuild)
            _require_passing([migration], f"{table.name} was left as it is.")
        if not keeps_its_days(stored, table):
            session.failures.forget(table.name)
        if _period(stored) != (table.partitioning.every if table.partitioning else None):
            _drop_rejected_rows(session, table)
        migration.carry_out(reporter)
        changes = "; ".join(str(c) for c in table_changes(stored, table) if c.breaking)
        details = checkout_of(session.project.folder).details_of(table.name)
        entry = Entry(table.name, WHOLE, session.now(), MIGRATION, changes, details=details)
        History(session.state).add([entry])


def _period(stored: StoredTable) -> Period | None:
    return stored.every if stored.partition_column else None


def _drop_rejected_rows(session: Session, table: Table) -> None:
    """They are kept by day, as their table is."""
    if rejected := rejected_rows_table(table):
        session.warehouse.drop(rejected.name)
