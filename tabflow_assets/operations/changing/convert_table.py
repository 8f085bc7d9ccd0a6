"""Migrates a table by converting its stored rows. Every day keeps its record."""

from dataclasses import replace
from typing import cast

from tabflow_assets.model.days import DayKey, consecutive_batches, describe_days
from tabflow_assets.model.errors import DataError, InvalidCall, Outage
from tabflow_assets.model.migration import StoredTable
from tabflow_assets.model.records import BuildRecord, new_version
from tabflow_assets.model.table import SqlSource, Table
from tabflow_assets.model.wording import count
from tabflow_assets.operations.building.personal_errors import withheld_text
from tabflow_assets.operations.changing.conversion import Conversion, Guard
from tabflow_assets.operations.changing.migrator import migrator_of
from tabflow_assets.operations.locks import table_lock
from tabflow_assets.operations.personal_values import PersonalValues
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.schema_changes import keeps_its_days, table_changes
from tabflow_assets.sql.script import SqlError

_Row = dict[str, object]


class TableConversion:
    def __init__(self, session: Session, stored: StoredTable, table: Table) -> None:
        self.stored = stored
        self._table = table
        self._personal = PersonalValues.of(session, {table.name: stored.records})
        self._note_of_all = self._personal.migrated(stored, table, stored.records.values())
        hidden = self._personal.hiding(table, self._note_of_all)
        self._conversion = Conversion(stored, hidden)
        self.obstacles = self._conversion.obstacles
        self._rows: dict[DayKey, int] = {}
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
        except (DataError, InvalidCall) as error:
            cause = error.message if isinstance(error, SqlError) else str(error)
            hidden = withheld_text(project, sql, project.functions.values())
            cause = hidden if hidden and isinstance(error, DataError) else cause
            return [
                f"{table.file('.yaml')}: the stored rows of {table.name} cannot be converted: "
                f"{cause.rstrip('.')}. `fill` and `convert` read the stored columns."
            ]
        self._rows = {cast(DayKey, day["day"]): cast(int, day["total"]) for day in days}
        return [
            self._refusal(guard, broken, index)
            for index, guard in enumerate(self._conversion.guards)
            if (broken := [day for day in days if day[f"count{index}"]])
        ]

    def carry_out(self, reporter: Reporter) -> None:
        """After `check`, with nothing published since."""
        source = SqlSource(self._conversion.rows_query(), self._session.project.functions)
        records = self._records()
        reporter.table_started(self._table.name, len(records))
        with migrator_of(self._session).replacing(replace(self._table, source=source)) as stage:
            for days in consecutive_batches(records, self._session.warehouse.days_per_stage):
                stage.add_query([records[day] for day in days])
                reporter.days_done(self._table.name, len(days))
            counts = stage.row_counts()
            if {day: rows for day, rows in counts.items() if rows} != self._rows:
                raise Outage(
                    f"Something else wrote to {self._table.name} while it was being converted, "
                    "so it was left as it is. Stop that writer, and run this again."
                )
            self._session.state.require_held(table_lock(self._table.name))
            stage.publish([replace(record, rows=counts[day]) for day, record in records.items()])

    def _records(self) -> dict[DayKey, BuildRecord]:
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
        first, *others = (cast(DayKey, day["day"]) for day in broken)
        rows, value = cast(int, broken[0][f"count{index}"]), broken[0][f"least{index}"]
        where = f"in {count(rows, 'row')}" + (f" of {first}" if first else "")
        such_as = f', such as "{str(value)[:100]}"' if value else ""
        also = f", and on {describe_days(others)}" if any(others) else ""
        return f"{self._table.name}: {guard.complaint} {where}{such_as}{also}. {guard.fix}"
