"""Runs users' own checks. What one finds in a day never depends on the days run with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date
from typing import cast

from tabflow_assets.model.days import DayKey, DayRange, consecutive_ranges
from tabflow_assets.model.errors import DataError, InvalidCall
from tabflow_assets.model.project import Project
from tabflow_assets.model.table import SqlSource, Table
from tabflow_assets.model.wording import count
from tabflow_assets.operations.building.personal_errors import withheld_text
from tabflow_assets.operations.outcome import Notice
from tabflow_assets.operations.personal_values import PersonalValues
from tabflow_assets.sql import custom_checks
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.warehouse.interface import Parameters, Rows

# Each example costs a query.
_MOST_EXAMPLES = 3


def project_for_checks(personal: PersonalValues, table: Table, queries: Iterable[str]) -> Project:
    """The project in which these checks of `table` quote nothing that stored days hide."""
    read = {reference.name for sql in queries for reference in referenced_tables(sql)}
    project = personal.for_messages(read - {table.name})
    return replace(project, tables={**project.tables, table.name: table})


@dataclass(frozen=True)
class CustomCheck:
    project: Project
    table: Table
    key: str
    """Where the table's settings have it, such as `checks.custom.no_refunds`."""
    sql: str
    query: Callable[[str, Parameters], AbstractContextManager[Rows]]

    def run(self, days: Sequence[DayKey]) -> Iterator[Notice]:
        place = f"{self.key} in {self.table.file('.yaml')}"
        for index, (day, found) in enumerate(self._offenders(days)):
            if isinstance(found, DataError):
                yield Notice(day, f"{place} could not run: {found}")
                continue
            example = self._example(day) if index < _MOST_EXAMPLES else ""
            yield Notice(day, f"{place} found {count(found, 'offending row')}{example}.")

    def _offenders(self, days: Sequence[DayKey]) -> Iterator[tuple[DayKey, int | DataError]]:
        """Each day that has some, with their number or with why they could not be counted."""
        by_day = self._range_query() if len(days) > 1 else None
        if by_day is None:
            for day in days:
                yield from self._in_one_day(day)
            return
        for span in consecutive_ranges(filter(None, days)):
            yield from self._in_range(by_day, span)

    def _in_one_day(self, day: DayKey) -> Iterator[tuple[DayKey, int | DataError]]:
        sql = custom_checks.counted_together(self.table, self.sql)
        try:
            (row,) = self._rows(sql, DayRange(day, day) if day else None)
        except (DataError, InvalidCall) as error:
            project = self.project
            hidden = withheld_text(project, self.sql, project.functions.values())
            yield day, DataError(hidden if hidden and isinstance(error, DataError) else error)
        else:
            if offenders := cast(int, row[custom_checks.OFFENDERS]):
                yield day, offenders

    def _in_range(self, sql: str, span: DayRange) -> Iterator[tuple[DayKey, int | DataError]]:
        if len(span) == 1:
            yield from self._in_one_day(span.first)
            return
        try:
            rows = self._rows(sql, span)
        except (DataError, InvalidCall):
            # Halving finds the day on which it fails, and lets the others pass.
            days = list(span)
            for half in (days[: len(days) // 2], days[len(days) // 2 :]):
                yield from self._in_range(sql, DayRange(half[0], half[-1]))
        else:
            yield from sorted(cast(tuple[date, int], tuple(row.values())) for row in rows)

    def _range_query(self) -> str | None:
        """One that serves many days at once, where that provably finds the same rows."""
        from tabflow_assets.sql.analysis.check import check_query

        counter = custom_checks.counted_by_day(self.table, self.sql)
        assert isinstance(counter.source, SqlSource)
        inputs = {name: self.project.tables[name] for name in counter.inputs}
        findings = check_query(counter, counter.source.text, self.project.functions, inputs)
        if findings.problems or findings.per_day_reason:
            return None
        return findings.guarded_text or counter.source.text

    def _example(self, day: DayKey) -> str:
        from tabflow_assets.sql.json_values import json_value

        if any(self.project.tables[read.name].personal for read in referenced_tables(self.sql)):
            return ""
        sql = custom_checks.on_days_asked(self.table, self.sql, "SELECT *", "LIMIT 1")
        try:
            with self.query(sql, self._parameters(DayRange(day, day) if day else None)) as rows:
                found = [zip(rows.schema, row.values(), strict=True) for row in rows.as_dicts()]
        except (DataError, InvalidCall):
            return ""
        shown = ", ".join(f"{c.name}={json_value(value, c)}" for row in found for c, value in row)
        return f", such as ({shown[:200]})" if shown else ""

    def _rows(self, sql: str, days: DayRange | None) -> list[dict[str, object]]:
        with self.query(sql, self._parameters(days)) as rows:
            return rows.as_dicts()

    def _parameters(self, days: DayRange | None) -> Parameters:
        return self.table.partition.parameters(days) if self.table.partition and days else {}
