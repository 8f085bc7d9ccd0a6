"""Refreshes datasources in the background, so that tables keep building while jobs run."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date
from functools import partial
from queue import Empty, SimpleQueue

from tabflow_assets.assets.datasource.admission import Admission
from tabflow_assets.assets.datasource.incremental import find_target
from tabflow_assets.assets.datasource.outcomes import (
    Outcomes,
    RefreshLogger,
    RefreshRequest,
    seconds_text,
)
from tabflow_assets.assets.datasource.refresher import Refresher
from tabflow_assets.assets.datasource.simulator.server import simulate_project
from tabflow_assets.assets.datasource.state import (
    RefreshEvent,
    RefreshHistory,
    RefreshOutcome,
    RefreshSlots,
    SiteMemory,
    Slot,
)
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient, Totals
from tabflow_assets.assets.datasource.tableau.connection import LONG_PAUSE_SECONDS
from tabflow_assets.assets.datasource.tableau.errors import Stopped
from tabflow_assets.assets.datasource.verification import TableSource
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.state.database import StateStore

_LONGEST_WAIT_FOR_A_START = 1.0
# Long enough for a start that is on its way to have its job recorded.
_SECONDS_TO_STOP = 1.0


class Channel:
    """Carries requests to the dispatcher's thread, and events and outcomes back."""

    def __init__(self, listener: Callable[[RefreshEvent], None]) -> None:
        self._listener: Callable[[RefreshEvent], None] | None = listener
        self._listener_guard = threading.Lock()
        self._requests: SimpleQueue[Sequence[RefreshRequest]] = SimpleQueue()
        self._results: SimpleQueue[RefreshOutcome | Exception] = SimpleQueue()

    def post(self, requests: Sequence[RefreshRequest]) -> None:
        self._requests.put(requests)

    def wake(self) -> None:
        self.post([])

    def collect(self, seconds: float | None) -> list[RefreshRequest]:
        """All that was posted, after waiting at most this long for a post."""
        try:
            requests = list(self._requests.get(timeout=seconds))
        except Empty:
            return []
        while not self._requests.empty():
            requests += self._requests.get()
        return requests

    def announce(self, event: RefreshEvent) -> None:
        with self._listener_guard:
            if self._listener:
                self._listener(event)

    def fall_silent(self) -> None:
        with self._listener_guard:
            self._listener = None

    def deliver(self, outcome: RefreshOutcome) -> None:
        self._results.put(outcome)

    def next_result(self) -> RefreshOutcome | Exception:
        """An outcome, or what killed one of the threads."""
        return self._results.get()

    def spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Stopped:
                pass
            except Exception as error:
                self._results.put(error)

        # A daemon, so that a request which hangs cannot hold up Ctrl-C.
        thread = threading.Thread(target=guarded, name="tableau-refresh", daemon=True)
        thread.start()
        return thread


