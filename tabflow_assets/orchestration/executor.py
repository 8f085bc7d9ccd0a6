"""A Dagster executor that runs independent steps at once, on threads of the run's process.

Dagster's own run one step at a time, or start a process for each, which costs seconds and cannot
share a run's plan, connections or refresh queue. A build mostly waits for its warehouse.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import NamedTuple

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.engine.session import Session
from tabflow_assets.engine.slots import BuildSlots
from tabflow_assets.orchestration.backfills import BACKFILL_TAG
from tabflow_assets.orchestration.history.instance import keep_connections
from tabflow_assets.orchestration.keys import GOES_ON_TAG
from tabflow_assets.orchestration.liveness import THREADS
from tabflow_assets.orchestration.private import (
    ActiveExecution,
    ExecuteRunWithPlanIterable,
    ExecutionPlan,
    ExecutionStep,
    PlanExecutionContext,
    PlanExecutionContextManager,
    PlanOrchestrationContext,
    RetryMode,
    StepDependencyConfig,
    dagster_event_sequence_for_step,
)
from tabflow_assets.orchestration.runs import LANE_TAG

_POLL_SECONDS = 0.1
# Enough to cancel a job and remove what was staged. Being cut short is as safe as a kill.
_SECONDS_TO_STOP = 3


def threaded_executor(project: Project, *, queued: bool) -> dg.ExecutorDefinition:
    """For jobs of Tabflow's assets alone. Runs that are `queued` share their lane's slots."""

    @dg.executor(name=THREADS)
    def threads(_: dg.InitExecutorContext) -> dg.Executor:
        """Builds up to `automation.max_builds` tables at once, in the run's process."""
        return _Threads(project, queued)

    return threads


class _Threads(dg.Executor):
    def __init__(self, project: Project, is_queued: bool) -> None:
        self._project, self._is_queued = project, is_queued

    @property
    def retries(self) -> RetryMode:
        return RetryMode.DISABLED

    def execute(
        self, plan_context: PlanOrchestrationContext, execution_plan: ExecutionPlan
    ) -> Iterator[dg.DagsterEvent]:
        if self._is_queued:
            keep_connections(plan_context.instance)
        resources = PlanExecutionContextManager(
            job=plan_context.job,
            retry_mode=self.retries,
            execution_plan=execution_plan,
            run_config=plan_context.run_config,
            dagster_run=plan_context.dagster_run,
            instance=plan_context.instance,
            raise_on_error=plan_context.raise_on_error,
        )
        yield from ExecuteRunWithPlanIterable(execution_plan, self._steps, resources)

    def _steps(
        self, job_context: PlanExecutionContext, execution_plan: ExecutionPlan
    ) -> Iterator[dg.DagsterEvent]:
        most = self._project.environment.automation.max_builds
        # A table with a bad day fails its own step, and its good days still go downstream.
        goes_on = StepDependencyConfig(require_upstream_step_success=False)
        with (
            Session(self._project) as session,
            execution_plan.start(self.retries, step_dependency_config=goes_on) as active,
        ):
            lane = _lane_of(job_context.dagster_run)
            slots = BuildSlots(session.state, lane, most) if self._is_queued else None
            yield from _Execution(job_context, active, most, slots).events()


def _lane_of(run: dg.DagsterRun) -> str:
    """As Dagster's queue divides them."""
    return run.tags.get(LANE_TAG) or ("ui-backfill" if BACKFILL_TAG in run.tags else "ui")


class _Ended(NamedTuple):
    step_key: str
    error: BaseException | None


