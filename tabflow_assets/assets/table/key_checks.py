"""`unique_ever` and `references`: the checks that compare staged days with rows outside them."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import cast

from tabflow_assets.assets.table.checks import CheckedRows, example_of, such_as
from tabflow_assets.core.errors import count
from tabflow_assets.core.partitions import PartitionKey, describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.engine.results import Notice
from tabflow_assets.sql.expressions import day_of_row, on_days, on_every_day
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.interface import STORED_DAYS

Days = Collection[PartitionKey]


def repeated_ever(stage: CheckedRows, table: Table, staged: Days, stored: Days) -> list[Notice]:
    """Some staged days that repeat a key, and none only if no day does.

    A stored day keeps its key, and else the earliest staged one. A day that fails keeps its old
    rows, which changes what the others repeat, so the caller asks again without it.
    """
    if not (table.settings.checks.unique_ever and staged):
        return []
    columns = [table.column(name) for name in table.settings.checks.unique_ever]
    with stage.query(_repeats_query(table, columns, staged, stored)) as rows:
        found = sorted(rows.as_dicts(), key=lambda row: str(row["holder"]))
    by_day: dict[PartitionKey, dict[PartitionKey, dict[str, object]]] = {}
    for row in found:
        day, holder = (table.partitioning.key_of(cast(date, row[n])) for n in ("day", "holder"))
        by_day.setdefault(day, {})[holder] = row
    notices, names = [], ", ".join(column.name for column in columns)
    for day, holders in sorted(by_day.items()):
        if sure := {h: row for h, row in holders.items() if h == day or h not in by_day}:
            repeats = sum(cast(int, row["repeats"]) for row in sure.values())
            example = such_as(next(iter(sure.values()))["least"])
            notices.append(
                Notice(
                    day,
                    f"it repeats a ({names}) of {describe_keys(sure)} in {count(repeats, 'row')}"
                    f"{example}. Remove the repeats from either, or change checks.unique_ever in "
                    f"{table.file('.yaml')}.",
                )
            )
    return notices


def _repeats_query(table: Table, columns: list[Column], staged: Days, stored: Days) -> str:
    values = [_groupable(column) for column in columns]
    keys = ", ".join(f"{value} AS key{n}" for n, value in enumerate(values))
    head = f"SELECT {keys}, {day_of_row(table)} AS day, {example_of(table, columns)} AS example"
    new = f"FROM {table.name} AS t WHERE {on_days(table, staged)}"
    rows = f"{head}, TRUE AS is_new {new}"
    if kept := [day for day in stored if day and day not in staged]:
        # Narrowed first, so that years of keys are never sorted.
        near = f"({values[0]} IS NULL OR {values[0]} IN (SELECT {values[0]} {new}))"
        old = f"FROM {STORED_DAYS} AS t WHERE {on_days(table, kept)} AND {near}"
        rows += f" UNION ALL {head}, FALSE {old}"
    by_key = ", ".join(f"key{n}" for n in range(len(values)))
    window = f"(PARTITION BY {by_key} ORDER BY is_new, day)"
    return (
        "SELECT day, holder, COUNT(*) AS repeats, MIN(example) AS least FROM ("
        f"SELECT day, example, is_new, FIRST_VALUE(day) OVER {window} AS holder, "
        f"ROW_NUMBER() OVER {window} AS place FROM ({rows})"
        ") WHERE is_new AND place > 1 GROUP BY day, holder"
    )


def _groupable(column: Column) -> str:
    value = f"t.{quote_name(column.name)}"
    return f"CAST({value} AS STRING)" if column.type is ColumnType.FLOAT64 else value


def missing_references(
    project: Project, stage: CheckedRows, table: Table, staged: Days, stored: Days
) -> Iterator[Notice]:
    """The staged days with a value, other than NULL, that the column they refer to lacks."""
    for name, target in table.settings.checks.references.items():
        other_name, _, other_column = target.rpartition(".")
        column, other = table.column(name), project.tables[other_name]
        value, theirs = f"t.{quote_name(column.name)}", quote_name(other_column)
        known = f"SELECT o.{theirs} AS known FROM {other.name} AS o WHERE {on_every_day(other)}"
        kept = [day for day in stored if day and day not in staged]
        if other.name == table.name and kept:
            known += (
                f" UNION ALL SELECT o.{theirs} FROM {STORED_DAYS} AS o WHERE {on_days(table, kept)}"
            )
        is_private = other.is_personal(other_column)
        example = "CAST(NULL AS STRING)" if is_private else example_of(table, [column])
        sql = (
            f"SELECT {day_of_row(table)} AS day, COUNT(*) AS strays, MIN({example}) AS least "
            f"FROM {table.name} AS t LEFT JOIN (SELECT DISTINCT known FROM ({known})) AS r "
            f"ON r.known = {value} WHERE {value} IS NOT NULL AND r.known IS NULL GROUP BY 1"
        )
        with stage.query(sql) as rows:
            found = rows.as_dicts()
        for row in found:
            yield Notice(
                table.partitioning.key_of(cast(date, row["day"])),
                f'column "{column.name}" is not in {target} in '
                f"{count(cast(int, row['strays']), 'row')}{such_as(row['least'])}. Supply what is "
                f"missing there, correct the data, or change checks.references.{name} in "
                f"{table.file('.yaml')}.",
            )
