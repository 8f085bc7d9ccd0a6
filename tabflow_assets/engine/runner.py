"""One run. Each step locks its asset, observes, plans again, executes, records and reports."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from tabflow_assets.core.errors import DataError, TabflowError, TransientError, UsageError
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import Failure
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.status import Caveat, Caveats, State
from tabflow_assets.engine.asset import Action, JobQueue, PartitionPlan, QueuedAsset, Step
from tabflow_assets.engine.journal import Journal
from tabflow_assets.engine.plan import (
    AssetPlan,
    Plan,
    Work,
    make_plan,
    observe,
    observe_and_plan,
    refusals,
    select,
    updated_caveats,
)
from tabflow_assets.engine.results import AssetResult, Reporter, Reporters, RunReport, Staged
from tabflow_assets.engine.session import Session
from tabflow_assets.project.faults import fault_notices

_UNREACHED = "the run ended before it got there"


class Runner:
    """Dagster calls the steps: `run_step` for each asset, and `finish_jobs` for the queued ones.

    Steps of assets that do not depend on each other may run at once, on threads.
    """

    def __init__(
        self, session: Session, request: Request, reporter: Reporter, cleanup: ExitStack
    ) -> None:
        self.session = session
        self.request = request
        self.reporters = Reporters([reporter])
        self.selection = select(session, request)
        self.graph = session.graph
        self.report = RunReport(self.graph.sections)
        self._cleanup = cleanup
        self._journal = Journal(session)
        self._plan: Plan | None = None
        self._caveats: dict[str, Mapping[PartitionKey, Caveat]] | None = None
        self._caveats_guard, self._jobs_guard = threading.Lock(), threading.Lock()
        self._reached: set[str] = set()
        self._awaited: dict[str, set[str]] = {}
        self._offered: set[str] = set()
        self._job_reasons: dict[str, str] = {}
        self._skipped: list[AssetResult] = []
        self._queues: dict[type[QueuedAsset[Any, Any]], JobQueue] = {}

    def prepare(self, names: Iterable[str]) -> None:
        """Raises `UsageError` unless these may be written."""
        for kind, assets in self.graph.by_kind(names).items():
            self.report.general_warnings += kind.prepare(self.session, assets)

    def plan(self) -> Plan:
        """Also fills the report with how things stand, which each step then overwrites."""
        session, request, report = self.session, self.request, self.report
        plan = self._plan = observe_and_plan(session, self.selection, request)
        self._caveats = dict(plan.caveats)
        for name, own in plan.assets.items():
            result = report.results[name] = self._new_result(name, own.partitions)
            self._note_idle(result, own)
            result.error = plan.state.errors.get(name)
        if (request.first or request.last) and not any(map(any, self.selection.values())):
            report.general_warnings.append((None, "No table has a day in that range."))
        report.met_a_fault = any(self.graph[name].is_broken for name in self.selection)
        faults = fault_notices(session.project).items()
        report.general_warnings += [(None, text) for n, text in faults if n not in self.selection]
        # A file that cannot be read may define, or be renamed from, any stored table.
        if self.selection and not (request.names or faults):
            report.general_warnings += [w for k in self.graph.kinds for w in k.leftovers(session)]
        return plan

    def expect(self, names: Sequence[str]) -> None:
        """Says which steps this process will run, so that each job can start when it is ready."""
        for name in self.graph.queued.intersection(names):
            self._awaited[name] = set(self.graph.upstream(self.graph[name].deps)).intersection(
                names
            )
        self._start_ready_jobs()

    def run_step(self, name: str, run_id: str) -> AssetResult:
        """The whole step, with each batch published as soon as it has passed its checks."""
        for staged in self.stage_step(name, run_id):
            staged.publish()
        return self.report.results[name]

    def stage_step(self, name: str, run_id: str) -> Generator[Staged, None, None]:
        """The step, which pauses at each batch for its caller to publish. `report` has the result.

        It never raises for a bad partition, which would stop all that follows it.
        """
        session = self.session
        result = self.report.results[name] = self._new_result(name)
        step = Step(session, self.request, self.reporters, run_id, result, session.now())
        try:
            keys = self._keys_in_play(name)
            while keys:
                with (
                    session.locks.writing(name),
                    self.reporters.holding_lock(name),
                    self.graph[name].held(session),
                ):
                    keys = yield from self._work_on(step, name, keys)
        except TabflowError as error:
            result.error = str(error)
        self.reporters.ended(result)
        self._reached.add(name)
        with self._jobs_guard:
            for awaited in self._awaited.values():
                awaited.discard(name)
            self._start_ready_jobs()

    def has_reached(self, name: str) -> bool:
        """Whether the asset's step has run to its end."""
        return name in self._reached

    def finish_jobs(self, names: Sequence[str]) -> Iterator[AssetResult]:
        """Starts those of these queued assets that are due, and yields each result as it comes."""
        self._offer(names)
        skipped, self._skipped = self._skipped, []
        for results in (skipped, *(queue.finish() for queue in self._queues.values())):
            for result in results:
                if result.done:
                    result.metadata[f"{result.verbs[1]} because"] = self._job_reasons[result.name]
                    self._journal.note_job(result.name, self._job_reasons[result.name])
                self.report.results[result.name] = result
                self._reached.add(result.name)
                self.reporters.ended(result)
                yield result

    def run_here(self, work: Work, run_id: str = "") -> None:
        """Runs the steps in order, in this process and without Dagster."""
        self.expect(work.names)
        for name in work.names:
            if name not in self.graph.queued:
                self.run_step(name, run_id)
        list(self.finish_jobs([name for name in work.names if name in self.graph.queued]))

    def note_unreached(self, plan: Plan) -> None:
        """A step that crashes takes others with it, which must not pass for up to date."""
        for name in set(plan.work.names) - self._reached:
            if isinstance(asset := self.graph[name], QueuedAsset):
                self.report.results[name] = asset.skipped(_UNREACHED)
            else:
                keys = plan.assets[name].keys_to(Action.RUN, Action.REFUSE)
                self.report.results[name].waiting.update(dict.fromkeys(keys, _UNREACHED))

    def _work_on(
        self, step: Step, name: str, keys: Sequence[PartitionKey]
    ) -> Generator[Staged, None, list[PartitionKey]]:
        """One turn under the lock. Returns the keys that are still to do."""
        session, result = self.session, step.result
        # Planned from what is stored now, since another run may have done the work meanwhile.
        plan = self._plan_again({name: keys})
        if name in plan.state.errors:
            raise TransientError(plan.state.errors[name])
        own, failures = plan.assets[name], plan.state.failures.get(name, {})
        result.records = plan.state.records[name]
        self._note_idle(result, own)
        step.notify(own.notifications)
        tried = {p.key: p for p in own.unsettled if p.is_tried}
        due = own.keys_to(Action.RUN)
        if due and not result.reasons:
            self.reporters.started(name, len(due))
        result.reasons |= {key: tried[key].reason for key in due}
        caveats = dict.fromkeys(keys) | {p.key: p.caveat for p in own.unsettled}
        mended = (
            p.key
            for p in own.unsettled
            if p.has_work and not p.is_tried and p.state is not State.FAILED
        )
        session.failures.clear(name, failures.keys() & mended)

        postponed = []
        try:
            for outcome in own.asset.execute(step, own.unsettled):
                if isinstance(outcome, Staged):
                    yield outcome
                    continue
                key = outcome.key
                if outcome.postponed:
                    postponed.append(key)
                elif outcome.error is None:
                    result.done[key], caveats[key] = outcome, None
                    session.failures.clear(name, failures.keys() & {key})
                else:
                    caveats[key] = self._fail(step, name, tried[key], outcome.error)
        finally:
            with self._caveats_guard:
                if self._caveats is not None:
                    self._caveats[name] = updated_caveats(self._caveats.get(name, {}), caveats)
            if done := {key: tried[key].reason for key in tried.keys() & result.done}:
                result.records = None
                with suppress(TransientError):
                    result.records = own.asset.records(session)
                self._journal.note_builds(result, done, plan.state.records[name], step.run_id)
        return postponed

    def _fail(self, step: Step, name: str, plan: PartitionPlan, error: TabflowError) -> Caveat:
        step.result.failed[plan.key] = str(error)
        is_transient = not isinstance(error, DataError)
        failure = Failure(
            plan.attempt, str(error), self.session.now(), is_transient, run_id=step.run_id
        )
        self.session.failures.add(name, {plan.key: failure})
        return Caveat(State.FAILED, frozenset([name]), failed=True, missed=plan.takes_in)

    def _plan_again(self, selection: Mapping[str, Sequence[PartitionKey]]) -> Plan:
        has_deps = any(self.graph[n].deps or self.graph[n].is_sequential for n in selection)
        caveats = self._known_caveats() if has_deps else {}
        state = replace(observe(self.session, selection), caveats=caveats)
        return make_plan(self.graph, selection, state, self.request, foresee=False)

    def _known_caveats(self) -> Caveats:
        """Each step keeps them up to date. A run that was not planned finds them when needed."""
        with self._caveats_guard:
            if self._caveats is None:
                read = {dep for name in self.selection for dep in self.graph[name].deps}
                read.update(name for name in self.selection if self.graph[name].is_sequential)
                selection = {name: keys for name, keys in self.selection.items() if name in read}
                stored = observe_and_plan(self.session, selection, Request(), foresee=False)
                self._caveats = dict(stored.caveats)
            return dict(self._caveats)

    def _keys_in_play(self, name: str) -> Sequence[PartitionKey]:
        """A step plans again, but need not for the partitions that were just found settled."""
        if self._plan is None or name in self._plan.unforeseen:
            return self.selection.get(name, ())
        own = self._plan.assets[name]
        if own.asset.must_observe_all(own.unsettled):
            return self.selection[name]
        return [plan.key for plan in own.unsettled]

    def _new_result(self, name: str, plans: Sequence[PartitionPlan] = ()) -> AssetResult:
        asset = self.graph[name]
        if isinstance(asset, QueuedAsset):
            return asset.skipped(plans[0].reason)
        return AssetResult(name, asset.section, asset.verbs)

    def _note_idle(self, result: AssetResult, own: AssetPlan) -> None:
        result.warn(own.asset.warnings(own.unsettled, self.request))
        for plan in own.unsettled:
            if plan.state is State.WAITING and own.asset.reports_waiting:
                result.waiting[plan.key] = plan.reason
                if plan.caveat and plan.caveat.failed:
                    result.held_up[plan.key] = plan.reason
            elif plan.action is Action.HOLD:
                result.frozen[plan.key] = plan.reason
            elif own.asset.is_broken:
                result.failed[plan.key] = plan.reason
        if own.asset.is_broken and (
            summary := own.asset.summary(own.partitions, self.session.now())
        ):
            result.summary = summary._replace(text=f": {summary.text}")

    def _start_ready_jobs(self) -> None:
        # Their own step tries again. Raising here would skip assets downstream.
        with suppress(TransientError):
            self._offer([name for name, awaited in self._awaited.items() if not awaited])

    def _offer(self, names: Sequence[str]) -> None:
        """Submits those that are due. Each is considered once."""
        if not (new := self.graph.in_order(set(names) - self._offered)):
            return
        plan = self._plan_again({name: [WHOLE] for name in new})
        self._offered.update(new)
        due = [name for name in new if plan.assets[name].keys_to(Action.RUN)]
        self._job_reasons |= {name: plan.assets[name].partitions[0].reason for name in due}
        self._skipped += [
            self._new_result(name, plan.assets[name].partitions) for name in new if name not in due
        ]
        for kind, assets in self.graph.by_kind(due).items():
            assert issubclass(kind, QueuedAsset)
            if kind not in self._queues:
                queue = kind.open_queue(self.session, self.request, self.reporters)
                self._queues[kind] = self._cleanup.enter_context(queue)
            self._queues[kind].submit([asset.name for asset in assets])