class _Execution:
    """Only the run's own thread uses this, Dagster's bookkeeping and the slots."""

    def __init__(
        self,
        context: PlanExecutionContext,
        active: ActiveExecution,
        most: int,
        slots: BuildSlots | None,
    ) -> None:
        self._context, self._active, self._most, self._slots = context, active, most, slots
        self._ready: list[ExecutionStep] = []
        self._last: list[ExecutionStep] = []
        self._running: dict[str, tuple[threading.Thread, ExitStack]] = {}
        self._held: dict[str, list[dg.DagsterEvent]] = {}
        self._news: SimpleQueue[dg.DagsterEvent | _Ended] = SimpleQueue()

    def events(self) -> Iterator[dg.DagsterEvent]:
        try:
            while self._running or not self._active.is_complete:
                if self._active.check_for_interrupts():
                    raise dg.DagsterExecutionInterruptedError
                for step in self._active.get_steps_to_execute():
                    goes_last = int(step.tags.get("dagster/priority", 0)) < 0
                    (self._last if goes_last else self._ready).append(step)
                yield from self._advance()
                yield from self._active.plan_events_iterator(self._context)
        finally:
            self._interrupt()

    def _advance(self) -> Iterator[dg.DagsterEvent]:
        if self._running or min(len(self._ready), self._most) > 1:
            while self._ready and (slot := self._slot()) is not None:
                self._start(self._ready.pop(0), slot)
            yield from self._next_news()
        elif self._ready:
            # Nothing can join it, and on this thread an interrupt reaches it at once.
            with self._first_slot():
                yield from self._run_here(self._ready.pop(0))
        elif self._last:
            # It only waits for another service, so it takes no slot.
            yield from self._run_here(self._last.pop(0))

    def _slot(self) -> ExitStack | None:
        if not self._running:
            return self._first_slot()
        if len(self._running) >= self._most:
            return None
        return self._slots.another() if self._slots else ExitStack()

    def _first_slot(self) -> ExitStack:
        with dg.raise_execution_interrupts():
            return self._slots.first() if self._slots else ExitStack()

    def _events_of(self, step: ExecutionStep) -> Iterator[dg.DagsterEvent]:
        shared, run = self._context, self._context.dagster_run
        # A step sets tags on its run while it lasts, so each is given a copy.
        tags = {**run.tags, GOES_ON_TAG: "true"}
        data = shared.plan_data._replace(dagster_run=run._replace(tags=tags))
        own = PlanExecutionContext(
            data, shared._execution_data, shared.log, shared.output_capture, shared.event_loop
        )
        return dagster_event_sequence_for_step(own.for_step(step, self._active.get_known_state()))

    def _run_here(self, step: ExecutionStep) -> Iterator[dg.DagsterEvent]:
        for event in self._events_of(step):
            yield event
            self._active.handle_event(event)
        self._active.verify_complete(self._context, step.key)

    def _start(self, step: ExecutionStep, slot: ExitStack) -> None:
        events = self._events_of(step)

        def run() -> None:
            try:
                for event in events:
                    self._news.put(event)
                self._news.put(_Ended(step.key, None))
            except BaseException as error:
                self._news.put(_Ended(step.key, error))

        thread = threading.Thread(target=copy_context().run, args=[run], name=step.key, daemon=True)
        self._running[step.key] = thread, slot
        thread.start()

    def _next_news(self) -> Iterator[dg.DagsterEvent]:
        """Until a step ends, or there has been no news for a moment."""
        with suppress(Empty):
            while not isinstance(news := self._news.get(timeout=_POLL_SECONDS), _Ended):
                yield news
                self._held.setdefault(news.step_key or "", []).append(news)
            self._running.pop(news.step_key)[1].close()
            # Only now, since an output would start what follows before it is published.
            for event in self._held.pop(news.step_key, ()):
                self._active.handle_event(event)
            if news.error:
                raise news.error
            self._active.verify_complete(self._context, news.step_key)

    def _interrupt(self) -> None:
        """Python sends signals to the main thread alone, so this passes a Ctrl-C on to the steps.

        A step gets it with its next line of Python, and from then on only cleans up.
        """
        for thread, _ in self._running.values():
            if thread.is_alive():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
                )
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread, slot in self._running.values():
            with slot:
                thread.join(max(0, deadline - time.monotonic()))
