"""What we rely on in Dagster's private interfaces. If one of these fails, do not raise the pin."""

import ast
import inspect
import re
from functools import cache, reduce
from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest

import tabflow_assets
from tabflow_assets.orchestration import private
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.history.sqlite_storage import (
    PooledEventLog,
    PooledRuns,
    PooledTicks,
)
from tabflow_assets.orchestration.partitions import RANGE_END_TAG, RANGE_START_TAG

PACKAGE = Path(tabflow_assets.__file__).parent
DAYS = dg.DailyPartitionsDefinition("2026-01-01", end_date="2026-01-04")

# Each call as we make it. An argument that ends in = is passed by name.
CALLS = {
    "ActiveExecution.check_for_interrupts": "self",
    "ActiveExecution.get_known_state": "self",
    "ActiveExecution.get_steps_to_execute": "self",
    "ActiveExecution.handle_event": "self dagster_event",
    "ActiveExecution.plan_events_iterator": "self job_context",
    "ActiveExecution.verify_complete": "self job_context step_key",
    "AssetGraphSubset": "partitions_subsets_by_asset_key non_partitioned_asset_keys",
    "AssetMaterializationPlannedData": "asset_key partition=",
    "BulkActionsFilter": "statuses=",
    "DagsterWebserver": "process_context",
    "DagsterWebserver.create_asgi_app": "self",
    "DbIOManager": "type_handlers= db_client= database= io_manager_name= default_load_type=",
    "DbTypeHandler.handle_output": "self context table_slice obj connection",
    "DbTypeHandler.load_input": "self context table_slice connection",
    "EngineEventData": "metadata",
    "ExecuteRunWithPlanIterable": "execution_plan iterator execution_context_manager",
    "ExecutionPlan.start": "self retry_mode",
    "InMemoryJob": "job_def",
    "InstanceRef.from_dir": "base_dir",
    "PlanExecutionContext": "plan_data execution_data log_manager output_capture event_loop",
    "PlanExecutionContext.for_step": "self step known_state",
    "PlanExecutionContextManager": (
        "job= retry_mode= execution_plan= run_config= dagster_run= instance= raise_on_error="
    ),
    "SqlEventLogStorage.index_connection": "self",
    "SqlEventLogStorage.run_connection": "self run_id",
    "SqlRunStorage.connect": "self",
    "SqlScheduleStorage.connect": "self",
    "SqliteEventLogStorage": "base_dir inst_data",
    "SqliteEventLogStorage._initdb": "self engine",
    "SqliteEventLogStorage.conn_string_for_shard": "self shard_name",
    "SqliteEventLogStorage.path_for_shard": "self run_id",
    "SqliteRunStorage.from_local": "base_dir= inst_data=",
    "SqliteScheduleStorage.from_local": "base_dir=",
    "StepMaterializationData": "materialization",
    "TableSlice": "table= schema= database=",
    "WorkspaceProcessContext": "instance workspace_load_target version",
    "WorkspaceProcessContext.create_request_context": "self",
    "WorkspaceProcessContext.has_code_location_error": "self location_name",
    "WorkspaceProcessContext.reload_code_location": "self name",
    "core_execute_in_process": (
        "run_config job instance output_capturing_enabled= raise_on_error= run_tags= run_id= "
        "asset_selection="
    ),
    "dagster_event_sequence_for_step": "step_context",
    "replace_fields": "obj",
}
# The attributes, fields, members or columns that we read or write.
MEMBERS = {
    "ActiveExecution": "is_complete __enter__",
    "AssetCheckEvaluationTargetMaterializationData": "storage_id run_id timestamp",
    "AssetCheckExecutionsTable.c": "id run_id asset_key check_name evaluation_event_timestamp",
    "AssetEventTagsTable.c": "event_id key value",
    "AssetGraphSubset": "asset_keys is_empty __sub__ __or__",
    "AssetKeyTable": "name",
    "BulkActionStatus": "REQUESTED COMPLETED_FAILED",
    "ConfigurableClassData": "rehydrate",
    "ExecutionStep": "key tags",
    "InstigatorStatus": "STOPPED",
    "JobTickTable.c": "id",
    "NoOpComputeLogManager": "from_config_value",
    "PartitionBackfill": "asset_backfill_data backfill_timestamp backfill_end_timestamp _replace",
    "PlanExecutionContext": "plan_data log output_capture event_loop",
    "PlanOrchestrationContext": "job run_config dagster_run instance raise_on_error",
    "RetryMode": "DISABLED",
    "RunTagsTable.c": "run_id",
    "RunsTable.c": "run_id",
    "ScheduleInstigatorData": "start_timestamp last_iteration_timestamp _asdict _replace",
    "SensorInstigatorData": "last_tick_start_timestamp last_tick_success_timestamp _replace",
    "SnapshotsTable.c": "snapshot_id",
    "SqlEventLogStorageTable.c": "id run_id dagster_event_type timestamp asset_key partition",
    "StepDependencyConfig": "require_upstream_step_success",
    "WorkspaceFileTarget": "paths",
}
VALUES = {
    "EXTERNALLY_MANAGED_ASSETS_TAG": "dagster/defer_asset_events",
    "FINISHED_STATUSES": [dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")],
    "INDEX_SHARD_NAME": "index",
}


@cache
def private_imports():
    """By the name that we give each, its module, its own name and the files that import it."""
    found = {}
    for file in PACKAGE.rglob("*.py"):
        if "dagster" not in (text := file.read_text(encoding="utf-8")):
            continue
        for node in ast.walk(ast.parse(text)):
            module = getattr(node, "module", None) or ""
            if re.match(r"dagster\w*\.(.*\.)?_|dagster_webserver", module):
                for alias in node.names:
                    entry = found.setdefault(alias.asname or alias.name, (module, alias.name, []))
                    entry[2].append(file.relative_to(PACKAGE).as_posix())
    return found


def resolve(path):
    first, *rest = path.split(".")
    module, name, _ = private_imports()[first]
    return reduce(getattr, [name, *rest], import_module(module))


def test_private_names_are_imported_in_one_module_and_the_host_and_each_is_listed_here():
    files = {file for _, _, own in private_imports().values() for file in own}
    listed = {path.partition(".")[0] for path in (*CALLS, *MEMBERS, *VALUES)}

    assert {file for file in files if "/host/" not in file} == {"orchestration/private.py"}
    assert private_imports().keys() == listed


@pytest.mark.parametrize("path", CALLS)
def test_dagster_takes_the_call_that_we_make(path):
    target, arguments = resolve(path), CALLS[path].split()
    in_order = [name for name in arguments if not name.endswith("=")]
    signature = inspect.signature(target)

    assert list(signature.parameters)[: len(in_order)] == in_order
    signature.bind(*in_order, **{name[:-1]: None for name in arguments if name.endswith("=")})


@pytest.mark.parametrize("path", MEMBERS)
def test_dagster_has_the_members_that_we_use(path):
    assert [name for name in MEMBERS[path].split() if not hasattr(resolve(path), name)] == []


def test_dagsters_constants_are_as_we_know_them():
    assert {name: resolve(name) for name in VALUES} == VALUES


@pytest.mark.parametrize(
    ("ours", "methods"),
    [
        (PooledRuns, "connect dispose"),
        (PooledTicks, "connect dispose"),
        (PooledEventLog, "store_event has_table dispose _connect _has_asset_key_col_on_connection"),
    ],
)
def test_what_our_storages_override_is_still_there_to_be_overridden(ours, methods):
    for method in methods.split():
        own, theirs = (
            inspect.signature(getattr(kind, method)) for kind in (ours, ours.__bases__[-1])
        )
        assert list(own.parameters) == list(theirs.parameters)


def test_dagsters_storages_keep_the_state_that_ours_share(sandbox):
    with open_instance(sandbox.load()) as instance:
        assert {"_db_lock", "_initialized_dbs"} <= vars(instance.event_log_storage).keys()
        assert "_conn_string" in vars(instance.run_storage)
        assert "_conn_string" in vars(instance.schedule_storage)


def test_each_of_dagsters_tags_that_we_spell_out_is_one_that_it_knows():
    def tags_in(folder):
        texts = (file.read_bytes() for file in folder.rglob("*.py"))
        prefixes = rb"(?:dagster/|\{SYSTEM_TAG_PREFIX\})"
        return {tag for text in texts for tag in re.findall(rb'"' + prefixes + rb"(\w+)", text)}

    known = tags_in(Path(dg.__file__).parent)
    known |= tags_in(Path(import_module("dagster_graphql").__file__).parent)
    # These are spelled by the UI's scripts, or by a class of metadata with that field.
    known |= {b"from_ui", b"column_schema", b"column_lineage", b"row_count", b"partition_row_count"}

    assert tags_in(PACKAGE) - known == set()


@pytest.mark.parametrize(("sets_the_tag", "reported"), [(False, 3), (True, 0)])
def test_the_tag_that_a_step_sets_keeps_dagster_from_marking_its_whole_range(
    sets_the_tag, reported
):
    """Were this to stop working, failed days would show as built, and nothing else would tell."""

    @dg.asset(partitions_def=DAYS, backfill_policy=dg.BackfillPolicy.single_run())
    def table(context: dg.AssetExecutionContext) -> None:
        if sets_the_tag:
            context.run.tags[private.EXTERNALLY_MANAGED_ASSETS_TAG] = "true"

    days = {RANGE_START_TAG: "2026-01-01", RANGE_END_TAG: "2026-01-03"}
    result = dg.materialize([table], tags=days)

    assert len(result.get_asset_materialization_events()) == reported
