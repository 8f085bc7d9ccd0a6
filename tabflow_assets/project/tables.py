"""Resolves drafts into tables: days, inputs, fingerprints and what the SQL implies."""

import json
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.extract import Extract
from tabflow_assets.core.migration import with_deprecations
from tabflow_assets.core.partitions import (
    LAST_KEY,
    UNPARTITIONED,
    Partitioning,
    PartitionKey,
    Period,
    Periodic,
    key_at,
    start_of,
)
from tabflow_assets.core.query import Lineage
from tabflow_assets.core.reads import Read
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column, walk_columns
from tabflow_assets.core.table import SCHEMA_SUFFIX, Input, SqlSource, Table
from tabflow_assets.core.table_settings import InputSettings, TableSettings
from tabflow_assets.project import kinds
from tabflow_assets.project.drafts import TableDraft
from tabflow_assets.project.environment import ProjectHead
from tabflow_assets.project.faults import owner_of
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.rules import input_faults, own_faults
from tabflow_assets.project.schema_file import column_faults
from tabflow_assets.project.settings_reader import SettingsReader

_UTC_NAMES = ("UTC", "Etc/UTC")


@dataclass(frozen=True)
class Coverage:
    """The days of a table that one input covers fully."""

    first: PartitionKey
    last: PartitionKey | None
    upstream: Periodic


def coverage(zone: ZoneInfo, every: Period, window: Input, upstream: Periodic) -> Coverage:
    begins = start_of(upstream.start, upstream.zone)
    first = key_at(begins, zone)
    if start_of(first, zone) < begins:
        first = first.shifted(1)
    first, last = first.shifted(window.back.days), None
    if upstream.end is not None:
        last = key_at(upstream.end_of(upstream.end), zone).shifted(-1 - window.ahead.days)
    # One that ends on the day before the first, or starts on the day after the last, is partial.
    whole = first.shifted(-1).within(every).shifted(1)
    return Coverage(whole, last and last.shifted(1).within(every).shifted(-1), upstream)


def partial_ends(name: str, days: Coverage, every: Period) -> tuple[str | None, str | None]:
    """What to say of the week or month at either end that an input covers only in part."""
    start, end = days.upstream.start, days.upstream.end

    def left_out(key: PartitionKey, setting: str) -> str:
        return (
            f"it leaves out the {every} of {key}, which {name} covers only in part. "
            f"Set partition.{setting} to choose."
        )

    first, last = start.within(every), end and end.last_day.within(every)
    is_cut = end and last and end.last_day < last.last_day
    return (
        left_out(first, "start") if first < start and first.shifted(1) == days.first else None,
        left_out(last, "end") if is_cut and last and last.shifted(-1) == days.last else None,
    )


def default_start(covered: Mapping[str, Coverage]) -> PartitionKey | None:
    return max((days.first for days in covered.values()), default=None)


def default_end(covered: Mapping[str, Coverage]) -> PartitionKey | None:
    return min((days.last for days in covered.values() if days.last), default=None)


def lost_beginnings(covered: Mapping[str, Coverage]) -> Iterator[str]:
    """Where one input's late start cuts off another's history."""
    latest = max(covered, key=lambda name: covered[name].first)
    limit = covered[latest]
    for name, days in covered.items():
        if days.first < limit.first and days.upstream.start < limit.upstream.start:
            yield (
                f"it starts on {limit.first} because of {latest}, which cuts off the history of "
                f"{name} from {days.first}. Set partition.start to choose."
            )


def lost_endings(covered: Mapping[str, Coverage]) -> Iterator[str]:
    """Where one input's end cuts off what another goes on to hold."""
    earliest = min(covered, key=lambda name: covered[name].last or LAST_KEY)
    limit = covered[earliest]
    for name, days in covered.items():
        goes_on = (days.upstream.end or LAST_KEY) > (limit.upstream.end or LAST_KEY)
        if limit.last and goes_on and (days.last or LAST_KEY) > limit.last:
            yield (
                f"it ends on {limit.last} because of {earliest}, which cuts off the later days of "
                f"{name}. Set partition.end to choose."
            )


