"""Refreshes datasources in the background, so that tables keep building while jobs run."""

from collections.abc import Callable, Iterator, Sequence

from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.model.refresh import RefreshEvent, RefreshOutcome
from tabflow_assets.model.tableau import Datasource
from tabflow_assets.state.database import StateDatabase
from tabflow_assets.state.refresh_history import RefreshHistory
from tabflow_assets.state.refresh_slots import RefreshSlots
from tabflow_assets.tableau.admission import Admission
from tabflow_assets.tableau.client import TableauClient
from tabflow_assets.tableau.dispatcher import Dispatcher
from tabflow_assets.tableau.mailbox import Mailbox
from tabflow_assets.tableau.outcomes import Outcomes
from tabflow_assets.tableau.refresher import Refresher
from tabflow_assets.tableau.reporting import Voice
from tabflow_assets.tableau.ticket import Ticket
from tabflow_assets.tableau.verification import TableSource

# Long enough for a start that is on its way to have its job recorded.
_SECONDS_TO_STOP = 1.0


class RefreshQueue:
    """`on_event` is called from other threads, one call at a time."""

    def __init__(
        self,
        project: Project,
        client: TableauClient,
        state: StateDatabase,
        tables: TableSource,
        on_event: Callable[[RefreshEvent], None],
    ) -> None:
        self._project, self._client, self._state, self._tables = project, client, state, tables
        self._history = RefreshHistory.of(project, state)
        self._mailbox = Mailbox(on_event)
        self._unfinished: dict[str, Ticket] = {}
        self._thread = self._mailbox.spawn(self._dispatch)

    def submit(self, datasources: Sequence[Datasource], *, only_if_due: bool) -> None:
        """Returns at once. A datasource whose outcome is still to come is not added again."""
        states = self._history.states(datasource.name for datasource in datasources)
        tickets = {
            datasource.name: Ticket(datasource, only_if_due, states[datasource.name])
            for datasource in datasources
            if datasource.name not in self._unfinished
        }
        self._unfinished |= tickets
        self._mailbox.post(list(tickets.values()))

    def finish(self) -> Iterator[RefreshOutcome]:
        """Yields one outcome for each submitted datasource, as it happens."""
        while self._unfinished:
            result = self._mailbox.next_result()
            if isinstance(result, RefreshOutcome):
                del self._unfinished[result.name]
                yield result
            else:
                self.close()
                yield from self._abandon(result)

    def close(self) -> None:
        """Jobs in flight go on, and stay recorded for the next run to follow."""
        self._client.connection.stop()
        self._mailbox.wake()
        self._thread.join(_SECONDS_TO_STOP + 0.5)
        self._mailbox.fall_silent()

    def _abandon(self, error: Exception) -> Iterator[RefreshOutcome]:
        """The queue itself broke, as when the state database is lost."""
        cause = str(error) if isinstance(error, TabflowError) else repr(error)
        simulated = self._client.simulated
        while self._unfinished:
            name, ticket = self._unfinished.popitem()
            message = Voice(name, simulated, self._mailbox.announce).sentence(
                f"not refreshed, as the refresh queue stopped: {cause}"
            )
            yield RefreshOutcome(name, "failed", ticket.jobs_started, simulated, message)

    def _dispatch(self) -> None:
        client, history, mailbox = self._client, self._history, self._mailbox
        with RefreshSlots(self._state).seat() as seat:
            admission = Admission(self._state, client.memory, client.settings, seat)
            outcomes = Outcomes(client, history, mailbox.announce)
            # A pause holds up every datasource, so it is told of the site.
            client.connection.on_long_pause = outcomes.voice("Tableau").warn
            refresher = Refresher(
                self._project, client, admission, history, self._tables, outcomes, mailbox.wake
            )
            dispatcher = Dispatcher(client, admission, refresher, outcomes, mailbox)
            try:
                dispatcher.run()
            finally:
                client.connection.stop()
                dispatcher.wait_for_workers(_SECONDS_TO_STOP)
                admission.retire()
