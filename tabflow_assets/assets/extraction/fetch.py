"""Fetches and lands days one by one, so that a bad day fails alone."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path, PurePosixPath

from tabflow_assets.assets.extraction.landing import ExtractionSurvey
from tabflow_assets.assets.extraction.rules import DayFacts, Need
from tabflow_assets.assets.extraction.sources.source import Fetched, Source, SourceDown
from tabflow_assets.assets.extraction.state import Receipt
from tabflow_assets.core.errors import DataError, InvalidCall, Outage, TabflowError, require_extra
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import DayKey, day_at
from tabflow_assets.core.records import Failure
from tabflow_assets.core.request import Request
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session

_MOST_OUTAGES_IN_A_ROW = 3


@dataclass(frozen=True)
class LandedDay:
    path: str
    reason: str
    changed: bool
    """False if the source gave the same rows again."""
    rows: int | None
    """None for a file that was copied as it is."""
    size: int
    seconds: float


@dataclass
class ExtractionOutcome:
    landed: dict[DayKey, LandedDay] = field(default_factory=dict)
    failed: dict[DayKey, str] = field(default_factory=dict)


class ExtractionRun:
    """For use under the table's lock."""

    def __init__(
        self, session: Session, survey: ExtractionSurvey, request: Request, run_id: str
    ) -> None:
        self._session = session
        self._survey = survey
        self._rules = survey.rules
        self._request = request
        self._run_id = run_id
        self._name = extraction_name(survey.table.name)
        self._failures = session.failures
        self.outcome = ExtractionOutcome()

    def fetch(
        self, needs: Mapping[DayKey, Need], facts: Mapping[DayKey, DayFacts], reporter: Reporter
    ) -> None:
        # Newest first, and days that failed before last, so that they cannot starve the rest.
        failed = self._failures.of(self._name)
        pending = sorted(needs, key=lambda day: (day in failed, -(day or date.min).toordinal()))
        try:
            source = open_source(self._session, self._survey, facts)
        except TabflowError as error:
            self.fail(pending, error)
            return
        reporter.table_started(self._name, len(pending))
        outages = 0
        for position, day in enumerate(pending, 1):
            try:
                self._fetch_day(source, day, needs[day], facts[day])
                outages = 0
            except TabflowError as error:
                outages = outages + 1 if isinstance(error, Outage) else 0
                self.fail([day], error)
                if isinstance(error, SourceDown | InvalidCall) or outages == _MOST_OUTAGES_IN_A_ROW:
                    self.fail(pending[position:], Outage(f"Not tried, since {day} failed: {error}"))
                    break
            reporter.days_done(self._name, 1)
        reporter.table_finished(Outcome(self._name, failed=self.outcome.failed))

    def fail(self, days: Iterable[DayKey], error: TabflowError) -> None:
        message = f"{self._survey.table.file('.yaml')}: {error} Nothing was landed for this day."
        outage = not isinstance(error, DataError)
        at = self._session.now()
        failure = Failure(self._rules.attempt, message, at, outage, run_id=self._run_id)
        failed = dict.fromkeys(days, failure)
        self._failures.add(self._name, failed)
        self.outcome.failed |= dict.fromkeys(failed, message)

    def _fetch_day(self, source: Source, day: DayKey, need: Need, facts: DayFacts) -> None:
        before = facts.receipt
        if need.fault:
            raise DataError(need.fault)
        began, stopwatch = self._session.now(), time.monotonic()
        if self._rules.extract.snapshot and day != day_at(began, self._rules.zone):
            return  # Midnight passed since the plan.
        landing = self._survey.landing
        path = landing.path(day)
        try:
            with self._scratch() as folder:
                target = Path(folder, "day" + PurePosixPath(path).suffix)
                fetched = _fetch(source, day, target)
                self._refuse_loss(day, fetched, before)
                final = self._rules.is_final(day, began)
                receipt = Receipt(
                    began,
                    final,
                    "",
                    fetched.content,
                    fetched.rows,
                    fetched.sources,
                    facts.superseded,
                )
                changed = landing.land(day, target, receipt, before)
                size = target.stat().st_size
        except OSError as error:
            home = self._session.project.home
            raise Outage(f"The day could not be held in {home}: {error.strerror}.") from None
        self._failures.clear(self._name, [day])
        seconds = time.monotonic() - stopwatch
        self.outcome.landed[day] = LandedDay(
            path, need.reason, changed, fetched.rows, size, seconds
        )

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        parent = self._session.project.home / "extracting" / self._survey.table.name
        shutil.rmtree(parent, ignore_errors=True)  # What a killed run left.
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=parent)

    def _refuse_loss(self, day: DayKey, fetched: Fetched, before: Receipt | None) -> None:
        """Sources that purge old rows, or are unwell, answer with nothing and call it success."""
        may_empty = self._request.accept_loss or self._survey.table.settings.checks.min_rows == 0
        if fetched.rows == 0 and before and before.rows != 0 and not may_empty:
            raise DataError(
                f"The source now has no rows for {day or 'the table'}, but had some before. If "
                "that is right, run with --accept-loss; to allow it always, set checks.min_rows: 0."
            )


def _fetch(source: Source, day: DayKey, target: Path) -> Fetched:
    try:
        return source.fetch(day, target)
    except (TabflowError, OSError):
        raise
    except Exception as error:
        # A library's own words could hold an address with its token.
        raise Outage(f"Reading the source ended in an unexpected {type(error).__name__}.") from None


def open_source(
    session: Session, survey: ExtractionSurvey, facts: Mapping[DayKey, DayFacts]
) -> Source:
    """Each kind's libraries are imported only here, when there is something to fetch."""
    extract, table = survey.rules.extract, survey.table
    if extract.http:
        from tabflow_assets.assets.extraction.sources.api import ApiSource
        from tabflow_assets.assets.extraction.sources.auth import TokenVault

        vault = TokenVault(survey.store, survey.landing.notes)
        return ApiSource(extract.http, table, vault)
    if extract.files:
        from tabflow_assets.assets.extraction.sources.source import CopiedFiles

        offered = {day: known.offered for day, known in facts.items()}
        counts_copies = bool(table.settings.load and table.settings.load.counts_copies)
        return CopiedFiles(extract.files, session.storage, offered, counts_copies)
    if extract.python:
        from tabflow_assets.assets.extraction.sources.function import FunctionSource

        return FunctionSource(extract.python, table, session.project.folder)
    assert extract.database is not None
    if extract.database.dialect == "mysql":
        require_extra("pymysql", "mysql", "Reading MySQL")
        from tabflow_assets.assets.extraction.sources.mysql import MySql

        return MySql(extract.database, table)
    require_extra("psycopg2", "postgres", "Reading PostgreSQL")
    from tabflow_assets.assets.extraction.sources.postgres import Postgres

    return Postgres(extract.database, table)
