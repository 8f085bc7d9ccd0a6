"""Reads the rows of a job, and counts and measures a table's days."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from google.cloud import bigquery

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Measures, MeasuresBuilder, columns_at, in_digest_order
from tabflow_assets.core.schema import ColumnType, Schema, schema_to_json
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import day_of_row, on_days, on_every_day, relaxed
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.bigquery.connection import Connection, reference
from tabflow_assets.warehouse.bigquery.definition import schema_of
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.interface import Rows

TEXT_IN_ARROW = (ColumnType.BIGNUMERIC, ColumnType.JSON, ColumnType.GEOGRAPHY)
ROWS_PER_PAGE = 20_000


def rows_of(connection: Connection, job: bigquery.QueryJob) -> Rows:
    result = job.destination
    place = result and TableId(result.project, result.dataset_id, result.table_id)
    if not (stored := place and connection.table(place)):
        raise TransientError(f"BigQuery kept no result for its job {job.job_id}. Run again.")
    schema = schema_of(stored)
    return Rows(schema, _batches(connection, place, schema))


def dicts_of(connection: Connection, job: bigquery.QueryJob) -> list[dict[str, Any]]:
    return rows_of(connection, job).as_dicts()


def _batches(connection: Connection, place: TableId, schema: Schema) -> Iterator[pa.RecordBatch]:
    # Told that they are text, the client leaves JSON and long decimals exactly as they come.
    fields = schema_to_json(relaxed(schema, TEXT_IN_ARROW))
    table = bigquery.Table(reference(place), fields)
    types = arrow_schema(schema)

    def page(token: str | None, **request: Any) -> tuple[list[tuple[Any, ...]], str | None]:
        rows = connection.client.list_rows(
            table, page_token=token, page_size=ROWS_PER_PAGE, **request
        )
        return [tuple(row) for row in next(rows.pages)], rows.next_page_token

    token = None
    while True:
        rows, token = connection.call(partial(page, token))
        if rows:
            columns = zip(zip(*rows, strict=True), types, strict=True)
            arrays = [pa.array(values, field.type) for values, field in columns]
            yield pa.RecordBatch.from_arrays(arrays, schema=types)
        if not token:
            return


def rows_by_day(
    connection: Connection, jobs: Jobs, step: str, table: Table, relation: str
) -> dict[PartitionKey, int]:
    """A day with no rows is absent."""
    sql = (
        f"SELECT day, COUNT(*) AS total FROM (SELECT {day_of_row(table)} AS day "
        f"FROM {relation} AS t WHERE {on_every_day(table)}) GROUP BY day ORDER BY day"
    )
    return {
        table.partitioning.key_of(row["day"]): row["total"]
        for row in dicts_of(connection, jobs.query(step, sql))
    }


def measuring_query(
    table: Table,
    relation: str,
    days: Sequence[PartitionKey],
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
    table: Table, days: Iterable[PartitionKey], groups: Iterable[Mapping[str, Any]]
) -> dict[PartitionKey, Measures]:
    """From the rows of that query."""
    tallies = {day: MeasuresBuilder(table.schema, table.event_columns) for day in days}
    for group in groups:
        day, count, hashes, _, *extremes = group.values()
        tallies[PartitionKey.of(day)].add(count, int(hashes), *extremes)
    return {day: tally.measures() for day, tally in tallies.items()}
