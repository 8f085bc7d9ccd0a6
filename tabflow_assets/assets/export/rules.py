"""Decides which days an export sends, from its table's records and the manifests in the bucket."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from tabflow_assets.core.export import Export
from tabflow_assets.core.manifest import ExportedDay, Manifest, NewerManifest
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Records, digest_of
from tabflow_assets.core.schema import Schema, find_column, walk_columns
from tabflow_assets.core.status import Caveat, State
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action, PartitionPlan, PlanContext
from tabflow_assets.project.personal import Exposure, PersonalValues, SourceDay

_OUR_FILE = re.compile(r"part-[0-9a-f]{32}\.parquet")


@dataclass(frozen=True)
class ProvisionalInputs:
    tables: Mapping[str, Table]
    records: Mapping[str, Records]
    now: datetime

    def of(self, table: Table) -> Iterator[tuple[str, PartitionKey]]:
        """The days with rows that it reads, itself or through other unpartitioned tables."""
        for upstream in map(self.tables.__getitem__, table.inputs):
            if not upstream.partitioning:
                yield from self.of(upstream)
                continue
            for day, record in self.records[upstream.name].items():
                if record.rows and not self._is_complete(upstream, day):
                    yield upstream.name, day

    def _is_complete(self, table: Table, day: PartitionKey) -> bool:
        """Also where the run that is being planned has yet to note that in the record."""
        if (record := self.records[table.name].get(day)) is None:
            return False
        return record.complete or (
            not record.lacks
            and table.is_over(day, self.now)
            and all(self._is_complete(*read) for read in self._days_read(table, day))
        )

    def _days_read(self, table: Table, day: PartitionKey) -> Iterator[tuple[Table, PartitionKey]]:
        for name, reading in table.inputs.items():
            upstream, stored = self.tables[name], self.records[name]
            if upstream.partitioning and (window := table.days_read(day, upstream)):
                days = window.clipped(upstream.partitioning.start, upstream.partitioning.end)
                yield from ((upstream, d) for d in days if d in stored or not reading.optional)


class ExportTask(Enum):
    """What running a day means."""

    SEND = auto()
    COMPARE = auto()
    """It is frozen, and another build of it was delivered. Only the same figures may pass."""
    CLEAN_UP = auto()
    """Its manifest is right, but a killed or failed run left something behind."""
    REFUSE = auto()


@dataclass(slots=True, kw_only=True)
class ExportPlan(PartitionPlan):
    task: ExportTask | None = None
    record: BuildRecord | None = None
    """The build of the table's day that was judged."""
    found: ExportedDay | None = None
    needs_a_person: bool = False
    """Whether it may wait for ever unless someone is told."""


def restatement_digests(record: BuildRecord) -> list[str]:
    """They tell restatements apart, and tell the receiver neither who nor why.

    An erasure counts as one, since it too changes a frozen day on purpose.
    """
    erased = [digest_of(map(str, one)) for one in record.erasures]
    return [*erased, *(digest_of([str(n), *one]) for n, one in enumerate(record.restatements))]


def superseded_files(found: ExportedDay) -> list[str]:
    """Those that we wrote and the manifest does not list. Other people's files are left alone."""
    listed = {file.name for file in found.manifest.files} if found.manifest else set()
    return [f.path for n, f in found.files.items() if n not in listed and _OUR_FILE.fullmatch(n)]


def _paths(schema: Schema) -> set[str]:
    return {path.lower() for path, _ in walk_columns(schema)}


