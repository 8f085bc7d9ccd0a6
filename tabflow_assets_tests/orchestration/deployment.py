"""Dagster's own API, scheduler and backfill daemon on a real instance, in the test's process.

Runs execute before each method returns, so a test needs no server and waits for nothing.
"""

import logging
import shutil
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.execution.api import execute_run_iterator
from dagster._core.launcher.sync_in_memory_run_launcher import SyncInMemoryRunLauncher
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.test_utils import freeze_time
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon.backfill import execute_backfill_iteration
from dagster._scheduler.scheduler import launch_scheduled_runs
from dagster._serdes import ConfigurableClassData
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster_graphql.test.utils import execute_dagster_graphql

from tabflow_assets import build_definitions
from tabflow_assets.orchestration import runs
from tabflow_assets.orchestration.executor import threaded_executor
from tabflow_assets.orchestration.history.instance import dagster_home, open_instance

defs = dg.Definitions()
"""What the code location loads."""

_ORIGIN = InProcessCodeLocationOrigin(
    LoadableTargetOrigin(module_name=__name__, attribute="defs"), location_name="test"
)
_REPOSITORY = {"repositoryName": "__repository__", "repositoryLocationName": "test"}
_LAUNCHED = "__typename ... on LaunchRunSuccess { run { id } } ... on Error { message }"
_LAUNCH = (
    f"mutation($run: ExecutionParams!) {{ launchRun(executionParams: $run) {{ {_LAUNCHED} }} }}"
)
_REEXECUTE = f"""mutation($run: ReexecutionParams!) {{
    launchRunReexecution(reexecutionParams: $run) {{ {_LAUNCHED} }} }}"""
_BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $backfill) {
    ... on LaunchBackfillSuccess { backfillId } ... on Error { message } } }"""
_BACKFILL_PAGE = """query($id: String!) { partitionBackfillOrError(backfillId: $id) {
    ... on PartitionBackfill { status description numPartitions assetBackfillData {
        rootTargetedPartitions { ranges { start end } }
        assetBackfillStatuses {
            ... on AssetPartitionsStatusCounts { assetKey { path } numPartitionsTargeted
                numPartitionsMaterialized numPartitionsFailed }
            ... on UnpartitionedAssetStatus { assetKey { path } materialized } } } } } }"""
_ENTRIES = """metadataEntries { label
    ... on TextMetadataEntry { text } }"""
_ASSETS = f"""{{ assetNodes {{ assetKey {{ path }} partitionKeys isPartitioned staleStatus
    assetMaterializations(limit: 1) {{ runId timestamp {_ENTRIES} }}
    assetObservations(limit: 50) {{ partition timestamp {_ENTRIES} }}
    assetPartitionStatuses {{ ... on TimePartitionStatuses {{
        ranges {{ startKey endKey status }} }} }}
    assetChecksOrError {{ ... on AssetChecks {{ checks {{ name description blocking
        executionForLatestMaterialization {{ status evaluation {{
            severity description {_ENTRIES} }} }} }} }} }}
    }} }}"""
_LATEST = """query($keys: [AssetKeyInput!]!) { assetsLatestInfo(assetKeys: $keys) {
    assetKey { path } latestRun { id status } } }"""
_STALE = """query($key: AssetKeyInput!, $days: [String!]) { assetNodeOrError(assetKey: $key) {
    ... on AssetNode { staleStatusByPartition(partitions: $days) } } }"""


class Launcher(SyncInMemoryRunLauncher):
    steps_until_cancel = None
    launched = ()

    @classmethod
    def from_config_value(cls, inst_data, config_value):
        return cls(inst_data)

    def launch_run(self, context):
        self.launched += (context,)

    def execute_all(self):
        launched, self.launched = self.launched, ()
        for context in launched:
            self._execute(context)

    def _execute(self, context):
        run, left, self.steps_until_cancel = context.dagster_run, self.steps_until_cancel, None
        job = recon_job_from_origin(context.job_code_origin)
        with closing(iter(execute_run_iterator(job, run, self._instance))) as events:
            for event in events:
                if left is not None and event.is_step_start and (left := left - 1) < 0:
                    self._instance.report_run_canceling(run)
                    break
        runs.fail_unless_finished(self._instance, run.run_id, "It was cut short.")


class Deployment:
    """With `threads` its runs have the executor of `tabflow up`, and otherwise a stock one."""

    def __init__(self, sandbox, own=None, *, threads=False):
        self.sandbox, self._own, self._threads = sandbox, own or dg.Definitions(), threads
        self._open = ExitStack()
        self.start()

    def start(self):
        self.close()
        with open_instance(self.sandbox.load()) as queued:
            direct = queued.get_ref()._replace(
                run_launcher_data=ConfigurableClassData(__name__, Launcher.__name__, "{}"),
                run_coordinator_data=ConfigurableClassData(
                    "dagster._core.run_coordinator", "DefaultRunCoordinator", "{}"
                ),
            )
        self.instance = self._open.enter_context(dg.DagsterInstance.from_ref(direct))
        self._workspace = None
        self.reload()

    def close(self):
        self._open.close()

    def lose_storage(self):
        self.close()
        shutil.rmtree(dagster_home(self.sandbox.load()))
        self.start()

    def reload(self):
        global defs
        executor = dg.in_process_executor
        if self._threads:
            executor = threaded_executor(self.sandbox.load(), queued=False)
        quiet = {"console": dg.logger(lambda _: logging.Logger("quiet", logging.CRITICAL))}
        defs = dg.Definitions.merge(
            build_definitions(self.sandbox.folder),
            self._own,
            dg.Definitions(executor=executor, loggers=quiet),
        )
        ReconstructableJob.get_repository_definition.cache_clear()
        ReconstructableJob.get_definition.cache_clear()
        self.repository = defs.get_repository_def()
        if self._workspace:
            self._workspace.refresh_workspace()
        else:
            target = InProcessWorkspaceLoadTarget(_ORIGIN)
            self._workspace = self._open.enter_context(
                WorkspaceProcessContext(self.instance, target)
            )

    def ask(self, query, **variables):
        reply = execute_dagster_graphql(self._workspace.create_request_context(), query, variables)
        assert not reply.errors, reply.errors
        return next(iter(reply.data.values()))

    # Buttons.

    def launch(self, *names, job="__ASSET_JOB", checks=None, tags=()):
        selector = {**_REPOSITORY, "jobName": job}
        if names or checks:
            selector["assetSelection"] = [_key(name) for name in names]
        if checks:
            selector["assetCheckSelection"] = [{"assetKey": _key(n), "name": c} for n, c in checks]
        metadata = {"tags": [{"key": key, "value": value} for key, value in dict(tags).items()]}
        return self._run(
            self.ask(_LAUNCH, run={"selector": selector, "executionMetadata": metadata})
        )

    def execute_checks(self, name):
        return self.launch(checks=[(name, check) for check in self.page(name)["checks"]])

    def reexecute(self, run, strategy):
        parameters = {"parentRunId": run.run_id, "strategy": strategy}
        return self._run(self.ask(_REEXECUTE, run=parameters))

    def backfill(self, names, days):
        """Returns its page once it has ended."""
        asked = {"assetSelection": list(map(_key, names)), "partitionNames": list(map(str, days))}
        launched = self.ask(_BACKFILL, backfill={**asked, "fromFailure": False})
        return self.finish_backfill(launched["backfillId"])

    def finish_backfill(self, id_):
        for _ in range(8):
            errors = execute_backfill_iteration(self._workspace, logging.getLogger(__name__))
            assert not list(filter(None, errors))
            self.instance.run_launcher.execute_all()
            if (page := self.ask(_BACKFILL_PAGE, id=id_))["status"] != "REQUESTED":
                return {**page, "id": id_}
        raise AssertionError(page)

    def _run(self, reply):
        assert reply["__typename"] == "LaunchRunSuccess", reply
        self.instance.run_launcher.execute_all()
        return self.instance.get_run_by_id(reply["run"]["id"])

    # Automation.

    def tick(self, sensor):
        with dg.build_sensor_context(self.instance, repository_def=self.repository) as context:
            return self.repository.get_sensor_def(sensor).evaluate_tick(context)

    def start_work(self):
        """One tick of the arrival sensor, and the runs that it asks for."""
        return self.launch_all(self.tick("tabflow_arrivals").run_requests)

    def launch_all(self, requests):
        return [
            self.launch(*(".".join(key.path) for key in asked.asset_selection), tags=asked.tags)
            for asked in requests
        ]

    def settle(self):
        """Until the sensors have nothing to start or to report. Returns the runs."""
        started = []
        for _ in range(8):
            started += (new := self.start_work())
            if not new and "in line" in self.tick("tabflow_status").skip_message:
                self.sandbox.now = datetime.now(UTC)
                return started
        raise AssertionError("It does not settle.")

    def stop_arrivals(self):
        location = self._workspace.create_request_context().get_code_location("test")
        sensor = location.get_repository("__repository__").get_sensor("tabflow_arrivals")
        self.instance.stop_sensor(sensor.get_remote_origin_id(), sensor.selector_id, sensor)

    def tick_schedules(self):
        """Lets 04:00 pass for the scheduler. Returns the runs that it started."""
        before = {run.run_id for run in self.instance.get_runs()}
        at = datetime.now(UTC).replace(hour=4, minute=0, second=0, microsecond=0)
        for now in (at - timedelta(minutes=1), at + timedelta(seconds=1)):
            with freeze_time(now):
                log = logging.getLogger(__name__)
                assert not list(filter(None, launch_scheduled_runs(self._workspace, log, now, {})))
        self.instance.run_launcher.execute_all()
        return [run for run in self.instance.get_runs() if run.run_id not in before]

    # What people see.

    def pages(self):
        nodes = self.ask(_ASSETS)
        latest = self.ask(_LATEST, keys=[node["assetKey"] for node in nodes])
        last_runs = {_name(each): each["latestRun"] for each in latest}
        return {_name(node): _page(node, last_runs[_name(node)]) for node in nodes}

    def page(self, name):
        return self.pages()[name]

    def unsynced(self, name, days):
        found = self.ask(_STALE, key=_key(name), days=list(days))["staleStatusByPartition"]
        return [day for day, status in zip(days, found, strict=True) if status == "STALE"]

    def events(self, run, kind):
        entries = self.instance.all_logs(run.run_id, of_type=dg.DagsterEventType[kind])
        return [entry.dagster_event for entry in entries]

    def built_by(self, run):
        """Such as `{"lake.orders": ["2026-01-02"]}`."""
        built = {}
        for event in self.events(run, "ASSET_MATERIALIZATION"):
            built.setdefault(".".join(event.asset_key.path), []).append(event.partition or "all")
        return built

    def red_steps(self, run):
        return {e.step_key: e.step_failure_data for e in self.events(run, "STEP_FAILURE")}


def _key(name):
    return {"path": name.split(".")}


def _name(node):
    return ".".join(node["assetKey"]["path"])


def _texts(event):
    entries = event["metadataEntries"] if event else ()
    return {entry["label"]: entry.get("text") for entry in entries}


def _page(node, last_run):
    last = next(iter(node["assetMaterializations"]), None)
    is_red = bool(last_run and last_run["status"] == "FAILURE")
    has_banner = is_red and (last is None or last["runId"] != last_run["id"])
    colours = {"all": "FAILED" if has_banner else "MATERIALIZED"} if last or has_banner else {}
    if node["isPartitioned"]:
        colours = {
            day: span["status"]
            for span in node["assetPartitionStatuses"]["ranges"]
            for day in node["partitionKeys"]
            if span["startKey"] <= day <= span["endKey"]
        }
    said = {}
    for observation in reversed(node["assetObservations"]):
        said.setdefault(observation["partition"] or "all", {}).update(_texts(observation))
    checks = {}
    for check in node["assetChecksOrError"]["checks"]:
        execution = check["executionForLatestMaterialization"] or {}
        evaluation = execution.get("evaluation")
        says = (evaluation or {}).get("description", "").replace("\\", "")
        outcome = {"status": execution.get("status"), "says": says}
        checks[check["name"]] = {**check, **outcome, **_texts(evaluation)}
    return {
        "colours": colours,
        "has_banner": has_banner,
        "is_unsynced": node["staleStatus"] == "STALE",
        "last": last and {**last, **_texts(last)},
        "said": said,
        "checks": checks,
    }


@pytest.fixture
def deploy(monkeypatch):
    """Makes deployments of sandboxes, which are put on the real clock."""
    # One process has one clock, so no test need wait out a difference between two.
    monkeypatch.setattr(runs, "_CLOCK_SKEW", timedelta(0))
    with ExitStack() as stack:

        def make(sandbox, *arguments, **options):
            sandbox.now = datetime.now(UTC)
            return stack.enter_context(closing(Deployment(sandbox, *arguments, **options)))

        yield make
