"""The checks that staged days must pass. They are BigQuery SQL, so both warehouses agree."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date
from typing import Protocol, cast

from tabflow_assets.core.errors import DataError, UsageError, count
from tabflow_assets.core.partitions import KeyRange, PartitionKey, consecutive_ranges
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema import Column, ColumnType, Schema
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.core.table_settings import custom_name
from tabflow_assets.engine.results import Notice
from tabflow_assets.engine.session import Session
from tabflow_assets.project.personal import PersonalValues, trace_personal
from tabflow_assets.sql import custom_checks
from tabflow_assets.sql.expressions import day_of_row
from tabflow_assets.sql.lexer import Kind, tokenize
from tabflow_assets.sql.quoting import quote_name, quote_text
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.sql.views import expand_views
from tabflow_assets.warehouse.interface import Parameters, Rows

_WITHHELD = "the query failed on its rows. The message is withheld, since the query reads personal"
# Each example costs a query.
_MOST_EXAMPLES = 3
SCHEMA_CHECK = "schema"


class CheckedRows(Protocol):
    """What checks need of a `Stage`. The table's name in a query stands for the rows to check."""

    @property
    def rows_pass(self) -> bool: ...

    def may_hold_null(self, column: str) -> bool: ...

    def may_repeat(self, key: Sequence[str]) -> bool: ...

    def query(
        self, sql: str, parameters: Parameters | None = None
    ) -> AbstractContextManager[Rows]: ...


def withheld_text(project: Project, sql: str, functions: Iterable[str]) -> str | None:
    """What to say in place of a query's failure on its rows. None if that may be shown."""
    texts = [expand_views(sql, project.tables), *functions]
    read = {r.name for text in texts for r in referenced_tables(text)} & project.tables.keys()
    if not any(project.tables[name].personal for name in read):
        return None
    if project.environment.bigquery:
        # There any message may quote one. The warehouse withholds it, but only for today's marks.
        marked = trace_personal(project.tables, project.lineage)
        return None if any(marked[name] for name in read) else f"{_WITHHELD} values."
    if any(map(_computes_an_error, texts)):
        fix = "Give ERROR() a fixed text to see it."
        return f"{_WITHHELD} columns and computes a text for ERROR(). {fix}"
    return None


def _computes_an_error(sql: str) -> bool:
    tokens = tokenize(sql)
    calls = zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False)
    return any(
        (name.name or "").upper() == "ERROR"
        and opening.key == "("
        and not (argument.kind is Kind.STRING and after.key == ")")
        for name, opening, argument, after in calls
    )


def project_for_checks(personal: PersonalValues, table: Table, queries: Iterable[str]) -> Project:
    """The project in which these checks of `table` quote nothing that stored days hide."""
    read = {reference.name for sql in queries for reference in referenced_tables(sql)}
    read.update(name for own in table.check_reads.values() for name in own)
    project = personal.for_messages(read - {table.name})
    return replace(project, tables={**project.tables, table.name: table})


def range_query(project: Project, table: Table, sql: str) -> str | None:
    """A custom check for many days at once, where that provably finds the same rows."""
    from tabflow_assets.sql.analysis.check import check_query

    counter = custom_checks.counted_by_day(table, sql)
    assert isinstance(counter.source, SqlSource)
    inputs = {name: project.tables[name] for name in counter.inputs}
    findings = check_query(counter, counter.source.text, project.functions, inputs)
    if findings.problems or findings.per_day_reason:
        return None
    return findings.guarded_text or counter.source.text


