"""Turns a user's query for offending rows into a table that counts them by day."""

from dataclasses import replace

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Input, SqlSource, Table
from tabflow_assets.sql.expressions import date_of, key_of
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.sql.script import split_script
from tabflow_assets.sql.table_names import referenced_tables, replace_table_names

OFFENDERS = "offending_rows"


def on_days_asked(table: Table, sql: str, before: str, after: str) -> str:
    """Wraps the query, in which the table's name now stands for the days of the parameters."""
    script = split_script(sql)
    query = script.query.text
    if table.partitioning:
        day = date_of(quote_name(table.partitioning.column), table.partitioning)
        days = f"(SELECT * FROM {table.name} WHERE {day} BETWEEN @start_date AND @end_date)"
        query = replace_table_names(query, {table.name: days})
    functions = "".join(f"{function.text};" for function in script.functions)
    return f"{functions}{before} FROM ({query}\n) {after}"


def counted_together(table: Table, sql: str) -> str:
    """Counts the offending rows of all the days asked for."""
    return on_days_asked(table, sql, f"SELECT COUNT(*) AS {OFFENDERS}", "")


def counted_by_day(table: Table, sql: str) -> Table:
    """Right only if the query returns the partition column, and analysis finds no days mixed."""
    assert table.partitioning
    own = table.partitioning
    day = quote_name(own.column)
    counts = f"SELECT {key_of(day, own)} AS {day}, COUNT(*) AS {OFFENDERS}"
    text = on_days_asked(table, sql, counts, "GROUP BY 1")
    schema = (Column(own.column, ColumnType.DATE), Column(OFFENDERS, ColumnType.INT64))
    counter = replace(table, schema=schema, partitioning=replace(own, type=ColumnType.DATE))
    return as_table(counter, text)


def as_table(table: Table, text: str) -> Table:
    inputs = {reference.name: Input() for reference in referenced_tables(text)}
    return replace(table, source=SqlSource(text), inputs=inputs)
