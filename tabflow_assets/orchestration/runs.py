"""Asks Dagster's queue for runs, reads what they are doing, and fails those whose process died."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.engine.asset import QueuedAsset
from tabflow_assets.engine.scheduler import ActiveRun, Lane, Launch
from tabflow_assets.engine.session import Session
from tabflow_assets.orchestration.backfills import BACKFILL_TAG
from tabflow_assets.orchestration.keys import asset_key, name_of, step_name
from tabflow_assets.orchestration.liveness import Liveness, LivenessMonitor
from tabflow_assets.orchestration.private import (
    BulkActionsFilter,
    BulkActionStatus,
    PartitionBackfill,
)
from tabflow_assets.orchestration.run_resource import (
    IN_PROCESS,
    assets_of,
    run_tags,
    tagged_keys,
)

LANE_TAG = "tabflow/lane"
_BACKFILL_PRIORITY = "-1"
_REFRESH_RUNS_PER_JOB = 2
_RUNS_OF_UI_BACKFILLS = 2
_SIMULATED_JOBS = 4
_Status, _Event = dg.DagsterRunStatus, dg.DagsterEventType


def queue_settings(project: Project) -> dict[str, object]:
    """There is no overall limit, which refreshes that take hours would use up."""
    builds, tableau = project.environment.automation.max_builds, project.environment.tableau
    jobs = tableau.max_concurrent if tableau else _SIMULATED_JOBS
    lanes = {Lane.BUILD: builds, Lane.BACKFILL: 1, Lane.REFRESH: jobs * _REFRESH_RUNS_PER_JOB}
    return {
        "max_concurrent_runs": -1,
        "dequeue_interval_seconds": 1,
        "tag_concurrency_limits": [
            *({"key": LANE_TAG, "value": str(lane), "limit": n} for lane, n in lanes.items()),
            {"key": BACKFILL_TAG, "limit": _RUNS_OF_UI_BACKFILLS},
            {"key": "dagster/from_ui", "limit": builds},
        ],
    }


def run_request(
    launch: Launch, repository: dg.RepositoryDefinition | None, run_key: str | None = None
) -> dg.RunRequest:
    tags = {**run_tags(launch.request, launch.work), LANE_TAG: str(launch.lane)}
    if launch.lane is Lane.BACKFILL:
        tags["dagster/priority"] = _BACKFILL_PRIORITY
    return dg.RunRequest(
        run_key=run_key,
        asset_selection=[asset_key(name) for name in launch.work.names],
        tags=tags,
        run_config={"execution": IN_PROCESS} if _has_default_executor(repository) else {},
    )


def _has_default_executor(repository: dg.RepositoryDefinition | None) -> bool:
    """One that the definitions chose takes other config, and is left alone."""
    if repository is None:
        return True
    executor = repository.get_implicit_global_asset_job_def().executor_def
    return executor.name == dg.multi_or_in_process_executor.name


UNDER_WAY = [_Status.STARTING, _Status.STARTED, _Status.CANCELING]
_UNFINISHED = [_Status.NOT_STARTED, _Status.QUEUED, *UNDER_WAY]
_STEP_ENDS = {_Event.STEP_SUCCESS, _Event.STEP_FAILURE, _Event.STEP_SKIPPED}
_OUTCOMES = {_Event.ASSET_MATERIALIZATION, _Event.ASSET_OBSERVATION}
_CLOCK_SKEW = timedelta(seconds=2)
_TIME_TO_START = timedelta(seconds=30)
DIED = "The run's process died. Nothing is half-written, and a new run will do what is left."


class RunMonitor:
    def __init__(self, session: Session) -> None:
        self._graph, self._now = session.graph, session.now
        self._names = frozenset(self._graph)
        self._liveness = LivenessMonitor(session)
        self._looked_at = datetime.now(UTC)

    def touched(self, instance: dg.DagsterInstance) -> set[str]:
        """What runs may have written since this was last asked."""
        since, self._looked_at = self._looked_at, datetime.now(UTC)
        runs = _runs_since(instance, since, UNDER_WAY)
        return {name for run in runs for name in assets_of(instance, run).selected} & self._names

    def in_hand_since(self, instance: dg.DagsterInstance, since: datetime) -> set[str]:
        """What runs have built or checked since then, or are about to."""
        found = (assets_of(instance, run) for run in _runs_since(instance, since, _UNFINISHED))
        return {name for each in found for name in each.selected | each.checked} & self._names

    def active(self, instance: dg.DagsterInstance) -> list[ActiveRun]:
        # Before the runs, so that one that is launched in between is not missed.
        backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
        records = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
        ours = [record for record in records if self._selected(instance, record.dagster_run)]
        verdicts = self._liveness.judge([record.dagster_run for record in ours], self._now())
        for run_id, verdict in verdicts.items():
            if verdict is Liveness.DEAD:
                fail_unless_finished(instance, run_id, DIED)
        # A silent run claims no work, or one that was killed would hold its tables up for ever.
        alive = [r for r in ours if verdicts[r.dagster_run.run_id] is Liveness.ALIVE]
        runs = [self._describe(instance, record) for record in alive]
        return [*runs, *filter(None, map(self._yet_to_launch, backfills))]

    def _selected(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> frozenset[str]:
        return self._names & assets_of(instance, run).executed

    def _describe(self, instance: dg.DagsterInstance, record: dg.RunRecord) -> ActiveRun:
        run = record.dagster_run
        pending, refreshing = self._progress(instance, run)
        lane = Lane(run.tags[LANE_TAG]) if run.tags.get(LANE_TAG) in set(Lane) else None
        if lane not in (None, Lane.REFRESH) and self._graph.queued >= pending:
            # Its builds are over, so its place in their lane is given up.
            lane = Lane.REFRESH
            instance.add_run_tags(run.run_id, {LANE_TAG: str(lane)})
        age = datetime.now(UTC) - record.create_timestamp
        if run.status is _Status.NOT_STARTED and age > _TIME_TO_START:
            pending = frozenset()
        return ActiveRun(
            pending, tagged_keys(run), lane, age, refreshing, run.status is _Status.QUEUED
        )

    def _yet_to_launch(self, backfill: PartitionBackfill) -> ActiveRun | None:
        """A backfill from the UI is several runs, one after another."""
        if (data := backfill.asset_backfill_data) is None:
            return None
        left = data.target_subset - data.requested_subset - data.failed_and_downstream_subset
        keys = [key for key in left.asset_keys if name_of(key) in self._names]
        subsets = left.partitions_subsets_by_asset_key
        labels = [
            day for key in keys if key in subsets for day in subsets[key].get_partition_keys()
        ]
        days = KeyRange(*map(PartitionKey.parse, (min(labels), max(labels)))) if labels else None
        age = datetime.now(UTC) - datetime.fromtimestamp(backfill.backfill_timestamp, UTC)
        return ActiveRun(frozenset(map(name_of, keys)), days, age=age, queued=True)

    def _progress(
        self, instance: dg.DagsterInstance, run: dg.DagsterRun
    ) -> tuple[frozenset[str], bool]:
        """What it has yet to finish, and whether it has reached its queued assets."""
        selected = self._selected(instance, run)
        if run.status is not _Status.STARTED:
            return selected, False
        steps = instance.all_logs(run.run_id, of_type={_Event.STEP_START, *_STEP_ENDS})
        ended = {entry.step_key for entry in steps if entry.dagster_event_type in _STEP_ENDS}
        shared = {
            name: asset.step_name
            for name in selected
            if isinstance(asset := self._graph[name], QueuedAsset)
        }
        done = {name for name in selected if (shared.get(name) or step_name(name)) in ended}
        started = {entry.step_key for entry in steps}.intersection(shared.values())
        if started - ended:
            for entry in instance.all_logs(run.run_id, of_type=_OUTCOMES):
                key = entry.dagster_event and entry.dagster_event.asset_key
                if key and entry.step_key in started:
                    done.add(name_of(key))
        return selected - done, bool(started)


def _runs_since(
    instance: dg.DagsterInstance, since: datetime, statuses: list[dg.DagsterRunStatus]
) -> list[dg.DagsterRun]:
    """Those that have changed since then, and all with these statuses."""
    return [
        *instance.get_runs(dg.RunsFilter(statuses=statuses)),
        *instance.get_runs(dg.RunsFilter(updated_after=since - _CLOCK_SKEW)),
    ]


def fail_unless_finished(instance: dg.DagsterInstance, run_id: str, message: str) -> None:
    run = instance.get_run_by_id(run_id)
    if run is None or run.is_finished:
        return
    if run.status is _Status.CANCELING:
        instance.report_run_canceled(run)
    else:
        instance.report_run_failed(run, message)
