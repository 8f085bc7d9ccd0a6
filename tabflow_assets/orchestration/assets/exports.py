"""Each export as an asset, and the edge from it to the lake table of another project."""

from collections.abc import Iterator
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.export import Export, export_named_by
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table
from tabflow_assets.orchestration.events import materialization, own_events, report_trouble
from tabflow_assets.orchestration.keys import RUN_RESOURCE, asset_key
from tabflow_assets.orchestration.partitions import partitions_of
from tabflow_assets.orchestration.run_resource import current_run


def export_asset(project: Project, export: Export) -> dg.AssetsDefinition:
    table = project.tables[export.settings.table]

    @dg.asset(
        key=asset_key(export.name),
        description=export.settings.description or None,
        group_name="export",
        kinds={"parquet"},
        deps=[asset_key(table.name)],
        metadata=_metadata(export),
        code_version=export.fingerprint,
        partitions_def=partitions_of(project, table),
        backfill_policy=dg.BackfillPolicy.single_run() if table.partition else None,
        required_resource_keys={RUN_RESOURCE},
        dagster_type=cast(dg.DagsterType, dg.Nothing),
    )
    def send(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
        outcome = current_run(context).export(export.name, context.run.run_id)
        for day, rows in outcome.written.items():
            metadata = {
                "because": outcome.reasons[day],
                "rows": rows,
                "rows withheld": outcome.withheld[day],
                "manifest": outcome.manifests[day],
            }
            context.log_event(materialization(export.name, day, metadata))
        report_trouble(context, outcome)
        with own_events(context):
            yield dg.Output(None)

    return send


def handoff_dependencies(project: Project, table: Table) -> list[dg.AssetDep]:
    """The receiver cannot read the owner's project, so the folder's name stands for the export."""
    assert table.settings.load is not None
    name = export_named_by(table.settings.load.path)
    if name is None or name in project.exports:
        return []
    return [dg.AssetDep(asset_key(name))]


def _metadata(export: Export) -> dict[str, Any]:
    source = asset_key(export.settings.table)
    metadata: dict[str, Any] = {
        "to": export.settings.to,
        "dagster/column_schema": dg.TableSchema(
            [dg.TableColumn(column.name, column.sql_type) for column in export.schema]
        ),
        "dagster/column_lineage": dg.TableColumnLineage(
            {column.name: [dg.TableColumnDep(source, column.name)] for column in export.schema}
        ),
    }
    if group := export.settings.min_group:
        metadata["withheld unless"] = f"{group.column} >= {group.at_least}"
    return metadata