def fingerprint(table: Table, source_fingerprint: str) -> str:
    """Stored with users' data: a change to what goes in here would outdate all their history."""
    load, partition = table.settings.load, table.partitioning
    parts = {
        "source": source_fingerprint,
        "columns": sorted(
            _column_shape(path, column) for path, column in walk_columns(table.schema)
        ),
        "load": load.result_settings() if load else None,
        "column": partition.column.lower() if partition else None,
        # A lake day is its files, whatever the zone.
        "zone": partition.zone.key if partition and table.source else None,
        "inputs": {name: [read.back.days, read.ahead.days] for name, read in table.inputs.items()},
    }
    if partition.every is not Period.DAY:
        parts["every"] = partition.every
    return digest_of([json.dumps(parts, sort_keys=True)])


def _column_shape(path: str, column: Column) -> str:
    scale = f" scale {column.scale or 0}" if column.precision else ""
    return f"{path.lower()} {column.type}{' REPEATED' if column.repeated else ''}{scale}"


class TableResolver:
    """Give it the drafts in build order."""

    def __init__(self, reader: SettingsReader, queries: QueryReader, head: ProjectHead) -> None:
        self._reader = reader
        self._queries = queries
        self._head = head
        self.tables: dict[str, Table] = {}
        self.lineage: dict[str, Lineage] = {}
        self._reads: dict[str, Iterable[str]] = {}

    def add(self, draft: TableDraft) -> None:
        # Faulty settings are already reported; their defaults let queries be checked all the same.
        settings = draft.settings or TableSettings()
        self._reads[draft.name] = draft.reads
        if not self._resolve_kind(draft, settings):
            return
        settings = kinds.with_views_seen_through(draft, settings, self.tables)
        if draft.columns_from != SCHEMA_SUFFIX and not settings.merge:
            draft.schema = self._inferred_schema(draft, settings)
        if draft.settings is not None:
            roots = self._head.environment.storage if self._head.environment else None
            faults = list(own_faults(draft, settings, roots))
            if draft.source is not None:
                faults += input_faults(draft, settings, self.tables)
            for at, message in faults:
                self._reader.report(draft.yaml, at, message)
        if draft.schema is None:
            return
        # Leaves out, in a faulty project, the tables that are unknown or close a cycle.
        known = sorted(draft.reads.keys() & self.tables)
        is_query = isinstance(draft.source, SqlSource)
        views = tuple(name for name in known if is_query and self.tables[name].is_view)
        inputs = {name: _input(settings, name) for name in known if name not in views}
        schema = with_deprecations(draft.schema, settings.columns)
        table = Table(
            name=draft.name,
            schema=kinds.view_schema(schema) if settings.view and is_query else schema,
            settings=settings,
            partitioning=self._partitioning(draft, settings, inputs),
            source=draft.source,
            inputs=inputs,
            views=views,
            naive_zone=self._naive_zone(settings),
            subfolder=draft.subfolder,
            columns_from=draft.columns_from,
        )
        if settings.extract:
            self._check_extract(draft, table, settings.extract)
        if isinstance(table.source, SqlSource) and draft.reads.keys() <= {*known, draft.name}:
            table = self._check_query(draft, table)
        if isinstance(table.source, SqlSource) and (definition := table.source.definition):
            draft.source_fingerprint = self._queries.outline(
                table.file(".sql"), definition
            ).fingerprint
        if not (table.has_schema_file or table.is_view) and draft.name in self.lineage:
            table = replace(table, schema=self._with_inherited_tags(table))
        self.tables[draft.name] = replace(
            table, fingerprint=fingerprint(table, draft.source_fingerprint)
        )

    def _resolve_kind(self, draft: TableDraft, settings: TableSettings) -> bool:
        """False if a fault leaves `latest` or `history` with no query."""
        faults = [*kinds.kind_faults(draft, settings)]
        feed = self.tables.get(settings.merge.of) if settings.merge else None
        if feed and not (faults or feed.partitioning) and self._follows_a_fault(draft):
            return False
        faults += kinds.resolve_merge(draft, settings, self.tables)
        for at, message in faults:
            self._reader.report(draft.yaml, at, message)
        return not (settings.merge and faults)

    def _inferred_schema(self, draft: TableDraft, settings: TableSettings) -> Schema | None:
        """None where a fault hides it, which has then been reported, here or upstream."""
        if draft.name in draft.reads and draft.settings and not settings.partition:
            message = kinds.cycle_of_one(draft.name)
            self._reader.problems.append(replace(draft.reads[draft.name], message=message))
            return None
        is_known = all(name in self.tables or name == draft.name for name in draft.reads)
        if not (isinstance(draft.source, SqlSource) and is_known):
            return None
        table = Table(
            draft.name,
            (),
            settings,
            source=draft.source,
            inputs=dict.fromkeys(draft.reads, Input()),
            subfolder=draft.subfolder,
            columns_from=draft.columns_from,
        )
        found = self._queries.columns(table, ChainMap({table.name: table}, self.tables))
        faults = column_faults(found.schema) if found.schema else ()
        self._reader.problems += found.problems
        self._reader.problems += (Problem(table.schema_file, None, fault) for fault in faults)
        return found.schema

    def _with_inherited_tags(self, table: Table) -> Schema:
        """A column that nobody declared is as restricted as those whose values it carries."""
        origins, schema = self.lineage[table.name].columns, []
        for column in table.schema:
            others = (o for o in origins.get(column.name, ()) if o.table != table.name)
            carried = (o for o in others if o.carries)
            sources = tuple(self.tables[o.table].column(o.column) for o in carried)
            schema.append(_tagged_like(column, sources))
        return tuple(schema)

    def _check_extract(self, draft: TableDraft, table: Table, extract: Extract) -> None:
        for path, message in extract.faults(table):
            self._reader.report(draft.yaml, path, f"{message}.")
        if extract.python and not (self._reader.folder / extract.python.file).is_file():
            message = f"{extract.python.file} does not exist. Its path starts at the project."
            self._reader.report(draft.yaml, ("extract", "python", "file"), message)

    def _naive_zone(self, settings: TableSettings) -> ZoneInfo | None:
        if settings.load and settings.load.timezone:
            return ZoneInfo(settings.load.timezone)
        return self._head.zone if self._head.zone.key in _UTC_NAMES else None

    def _partitioning(
        self, draft: TableDraft, settings: TableSettings, inputs: Mapping[str, Input]
    ) -> Partitioning:
        declared = settings.partition
        column = find_column(draft.schema or (), declared.column) if declared else None
        if declared is None or column is None:
            return UNPARTITIONED
        zone = ZoneInfo(declared.timezone) if declared.timezone else self._head.zone
        every = declared.every
        covered = {
            name: coverage(zone, every, window, upstream.partitioning)
            for name, window in inputs.items()
            if (upstream := self.tables.get(name)) and upstream.partitioning
        }
        start = PartitionKey.of(declared.start).within(every) or default_start(covered)
        if start is None:
            if not draft.in_lake and not self._follows_a_fault(draft):
                message = "no input is partitioned, so partition.start must give the first day."
                self._reader.report(draft.yaml, ("partition",), message)
            return UNPARTITIONED
        end = PartitionKey.of(declared.end).within(every) or default_end(covered)
        cuts: list[str] = []
        if end is not None and end < start:
            cuts.append(f"it has no days: it would start on {start} and end on {end}.")
        cuts += lost_beginnings(covered) if covered and not declared.start else ()
        cuts += lost_endings(covered) if covered and not declared.end else ()
        for name, days in covered.items():
            before, after = partial_ends(name, days, every)
            cuts += [before] if before and not declared.start and days.first == start else ()
            cuts += [after] if after and not declared.end and days.last == end else ()
        if column.type is ColumnType.TIMESTAMP and zone.key not in _UTC_NAMES:
            message = (
                f'"{column.name}" is a TIMESTAMP, which BigQuery cuts into days in UTC, and the '
                f"table's days are those of {zone.key}. Set partition.timezone to UTC, or "
                f"partition by a DATE such as DATE({column.name}, '{zone.key}')."
            )
            self._reader.report(draft.yaml, ("partition", "column"), message)
        self._reader.warnings += [draft.yaml.problem(("partition",), cut) for cut in cuts]
        return Periodic(column.name, zone, start, end, every, column.type)

    def _check_query(self, draft: TableDraft, table: Table) -> Table:
        table, findings = kinds.analyse(self._queries, draft, table, self.tables)
        source = table.source
        assert isinstance(source, SqlSource)
        partition_is_faulty = not table.partitioning and (
            draft.settings is None
            or draft.settings.partition is not None
            or self._has_faulty_settings(draft)
        )
        self._reader.problems += [
            problem
            for problem in findings.problems
            if not (partition_is_faulty and "@" in problem.message)
        ]
        self._reader.warnings += findings.warnings
        self._reader.warnings += _first_days_only(draft, table, findings.reads, self.tables)
        environment = self._head.environment
        if findings.local_refusal and environment and environment.bigquery is None:
            self._reader.warnings.append(findings.local_refusal)
        self.lineage[table.name] = findings.lineage
        analysed = replace(
            source,
            text=findings.guarded_text or source.text,
            per_day_reason=findings.per_day_reason,
            reads=findings.reads,
            clock_zones=findings.clock_zones,
        )
        return replace(table, source=analysed)

    def _follows_a_fault(self, draft: TableDraft) -> bool:
        """Whether it, or anything that it is built from, has been found faulty."""
        reached = set(pending := [draft.name])
        while pending:
            new = set(self._reads.get(pending.pop(), ())) - reached
            reached |= new
            pending += new
        return any(owner_of(p.file) in (None, *reached) for p in self._reader.problems)

    def _has_faulty_settings(self, draft: TableDraft) -> bool:
        return any(problem.file == draft.yaml.name for problem in self._reader.problems)