class ExportPlanner:
    def __init__(self, project: Project, export: Export, context: PlanContext[ExportedDay]) -> None:
        self.project, self.export, self.request, self.now = (
            project,
            export,
            context.request,
            context.now,
        )
        self._context = context
        self._expired = project.expired_days(self._table, context.now)
        self._personal = PersonalValues(project, lambda name: context.records.get(name, {}))

    def decide(self, day: PartitionKey) -> ExportPlan:
        if self._has_expired(day):
            reason = f"it has expired in {self._table.name}"
            return ExportPlan(day, State.EXPIRED, Action.NONE, reason)
        plan, failure = self._decide(day), self._context.failures.get(day)
        if failure and plan.state is State.WAITING:
            # That it cannot be tried again now does not mend it.
            plan.state, plan.reason, plan.needs_a_person = State.FAILED, failure.message, False
        return plan

    def _has_expired(self, day: PartitionKey) -> bool:
        """Such a day would be sent with no rows."""
        context, table = self._context, self._table.name
        if (record := context.records[table].get(day)) and record.gone:
            return True
        caveat = context.caveats.get(table, {}).get(day)
        return day in self._expired or bool(caveat and caveat.state is State.EXPIRED)

    def _decide(self, day: PartitionKey) -> ExportPlan:
        context, table = self._context, self._table.name
        record, found = context.records[table].get(day), context.observed.get(day)
        caveat, failure = context.caveats.get(table, {}).get(day), context.failures.get(day)
        if found is None:
            return _waiting(day, "its folder could not be looked at")
        if record is None:
            return _waiting(day, f"{table} has not built it yet", caveat)
        if caveat and caveat.holds:
            return _waiting(day, f"it is {caveat.state} in {table}", caveat)
        if record.lacks and not record.complete:
            gap = f"{table} is provisional over a gap: {record.lacks}"
            return _waiting(day, gap, Caveat(State.WAITING), needs_a_person=True)
        if not record.complete:
            return _waiting(day, f"it is not complete in {table} yet")
        task, reason = self._need(day, record, found)
        if task is ExportTask.SEND and (obstacle := self._obstacle(record, found)):
            return _waiting(day, obstacle, needs_a_person=True)
        if task is ExportTask.SEND and self._protects(day, record, found):
            task, reason = ExportTask.COMPARE, "it is frozen, and another build of it was delivered"
        if task is None and failure:
            task, reason = ExportTask.CLEAN_UP, "its last export failed"
        if task is None:
            state = caveat.state if caveat else State.CURRENT
            but = f", but is {state} in {table}" if caveat else ""
            return ExportPlan(day, state, Action.NONE, f"it has been exported as it stands{but}")
        attempt = digest_of([record.version, self.export.fingerprint, found.folder, task.name])
        state, action = (
            (State.FAILED, Action.REFUSE)
            if task is ExportTask.REFUSE
            else (State.STALE, Action.RUN)
        )
        if failure:
            is_reported = self.request.is_automatic and task is not ExportTask.REFUSE
            state, reason = State.FAILED, failure.message if is_reported else reason
            if failure.attempt == attempt and not self.request.retries(failure, self.now):
                action = Action.NONE
        return ExportPlan(
            day, state, action, reason, attempt, task=task, record=record, found=found
        )

    @cached_property
    def provisional(self) -> tuple[str, PartitionKey] | None:
        """A provisional day that keeps an unpartitioned table from leaving."""
        if self._table.partitioning or self.export.settings.allow_provisional:
            return None
        inputs = ProvisionalInputs(self.project.tables, self._context.records, self.now)
        return next(inputs.of(self._table), None)

    def _delivered(self, day: PartitionKey) -> Manifest | None:
        """Any day's manifest. A mere doubt about a day that has left holds none of its readers."""
        found = self._context.observed.get(day)
        return found.manifest if found else None

    def _need(
        self, day: PartitionKey, record: BuildRecord, found: ExportedDay
    ) -> tuple[ExportTask | None, str]:
        manifest, where = found.manifest, found.manifest_path
        if isinstance(found.unreadable, NewerManifest):
            return ExportTask.REFUSE, f"{where} {found.unreadable}. Upgrade Tabflow."
        if found.unreadable:
            return ExportTask.SEND, f"{where} {found.unreadable}"
        if manifest is None:
            return ExportTask.SEND, "it was never exported"
        if not self._is_ours(manifest) and self.export.name not in self._forced_by_name:
            return ExportTask.REFUSE, (
                f'{where} was written by the "{manifest.environment}" environment of '
                f"{manifest.project}. Give {self.export.file} a folder of its own, or take this "
                f"one over with `tabflow run {self.export.name} --force`."
            )
        causes = {
            "it was forced": self.request.forces(self.export.name, day),
            "the export's columns or min_group changed": (
                manifest.definition != self.export.fingerprint
            ),
            f"{self.export.settings.table} has published it again": (
                manifest.source_version != record.version
            ),
            f"{where} is for another day": (manifest.key, manifest.every) != (day, day.every),
        }
        if cause := next((text for text, holds in causes.items() if holds), found.damage):
            return ExportTask.SEND, cause
        return (
            (ExportTask.CLEAN_UP, "superseded files are left")
            if superseded_files(found)
            else (None, "")
        )

    def _is_ours(self, manifest: Manifest) -> bool:
        project = self.project
        return (manifest.project, manifest.environment) == (project.name, project.env_name)

    @property
    def _table(self) -> Table:
        return self.project.tables[self.export.settings.table]

    @property
    def _forced_by_name(self) -> tuple[str, ...]:
        return self.request.names if self.request.force and not self.request.is_automatic else ()

    def _protects(self, day: PartitionKey, record: BuildRecord, found: ExportedDay) -> bool:
        """Whether another build of a frozen day was delivered, which nothing allows to change."""
        manifest, table = found.manifest, self._table
        if manifest is None or manifest.key != day or not self._is_ours(manifest):
            return False
        digests, erasures = restatement_digests(record), len(record.erasures)
        restated = not {*digests[:erasures], *digests[-1:]}.issubset(manifest.restatements)
        return (
            manifest.source_version != record.version
            and table.is_past_freeze(day, min(record.changed_at, self.now))
            and not restated
        )

    def _obstacle(self, record: BuildRecord, found: ExportedDay) -> str | None:
        if self.provisional:
            name, unfinished = self.provisional
            return (
                f"{self._table.name} reads {name} {unfinished}, which is not complete yet. If its "
                f"query leaves such days out, set allow_provisional in {self.export.file}"
            )
        forced = self.export.name in self._forced_by_name
        exposed = [
            (exposure, source)
            for exposure in self._personal.exposures(self._table, record)
            if self._would_leave(exposure, record, found)
            for source in exposure.sources
            if (exposure.certain or not self._has_left(exposure, self._delivered(source.day)))
            and (self._can_be_rebuilt(source) or not forced)
        ]
        first = min(exposed, key=_most_telling, default=None)
        return self._explain(*first) if first else None

    def _would_leave(self, exposure: Exposure, record: BuildRecord, found: ExportedDay) -> bool:
        """False for what has left already, so that it can be narrowed or repaired."""
        manifest = found.manifest
        if find_column(self.export.schema, exposure.column) is None:
            # It names the folders, whether it is listed or not.
            return manifest is None and exposure.column == (self._table.day_column or "").lower()
        if manifest is None or not self._has_left(exposure, manifest):
            return True
        return exposure.certain and manifest.source_version != record.version

    def _has_left(self, exposure: Exposure, manifest: Manifest | None) -> bool:
        column = find_column(self.export.schema, exposure.column)
        return bool(column and manifest and _paths((column,)) <= _paths(manifest.columns))

    def _can_be_rebuilt(self, source: SourceDay) -> bool:
        """A lake day's files may be gone."""
        table = self.project.tables[source.table]
        return table.source is not None and not table.is_past_freeze(source.day, self.now)

    def _explain(self, exposure: Exposure, source: SourceDay) -> str:
        name, column, origin = source.table, exposure.column, exposure.origin
        cause = (
            f'"{column}" may hold personal values, since stored rows of {name} came from {origin}'
            if exposure.certain
            else f'"{column}" may hold personal values, since stored rows of {name} have no note '
            f"of whether they came from {origin}"
        )
        if self.project.tables[name].is_past_freeze(source.day, self.now):
            fix = f"They are frozen, so rebuild them with `tabflow restate {name}`"
        else:
            flag = "--outdated" if source.outdated else "--force"
            fix = f"Rebuild them with `tabflow run {name} {flag}`"
        if not self._can_be_rebuilt(source):
            force = f"tabflow run {self.export.name} --force"
            fix += f". If you find nothing personal in them, `{force}` lets them leave"
        return f"{cause}. {fix}"


def _waiting(
    day: PartitionKey, reason: str, caveat: Caveat | None = None, *, needs_a_person: bool = False
) -> ExportPlan:
    return ExportPlan(
        day, State.WAITING, Action.NONE, reason, caveat=caveat, needs_a_person=needs_a_person
    )


def _most_telling(pair: tuple[Exposure, SourceDay]) -> tuple[object, ...]:
    exposure, source = pair
    return not exposure.certain, exposure.column, exposure.origin, source.table, str(source.day)
