"""Each extraction as an asset, upstream of its lake table."""

from collections.abc import Iterator
from typing import Any, cast

import dagster as dg

from tabflow_assets.assets.extraction.fetch import LandedDay
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table
from tabflow_assets.orchestration.events import materialization, own_events, report_failure
from tabflow_assets.orchestration.keys import RUN_RESOURCE, asset_key
from tabflow_assets.orchestration.partitions import partitions_of
from tabflow_assets.orchestration.run_resource import current_run


def extraction_asset(project: Project, table: Table) -> dg.AssetsDefinition:
    name, extract, load = extraction_name(table.name), table.settings.extract, table.settings.load
    assert extract is not None
    assert load is not None

    @dg.asset(
        key=asset_key(name),
        description=f"The raw files of {table.name}, as fetched from its source.",
        group_name="extract",
        kinds={extract.database.dialect if extract.database else extract.kind},
        metadata={"lands at": extract.landed_pattern(load), "snapshot": extract.snapshot},
        partitions_def=partitions_of(project, table),
        backfill_policy=dg.BackfillPolicy.single_run() if table.partition else None,
        required_resource_keys={RUN_RESOURCE},
        dagster_type=cast(dg.DagsterType, dg.Nothing),
    )
    def fetch(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
        outcome = current_run(context).extract(table.name, context.run.run_id)
        for day, landed in outcome.landed.items():
            context.log_event(materialization(name, day, _metadata(landed)))
        for day, message in outcome.failed.items():
            report_failure(context, name, day, message)
        # Even after a failure, the lake table goes on with the days that are there.
        with own_events(context):
            yield dg.Output(None)

    return fetch


def _metadata(landed: LandedDay) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "file": landed.path,
        "because": landed.reason,
        "changed": landed.changed,
        "bytes": landed.size,
        "seconds": round(landed.seconds, 2),
    }
    return metadata if landed.rows is None else metadata | {"rows": landed.rows}