def _first_days_only(
    draft: TableDraft,
    table: Table,
    reads: Mapping[str, Sequence[Read]],
    tables: Mapping[str, Table],
) -> Iterator[Problem]:
    """Where a week or a month takes one day of a daily input, as a query written for days does."""
    if not table.partitioning or (every := table.partitioning.every) is Period.DAY:
        return
    day = table.partitioning.start.first_day
    for name, own in reads.items():
        theirs = tables[name].partitioning
        if theirs and theirs.every is Period.DAY and {r.days(day) for r in own} == {(day, day)}:
            message = (
                f"it reads only the first day of each {every} from {name}. To read the whole "
                f"{every}, write `{theirs.column} BETWEEN @start_date AND @end_date`."
            )
            yield replace(draft.reads[name], message=message)


def _tagged_like(column: Column, sources: Schema) -> Column:
    """With the first policy tag among the sources, as BigQuery allows one, and only on a leaf."""
    tags = [tag for _, each in walk_columns(sources) for tag in each.policy_tags]
    if not tags:
        return column
    if not column.fields:
        return replace(column, policy_tags=(tags[0],))
    fields = (
        _tagged_like(field, tuple(find_column(s.fields, field.name) or s for s in sources))
        for field in column.fields
    )
    return replace(column, fields=tuple(fields))


def _input(settings: TableSettings, name: str) -> Input:
    given = settings.inputs.get(name) or InputSettings()
    back = settings.lookback if given.back is None else given.back
    declared = "lookback" in settings.model_fields_set or {"back", "ahead"} & given.model_fields_set
    return Input(back, given.ahead, given.optional, bool(declared))


def event_columns(tables: Iterable[Table]) -> dict[str, tuple[str, ...]]:
    """By table, the columns by which other tables pick their events from it."""
    columns: dict[str, set[str]] = defaultdict(set)
    for source in (table.source for table in tables if isinstance(table.source, SqlSource)):
        for name, reads in source.reads.items():
            columns[name].update(read.event_column for read in reads if read.event_column)
    return {name: tuple(sorted(own)) for name, own in columns.items()}
