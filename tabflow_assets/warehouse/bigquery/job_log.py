"""What BigQuery's job log says of the queries that others send to the project's tables."""

from datetime import datetime

from tabflow_assets.core.migration import OutsideUse
from tabflow_assets.core.project import Project
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.results import dicts_of

# A script's own row repeats the bytes of its statements.
_USE = """SELECT
  CONCAT(t.project_id, '.', t.dataset_id, '.', t.table_id) AS place,
  COUNT(*) AS queries,
  COALESCE(SUM(total_bytes_billed), 0) AS billed
FROM {jobs}, UNNEST(referenced_tables) AS t
WHERE creation_time > @since AND COALESCE(statement_type, '') != 'SCRIPT'
  AND NOT STARTS_WITH(COALESCE(parent_job_id, job_id), 'tabflow_')
GROUP BY place"""


def jobs_view(connection: Connection, project: str) -> str:
    """The name, in SQL, of that project's job log in the environment's location."""
    region = quote_name(f"region-{connection.location.lower()}")
    return f"{quote_name(project)}.{region}.INFORMATION_SCHEMA.JOBS"


def outside_use(connection: Connection, project: Project, since: datetime) -> dict[str, OutsideUse]:
    """By table. It misses cache hits, jobs in other projects, and reads that use no job."""
    sql = _USE.format(jobs=jobs_view(connection, connection.settings.project))
    rows = dicts_of(connection, Jobs(connection).query("readers", sql, {"since": since}))
    found = {row["place"]: OutsideUse(row["queries"], row["billed"]) for row in rows}
    places = {name: str(connection.place_of(table)) for name, table in project.tables.items()}
    return {name: found[place] for name, place in places.items() if place in found}
