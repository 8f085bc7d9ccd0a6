"""What a change would do to the figures: it is built in a throw-away environment, and compared.

That environment defers to the real one, and starts each table that it builds with the real one's
days and records. So the plan, the freezes and the checks are those of a real run.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from tabflow_assets.assets.table.asset import TableAsset
from tabflow_assets.assets.table.comparison import (
    Comparison,
    as_stored,
    column_changes,
    compare,
    require_by_column,
)
from tabflow_assets.core.environment import Environment
from tabflow_assets.core.errors import TabflowError, UsageError, unknown_name
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import (
    WHOLE,
    KeyRange,
    PartitionKey,
    Period,
    describe_keys,
    in_order,
    key_at,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Request, require_in_order
from tabflow_assets.core.schema_changes import ChangeKind, keeps_its_days, table_changes
from tabflow_assets.core.table import SqlSource, Table, is_table_name, newest_changes_name
from tabflow_assets.core.table_settings import Watch
from tabflow_assets.engine.asset import Action
from tabflow_assets.engine.results import AssetResult, Notice, Reporter
from tabflow_assets.engine.runner import Runner, open_runner
from tabflow_assets.engine.session import Session
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.storage.scratch_folder import scratch_folder
from tabflow_assets.warehouse.deferral import Deferral, differs
from tabflow_assets.warehouse.local.scratch import LocalScratch
from tabflow_assets.warehouse.scratch import Scratch

DEFAULT_DAYS = 7


@dataclass(frozen=True)
class TableDiff:
    days: Sequence[PartitionKey] = ()
    """Those that were compared."""
    comparison: Comparison = field(default_factory=Comparison)
    frozen: Sequence[PartitionKey] = ()
    """Those that would have been rebuilt, and would stay."""
    waiting: Mapping[PartitionKey, str] = field(default_factory=dict)
    errors: Sequence[Notice] = ()
    notes: Sequence[str] = ()
    is_changed_view: bool = False

    @property
    def differs(self) -> bool:
        return self.comparison.differs or self.is_changed_view

    def to_json(self) -> dict[str, object]:
        return {
            "days": [day.label for day in self.days],
            "frozen": [day.label for day in self.frozen],
            **self.comparison.to_json(),
            "waiting": [day.label for day in self.waiting],
            "errors": [{"day": day.label, "message": text} for day, text in self.errors],
            "notes": [*self.notes, *self.comparison.notes],
        }


@dataclass(frozen=True)
class Diff:
    against: str
    """The environment's name."""
    tables: Mapping[str, TableDiff]
    datasources: Sequence[str]
    """Those that read a table which differs or fails. So do these workbooks and exports."""
    workbooks: Sequence[str]
    exports: Sequence[str]

    @property
    def differs(self) -> bool:
        return any(table.differs for table in self.tables.values())

    @property
    def has_failed(self) -> bool:
        return any(table.errors for table in self.tables.values())

    def to_json(self) -> dict[str, object]:
        return {
            "tables": {name: table.to_json() for name, table in self.tables.items()},
            "datasources": list(self.datasources),
            "workbooks": list(self.workbooks),
            "exports": list(self.exports),
        }


