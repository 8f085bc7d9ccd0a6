"""A table's definition in BigQuery's terms, and the changes that bring a stored one up to it."""

from datetime import timedelta
from typing import Any

from tabflow_assets.core.migration import DEPRECATED
from tabflow_assets.core.partitions import Period, Periodic
from tabflow_assets.core.schema import TYPE_NAMES, Schema, schema_from_json, schema_to_json
from tabflow_assets.core.table import Table
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.bigquery.connection import Resource

Fields = list[dict[str, Any]]

_LONGEST_COLUMN_DESCRIPTION = 1024
_LONGEST_TABLE_DESCRIPTION = 16384


def stored_fields(stored: Resource) -> Fields:
    fields: Fields = stored.get("schema", {}).get("fields", [])
    return fields


def schema_of(stored: Resource) -> Schema:
    """Types that Tabflow lacks, such as INTERVAL and RANGE, are taken as their text."""

    def known(field: dict[str, Any]) -> dict[str, Any]:
        kind = field["type"] if field["type"] in TYPE_NAMES else "STRING"
        return field | {"type": kind, "fields": [known(inner) for inner in field.get("fields", [])]}

    return schema_from_json([known(field) for field in stored_fields(stored)])


def prunes_to_partitions(stored: Resource, own: Periodic) -> bool:
    """Whether BigQuery can read or replace one of these partitions and touch no other."""
    stored_by = stored.get("timePartitioning", {})
    units = ("HOUR", "DAY", *(("MONTH",) if own.every is Period.MONTH else ()))
    is_same_column = stored_by.get("field", "").lower() == own.column.lower()
    return is_same_column and stored_by.get("type", "DAY") in units


def is_empty(stored: Resource) -> bool:
    return str(stored.get("numRows")) == "0" and "streamingBuffer" not in stored


def partitioned_by(stored: Resource) -> str | None:
    """The column, or `_PARTITIONTIME`, by which BigQuery partitions the table in any way."""
    partitioning = stored.get("timePartitioning", stored.get("rangePartitioning"))
    return None if partitioning is None else str(partitioning.get("field", "_PARTITIONTIME"))


def on_every_row(stored: Resource) -> str:
    """A condition that is always true, and that a required partition filter accepts."""
    if (field := partitioned_by(stored)) is None:
        return "TRUE"
    least = "'0001-01-01'" if "timePartitioning" in stored else str(-(2**63))
    return f"({quote_name(field)} IS NULL OR {quote_name(field)} >= {least})"


def partition_expiry(stored: Resource) -> timedelta | None:
    milliseconds = stored.get("timePartitioning", {}).get("expirationMs")
    return timedelta(milliseconds=int(milliseconds)) if milliseconds else None


def time_partitioning(table: Table) -> Resource:
    """The part of a table's resource that partitions it by its days, if it has any."""
    if not table.partitioning:
        return {}
    unit = "MONTH" if table.partitioning.every is Period.MONTH else "DAY"
    return {"timePartitioning": {"type": unit, "field": table.partitioning.column}}


def note_table(description: str) -> Resource:
    """An empty table that serves only to hold a text, which is free to read."""
    return {
        "description": description,
        "schema": {"fields": [{"name": "unused", "type": "STRING"}]},
    }


def new_table(table: Table, labels: dict[str, str]) -> Resource:
    resource: Resource = {"labels": {}} | time_partitioning(table)
    return resource | changes_to(resource, table, labels)


def changes_to(stored: Resource, table: Table, labels: dict[str, str]) -> Resource:
    """The parts to patch. What the project leaves unsaid, such as a policy tag, stays as it is."""
    options = table.settings.bigquery
    wanted: Resource = {"labels": stored.get("labels", {}) | options.labels | labels}
    fields = _merged(stored_fields(stored), schema_to_json(table.schema))
    wanted["schema"] = stored.get("schema", {}) | {"fields": fields}
    if table.settings.description:
        wanted["description"] = table.settings.description[:_LONGEST_TABLE_DESCRIPTION]
    if options.cluster_by is not None:
        wanted["clustering"] = {"fields": list(options.cluster_by)} if options.cluster_by else None
    if options.expire_after is not None:
        wanted["expirationTime"] = None
    if partitioning := stored.get("timePartitioning"):
        if options.require_partition_filter is not None:
            wanted["requirePartitionFilter"] = options.require_partition_filter
        if options.expire_after is not None:
            milliseconds = options.expire_after // timedelta(milliseconds=1)
            expiry = str(milliseconds) if milliseconds else None
            if expiry != partitioning.get("expirationMs"):
                kept = {key: partitioning[key] for key in ("type", "field") if key in partitioning}
                wanted["timePartitioning"] = kept | {"expirationMs": expiry}
    return {key: new for key, new in wanted.items() if (stored.get(key) or None) != (new or None)}


def _merged(stored: Fields, declared: Fields) -> Fields:
    """BigQuery keeps stored columns in their order, and takes new ones at the end."""
    by_name = {field["name"].lower(): field for field in declared}
    kept = [_updated(field, by_name.pop(field["name"].lower(), None)) for field in stored]
    return kept + [_updated(field, field) for field in by_name.values()]


def _updated(stored: dict[str, Any], declared: dict[str, Any] | None) -> dict[str, Any]:
    if declared is None:
        return stored
    field = dict(stored)
    if stored.get("mode") == "REQUIRED" and declared["mode"] == "NULLABLE":
        field["mode"] = "NULLABLE"
    if "description" in declared:
        field["description"] = declared["description"][:_LONGEST_COLUMN_DESCRIPTION]
    elif stored.get("description", "").startswith(DEPRECATED):
        # We wrote that notice, and it was taken back.
        field["description"] = ""
    if "policyTags" in declared:
        field["policyTags"] = declared["policyTags"]
    if "fields" in declared:
        field["fields"] = _merged(stored.get("fields", []), declared["fields"])
    return field
