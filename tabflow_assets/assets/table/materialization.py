"""The one write path: stage, check, publish."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from tabflow_assets.assets.table.checks import (
    SCHEMA_CHECK,
    any_rule_broken,
    checked_as,
    run_checks,
)
from tabflow_assets.assets.table.sources import Staging, stage_sql
from tabflow_assets.assets.table.staleness import new_record
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError, TabflowError
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.records import BuildRecord, Records, new_version
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Verdict
from tabflow_assets.core.table import SqlSource, Table, rejected_rows_table
from tabflow_assets.operations.building.news import tell_of_data
from tabflow_assets.operations.locks import table_lock
from tabflow_assets.operations.outcome import Notice, TableOutcome
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.warehouse.interface import Stage


@dataclass
class WritePath:
    """Its caller holds the table's lock."""

    session: Session
    table: Table
    request: Request
    reporter: Reporter
    run_id: str
    outcome: TableOutcome

    def write(self, verdicts: Sequence[Verdict]) -> dict[DayKey, TabflowError]:
        """Publishes the days that pass, and returns why the others did not."""
        warehouse = self.session.warehouse
        warehouse.prepare(self.table)
        with warehouse.stage(self.table, self.run_id) as stage:
            staging, passed = self.stage_and_check(stage, verdicts)
            self.publish(staging, passed)
        return staging.errors

    def stage_and_check(
        self, stage: Stage, verdicts: Sequence[Verdict]
    ) -> tuple[Staging, list[BuildRecord]]:
        """Also returns the records of the days that passed. Nothing stored changes."""
        table, version, now = self.table, new_version(), self.session.now()
        by_day = {verdict.day: verdict for verdict in verdicts}
        records = {d: new_record(table, v, self.request, version, now) for d, v in by_day.items()}
        personal = PersonalValues.of(self.session)
        records = {day: personal.noted(table, record) for day, record in records.items()}
        stage.replaces = self._replaced(verdicts)
        staging = Staging(self.session, table, stage, self.reporter, by_day, records)
        _stage(staging)
        return staging, self._check(staging)

    def publish(self, staging: Staging, passed: Sequence[BuildRecord]) -> None:
        if passed:
            self.session.state.require_held(table_lock(self.table.name))
            self._keep_rejected_rows(staging, passed)
            staging.stage.publish(passed)
        self._note(staging, passed)

    def _replaced(self, verdicts: Sequence[Verdict]) -> Records:
        """The stored days' records, each with the digest of its rows."""
        stored = {v.day: v.record for v in verdicts if v.record}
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
        findings = run_checks(project, staging.stage, table, staged, decoded=staging.decoded)
        for check, notices in findings.items():
            self._found(check, notices)
            for day, message in notices:
                earlier = staging.errors.get(day)
                lead = f"{earlier} Also," if earlier else f"{self._origin(staging, day)}:"
                staging.errors[day] = DataError(f"{lead} {message}")
        return [record for day, record in staged.items() if day not in staging.errors]

    def _found(self, check: str, notices: list[Notice]) -> None:
        self.outcome.checks.setdefault(check, []).extend(notices)

    def _origin(self, staging: Staging, day: DayKey) -> str:
        if self.table.source is not None:
            return self.table.file(".sql" if isinstance(self.table.source, SqlSource) else ".py")
        paths = [file.path for file in staging.verdicts[day].sources.files]
        return ", ".join(paths[:3]) + (", ..." if len(paths) > 3 else "") or "no file came"

    def _keep_rejected_rows(self, staging: Staging, passed: Sequence[BuildRecord]) -> None:
        """Before the rows that passed, so that a kill can never leave a rejection unrecorded."""
        table, warehouse = rejected_rows_table(self.table), self.session.warehouse
        if table is None:
            return
        warehouse.prepare(table)
        stored = warehouse.records([table])[table.name]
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
        with warehouse.stage(table, self.run_id) as stage:
            for record in records:
                rows = staging.rejected.get(record.day, [])
                stage.add_rows(
                    record, [pa.RecordBatch.from_pylist(rows, arrow_schema(table.schema))]
                )
            stage.row_counts()
            stage.publish(records)

    def _note(self, staging: Staging, published: Sequence[BuildRecord]) -> None:
        outcome = self.outcome
        outcome.built.update({record.day: record for record in published})
        warnings = [notice for notice in staging.warnings if notice.day in outcome.built]
        outcome.warnings += warnings
        tell_of_data(self.session, self.table.name, warnings)
        for key, value in staging.stage.facts().items():
            earlier = outcome.facts.get(key)
            both_count = isinstance(earlier, int) and isinstance(value, int)
            outcome.facts[key] = earlier + value if both_count else value  # type: ignore[operator]


def _stage(staging: Staging) -> None:
    source = staging.table.source
    if isinstance(source, SqlSource):
        stage_sql(staging, source)
    elif source is None:
        from tabflow_assets.assets.table.sources import stage_files

        stage_files(staging)
    else:
        # pandas takes longer to import than most builds take.
        from tabflow_assets.assets.table.python import stage_python

        stage_python(staging)
