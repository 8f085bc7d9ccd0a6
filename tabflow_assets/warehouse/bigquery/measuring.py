"""Takes the measures of staged or stored days, in one query."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.measures import Tally, columns_at, in_digest_order
from tabflow_assets.model.records import Measures
from tabflow_assets.model.schema import ColumnType
from tabflow_assets.model.table import Table
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name


def measuring_query(
    table: Table,
    relation: str,
    days: Sequence[DayKey],
    broken_when: str = "FALSE",
    *,
    content: bool,
) -> str:
    """Without `content` it reads only the event columns, and is billed for no more."""
    values = ", ".join(f"t.{quote_name(c.name)}" for c in in_digest_order(table.schema))
    row_hash = f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({values})))" if content else "0"
    inner = [f"{day_of_row(table)} AS day", f"{row_hash} AS row_hash", f"{broken_when} AS fails"]
    outer = [
        "day",
        "COUNT(*) AS total",
        "SUM(CAST(row_hash AS NUMERIC)) AS hashes",
        "COUNTIF(fails) AS broken",
    ]
    keys = ["day"]
    for n, (path, column) in enumerate(columns_at(table.schema, table.event_columns).items()):
        value = ".".join(["t", *map(quote_name, path.split("."))])
        instant = value if column.type is ColumnType.TIMESTAMP else f"TIMESTAMP({value})"
        inner += [f"UNIX_SECONDS({instant}) AS at{n}", f"DATE({instant}) AS on{n}"]
        outer += [f"MIN(at{n}) AS first{n}", f"MAX(at{n}) AS last{n}"]
        keys.append(f"on{n}")
    rows = f"SELECT {', '.join(inner)} FROM {relation} AS t WHERE {on_days(table, days)}"
    return f"SELECT {', '.join(outer)} FROM ({rows}) GROUP BY {', '.join(keys)}"


def measures_of(
    table: Table, days: Iterable[DayKey], groups: Iterable[Mapping[str, Any]]
) -> dict[DayKey, Measures]:
    """From the rows of that query."""
    tallies = {day: Tally(table.schema, table.event_columns) for day in days}
    for group in groups:
        day, count, hashes, _, *extremes = group.values()
        tallies[day].add(count, int(hashes), *extremes)
    return {day: tally.measures() for day, tally in tallies.items()}