class Change:
    """How the project's definitions differ from what an environment holds. It only reads.

    An environment that defers is compared with the one that it defers to.
    """

    def __init__(self, session: Session, request: Request) -> None:
        self.session, self.request, self._now = session, request, session.now()
        deferral = session.warehouse.deferral
        self.project = deferral.project if deferral else session.project
        self.warehouse = deferral.base if deferral else session.warehouse
        require_in_order(request.first, request.last)
        self._records: dict[str, Records] = {}
        self._ends: dict[str, PartitionKey | None] = {}
        tables, broken = self.project.tables, self.project.broken
        written = list(self.project.written_tables)
        faulty = [name for name in broken if is_table_name(name)]
        given = session.graph.expand(request.names, among=[*written, *faulty])
        for name in set(given).difference(written, faulty):
            if name in session.graph:
                raise UsageError(f"{name} is not a table that is built here, so it has no diff.")
            raise UsageError(unknown_name(name, written))
        self.named = [name for name in given if name in tables]
        self.broken = [name for name in faulty if name in given or not given]
        wanted = self.project.with_readers(self.named) if given else written
        needed = [t for t in self.project.upstream_of(wanted) if not self.project.is_external(t)]
        self._records |= self.warehouse.records(needed)
        self.changed = {table.name for table in needed if self._is_changed(table)}
        reached = self.project.with_readers([*self.changed, *self.named])
        needed_names = {table.name for table in needed}
        self.names = [name for name in reached if name in needed_names]
        """The tables to build and compare, in build order."""

    def records(self, name: str) -> Records:
        if name not in self._records:
            self._records |= self.warehouse.records([self.project.stored_tables[name]])
        return self._records[name]

    def _is_changed(self, table: Table) -> bool:
        stored = self.records(table.name)
        return differs(table, stored, self.session.storage, self._now) or any(
            stored[day].definition != table.fingerprint and not self.is_frozen(table, day)
            for day in self.window(table)
            if day in stored
        )

    def is_frozen(self, table: Table, day: PartitionKey) -> bool:
        record = self.records(table.name).get(day)
        is_final = record is not None and (record.complete or record.adopted)
        return is_final and table.is_past_freeze(day, self._now)

    def window(self, table: Table) -> KeyRange:
        """The partitions that were asked for, or those from its last seven complete days on."""
        if not (own := table.partitioning):
            return KeyRange(WHOLE, WHOLE)
        earliest = min([own.start, *filter(None, self.records(table.name))]).within(own.every)
        keys = replace(own, start=own.start if _has_start(table) else earliest).keys(self._now)
        if self.request.first:
            return keys.clipped(self.request.first, self.request.last)
        yesterday = key_at(self._now, own.zone).shifted(-1)
        last = self.request.last or self._end(table) or max(yesterday, own.start)
        last = min(last, keys.last.last_day)
        first = last.shifted(1 - DEFAULT_DAYS)
        if own.every is not Period.DAY and not self.request.last:
            # A running week or month has complete days too, and may be all that is not frozen.
            last = max([last, *(key.last_day for key in self.records(table.name) if key)])
        return keys.clipped(first, last)

    def _end(self, table: Table) -> PartitionKey | None:
        """Its last complete day that has ended, or else the last that all its inputs have."""
        if table.name not in self._ends:
            own, records = table.partitioning, self.records(table.name).items()
            days = (d for d, r in records if d and r.complete and own.has_ended(d, self._now))
            if not (end := max((day.last_day for day in days), default=None)):
                inputs = (self.project.tables[name] for name in table.inputs)
                end = min(
                    filter(None, (self._end(t) for t in inputs if t.partitioning)), default=None
                )
            self._ends[table.name] = end
        return self._ends[table.name]

    @cached_property
    def stored(self) -> dict[str, StoredTable]:
        """The layout and records of those of `names` that are stored, be it by a former name."""
        kept, warehouse = self.project.stored_tables, self.warehouse
        names = [*self.names, *filter(kept.__contains__, map(newest_changes_name, self.names))]
        layouts = warehouse.layouts([kept[name] for name in names])
        found = {name: replace(own, records=self.records(name)) for name, own in layouts.items()}
        for table in (kept[name] for name in self.names if name not in found):
            if (old := table.settings.renamed_from) and old in warehouse.stored_tables():
                former = [replace(table, name=old)]
                if layout := warehouse.layouts(former).get(old):
                    found[table.name] = replace(layout, records=warehouse.records(former)[old])
        return found

    def can_share(self, name: str) -> bool:
        """Whether its stored days can be read as days of the changed table."""
        stored = self.stored.get(name)
        if stored is None or stored.name != name:
            return False
        changes = table_changes(stored, self.project.stored_tables[name])
        return all(
            not change.breaking or (change.kind is ChangeKind.DROP and "." not in change.column)
            for change in changes
        )


def _has_start(table: Table) -> bool:
    return bool(table.settings.partition and table.settings.partition.start)


@contextmanager
def open_trial(change: Change, by: str | None, reporter: Reporter) -> Iterator["Trial"]:
    """The change, planned in scratch space that is removed when the block ends."""
    require_by_column(change.project, change.names, by)
    with (
        scratch_folder(change.session.project.home / "scratch") as folder,
        Session(_throw_away(change, folder / "home"), [TableAsset], change.session.now) as session,
    ):
        session.storage = change.session.storage
        scratch = session.warehouse = _open_scratch(change, session)
        for name in filter(change.can_share, change.stored):
            scratch.share(session.project.stored_tables[name])
        session.keep_stored_partitions(change.names)
        # No budget holds a request for outdated days.
        request = Request(tuple(change.named), force=bool(change.named), outdated=True)
        try:
            with open_runner(session, request, reporter) as runner:
                yield Trial(change, scratch, runner, by)
        finally:
            scratch.remove()