@contextmanager
def open_runner(
    session: Session, request: Request, reporter: Reporter | None = None
) -> Iterator[Runner]:
    session.warehouse.is_unattended = request.mode is Mode.AUTOMATIC
    request = replace(request, names=session.graph.expand(request.names))
    if request.mode is Mode.MANUAL and not request.outdated:
        wanted = request.first is not None or session.warehouse.rebuilds_outdated
        request = replace(request, outdated=wanted)
    with ExitStack() as cleanup:
        yield Runner(session, request, reporter or Reporter(), cleanup)


def bring_up_to_date(runner: Runner, execute: Callable[[Runner, Work], None]) -> RunReport:
    """`execute` runs the steps. It is not called where at most some notes need correcting."""
    runner.prepare(runner.selection)
    plan = runner.plan()
    steps = [plan.assets[name] for name in plan.work.names]
    if any(
        own.notifications or own.keys_to(Action.RUN, Action.REFUSE, Action.CHECK) for own in steps
    ):
        execute(runner, plan.work)
        runner.note_unreached(plan)
    else:
        runner.run_here(plan.work)
    return runner.report


@dataclass(frozen=True)
class DryRun:
    """What a run would do, and cost."""

    report: RunReport
    """Nothing in it is done: the partitions that would be are those with a reason."""
    reasons: dict[str, str]
    """Why each queued asset would start a job, or would not."""
    bytes: dict[str, int]

    def to_json(self) -> dict[str, object]:
        plan = {
            name: {
                "days": {key.label: reason for key, reason in result.reasons.items()},
                "bytes": self.bytes.get(name),
            }
            for name, result in self.report.results.items()
            if result.reasons
        }
        return {**self.report.to_json(), "plan": plan}


def dry_run(runner: Runner) -> DryRun:
    if refused := refusals(runner.session, runner.selection):
        raise UsageError("\n".join(dict.fromkeys(refused.values())))
    reasons, sizes = {}, {}
    for name, own in runner.plan().assets.items():
        result = runner.report.results[name]
        result.reasons = {p.key: p.reason for p in own.unsettled if p.action is Action.RUN}
        result.failed |= {p.key: p.reason for p in own.unsettled if p.action is Action.REFUSE}
        if name in runner.graph.queued:
            reasons[name] = own.partitions[0].reason
        keys = list(result.reasons)
        if keys and (size := own.asset.estimate_bytes(runner.session, keys)) is not None:
            sizes[name] = size
    return DryRun(runner.report, reasons, sizes)
