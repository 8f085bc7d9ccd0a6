"""Brings what Dagster shows of each asset in line with the plan, whatever parted them.

It compares the two and reports the difference, so it need not know what happened.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property

import dagster as dg

from tabflow_assets.core.partitions import WHOLE, PartitionKey, named
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Action, PartitionPlan, Presentation
from tabflow_assets.engine.plan import Plan
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.verdicts import Verdict
from tabflow_assets.orchestration.checks import Findings, targeted, up_to_date, verdict_observation
from tabflow_assets.orchestration.events import (
    CODE_VERSION_TAG,
    DATA_VERSION_TAG,
    MOST_EXPLAINED,
    STATE_TAG,
    Provenance,
    gist,
    partition_label,
    planned_event,
    state_observation,
)
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.partitions import partitions_of
from tabflow_assets.orchestration.private import StepMaterializationData
from tabflow_assets.state.cache import Cache

_Event = dg.DagsterEventType
_EXPLAINED = (State.FAILED, State.WAITING, State.OUTDATED, State.STALE, State.EXPIRED)
_MATERIALIZED = _Event.ASSET_MATERIALIZATION
_EVENTS_AT_ONCE = 500
_NO_RUN = ""
_FAILURES_JOB = "tabflow_earlier_failures"
# For what changes in Dagster alone, as when someone reports an event by hand.
_TURNS_PER_PASS = 2
_CPU_SECONDS_FOR_TURNS = 0.05
"""On average, in a pass. A turn takes longer with each partition, so it may cost several."""
# Of a partition that is outdated only through an input. Dagster passes no staleness downstream.
_ON_OLD_INPUTS = "-on-outdated-inputs"

Busy = Callable[[], Collection[str]]
"""Gives the assets that a run has had in hand since the plan was made, so that it may be old."""


class Reconciler:
    """Remembers which assets were in line, so that a pass costs little while nothing changes."""

    def __init__(self) -> None:
        self._in_line: dict[str, object] = {}
        self._answered: dict[str, str] = {}
        self._turns: deque[str] = deque()
        self._overdrawn = 0.0

    def forget(self, names: Collection[str]) -> None:
        """For the assets of which a run may have reported something."""
        for name in names:
            self._in_line.pop(name, None)
            self._answered.pop(name, None)

    def reconcile(
        self,
        instance: dg.DagsterInstance,
        session: Session,
        plan: Plan,
        verdicts: Mapping[str, Verdict],
        busy: Busy,
        seconds: float,
    ) -> tuple[int, bool]:
        """Returns how many events it reported, and whether it got to the end in that time."""
        deadline, events = time.monotonic() + seconds, 0
        for is_event in self._work(instance, session, plan, verdicts, busy):
            events += is_event
            if time.monotonic() > deadline:
                return events, False
        return events, True

    def _work(
        self,
        instance: dg.DagsterInstance,
        session: Session,
        plan: Plan,
        verdicts: Mapping[str, Verdict],
        busy: Busy,
    ) -> Iterator[bool]:
        """Yields wherever it can be broken off: True after an event, and False after a look."""
        turns = self._next_turns(plan)
        known = set(instance.all_asset_keys())
        wiped = [name for name in self._in_line if asset_key(name) not in known]
        self.forget(plan.graph.downstream(wiped))
        views = {
            name: _AssetView(instance, session, plan, name)
            for name, own in plan.assets.items()
            if not own.asset.is_external
        }
        # People look at queued assets first, and a refresh may go on for hours.
        for name in plan.graph.queued.intersection(views):
            answer = gist(verdicts[name].answer, *verdicts[name].causes)
            if self._answered.get(name) != answer:
                yield from views[name].answer(verdicts[name])
                self._answered[name] = answer
                yield False
        in_use = set(busy())
        for name, view in views.items():
            summary = view.summary(verdicts[name])
            if name in in_use or self._in_line.get(name) == summary:
                continue
            began = time.thread_time()
            yield from view.reconcile(verdicts[name], busy)
            if name in turns and not view.has_restored:
                self._overdrawn += time.thread_time() - began
            if view.has_restored:
                self.forget([other for other in views if name in plan.graph[other].deps])
            self._in_line[name] = summary
            yield False

    def _next_turns(self, plan: Plan) -> list[str]:
        """Forgets the assets that are to be compared again for no cause, and returns them."""
        self._overdrawn = max(0, self._overdrawn - _CPU_SECONDS_FOR_TURNS)
        self._turns = self._turns or deque(plan.assets)
        most = 0 if self._overdrawn else min(_TURNS_PER_PASS, len(self._turns))
        self.forget(turns := [self._turns.popleft() for _ in range(most)])
        return turns


class _AssetView:
    """One asset, as the plan has it and as Dagster shows it. Methods yield after each event."""

    def __init__(self, instance: dg.DagsterInstance, session: Session, plan: Plan, name: str):
        self._instance, self._session, self._plan, self._name = instance, session, plan, name
        self._own, self._key = plan.assets[name], asset_key(name)
        self._asset, self._records = self._own.asset, plan.state.records[name]
        self.has_restored = False

    def summary(self, verdict: Verdict) -> object:
        """Equal for as long as there can be nothing new to show."""
        own = self._own
        unsettled = gist(*(f"{p.key} {p.state} {p.reason}" for p in own.unsettled))
        done_at = own.partitions[0].done_at if own.partitions else None
        return self._records, len(own.partitions), unsettled, done_at, gist(*verdict.causes)

    def reconcile(self, verdict: Verdict, busy: Busy) -> Iterator[bool]:
        # The plan says nothing true of the partitions of an asset that could not be observed.
        if self._name not in self._plan.state.errors:
            yield from self._materializations(busy)
            yield from self._failures(busy)
            yield from self._explanations()
            yield from self._checks()
        yield from self.answer(verdict)

    def answer(self, verdict: Verdict) -> Iterator[bool]:
        yield from self._evaluate(up_to_date(self._name, verdict))
        if not self._asset.partitioning:
            observation = verdict_observation(self._name, verdict)
            if self._explained().get(WHOLE.label) != observation.tags[STATE_TAG]:
                yield self._report(observation)

    # Which partitions are built.

    def _materializations(self, busy: Busy) -> Iterator[bool]:
        shown = self._latest_ids(_MATERIALIZED)
        if self._has_lost_rows(shown) and self._name not in busy():
            # Dagster can forget only all of an asset's partitions.
            self._instance.wipe_assets([self._key])
            shown = {}
            yield True
        built = [plan for plan in self._own.partitions if plan.is_built(self._records)]
        misshown = self._misshown([plan for plan in built if plan.key.label in shown], shown)
        due = [plan for plan in built if plan.key.label not in shown or plan.key in misshown]
        if due and self._name in busy():
            return
        marked = {key.label: ("", "") for key in self._on_old_inputs}
        self._marks.put({label: marked[label] for label in marked.keys() - self._marked})
        if due:
            yield from self._restore(due)
        self._marks.forget(self._marked - marked.keys())

    def _restore(self, due: Sequence[PartitionPlan]) -> Iterator[bool]:
        self.has_restored = True
        provenance = Provenance.of(self._instance, self._plan.graph, self._name)
        earliest, rows = self._earliest_time(), sum(r.rows for r in self._records.values())
        for plan in sorted(due, key=self._built_at):
            record, metadata = self._records.get(plan.key), dict[str, str | int]()
            metadata["because"] = "it was found built, with no run that says so"
            tags = provenance.tags(record)
            if record and plan.key in self._on_old_inputs:
                metadata["because"] = f"it was not built again, and is marked: {plan.reason}"
                tags[CODE_VERSION_TAG] = self._code_version(record)
            if record:
                metadata["dagster/row_count"] = rows
            if record and plan.key:
                metadata["dagster/partition_row_count"] = record.rows
            materialization = dg.AssetMaterialization(
                self._key,
                partition=partition_label(plan.key),
                metadata=metadata,
                tags=tags,
            )
            event = dg.DagsterEvent(
                _MATERIALIZED.value,
                job_name="",
                event_specific_data=StepMaterializationData(materialization),
            )
            # With its own time, or an old table would pass for fresh.
            at = min(max(self._built_at(plan).timestamp(), earliest), time.time())
            self._instance.report_dagster_event(event, _NO_RUN, timestamp=at)
            yield True

    def _has_lost_rows(self, shown: Collection[str]) -> bool:
        lost = [
            plan.key
            for plan in (self._own.unsettled if self._asset.is_loadable else ())
            if plan.key.label in shown
            and plan.state is not State.FAILED
            and not plan.is_built(self._records)
        ]
        return bool(lost) and not self._asset.records(self._session).keys() >= set(lost)

    def _misshown(
        self, plans: Sequence[PartitionPlan], ids: Mapping[str, int]
    ) -> set[PartitionKey]:
        """Those whose latest materialization is not of what they hold now."""
        if done_at := next((plan.done_at for plan in plans[:1]), None):
            return {WHOLE} if self._shown_at < done_at.timestamp() < time.time() else set()
        records = {p.key: self._records[p.key] for p in plans if p.key in self._records}
        if not records:
            return set()
        # The release noted no versions, which matters only once a partition's code is old.
        versions = self._data_versions(ids)
        found = {k for k, r in records.items() if versions.get(k.label, r.version) != r.version}
        # Dagster takes an input that was wiped and shown again for one that has changed.
        since = max(self._first_ids_of_inputs(), default=0)
        current = (p.key for p in plans if p.state in (State.CURRENT, State.PROVISIONAL))
        found.update(key for key in current if ids[key.label] < since)
        # Code versions have no index. One changes alone in a rebuild that gives the same rows,
        # and for a whole table in a migration, which one partition is enough to show.
        samples = {record.definition: key for key, record in records.items()}.values()
        if self._with_other_code({key: records[key] for key in samples}, ids):
            return found | self._with_other_code(records, ids)
        suspects = {
            key: record
            for key, record in records.items()
            if record.unchanged_since or key in self._on_old_inputs or key.label in self._marked
        }
        return found | self._with_other_code(suspects, ids)

    def _with_other_code(self, records: Records, ids: Mapping[str, int]) -> set[PartitionKey]:
        tags = self._tags(_MATERIALIZED, [ids[key.label] for key in records])
        return {
            key
            for key, record in records.items()
            if tags.get(key.label, {}).get(CODE_VERSION_TAG, self._shown.code_version)
            != self._code_version(record)
        }

    def _code_version(self, record: BuildRecord) -> str:
        return record.definition + (_ON_OLD_INPUTS if record.day in self._on_old_inputs else "")

    @cached_property
    def _on_old_inputs(self) -> set[PartitionKey]:
        """One that goes on to be stale keeps its mark until it is built."""
        outdated = (
            plan.key
            for plan in self._own.unsettled
            if plan.state is State.OUTDATED
            or (plan.state is State.STALE and plan.key.label in self._marked)
        )
        records = filter(None, map(self._records.get, outdated))
        return {record.day for record in records if record.definition == self._shown.code_version}

    @cached_property
    def _marked(self) -> set[str]:
        """The labels of the partitions that may have been shown so."""
        return set(self._marks.entries())

    @property
    def _marks(self) -> Cache:
        return Cache(self._session.state, f"on outdated inputs {self._name}")

    def _data_versions(self, ids: Mapping[str, int]) -> dict[str, str]:
        storage = self._instance.event_log_storage
        tags = (
            storage.get_latest_tags_by_partition(self._key, _MATERIALIZED, [DATA_VERSION_TAG])
            if self._asset.partitioning
            else self._tags(_MATERIALIZED, list(ids.values()))
        )
        return {k: own[DATA_VERSION_TAG] for k, own in tags.items() if DATA_VERSION_TAG in own}

    def _first_ids_of_inputs(self) -> Iterator[int]:
        for dep in map(asset_key, self._asset.deps):
            found = self._instance.fetch_materializations(dep, limit=1, ascending=True)
            yield from (record.storage_id for record in found.records)

    @cached_property
    def _shown(self) -> Presentation:
        return self._asset.presentation()

    @property
    def _shown_at(self) -> float:
        latest = self._instance.get_latest_materialization_event(self._key)
        return latest.timestamp if latest else 0

    def _earliest_time(self) -> float:
        """Dagster hides what is older than a wipe, and takes the last event for the newest."""
        if not self._instance.has_asset_key(self._key):
            self._instance.report_dagster_event(planned_event(self._name, WHOLE), _NO_RUN)
        (record,) = self._instance.get_asset_records([self._key])
        details = record.asset_entry.asset_details
        return max(((details and details.last_wipe_timestamp) or 0) + 0.001, self._shown_at)

    def _built_at(self, plan: PartitionPlan) -> datetime:
        record = self._records.get(plan.key)
        return record.built_at if record else plan.done_at or self._plan.state.now

    # Which have failed.

    def _failures(self, busy: Busy) -> Iterator[bool]:
        """Dagster colours a partition by the last run that planned it, so each is planned anew."""
        failed = {plan.key for plan in self._own.unsettled if plan.state is State.FAILED}
        last_run = self._last_planned_run()
        has_banner = last_run is not None and last_run.is_failure_or_canceled
        # As the definitions have it: the plan's may be wider, to keep stored partitions.
        defined = self._session.graph[self._name].partitioning
        definition = partitions_of(defined, self._session.project.zone)
        if definition:
            labels = definition.get_partition_keys()
            states = self._instance.get_status_by_partition(self._key, labels, definition) or {}
            red = {PartitionKey.parse(k) for k, s in states.items() if s and s.name == "FAILED"}
            failed &= set(map(PartitionKey.parse, labels)) if failed else set()
            red |= self._under_a_banner() - failed
        else:
            red = (
                {WHOLE} if last_run and last_run.is_failure and self._was_planned_last() else set()
            )
        mended = red - failed or ({WHOLE} if has_banner and not failed else set())
        if not (mended or failed - red) or self._name in busy():
            return
        for key in mended:
            self._instance.report_dagster_event(planned_event(self._name, key), _NO_RUN)
        if mended and definition:
            self._instance.wipe_asset_cached_status([self._key])
        yield bool(mended)
        for key in failed - red:
            run = self._failed_run(key)
            self._instance.report_dagster_event(
                planned_event(self._name, key, run.job_name), run.run_id
            )
            yield True

    def _under_a_banner(self) -> set[PartitionKey]:
        """The partitions that were built since, but whose pages still lead with a failed run."""
        kind = _Event.ASSET_MATERIALIZATION_PLANNED
        planned = self._latest_ids(kind)
        built = self._latest_ids(_MATERIALIZED) if planned else {}
        ids = [id_ for label, id_ in planned.items() if id_ < built.get(label, 0)]
        if not ids:
            return set()
        newest = dg.EventRecordsFilter(kind, self._key, storage_ids=sorted(ids)[-_EVENTS_AT_ONCE:])
        records = self._instance.event_log_storage.get_event_records(newest)
        runs = self._instance.get_runs(dg.RunsFilter(run_ids=list({r.run_id for r in records})))
        failed = {run.run_id for run in runs if run.is_failure}
        return {PartitionKey.parse(r.partition_key or "") for r in records if r.run_id in failed}

    def _last_planned_run(self) -> dg.DagsterRun | None:
        planned = self._instance.get_latest_planned_materialization_info(self._key)
        return self._instance.get_run_by_id(planned.run_id) if planned and planned.run_id else None

    def _was_planned_last(self) -> bool:
        planned = self._instance.get_latest_planned_materialization_info(self._key)
        built = self._latest_ids(_MATERIALIZED).get(WHOLE.label, 0)
        return planned is not None and planned.storage_id > built

    def _failed_run(self, key: PartitionKey) -> dg.DagsterRun:
        failure = self._plan.state.failures.get(self._name, {}).get(key)
        run = self._instance.get_run_by_id(failure.run_id) if failure and failure.run_id else None
        return run if run and run.is_failure else self._stand_in_run

    @cached_property
    def _stand_in_run(self) -> dg.DagsterRun:
        """For failures whose run was cancelled, or is not in this instance."""
        run = dg.DagsterRun(_FAILURES_JOB, status=dg.DagsterRunStatus.FAILURE)
        self._instance.add_run(run)
        for plan in self._own.unsettled:
            if plan.state is State.FAILED:
                message = f"{named(self._name, [plan.key])} had failed before: {plan.reason}"
                self._instance.report_engine_event(message, run)
        return run

    # Why they are as they are.

    def _explanations(self) -> Iterator[bool]:
        if not self._asset.partitioning:
            return
        shown = self._explained()
        amiss = [p for p in self._own.unsettled if p.state in _EXPLAINED or p.action is Action.HOLD]
        wanted = {plan.key for plan in sorted(amiss, key=lambda plan: plan.key)[-MOST_EXPLAINED:]}
        for plan in self._own.partitions:
            said = shown.get(plan.key.label)
            if (said or plan.key in wanted) and said != gist(plan.state, plan.reason):
                yield self._report(state_observation(self._name, plan.key, plan.state, plan.reason))

    def _explained(self) -> dict[str, str]:
        """The gist of each partition's last explanation, unless a materialization has hidden it."""
        if not self._asset.partitioning:
            return self._last_answer()
        observed = self._latest_ids(_Event.ASSET_OBSERVATION)
        built = self._latest_ids(_MATERIALIZED) if observed else {}
        ids = [id_ for label, id_ in observed.items() if id_ > built.get(label, 0)]
        tags = self._tags(_Event.ASSET_OBSERVATION, ids)
        return {label: own[STATE_TAG] for label, own in tags.items() if STATE_TAG in own}

    def _last_answer(self) -> dict[str, str]:
        built = self._latest_ids(_MATERIALIZED).get(WHOLE.label)
        since = dg.AssetRecordsFilter(self._key, after_storage_id=built)
        observations = self._instance.fetch_observations(since, limit=MOST_EXPLAINED).records
        tags = (record.event_log_entry.tags or {} for record in observations)
        return next(({WHOLE.label: own[STATE_TAG]} for own in tags if STATE_TAG in own), {})

    def _checks(self) -> Iterator[bool]:
        shown = self._shown
        findings = Findings(self._session.state, self._name, shown.checks)
        failed = {plan.key for plan in self._own.unsettled if plan.state is State.FAILED}
        stored = self._plan.state.failures.get(self._name, {})
        failures = {key: failure for key, failure in stored.items() if key in failed}
        for check in shown.checks:
            only_warns = check in shown.warning_checks
            evaluation = findings.evaluation(check, failures, self._records, only_warns=only_warns)
            yield from self._evaluate(evaluation, is_known=findings.has_run(check))

    def _evaluate(
        self, wanted: dg.AssetCheckEvaluation, *, is_known: bool = True
    ) -> Iterator[bool]:
        """One that is not known to have run only takes the place of a failure."""
        latest = self._instance.get_latest_asset_check_evaluation_record(wanted.asset_check_key)
        shown = latest.evaluation if latest else None
        if not is_known and (latest is None or (shown and shown.passed)):
            return
        wanted = targeted(self._instance, wanted)
        if shown is None or _gist_of(shown) != _gist_of(wanted):
            yield self._report(wanted)

    # Dagster's storage.

    def _report(self, event: dg.AssetObservation | dg.AssetCheckEvaluation) -> bool:
        self._instance.report_runless_asset_event(event)
        return True

    def _tags(self, kind: dg.DagsterEventType, ids: Sequence[int]) -> dict[str, Mapping[str, str]]:
        """Those of the events with these ids, by their partitions' labels."""
        instance, tags = self._instance, {}
        fetch = (
            instance.fetch_materializations
            if kind is _MATERIALIZED
            else instance.fetch_observations
        )
        for start in range(0, len(ids), _EVENTS_AT_ONCE):
            these = dg.AssetRecordsFilter(
                self._key, storage_ids=ids[start : start + _EVENTS_AT_ONCE]
            )
            for record in fetch(these, limit=_EVENTS_AT_ONCE).records:
                tags[record.partition_key or WHOLE.label] = record.event_log_entry.tags or {}
        return tags

    def _latest_ids(self, kind: dg.DagsterEventType) -> Mapping[str, int]:
        """Of each partition's latest event of this kind, by its label."""
        if self._asset.partitioning:
            return self._instance.get_latest_storage_id_by_partition(self._key, kind)
        records = self._instance.fetch_materializations(self._key, limit=1).records
        return {WHOLE.label: records[0].storage_id} if records else {}


def _gist_of(evaluation: dg.AssetCheckEvaluation) -> str:
    metadata = (f"{label} {entry.value}" for label, entry in sorted(evaluation.metadata.items()))
    outcome = "passed" if evaluation.passed else evaluation.severity.name
    target = evaluation.target_materialization_data
    return gist(outcome, evaluation.description or "", str(target and target.storage_id), *metadata)