@dataclass(frozen=True)
class CustomCheck:
    project: Project
    table: Table
    key: str
    """Where the table's settings have it, such as `checks.custom.no_refunds`."""
    sql: str
    query: Callable[[str, Parameters], AbstractContextManager[Rows]]

    def run(self, days: Sequence[PartitionKey]) -> Iterator[Notice]:
        place = f"{self.key} in {self.table.file('.yaml')}"
        for index, (day, found) in enumerate(self._offenders(days)):
            if isinstance(found, DataError):
                yield Notice(day, f"{place} could not run: {found}")
                continue
            example = self._example(day) if index < _MOST_EXAMPLES else ""
            yield Notice(day, f"{place} found {count(found, 'offending row')}{example}.")

    def _offenders(
        self, days: Sequence[PartitionKey]
    ) -> Iterator[tuple[PartitionKey, int | DataError]]:
        """Each day that has some, with their number or with why they could not be counted."""
        by_day = range_query(self.project, self.table, self.sql) if len(days) > 1 else None
        if by_day is None:
            for day in days:
                yield from self._in_one_day(day)
            return
        for span in consecutive_ranges(filter(None, days)):
            yield from self._in_range(by_day, span)

    def _in_one_day(self, day: PartitionKey) -> Iterator[tuple[PartitionKey, int | DataError]]:
        sql = custom_checks.counted_together(self.table, self.sql)
        try:
            (row,) = self._rows(sql, KeyRange(day, day) if day else None)
        except (DataError, UsageError) as error:
            project = self.project
            hidden = withheld_text(project, self.sql, project.functions.values())
            yield day, DataError(hidden if hidden and isinstance(error, DataError) else error)
        else:
            if offenders := cast(int, row[custom_checks.OFFENDERS]):
                yield day, offenders

    def _in_range(self, sql: str, span: KeyRange) -> Iterator[tuple[PartitionKey, int | DataError]]:
        if len(span) == 1:
            yield from self._in_one_day(span.first)
            return
        try:
            rows = self._rows(sql, span)
        except (DataError, UsageError):
            # Halving finds the day on which it fails, and lets the others pass.
            days = list(span)
            for half in (days[: len(days) // 2], days[len(days) // 2 :]):
                yield from self._in_range(sql, KeyRange(half[0], half[-1]))
        else:
            found = sorted(cast(tuple[date, int], tuple(row.values())) for row in rows)
            yield from ((PartitionKey.of(day), offenders) for day, offenders in found)

    def _example(self, day: PartitionKey) -> str:
        from tabflow_assets.sql.json_values import json_value

        if any(self.project.tables[read.name].personal for read in referenced_tables(self.sql)):
            return ""
        sql = custom_checks.on_days_asked(self.table, self.sql, "SELECT *", "LIMIT 1")
        try:
            with self.query(sql, self._parameters(KeyRange(day, day) if day else None)) as rows:
                found = [zip(rows.schema, row.values(), strict=True) for row in rows.as_dicts()]
        except (DataError, UsageError):
            return ""
        shown = ", ".join(f"{c.name}={json_value(value, c)}" for row in found for c, value in row)
        return f", such as ({shown[:200]})" if shown else ""

    def _rows(self, sql: str, days: KeyRange | None) -> list[dict[str, object]]:
        with self.query(sql, self._parameters(days)) as rows:
            return rows.as_dicts()

    def _parameters(self, days: KeyRange | None) -> Parameters:
        return self.table.partitioning.parameters(days) if self.table.partitioning and days else {}


def check_descriptions(table: Table) -> dict[str, str]:
    """What each of its checks promises, by name."""
    checks, every = table.settings.checks, table.partitioning.every
    within, complete = (
        (f" of a {every}", f"A complete {every}") if table.partitioning else ("", "It")
    )
    required = ", ".join(column.name for column in table.schema if column.required)
    accepted = (
        f"{name} is one of {', '.join(own)}" for name, own in checks.accepted_values.items()
    )
    referred = (f"{name} is in {target}" for name, target in checks.references.items())
    descriptions = {
        SCHEMA_CHECK: "Every value has its column's type."
        + f" These columns are never NULL: {required}." * bool(required),
        "unique": checks.unique and f"No two rows{within} share ({', '.join(checks.unique)}).",
        "unique_ever": checks.unique_ever
        and f"No two rows of the whole table share ({', '.join(checks.unique_ever)}).",
        "references": checks.references and f"Unless it is NULL, {'; '.join(referred)}.",
        "accepted_values": checks.accepted_values and f"Unless it is NULL, {'; '.join(accepted)}.",
        "min_rows": table.min_rows and f"{complete} has at least {count(table.min_rows, 'row')}.",
    }
    custom = {custom_name(name): custom_description(sql) for name, sql in checks.custom.items()}
    return {name: str(text) for name, text in descriptions.items() if text} | custom


def custom_description(sql: str) -> str:
    return f"This query finds no rows:\n\n````sql\n{sql.strip()}\n````"


def checked_as(
    session: Session, table: Table, records: Mapping[PartitionKey, BuildRecord]
) -> tuple[Project, Table]:
    """What to give `run_checks`, so that it quotes nothing that the days' notes call personal."""
    personal = session.personal_values()
    table = personal.as_noted(table, records.values())
    return project_for_checks(personal, table, table.settings.checks.custom.values()), table


def run_checks(
    project: Project,
    stage: CheckedRows,
    table: Table,
    records: Mapping[PartitionKey, BuildRecord],
    *,
    decoded: bool,
) -> dict[str, list[Notice]]:
    """What each check found. `decoded` says that our readers have enforced the schema already."""
    found: dict[str, list[Notice]] = {name: [] for name in check_descriptions(table)}
    if any(record.rows for record in records.values()):
        rules = [] if stage.rows_pass else _row_rules(stage, table, decoded=decoded)
        for check, notice in _broken_rules(stage, table, rules):
            found[check].append(notice)
        key = table.settings.checks.unique
        if key and stage.may_repeat(key) and not (stage.rows_pass and _repeats_a_key(table)):
            found["unique"] += _repeated_keys(stage, table)
    for name, sql in table.settings.checks.custom.items():
        custom = CustomCheck(project, table, f"checks.custom.{name}", sql, stage.query)
        found[custom_name(name)] += custom.run(list(records))
    for day, record in records.items():
        if record.complete and record.rows < table.min_rows:
            message = (
                f"it has {count(record.rows, 'row')}, "
                f"and checks.min_rows in {table.file('.yaml')} "
                f"asks for {table.min_rows}. Supply the missing data, or lower min_rows."
            )
            found["min_rows"].append(Notice(day, message))
    return found


@dataclass(frozen=True)
class _RowRule:
    check: str
    broken_when: str
    complaint: str
    fix: str
    example: str = "CAST(NULL AS STRING)"


def any_rule_broken(stage: CheckedRows, table: Table, *, decoded: bool) -> str:
    """The condition on a row `t` under which `run_checks` has anything to say of it."""
    rules = _row_rules(stage, table, decoded=decoded)
    conditions = filter(None, [*(rule.broken_when for rule in rules), _repeats_a_key(table)])
    return " OR ".join(f"({condition})" for condition in conditions) or "FALSE"


def _repeats_a_key(table: Table) -> str | None:
    """The condition on a row `t` that breaks `unique`, if a window can be cut by those columns."""
    columns = [table.column(name) for name in table.settings.checks.unique]
    if not columns or any(c.fields or c.repeated or c.type is ColumnType.FLOAT64 for c in columns):
        return None
    keys = [day_of_row(table)] * bool(table.partitioning) + [
        f"t.{quote_name(c.name)}" for c in columns
    ]
    return f"COUNT(*) OVER (PARTITION BY {', '.join(dict.fromkeys(keys))}) > 1"


def _row_rules(stage: CheckedRows, table: Table, *, decoded: bool) -> list[_RowRule]:
    unsure = [c for c in table.schema if c.fields or c.repeated or stage.may_hold_null(c.name)]
    required = [] if decoded else _required_rules(table, tuple(unsure), "t", "")
    return [*required, *_accepted_value_rules(table)]


def _required_rules(table: Table, columns: Schema, owner: str, path: str) -> Iterator[_RowRule]:
    for column in columns:
        value, name = f"{owner}.{quote_name(column.name)}", path + column.name
        if column.required:
            fix = f"Fill it in, or make it NULLABLE in {table.schema_file}."
            complaint = f'column "{name}" is REQUIRED, but is NULL'
            yield _RowRule(SCHEMA_CHECK, f"{value} IS NULL", complaint, fix)
        element = f"e{name.count('.')}" if column.repeated else value
        inner = list(_required_rules(table, column.fields, element, f"{name}."))
        if column.repeated:
            complaint = f'column "{name}" holds a NULL element, which BigQuery cannot store,'
            inner.append(_RowRule(SCHEMA_CHECK, f"{element} IS NULL", complaint, "Leave it out."))
        for rule in inner:
            condition = (
                f"EXISTS(SELECT 1 FROM UNNEST({value}) AS {element} WHERE {rule.broken_when})"
                if column.repeated
                else f"{value} IS NOT NULL AND {rule.broken_when}"
            )
            yield _RowRule(rule.check, condition, rule.complaint, rule.fix)


def _accepted_value_rules(table: Table) -> Iterator[_RowRule]:
    for name, values in table.settings.checks.accepted_values.items():
        column = table.column(name)
        literals = [quote_text(value) for value in values]
        if column.type is not ColumnType.STRING:
            literals = [f"CAST({literal} AS {column.type})" for literal in literals]
        yield _RowRule(
            "accepted_values",
            f"t.{quote_name(column.name)} NOT IN ({', '.join(literals)})",
            f'column "{column.name}" is not one of {", ".join(values[:12])}'
            + (", ..." if len(values) > 12 else ""),
            f"Correct the data, or add to checks.accepted_values in {table.file('.yaml')}.",
            example_of(table, [column]),
        )


def _broken_rules(
    stage: CheckedRows, table: Table, rules: Sequence[_RowRule]
) -> Iterator[tuple[str, Notice]]:
    if not rules:
        return
    flags = ", ".join(
        f"{rule.broken_when} AS broken{i}, {rule.example} AS example{i}"
        for i, rule in enumerate(rules)
    )
    measures = ", ".join(
        f"COUNTIF(broken{i}) AS count{i}, MIN(IF(broken{i}, example{i}, NULL)) AS least{i}"
        for i in range(len(rules))
    )
    source = f"SELECT {day_of_row(table)} AS day, {flags} FROM {table.name} AS t"
    for day, row in _by_day(stage, f"SELECT day, {measures} FROM ({source}) GROUP BY day"):
        for i, rule in enumerate(rules):
            if broken := cast(int, row[f"count{i}"]):
                where = f"in {count(broken, 'row')}{such_as(row[f'least{i}'])}"
                yield rule.check, Notice(day, f"{rule.complaint} {where}. {rule.fix}")


def _repeated_keys(stage: CheckedRows, table: Table) -> Iterator[Notice]:
    columns = [table.column(name) for name in table.settings.checks.unique]
    keys = {f"t.{quote_name(column.name)}": None for column in columns}
    repeats = (
        f"SELECT {day_of_row(table)} AS day, COUNT(*) AS n, "
        f"MIN({example_of(table, columns)}) AS example FROM {table.name} AS t "
        f"GROUP BY 1, {', '.join(keys)} HAVING COUNT(*) > 1"
    )
    sql = f"SELECT day, SUM(n) AS repeats, MIN(example) AS least FROM ({repeats}) GROUP BY day"
    names = ", ".join(column.name for column in columns)
    for day, row in _by_day(stage, sql):
        yield Notice(
            day,
            f"{row['repeats']} rows share their ({names}) with another{such_as(row['least'])}. "
            f"Remove the repeats, or change checks.unique in {table.file('.yaml')}.",
        )


def _by_day(stage: CheckedRows, sql: str) -> list[tuple[PartitionKey, dict[str, object]]]:
    with stage.query(sql) as rows:
        return [(PartitionKey.of(cast(date, row["day"])), row) for row in rows.as_dicts()]


def example_of(table: Table, columns: Sequence[Column]) -> str:
    """SQL for the text of these columns' values, or NULL where it must not be shown."""
    if any(c.name in table.personal or c.type is ColumnType.BYTES for c in columns):
        return "CAST(NULL AS STRING)"
    texts = [f"IFNULL(CAST(t.{quote_name(c.name)} AS STRING), 'NULL')" for c in columns]
    return " || ', ' || ".join(texts)


def such_as(example: object) -> str:
    return "" if example is None else f', such as "{str(example)[:100]}"'
