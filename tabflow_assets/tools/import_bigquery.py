"""Writes schemas and settings for tables that exist in BigQuery. It changes nothing there."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import yaml

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import ColumnType, Schema, schema_to_json
from tabflow_assets.core.table import LAYERS
from tabflow_assets.engine.session import Session
from tabflow_assets.tools.adopt import bigquery_warehouse
from tabflow_assets.warehouse.bigquery.connection import Connection
from tabflow_assets.warehouse.bigquery.definition import schema_of
from tabflow_assets.warehouse.bigquery.discovery import Discovered, discover


@dataclass(frozen=True)
class ImportedTable:
    place: TableId
    name: str | None
    """None if it was left out."""
    note: str = ""


def import_bigquery(
    session: Session, datasets: Sequence[str], layer: str, patterns: Sequence[str]
) -> Iterator[ImportedTable]:
    """In the lake the tables are observed. In other layers they are ours to adopt and build."""
    if layer not in LAYERS:
        raise UsageError(f'"{layer}" is not a layer. Choose from: {", ".join(LAYERS)}.')
    project, connection = session.project, bigquery_warehouse(session, "import bigquery").connection
    known = {connection.place_of(table): name for name, table in project.tables.items()}

    def wanted(place: TableId) -> bool:
        return any(fnmatchcase(place.name, pattern) for pattern in patterns or ["*"])

    places = _datasets(connection, datasets)
    for table in [table for place in places for table in discover(connection, *place, wanted)]:
        if table.place in known:
            yield ImportedTable(table.place, None, f"it is {known[table.place]} already")
        elif reason := table.unsupported or (None if layer == "lake" else table.unbuildable):
            yield ImportedTable(table.place, None, reason)
        else:
            yield _write(project, connection, table, layer)


def _datasets(connection: Connection, given: Sequence[str]) -> list[tuple[str, str]]:
    settings = connection.settings
    if not given:
        usual = dict.fromkeys((settings.project, settings.dataset(layer)) for layer in LAYERS)
        if existing := [place for place in usual if connection.dataset(*place)]:
            return existing
        raise UsageError("Name a dataset, as in `tabflow import bigquery analytics`.")
    places = []
    for text in dict.fromkeys(given):
        try:
            places.append(TableId.parse(f"{text}.any", settings.project)[:2])
        except ValueError:
            message = f'"{text}" is not a dataset. Write dataset or project.dataset.'
            raise UsageError(message) from None
    return places


def _write(
    project: Project, connection: Connection, table: Discovered, layer: str
) -> ImportedTable:
    folder = project.folder / layer
    taken = {path.name.partition(".")[0].lower() for path in folder.glob("*")}
    stems = map(_stem, (table.place.name, f"{table.place.dataset}_{table.place.name}"))
    if (stem := next((stem for stem in stems if stem.lower() not in taken), None)) is None:
        return ImportedTable(table.place, None, f"{layer}/ has files of that name already")
    own_project = table.place.project == connection.settings.project
    place = ".".join(table.place[1:] if own_project else table.place)
    if layer == "lake":
        schema, settings = _observed(table, place)
    else:
        is_default = table.place == connection.settings.place_of(f"{layer}.{stem}")
        schema, settings = _built(table, None if is_default else place)
    given = {key: value for key, value in settings.items() if value}
    texts = {
        ".schema.json": json.dumps(schema_to_json(schema), indent=2, ensure_ascii=False) + "\n",
        ".yaml": yaml.safe_dump(given, allow_unicode=True, sort_keys=False),
    }
    try:
        folder.mkdir(exist_ok=True)
        for suffix, text in texts.items():
            (folder / f"{stem}{suffix}").write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{layer}/{stem}.yaml cannot be written: {error.strerror}.") from None
    note = "" if layer == "lake" else f"write its query in {layer}/{stem}.sql"
    return ImportedTable(table.place, f"{layer}.{stem}", note)


def _observed(table: Discovered, place: str) -> tuple[Schema, dict[str, Any]]:
    schema, day = table.with_day_column()
    partition = day and {"column": day.name, "start": table.first_day and table.first_day.value}
    if partition and not table.own_day_column and not place.endswith("*"):
        # BigQuery cuts a time into days in UTC.
        partition["timezone"] = "UTC"
    description = table.stored.get("description")
    return schema, {"description": description, "external": place, "partition": partition}


def _built(table: Discovered, place: str | None) -> tuple[Schema, dict[str, Any]]:
    partition = None
    if column := table.time_column:
        partition = {"column": column.name, "start": table.first_day and table.first_day.value}
        partition |= {"every": "month"} if table.is_monthly else {}
        partition |= {"timezone": "UTC"} if column.type is ColumnType.TIMESTAMP else {}
    return schema_of(table.stored), {
        "description": table.stored.get("description"),
        "table": place,
        "partition": partition,
        "bigquery": table.options,
    }


def _stem(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return stem if stem[:1].isalpha() else f"table_{stem}".rstrip("_")
