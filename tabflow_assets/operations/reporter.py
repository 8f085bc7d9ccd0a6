"""Hears of work as it happens. This base ignores it all."""

from tabflow_assets.assets.datasource.state import RefreshEvent, RefreshOutcome
from tabflow_assets.operations.outcome import Outcome


class Reporter:
    """Its methods may be called from any thread."""

    def table_started(self, name: str, days: int) -> None:
        pass

    def days_done(self, name: str, days: int) -> None:
        pass

    def table_finished(self, outcome: Outcome) -> None:
        pass

    def refresh_event(self, event: RefreshEvent) -> None:
        pass

    def refresh_finished(self, outcome: RefreshOutcome) -> None:
        pass


class Reporters(Reporter):
    """Passes everything on to each listener."""

    def __init__(self, listeners: list[Reporter]) -> None:
        self.listeners = listeners

    def table_started(self, name: str, days: int) -> None:
        for listener in self.listeners:
            listener.table_started(name, days)

    def days_done(self, name: str, days: int) -> None:
        for listener in self.listeners:
            listener.days_done(name, days)

    def table_finished(self, outcome: Outcome) -> None:
        for listener in self.listeners:
            listener.table_finished(outcome)

    def refresh_event(self, event: RefreshEvent) -> None:
        for listener in self.listeners:
            listener.refresh_event(event)

    def refresh_finished(self, outcome: RefreshOutcome) -> None:
        for listener in self.listeners:
            listener.refresh_finished(outcome)
