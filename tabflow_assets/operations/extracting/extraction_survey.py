"""Looks at what has landed for a table that is extracted, and at what its source offers."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from tabflow_assets.ingest.extract.landing import Landed, Landing
from tabflow_assets.model.days import DayKey
from tabflow_assets.model.files import Arrival
from tabflow_assets.model.receipt import Receipt
from tabflow_assets.model.records import Records
from tabflow_assets.model.table import Table
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.extraction import DayFacts, ExtractionRules
from tabflow_assets.planning.latest import choose_latest
from tabflow_assets.state.extractions import Extractions
from tabflow_assets.storage.arrivals import find_arrivals

_EMPTY_GZIP_BYTES = 20


class ExtractionSurvey:
    def __init__(self, session: Session, table: Table) -> None:
        assert table.settings.extract is not None
        zone = table.partition.zone if table.partition else session.project.zone
        self._session = session
        self.table = table
        self.rules = ExtractionRules(table, table.settings.extract, zone)
        self.store = Extractions(session.state)

    @cached_property
    def landing(self) -> Landing:
        return Landing(self.table, self._session.storage, self.store)

    def facts(self, days: Sequence[DayKey], *, ask_source: bool = True) -> dict[DayKey, DayFacts]:
        offered = self._offered(days) if ask_source else {}
        facts = {}
        for day, landed in self.landing.look(days).items():
            receipt, arrival = self._receipt(day, landed), offered.get(day) or Arrival("")
            foreign = landed.others[0].path if landed.others and not landed.file else None
            files, superseded = arrival.files, None
            if arrival.deliveries:
                copied = (receipt.sources, receipt.superseded) if receipt else ((), None)
                latest = choose_latest(arrival, *copied)
                files, superseded = latest.files, latest.superseded
            facts[day] = DayFacts(receipt, foreign, files, superseded, bool(arrival.being_written))
        return facts

    def _receipt(self, day: DayKey, landed: Landed) -> Receipt | None:
        """Where the receipt is lost, a file or a built day still shows that there was a fetch."""
        if landed.receipt:
            return landed.receipt
        if landed.file:
            rows = 0 if landed.file.size <= _EMPTY_GZIP_BYTES else None
            return self._inferred(day, landed.file.modified, rows)
        record = None if landed.others or day is None else self.records.get(day)
        if record and (record.files or record.rows or record.adopted):
            return Receipt(record.built_at, final=record.complete, rows=record.rows)
        return None

    def _inferred(self, day: DayKey, at: datetime, rows: int | None) -> Receipt:
        return Receipt(at, final=day is not None and self.table.is_over(day, at), rows=rows)

    @cached_property
    def records(self) -> Records:
        return self._session.warehouse.records([self.table]).get(self.table.name, {})

    def _offered(self, days: Sequence[DayKey]) -> dict[DayKey, Arrival]:
        source = self.rules.extract.files
        if source is None:
            return {}
        listed = days if source.names_day else [None]
        arrivals = find_arrivals(
            self._session.storage, source.as_load(), listed, self._session.now()
        )
        ready = {
            day: arrival
            for day, arrival in arrivals.items()
            if arrival.has_marker or not source.wait_for
        }
        return (
            ready if source.names_day else {day: found for found in ready.values() for day in days}
        )