def _throw_away(change: Change, home: Path) -> Project:
    real, bigquery = change.project, change.project.environment.bigquery
    if bigquery:
        from tabflow_assets.warehouse.bigquery.scratch import scratch_settings

        bigquery = scratch_settings(bigquery)
    environment = Environment(storage=change.session.project.environment.storage)
    # A watch only warns, by what it has learned of the real table.
    tables = {
        name: replace(table, settings=table.settings.model_copy(update={"watch": Watch()}))
        for name, table in real.in_own_datasets().tables.items()
    }
    environment = environment.model_copy(update={"bigquery": bigquery})
    return replace(
        real, environment=environment, tables=tables, broken={}, base=real, temporary_home=home
    )


def _open_scratch(change: Change, session: Session) -> Scratch:
    deferral = Deferral(change.project, change.warehouse, lambda: change.names)
    if session.project.environment.bigquery is None:
        return LocalScratch(session.project, session.state, deferral)
    from tabflow_assets.warehouse.bigquery.scratch import BigQueryScratch

    return BigQueryScratch(session.project, session.state, session.storage, session.now, deferral)


class Trial:
    """A change that is planned in scratch space. Nothing is built or billed until `carry_out`."""

    def __init__(self, change: Change, scratch: Scratch, runner: Runner, by: str | None) -> None:
        self._change, self._scratch, self._runner, self._by = change, scratch, runner, by
        self._session = runner.session
        self._tables = {name: self._session.project.tables[name] for name in change.names}
        self._windows = {name: self._window(table) for name, table in self._tables.items()}
        self._notes: dict[str, list[str]] = defaultdict(list)
        runner.selection = self._selection()
        self._plan = runner.plan()

    def _window(self, table: Table) -> KeyRange:
        stored = self._change.stored.get(table.name)
        if stored and not stored.is_view and not keeps_its_days(stored, table):
            return table.partitioning.keys(self._session.now())
        return self._change.window(table)

    def _selection(self) -> dict[str, list[PartitionKey]]:
        """The days to compare, and those that they read."""
        change, graph = self._change, self._session.graph
        keys = {name: set(window) for name, window in self._windows.items()}
        asked: dict[tuple[PartitionKey | None, PartitionKey | None], list[str]] = defaultdict(list)
        for name, window in self._windows.items():
            if any(window):
                asked[window.first, window.last.last_day].append(name)
        # Where it is free, a run with no range rebuilds all of history, and so must this.
        is_bounded = bool(change.request.first or change.request.last)
        is_bounded |= change.project.environment.bigquery is not None
        read_whole = [(name, each) for name in keys for each in self._inputs_read_whole(name)]
        for _, name in read_whole:
            if not (is_bounded and change.can_share(name)):
                asked[None, None].append(name)
        for (first, last), names in asked.items():
            selected = graph.select(Request(tuple(names), first, last), self._session.now())
            for name in keys.keys() & selected:
                keys[name].update(selected[name])
        for reader, name in read_whole if is_bounded else ():
            if others := change.records(name).keys() - keys[name]:
                self._notes[reader].append(
                    f"It reads {name} {describe_keys(others)} as stored, so its figures may move "
                    f"further once those days are rebuilt. --from {min(others)} includes them."
                )
        return {name: in_order(own) for name, own in keys.items()}

    def _inputs_read_whole(self, name: str) -> Iterator[str]:
        """The partitioned ones that are built here, and of which any day may change its rows."""
        table = self._tables[name]
        # SQL sees through a view, so only Python reads all that is behind one.
        if table.is_view and not any(name in other.inputs for other in self._tables.values()):
            return
        reads = table.source.reads if isinstance(table.source, SqlSource) else {}
        for upstream in (self._tables[n] for n in table.inputs if n in self._tables):
            day, own = self._windows[name].last, reads.get(upstream.name, ())
            finds_by_value = day and any(r.event_column and not all(r.days(day)) for r in own)
            if upstream.partitioning and (finds_by_value or table.reach(day, upstream).everything):
                yield upstream.name

    def estimate_bytes(self) -> int | None:
        """What building and comparing would be billed for; None where that is free."""
        if self._session.project.environment.bigquery is None:
            return None
        total, scans = 0, 3 if self._by else 2
        for name, own in self._plan.assets.items():
            if keys := own.keys_to(Action.RUN):
                total += own.asset.estimate_bytes(self._session, keys) or 0
            if not (table := self._tables[name]).is_view:
                sizes = self._scratch.estimate_writing(table, list(self._windows[name]), int)
                total += 2 * scans * sizes[0] if sizes else 0
        return total

    def carry_out(self) -> Diff:
        change, project = self._change, self._change.project
        if self._plan.work.names:
            self._scratch.create()
            self._runner.run_here(self._plan.work)
        results, tables = self._runner.report.results, dict[str, TableDiff]()
        for name, table in self._tables.items():
            own = self._of_view(table, tables) if table.is_view else self._of_table(table)
            tables[name] = replace(own, errors=[*_errors(results[name]), *own.errors])
        for name in change.broken:
            fault = project.broken[name]
            said = [Notice(WHOLE, str(problem)) for problem in fault.problems]
            waiting = {WHOLE: f"it reads a table that is invalid, in {fault.problems[0].file}"}
            tables[name] = TableDiff(errors=said) if fault.is_faulty else TableDiff(waiting=waiting)
        touched = {name for name, own in tables.items() if own.differs or own.errors}
        return Diff(
            project.env_name,
            tables,
            [
                name
                for name, each in project.datasources.items()
                if touched.intersection(each.reads)
            ],
            [name for name, each in project.workbooks.items() if touched & each.tables],
            [name for name, each in project.exports.items() if each.settings.table in touched],
        )

    def _of_view(self, view: Table, earlier: Mapping[str, TableDiff]) -> TableDiff:
        behind = (earlier[name].differs for name in view.upstream if name in earlier)
        is_changed = view.name in self._change.changed or any(behind)
        columns = column_changes(view, self._change.stored.get(view.name))
        note = "It is a view, so it has no stored rows to compare. What it shows may change."
        return TableDiff(
            comparison=Comparison(columns), notes=[note] * is_changed, is_changed_view=is_changed
        )

    def _of_table(self, table: Table) -> TableDiff:
        change, name, window = self._change, table.name, self._windows[table.name]
        result, stored = self._runner.report.results[name], change.stored.get(name)
        notes, errors = list(self._notes[name]), []
        if stored and stored.is_view:
            stored = None
            notes.append("It was a view, so it has no stored rows to compare with.")
        frozen = {day for day in result.frozen if day in window}
        if stored and not change.can_share(name) and keeps_its_days(stored, table):
            frozen |= {day for day in window if change.is_frozen(table, day)}
        if stored and any(each.breaking for each in table_changes(stored, table)):
            notes.append(
                "The change of its columns could break readers: see `tabflow schema plan`."
            )
        waiting = {day: why for day, why in result.waiting.items() if day in window}
        built = {} if result.error else self._session.catalog.records(name)
        left_out = {*frozen, *waiting, *result.failed}
        days = [d for d in window if d in built and not (built[d].gone or d in left_out)]
        query = self._scratch.query
        if stored:
            query = partial(
                self._scratch.query_against, as_stored(change.project.tables[name], stored)
            )
        try:
            comparison = compare(query, self._with_all_personal(table), stored, days, self._by)
        except TabflowError as error:
            days, comparison = [], Comparison(column_changes(table, stored))
            errors.append(Notice(WHOLE, f"It was built, but cannot be compared. {error}"))
        return TableDiff(days, comparison, in_order(frozen), waiting, errors, notes)

    def _with_all_personal(self, table: Table) -> Table:
        """With each column that may hold personal values, as it is stored or as it was built."""
        personal = (
            values.for_messages([table.name]).tables[table.name].personal
            for values in self._personal
        )
        return replace(table, personal=table.personal.union(*personal))

    @cached_property
    def _personal(self) -> list[PersonalValues]:
        stored = PersonalValues(self._change.project, self._change.records)
        return [stored, self._session.personal_values()]


def _errors(result: AssetResult) -> Iterator[Notice]:
    if result.error:
        yield Notice(WHOLE, result.error)
    # The last line says what a run would have kept, and here nothing was at stake.
    for day in in_order(result.failed):
        yield Notice(day, result.failed[day].rpartition("\nThe ")[0] or result.failed[day])
