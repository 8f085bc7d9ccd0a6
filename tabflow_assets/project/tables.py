"""Resolves drafts into tables: days, inputs, fingerprints and what the SQL implies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from zoneinfo import ZoneInfo

from tabflow_assets.model.extract import Extract
from tabflow_assets.model.migration import with_deprecations
from tabflow_assets.model.query import Lineage
from tabflow_assets.model.schema import find_column
from tabflow_assets.model.table import Input, Partition, SqlSource, Table
from tabflow_assets.model.table_settings import InputSettings, TableSettings
from tabflow_assets.project import day_ranges
from tabflow_assets.project.drafts import TableDraft
from tabflow_assets.project.environment import ProjectHead
from tabflow_assets.project.fingerprint import fingerprint
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.settings_reader import SettingsReader
from tabflow_assets.project.table_rules import input_faults, own_faults

_UTC_NAMES = ("UTC", "Etc/UTC")


class TableResolver:
    """Give it the drafts in build order."""

    def __init__(self, reader: SettingsReader, queries: QueryReader, head: ProjectHead) -> None:
        self._reader = reader
        self._queries = queries
        self._head = head
        self.tables: dict[str, Table] = {}
        self.lineage: dict[str, Lineage] = {}

    def add(self, draft: TableDraft) -> None:
        # Faulty settings are already reported; their defaults let queries be checked all the same.
        settings = draft.settings or TableSettings()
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
        inputs = {name: _input(settings, name) for name in sorted(draft.reads.keys() & self.tables)}
        table = Table(
            name=draft.name,
            schema=with_deprecations(draft.schema, settings.columns),
            settings=settings,
            partition=self._partition(draft, settings, inputs),
            source=draft.source,
            inputs=inputs,
            naive_zone=self._naive_zone(settings),
        )
        if settings.extract:
            self._check_extract(draft, table, settings.extract)
        if isinstance(table.source, SqlSource) and len(inputs) == len(draft.reads):
            table = self._check_query(draft, table, table.source)
        self.tables[draft.name] = replace(
            table, fingerprint=fingerprint(table, draft.source_fingerprint)
        )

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

    def _partition(
        self, draft: TableDraft, settings: TableSettings, inputs: Mapping[str, Input]
    ) -> Partition | None:
        declared = settings.partition
        column = find_column(draft.schema or (), declared.column) if declared else None
        if declared is None or column is None:
            return None
        zone = ZoneInfo(declared.timezone) if declared.timezone else self._head.zone
        covered = {
            name: day_ranges.coverage(zone, window, upstream.partition)
            for name, window in inputs.items()
            if (upstream := self.tables.get(name)) and upstream.partition
        }
        start = declared.start or day_ranges.default_start(covered)
        if start is None:
            if not draft.in_lake and not self._reader.problems:
                message = "no input is partitioned, so partition.start must give the first day."
                self._reader.report(draft.yaml, ("partition",), message)
            return None
        end = declared.end or day_ranges.default_end(covered)
        cuts: list[str] = []
        if end is not None and end < start:
            cuts.append(f"it has no days: it would start on {start} and end on {end}.")
        cuts += day_ranges.lost_beginnings(covered) if covered and not declared.start else ()
        cuts += day_ranges.lost_endings(covered) if covered and not declared.end else ()
        self._reader.warnings += [draft.yaml.problem(("partition",), cut) for cut in cuts]
        return Partition(column.name, zone, start, end)

    def _check_query(self, draft: TableDraft, table: Table, source: SqlSource) -> Table:
        findings = self._queries.check(table, {name: self.tables[name] for name in table.inputs})
        partition_is_faulty = table.partition is None and (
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

    def _has_faulty_settings(self, draft: TableDraft) -> bool:
        return any(problem.file == draft.yaml.name for problem in self._reader.problems)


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