class Dispatcher:
    def __init__(
        self,
        client: TableauClient,
        admission: Admission,
        refresher: Refresher,
        outcomes: Outcomes,
        channel: Channel,
    ) -> None:
        self._client, self._admission = client, admission
        self._refresher, self._outcomes, self._channel = refresher, outcomes, channel
        self._waiting: list[RefreshRequest] = []
        self._workers: list[threading.Thread] = []
        self._reported_pause = self._reported_other_runs = False
        # Only other processes' slots need looking for: our own workers wake us.
        self._tick = min(0.5, max(0.01, client.policy.poll_interval / 4))

    def run(self) -> None:
        """Until the connection is stopped."""
        with suppress(errors.Stopped):
            while True:
                arrived = self._channel.collect(self._tick if self._waiting else None)
                self._client.connection.raise_if_stopped()
                self._waiting += [request for request in arrived if self._accept(request)]
                if error := self._refresher.site_error:
                    self._fail_waiting(error)
                if self._waiting:
                    self._start_what_may_start()
                    self._adopt_orphans()

    def wait_for_workers(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for worker in self._workers:
            worker.join(max(0, deadline - time.monotonic()))

    def _accept(self, request: RefreshRequest) -> bool:
        """Whether it is to wait for a slot. If not, its outcome has been delivered."""
        if request.target:
            return True
        try:
            if outcome := self._refresher.outcome_if_not_due(request):
                self._channel.deliver(outcome)
                return False
            if not self._refresher.site_error:
                request.target = find_target(self._client, request.datasource)
                self._outcomes.found(request.name, request.target)
                if request.target.caution:
                    self._outcomes.logger(request.name).warn(request.target.caution)
        except errors.SiteUnusable as error:
            self._refresher.give_up_on_site(error)
        except errors.Transient as error:
            advice = "Check `tableau.server` in tabflow.yaml, and that the server is up"
            self._refresher.give_up_on_site(errors.SiteUnusable(f"{error}. {advice}"))
        except TabflowError as error:
            self._channel.deliver(self._outcomes.failed(request, error))
            return False
        return True

    def _fail_waiting(self, error: errors.SiteUnusable) -> None:
        while self._waiting:
            self._channel.deliver(self._outcomes.failed(self._waiting.pop(0), error))

    def _start_what_may_start(self) -> None:
        settings, busy = self._client.settings, self._admission.busy_content()
        ready = [request for request in self._waiting if request.not_before <= time.monotonic()]
        for request in sorted(ready, key=lambda request: request.rank(settings)):
            target = request.target
            if target is None or target.content.id in busy:
                continue
            if self._refresher.site_error or self._is_paused(request):
                return
            urgent = request.is_urgent(settings)
            slot = self._admission.claim(target.content.id, request.name, urgent=urgent)
            if slot is None:
                self._wait_for_slot(request, urgent=urgent)
                return
            busy.add(slot.content_id)
            self._waiting.remove(request)
            answered = threading.Event()
            self._spawn(partial(self._work, request, target, slot, answered.set))
            # One start at a time keeps their order, and lets a 429 stop those behind it.
            answered.wait(min(_LONGEST_WAIT_FOR_A_START, 5 * self._client.policy.poll_interval))

    def _wait_for_slot(self, next_up: RefreshRequest, *, urgent: bool) -> None:
        if urgent:
            self._admission.reserve_next_slot(3 * self._tick)
        if not self._workers and not self._reported_other_runs:
            self._reported_other_runs = True
            self._outcomes.logger(next_up.name).info(
                "it waits, as other runs' jobs hold every slot"
            )

    def _is_paused(self, next_up: RefreshRequest) -> bool:
        pause = self._admission.starts_resume_in()
        if pause > self._client.policy.poll_interval and not self._reported_pause:
            logger = self._outcomes.logger(next_up.name)
            say = logger.warn if pause > LONG_PAUSE_SECONDS else logger.info
            say(f"it waits {seconds_text(pause)}, with all others, for the limit on starts")
        self._reported_pause = pause > 0
        return pause > 0

    def _adopt_orphans(self) -> None:
        self._client.connection.raise_if_stopped()
        for slot in self._admission.adopt_orphans(can_list_jobs=self._client.jobs.can_list):
            self._spawn(partial(self._refresher.inherit, slot))

    def _work(
        self,
        request: RefreshRequest,
        target: Target,
        slot: Slot,
        start_answered: Callable[[], None],
    ) -> None:
        outcome: RefreshOutcome | None
        try:
            outcome = self._refresher.run(request, target, slot, start_answered)
        except errors.Stopped:
            raise
        except Exception as error:  # Whatever broke this one must not stop the others.
            outcome = self._outcomes.failed(request, error)
        if outcome:
            self._channel.deliver(outcome)
        else:
            self._channel.post([request])

    def _spawn(self, work: Callable[[], None]) -> None:
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        self._workers.append(self._channel.spawn(work))


class RefreshQueue:
    """`on_event` is called from other threads, one call at a time."""

    def __init__(
        self,
        project: Project,
        client: TableauClient,
        state: StateStore,
        tables: TableSource,
        on_event: Callable[[RefreshEvent], None],
    ) -> None:
        self._project, self._client, self._state, self._tables = project, client, state, tables
        self._history = RefreshHistory.of(project, state)
        self._channel = Channel(on_event)
        self._unfinished: dict[str, RefreshRequest] = {}
        self._thread = self._channel.spawn(self._dispatch)

    def submit(
        self, datasources: Sequence[Datasource], *, only_if_due: bool, accept_loss: bool = False
    ) -> None:
        """Returns at once. A datasource whose outcome is still to come is not added again."""
        states = self._history.states(datasource.name for datasource in datasources)
        requests = {
            each.name: RefreshRequest(each, only_if_due, states[each.name], accept_loss)
            for each in datasources
            if each.name not in self._unfinished
        }
        self._unfinished |= requests
        self._channel.post(list(requests.values()))

    def finish(self) -> Iterator[RefreshOutcome]:
        """Yields one outcome for each submitted datasource, as it happens."""
        while self._unfinished:
            result = self._channel.next_result()
            if isinstance(result, RefreshOutcome):
                del self._unfinished[result.name]
                yield result
            else:
                self.close()
                yield from self._abandon(result)

    def expiry_notice(self) -> str | None:
        return self._client.connection.session.expiry_notice()

    def close(self) -> None:
        """Jobs in flight go on, and stay recorded for the next run to follow."""
        self._client.connection.stop()
        self._channel.wake()
        self._thread.join(_SECONDS_TO_STOP + 0.5)
        self._channel.fall_silent()

    def _abandon(self, error: Exception) -> Iterator[RefreshOutcome]:
        """The queue itself broke, as when the state database is lost."""
        cause = str(error) if isinstance(error, TabflowError) else repr(error)
        simulated = self._client.simulated
        while self._unfinished:
            name, request = self._unfinished.popitem()
            logger = RefreshLogger(
                name, request.datasource.title, simulated, self._channel.announce
            )
            message = logger.sentence(f"not refreshed, as the refresh queue stopped: {cause}")
            yield RefreshOutcome(name, "failed", request.jobs_started, simulated, message)

    def _dispatch(self) -> None:
        client, history, channel = self._client, self._history, self._channel
        with RefreshSlots(self._state).lease() as owner:
            admission = Admission(self._state, client.memory, client.settings, owner)
            outcomes = Outcomes(self._project, client, history, channel.announce)
            # A pause holds up every datasource, so it is told of the site.
            client.connection.on_long_pause = outcomes.logger("Tableau").warn
            refresher = Refresher(
                self._project, client, admission, history, self._tables, outcomes, channel.wake
            )
            dispatcher = Dispatcher(client, admission, refresher, outcomes, channel)
            try:
                dispatcher.run()
            finally:
                client.connection.stop()
                dispatcher.wait_for_workers(_SECONDS_TO_STOP)
                admission.retire()


@contextmanager
def open_queue(
    project: Project,
    state: StateStore,
    tables: TableSource,
    on_event: Callable[[RefreshEvent], None],
) -> Iterator[RefreshQueue]:
    tables = _OneCallAtATime(tables)
    with ExitStack() as stack:
        settings = project.environment.tableau or stack.enter_context(
            simulate_project(project, tables, SiteMemory(state, simulated=True))
        )
        client = TableauClient(project, settings, state)
        yield stack.enter_context(closing(RefreshQueue(project, client, state, tables, on_event)))


class _OneCallAtATime:
    def __init__(self, tables: TableSource) -> None:
        self._tables = tables
        self._guard = threading.Lock()

    def version(self, datasource: Datasource) -> str | None:
        with self._guard:
            return self._tables.version(datasource)

    def records(self, datasource: Datasource) -> Mapping[str, Records]:
        with self._guard:
            return self._tables.records(datasource)

    def measure(self, datasource: Datasource, since: date | None = None) -> Totals:
        with self._guard:
            return self._tables.measure(datasource, since)

    def measure_days(self, datasource: Datasource, after: object) -> Sequence[Totals]:
        with self._guard:
            return self._tables.measure_days(datasource, after)
