"""How a table's rows are kept, and the one write path: stage, check, publish."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa

from tabflow_assets.assets.table.checks import (
    SCHEMA_CHECK,
    any_rule_broken,
    checked_as,
    run_checks,
)
from tabflow_assets.assets.table.erasure_list import kept_out
from tabflow_assets.assets.table.explain import about_data
from tabflow_assets.assets.table.key_checks import missing_references, repeated_ever
from tabflow_assets.assets.table.sources import Staging, stage_files, stage_sql
from tabflow_assets.assets.table.staleness import TablePlan, new_record
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError, TabflowError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import (
    VIEW_CONTENT,
    BuildRecord,
    Measures,
    Records,
    digest_of,
    new_version,
)
from tabflow_assets.core.table import SqlSource, Table, rejected_rows_table
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.results import (
    CheckResult,
    Notice,
    PartitionResult,
    Staged,
)
from tabflow_assets.engine.scheduler import FEW_PARTITIONS
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.warehouse.interface import Stage

_MOST_FILES_SHOWN = 10
Writing = Generator[Staged, None, dict[PartitionKey, PartitionResult]]
"""Yields the days that are ready to be published, and then returns what came of each day."""


class Materialization(ABC):
    """How a table's rows are kept. Its caller holds the table's write lock."""

    def __init__(self, step: Step, table: Table) -> None:
        self.step, self.session, self.table = step, step.session, table

    @abstractmethod
    def write(self, plans: Sequence[TablePlan]) -> Writing:
        """Builds these days, and returns what came of each. A bad day fails alone."""

    def noted(self, record: BuildRecord) -> BuildRecord:
        """The record of a day that is about to be built, with what else is known of its rows."""
        return self._personal.noted(self.table, record)

    @cached_property
    def _personal(self) -> PersonalValues:
        return self.session.personal_values()


def materialization_of(step: Step, table: Table) -> Materialization:
    return View(step, table) if table.is_view else staged_materialization(step, table)


def staged_materialization(step: Step, table: Table) -> "ReplacePartitions":
    """For a table that stores its rows."""
    if table.settings.merge:
        from tabflow_assets.assets.table.merge import HistoryMerge, LatestMerge

        return (LatestMerge if table.settings.latest else HistoryMerge)(step, table)
    return ReplacePartitions(step, table)


class View(Materialization):
    """Only its query is stored, and a record whose version changes whenever its rows may have."""

    def write(self, plans: Sequence[TablePlan]) -> Writing:
        (plan,), table, now = plans, self.table, self.session.now()
        assert isinstance(table.source, SqlSource)
        record = self.noted(new_record(table, plan, self.step.request, new_version(), now))
        read = sorted(seen.digest for seen in record.inputs.values())
        clock = now.isoformat() if table.source.clock_zones else ""
        content = VIEW_CONTENT + digest_of([table.fingerprint, clock, record.without, *read])
        record = record.with_rows(Measures(0, content, {}), plan.record)
        yield from Staged([plan.key], partial(self.publish, record)).handed_over()
        return {plan.key: PartitionResult(plan.key)}

    def publish(self, record: BuildRecord) -> None:
        self.session.locks.require_held(self.table.name)
        self.session.warehouse.publish_view(self.table, record)


class ReplacePartitions(Materialization):
    """Each day is staged, checked, and then replaced whole, together with its record."""

    def staged_as(self, plans: Sequence[TablePlan]) -> Table:
        """The table that a stage for these days is to be opened with."""
        return self.table

    def write(self, plans: Sequence[TablePlan]) -> Writing:
        warehouse = self.session.warehouse
        warehouse.prepare(self.table)
        with warehouse.stage(self.staged_as(plans), self.step.run_id) as stage:
            staging, passed = self.stage_and_check(stage, plans)
            keys = [record.day for record in passed]
            yield from Staged(keys, partial(self.publish, staging, passed)).handed_over()
        failed = {day: PartitionResult(day, error=error) for day, error in staging.errors.items()}
        failed |= {day: PartitionResult(day, postponed=True) for day in staging.postponed}
        return failed | {r.day: PartitionResult(r.day, r.rows, _metadata(r)) for r in passed}

    def stage_and_check(
        self, stage: Stage, plans: Sequence[TablePlan]
    ) -> tuple[Staging, list[BuildRecord]]:
        """Also returns the records of the days that passed. Nothing stored changes."""
        table, version, now = self.table, new_version(), self.session.now()
        by_day = {plan.key: plan for plan in plans}
        records = {
            d: new_record(table, v, self.step.request, version, now) for d, v in by_day.items()
        }
        records = {day: self.noted(record) for day, record in records.items()}
        stage.replaces = self._replaced(plans)
        stage.erased = kept_out(self.session, table)
        if len(plans) > FEW_PARTITIONS:
            stage.mark_as_backfill()
        staging = Staging(self.session, table, stage, self.step.reporter, by_day, records)
        _stage(staging)
        return staging, self._check(staging)

    def publish(self, staging: Staging, passed: Sequence[BuildRecord]) -> None:
        if passed:
            self.session.locks.require_held(self.table.name)
            self._keep_rejected_rows(staging, passed)
            staging.stage.publish(passed)
        self._note(staging, passed)

    def _replaced(self, plans: Sequence[TablePlan]) -> Records:
        """The stored days' records, each with the digest of its rows."""
        stored = {v.key: v.record for v in plans if v.record}
        unknown = [day for day, record in stored.items() if not (record.content or record.damage)]
        if unknown:
            # Rows that cannot be measured only lose their version.
            with suppress(TabflowError):
                measured = self.session.warehouse.measure(self.table, unknown, content=True)
                stored |= {d: replace(stored[d], content=m.content) for d, m in measured.items()}
        return stored

    def _check(self, staging: Staging) -> list[BuildRecord]:
        if self.table.source is None:
            unreadable = [(d, e) for d, e in staging.errors.items() if isinstance(e, DataError)]
            self._found(SCHEMA_CHECK, [Notice(day, str(error)) for day, error in unreadable])
        broken_when = any_rule_broken(staging.stage, self.table, decoded=staging.decoded)
        staged = {
            day: replace(
                staging.records[day], rejected_rows=len(staging.rejected.get(day, ()))
            ).with_rows(rows, staging.stage.replaces.get(day))
            for day, rows in staging.stage.measures(broken_when).items()
            if day not in staging.errors
        }
        if not staged:
            return []
        project, table = checked_as(self.session, self.table, staged)
        stage, stored = (
            staging.stage,
            self.session.catalog.records(table.name) if table.check_reads else {},
        )
        findings = run_checks(project, stage, table, staged, decoded=staging.decoded)
        if table.settings.checks.references:
            findings["references"] += missing_references(project, stage, table, staged, stored)
        self._fail(staging, findings)

        def passing() -> list[PartitionKey]:
            return [
                day for day in staged if not (day in staging.errors or day in staging.postponed)
            ]

        while repeats := repeated_ever(stage, table, passing(), stored):
            self._fail(staging, {"unique_ever": repeats})
        return [staged[day] for day in passing()]

    def _fail(self, staging: Staging, findings: Mapping[str, list[Notice]]) -> None:
        failed = {*staging.errors, *(n.key for notices in findings.values() for n in notices)}
        if self.table.is_cumulative and failed:
            # The later days were built on rows that will not be published.
            first = min(failed)
            staging.postponed.update(day for day in staging.records if first < day)
            staging.errors = {day: e for day, e in staging.errors.items() if day == first}
        for check, all_notices in findings.items():
            notices = [notice for notice in all_notices if notice.key not in staging.postponed]
            self._found(check, notices)
            for day, message in notices:
                earlier = staging.errors.get(day)
                lead = f"{earlier} Also," if earlier else f"{self._origin(staging, day)}:"
                staging.errors[day] = DataError(f"{lead} {message}")

    def _found(self, check: str, notices: list[Notice]) -> None:
        self.step.result.checks.setdefault(check, CheckResult([])).found.extend(notices)

    def _origin(self, staging: Staging, day: PartitionKey) -> str:
        if self.table.source is not None:
            return self.table.file(".sql" if isinstance(self.table.source, SqlSource) else ".py")
        paths = [file.path for file in staging.plans[day].inputs.files]
        return ", ".join(paths[:3]) + (", ..." if len(paths) > 3 else "") or "no file came"

    def _keep_rejected_rows(self, staging: Staging, passed: Sequence[BuildRecord]) -> None:
        """Before the rows that passed, so that a kill can never leave a rejection unrecorded."""
        table, warehouse = rejected_rows_table(self.table), self.session.warehouse
        if table is None:
            return
        warehouse.prepare(table)
        stored = self.session.catalog.records(table.name)
        records = [
            replace(
                record,
                version=new_version(),
                rows=record.rejected_rows,
                rejected_rows=0,
                content="",
                spans={},
            )
            for record in passed
            if record.rejected_rows or (record.day in stored and stored[record.day].rows)
        ]
        if not records:
            return
        with warehouse.stage(table, self.step.run_id) as stage:
            for record in records:
                rows = staging.rejected.get(record.day, [])
                stage.add_rows(
                    record, [pa.RecordBatch.from_pylist(rows, arrow_schema(table.schema))]
                )
            stage.row_counts()
            stage.publish(records)

    def _note(self, staging: Staging, published: Sequence[BuildRecord]) -> None:
        days = {record.day for record in published}
        self.step.notify(about_data(notice for notice in staging.warnings if notice.key in days))
        self.count_facts(staging.stage)

    def count_facts(self, stage: Stage) -> None:
        shown = self.step.result.metadata
        for name, value in stage.facts().items():
            earlier = shown.get(name)
            both_count = isinstance(earlier, int) and isinstance(value, int)
            shown[name] = earlier + value if both_count else value  # type: ignore[operator]


def _stage(staging: Staging) -> None:
    source = staging.table.source
    if isinstance(source, SqlSource):
        stage_sql(staging, source)
    elif source is None:
        stage_files(staging)
    else:
        # pandas takes longer to import than most builds take.
        from tabflow_assets.assets.table.python import stage_python

        stage_python(staging)


def _metadata(record: BuildRecord) -> dict[str, object]:
    metadata: dict[str, object] = {}
    if record.day:
        metadata |= {"dagster/partition_row_count": record.rows, "complete": record.complete}
    if record.files:
        metadata["files"] = ", ".join(file.path for file in record.files[:_MOST_FILES_SHOWN])
    if record.rejected_rows:
        metadata["rejected rows"] = record.rejected_rows
    return metadata
