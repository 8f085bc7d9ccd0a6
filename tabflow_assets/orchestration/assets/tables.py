"""Each table as a software-defined asset."""

from collections.abc import Iterator

import dagster as dg

from tabflow_assets.assets.table.checks import check_names
from tabflow_assets.core.partitions import day_label
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import PythonSource, SqlSource, Table
from tabflow_assets.operations.building.news import WATCH_PREFIX
from tabflow_assets.operations.outcome import Notice
from tabflow_assets.orchestration.assets.exports import handoff_dependencies
from tabflow_assets.orchestration.assets.metadata import table_metadata
from tabflow_assets.orchestration.events import own_events, report_trouble
from tabflow_assets.orchestration.io_manager import TableOutput
from tabflow_assets.orchestration.keys import IO_MANAGER, RUN_RESOURCE, asset_key
from tabflow_assets.orchestration.partitions import dependency, partitions_of
from tabflow_assets.orchestration.run_resource import current_run

_CHECK_DESCRIPTIONS = {
    "schema": "Every value has its column's type, and REQUIRED columns are filled.",
    "unique": "No two rows of a day share these columns.",
    "accepted_values": "These columns hold only the listed values.",
    "min_rows": "A complete day has at least this many rows.",
    "watch_new_values": "These columns hold no value that earlier days lacked.",
    "watch_volume_by": "Each value of these columns has its usual rows for the weekday.",
    "watch_nulls": "These columns are NULL no more often than usual.",
    "watch_lateness": "Files come no later than they used to.",
}
_MOST_DAYS_SHOWN = 20


def table_asset(project: Project, table: Table) -> dg.AssetsDefinition:
    key = asset_key(table.name)

    def build(context: dg.AssetExecutionContext) -> Iterator[object]:
        if key not in context.selected_asset_keys:
            return
        output = TableOutput(current_run(context), table.name)
        with own_events(context):
            yield dg.Output(output)
        assert output.outcome is not None
        report_trouble(context, output.outcome)
        selected = {check.name for check in context.selected_asset_check_keys}
        for name, notices in output.outcome.checks.items():
            if name in selected:
                yield _check_result(key, name, notices)

    out = dg.AssetOut(
        key=key,
        description=table.settings.description or None,
        group_name=table.layer,
        kinds=_kinds(project, table),
        metadata=table_metadata(project, table),
        code_version=table.fingerprint,
        io_manager_key=IO_MANAGER,
        is_required=False,
    )
    built = dg.multi_asset(
        name=key.to_python_identifier(),
        outs={"result": out},
        deps=_dependencies(project, table),
        partitions_def=partitions_of(project, table),
        backfill_policy=dg.BackfillPolicy.single_run() if table.partition else None,
        # Not blocking for Dagster: they have already kept their days from being published.
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=description)
            for name, description in _checks(table).items()
        ],
        # This makes the checks optional: with no day to build, none of them runs.
        can_subset=True,
        required_resource_keys={RUN_RESOURCE},
    )
    return built(build)


def _check_result(key: dg.AssetKey, name: str, notices: list[Notice]) -> dg.AssetCheckResult:
    details: dict[str, str] = {}
    for day, message in notices[:_MOST_DAYS_SHOWN]:
        details[day_label(day)] = f"{details.get(day_label(day), '')} {message}".lstrip()
    only_warns = name.startswith(WATCH_PREFIX)
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=name,
        passed=not notices,
        severity=dg.AssetCheckSeverity.WARN if only_warns else dg.AssetCheckSeverity.ERROR,
        metadata=details,
    )


def _checks(table: Table) -> dict[str, str]:
    names = [*check_names(table), *(WATCH_PREFIX + name for name in table.settings.watch.names)]
    return {name: _CHECK_DESCRIPTIONS.get(name, "Its query finds no rows.") for name in names}


def _dependencies(project: Project, table: Table) -> list[dg.AssetDep]:
    if table.settings.load and table.settings.load.handoff:
        return handoff_dependencies(project, table)
    if extraction := project.extraction_of(table.name):
        return [dg.AssetDep(asset_key(extraction))]
    return [
        dg.AssetDep(asset_key(name), partition_mapping=dependency(project, table, name))
        for name in table.inputs
    ]


def _kinds(project: Project, table: Table) -> set[str]:
    engine = "bigquery" if project.environment.bigquery else "duckdb"
    language = {SqlSource: "sql", PythonSource: "pandas", type(None): "file"}
    return {engine, language[type(table.source)]}
