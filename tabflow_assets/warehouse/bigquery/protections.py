"""What protects a stored table. A copy of the table keeps all of it, or is refused."""

import re
from collections.abc import Iterator
from typing import Any

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.migration import ColumnsByPath
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.schema_changes import sources
from tabflow_assets.core.table import LAYERS
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, records_dataset
from tabflow_assets.warehouse.bigquery.definition import (
    Fields,
    on_every_row,
    schema_of,
    stored_fields,
)
from tabflow_assets.warehouse.bigquery.failures import AccessDenied
from tabflow_assets.warehouse.bigquery.jobs import Jobs

_DECLARED = {"name", "type", "mode", "fields", "description", "maxLength", "precision", "scale"}
_FOR_ANY_TYPE = {"policyTags", "categories", "dataGovernanceTagsInfo"}


def require_renamable(connection: Connection, place: TableId, stored: Resource) -> None:
    """`place` is where the table will be."""
    # The table's ledger is renamed with it.
    for project, name in (place[:2], records_dataset(connection.settings)):
        dataset = connection.dataset(project, name)
        if dataset and dataset.default_table_expiration_ms:
            raise UsageError(
                f"The dataset {name} has a default table expiration, under which BigQuery may "
                "delete a table as soon as it is renamed. Lift that for now, with "
                f"`bq update --default_table_expiration 0 {project}:{name}`."
            )
    name = stored.get("tableReference", {}).get("tableId")
    if "streamingBuffer" in stored:
        raise UsageError(
            f"Something streams into {name}, so BigQuery cannot rename it. Stop that, and try "
            "again once its streaming buffer is gone."
        )
    if any(stored.get("tableConstraints", {}).values()):
        raise UsageError(
            f"{name} has a primary or a foreign key, so BigQuery cannot rename it. Drop its keys "
            "with ALTER TABLE, try again, and add them afterwards."
        )


def require_copyable(connection: Connection, jobs: Jobs, place: TableId, stored: Resource) -> None:
    """Refuses where a copy would show more than the table does, or would hold less."""
    fields = stored_fields(stored)
    if masked := [f["name"] for f in fields if _has(f, "dataPolicies", "dataPolicyList")]:
        raise UsageError(
            f'{place} has a data policy on "{masked[0]}". A copy would lack it, or hold masked '
            "values. Detach the policy, try again, and attach it afterwards."
        )
    path = f"projects/{place.project}/datasets/{place.dataset}/tables/{place.name}"
    try:
        is_filtered = bool(connection.get(f"{path}/rowAccessPolicies").get("rowAccessPolicies"))
    except AccessDenied:
        is_filtered = None  # Only an owner may list them, but any query's statistics tell.
    tagged = [field["name"] for field in fields if _has(field, "policyTags")]
    applied = (
        statistics_of_reading(connection, jobs, place, stored, tagged)
        if tagged or is_filtered is None
        else {}
    )
    if is_filtered or applied.get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied"):
        raise UsageError(
            f"{place} has row access policies. A copy would lack them, and show every row to each "
            "of its readers. Withdraw their access, drop the policies, try again, and create the "
            "policies afterwards."
        )
    if applied.get("dataMaskingStatistics", {}).get("dataMaskingApplied"):
        raise UsageError(
            f"This account sees masked values in {place}, which a copy would hold in place of the "
            "true ones. Give it roles/datacatalog.categoryFineGrainedReader on the policy tags."
        )


def _has(field: dict[str, Any], *keys: str) -> bool:
    values = [field.get(key) for key in keys]
    is_set = any(any(v.values()) if isinstance(v, dict) else v for v in values)
    return is_set or any(_has(inner, *keys) for inner in field.get("fields", []))


def statistics_of_reading(
    connection: Connection, jobs: Jobs, place: TableId, stored: Resource, columns: list[str]
) -> Resource:
    """The statistics of a query of these columns. The clock keeps it out of BigQuery's cache."""
    read = "".join(f", COUNT(TO_JSON_STRING({quote_name(name)}))" for name in columns)
    sql = (
        f"SELECT CURRENT_TIMESTAMP(), COUNT(*){read} FROM {place.sql} WHERE {on_every_row(stored)}"
    )
    job = jobs.query("probe", sql)
    found = connection.get(f"projects/{job.project}/jobs/{job.job_id}", location=job.location)
    return dict(found.get("statistics", {}))


def with_stored_options(
    declared: Fields, stored: Fields, settings: ColumnsByPath, prefix: str = ""
) -> Fields:
    """Each field with what its stored source has and no schema file says, such as a collation."""
    old: Schema = schema_of({"schema": {"fields": stored}})
    new: Schema = schema_of({"schema": {"fields": declared}})
    source_of, by_name = sources(old, new, settings, prefix), {f["name"]: f for f in stored}
    fields = []
    for field, column in zip(declared, new, strict=True):
        if source := source_of[column.name]:
            given = by_name[source.name]
            is_alike = source.sql_type == column.sql_type
            keys = given.keys() - _DECLARED if is_alike else given.keys() & _FOR_ANY_TYPE
            field = {key: given[key] for key in keys} | field
            if column.fields and source.fields:
                path = f"{prefix}{column.name}."
                field["fields"] = with_stored_options(
                    field["fields"], given["fields"], settings, path
                )
        fields.append(field)
    return fields


def materialized_views_of(connection: Connection, place: TableId) -> Iterator[TableId]:
    """Those in its dataset and in the layers' datasets whose SQL names it."""
    settings = connection.settings
    named = re.compile(rf"\b{re.escape(place.dataset)}`?\.`?{re.escape(place.name)}\b")
    datasets = [place[:2], *((settings.project, settings.dataset(layer)) for layer in LAYERS)]
    for project, dataset in dict.fromkeys(datasets):
        for name, listed in connection.tables_in(project, dataset).items():
            if listed.get("type") == "MATERIALIZED_VIEW":
                view = TableId(project, dataset, name)
                sql = (connection.table(view) or {}).get("materializedView", {}).get("query", "")
                if named.search(sql):
                    yield view
