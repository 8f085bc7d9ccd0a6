"""The checks that staged days must pass. They are BigQuery SQL, so both warehouses agree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from tabflow_assets.model import wording
from tabflow_assets.model.days import DayKey
from tabflow_assets.model.project import Project
from tabflow_assets.model.quality import custom_name
from tabflow_assets.model.records import BuildRecord
from tabflow_assets.model.schema import Column, ColumnType, Schema
from tabflow_assets.model.table import Table
from tabflow_assets.operations.building.custom_checks import CustomCheck, project_for_checks
from tabflow_assets.operations.outcome import Notice
from tabflow_assets.operations.personal_values import PersonalValues
from tabflow_assets.operations.session import Session
from tabflow_assets.sql.expressions import day_of_row
from tabflow_assets.sql.quoting import quote_name, quote_text
from tabflow_assets.warehouse.interface import Stage

SCHEMA_CHECK = "schema"


def check_names(table: Table) -> list[str]:
    checks = table.settings.checks
    declared = {
        "unique": checks.unique,
        "accepted_values": checks.accepted_values,
        "min_rows": table.min_rows,
    }
    return [
        SCHEMA_CHECK,
        *(name for name, setting in declared.items() if setting),
        *map(custom_name, checks.custom),
    ]


def checked_as(
    session: Session, table: Table, records: Mapping[DayKey, BuildRecord]
) -> tuple[Project, Table]:
    """What to give `run_checks`, so that it quotes nothing that the days' notes call personal."""
    personal = PersonalValues.of(session)
    table = personal.as_noted(table, records.values())
    return project_for_checks(personal, table, table.settings.checks.custom.values()), table


def run_checks(
    project: Project,
    stage: Stage,
    table: Table,
    records: Mapping[DayKey, BuildRecord],
    *,
    decoded: bool,
) -> dict[str, list[Notice]]:
    """What each check found. `decoded` says that our readers have enforced the schema already."""
    found: dict[str, list[Notice]] = {name: [] for name in check_names(table)}
    if any(record.rows for record in records.values()):
        rules = [] if stage.rows_pass else _row_rules(stage, table, decoded=decoded)
        for check, notice in _broken_rules(stage, table, rules):
            found[check].append(notice)
        if table.settings.checks.unique:
            found["unique"] += _repeated_keys(stage, table)
    for name, sql in table.settings.checks.custom.items():
        custom = CustomCheck(project, table, f"checks.custom.{name}", sql, stage.query)
        found[custom_name(name)] += custom.run(list(records))
    for day, record in records.items():
        if record.complete and record.rows < table.min_rows:
            message = (
                f"it has {wording.count(record.rows, 'row')}, "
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


def any_rule_broken(stage: Stage, table: Table, *, decoded: bool) -> str:
    """The condition on a row `t` under which `run_checks` has anything to say of it."""
    rules = _row_rules(stage, table, decoded=decoded)
    return " OR ".join(f"({rule.broken_when})" for rule in rules) or "FALSE"


def _row_rules(stage: Stage, table: Table, *, decoded: bool) -> list[_RowRule]:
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
            _shown(table, [column]),
        )


def _broken_rules(
    stage: Stage, table: Table, rules: Sequence[_RowRule]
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
            if count := cast(int, row[f"count{i}"]):
                where = f"in {wording.count(count, 'row')}{_such_as(row[f'least{i}'])}"
                yield rule.check, Notice(day, f"{rule.complaint} {where}. {rule.fix}")


def _repeated_keys(stage: Stage, table: Table) -> Iterator[Notice]:
    columns = [table.column(name) for name in table.settings.checks.unique]
    keys = {f"t.{quote_name(column.name)}": None for column in columns}
    if table.partition:
        keys[day_of_row(table)] = None
    repeats = (
        f"SELECT {', '.join(keys)}, COUNT(*) AS _tabflow_rows FROM {table.name} AS t "
        f"GROUP BY {', '.join(keys)} HAVING COUNT(*) > 1"
    )
    sql = (
        "SELECT day, SUM(n) AS repeats, MIN(example) AS least FROM ("
        f"SELECT {day_of_row(table)} AS day, t._tabflow_rows AS n, "
        f"{_shown(table, columns)} AS example FROM ({repeats}) AS t) GROUP BY day"
    )
    names = ", ".join(column.name for column in columns)
    for day, row in _by_day(stage, sql):
        yield Notice(
            day,
            f"{row['repeats']} rows share their ({names}) with another{_such_as(row['least'])}. "
            f"Remove the repeats, or change checks.unique in {table.file('.yaml')}.",
        )


def _by_day(stage: Stage, sql: str) -> list[tuple[DayKey, dict[str, object]]]:
    with stage.query(sql) as rows:
        return [(cast(DayKey, row["day"]), row) for row in rows.as_dicts()]


def _shown(table: Table, columns: Sequence[Column]) -> str:
    """SQL for the text of these columns' values, or NULL where it must not be shown."""
    if any(c.name in table.personal or c.type is ColumnType.BYTES for c in columns):
        return "CAST(NULL AS STRING)"
    texts = [f"IFNULL(CAST(t.{quote_name(c.name)} AS STRING), 'NULL')" for c in columns]
    return " || ', ' || ".join(texts)


def _such_as(example: object) -> str:
    return "" if example is None else f', such as "{str(example)[:100]}"'
