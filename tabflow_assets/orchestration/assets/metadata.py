"""What the UI shows about a table and its days."""

from typing import Any

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema import Column, walk_columns
from tabflow_assets.core.table import PythonSource, SqlSource, Table
from tabflow_assets.operations.outcome import TableOutcome
from tabflow_assets.orchestration.keys import asset_key

_MOST_FILES_SHOWN = 10


def table_metadata(project: Project, table: Table) -> dict[str, Any]:
    columns = [_column(table, path, column) for path, column in walk_columns(table.schema)]
    metadata: dict[str, Any] = {
        "dagster/table_name": table.name,
        "dagster/column_schema": dg.TableSchema(columns),
    }
    if table.partition:
        metadata["days"] = f"by {table.partition.column}, in {table.partition.zone.key}"
    if table.settings.load:
        metadata["files"] = table.settings.load.path
    if isinstance(table.source, SqlSource):
        metadata["sql"] = _code("sql", table.source.text)
        if table.source.per_day_reason:
            metadata["runs once per day"] = table.source.per_day_reason
    if isinstance(table.source, PythonSource):
        metadata["python"] = _code("python", table.source.text)
    if lineage := project.lineage.get(table.name):
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(
            {
                column: [
                    dg.TableColumnDep(asset_key(t), c) for t, c in sorted({o[:2] for o in origins})
                ]
                for column, origins in lineage.columns.items()
            }
        )
    return metadata


def day_metadata(outcome: TableOutcome, record: BuildRecord) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "dagster/row_count": outcome.stored_rows,
        "because": outcome.reasons[record.day],
    }
    if record.day is not None:
        metadata["dagster/partition_row_count"] = record.rows
        metadata["complete"] = record.complete
    if record.files:
        metadata["files"] = ", ".join(file.path for file in record.files[:_MOST_FILES_SHOWN])
    if record.rejected_rows:
        metadata["rejected rows"] = record.rejected_rows
    return metadata | {key: shown(value) for key, value in outcome.facts.items()}


def shown(value: object) -> object:
    is_link = isinstance(value, str) and value.startswith(("https://", "http://"))
    return dg.MetadataValue.url(str(value)) if is_link else value


def _column(table: Table, path: str, column: Column) -> dg.TableColumn:
    personal = path.partition(".")[0] in table.personal
    return dg.TableColumn(
        name=path,
        type=f"ARRAY<{column.type}>" if column.repeated else str(column.type),
        description=column.description or None,
        constraints=dg.TableColumnConstraints(nullable=not column.required),
        tags={"personal": ""} if personal else None,
    )


def _code(language: str, text: str) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(f"````{language}\n{text.strip()}\n````")
