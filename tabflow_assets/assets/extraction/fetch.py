"""Fetches and lands days one by one, so that a bad day fails alone."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from tabflow_assets.assets.extraction.landing import ExtractionSurvey
from tabflow_assets.assets.extraction.rules import ExtractionRules, Need, ObservedExtraction
from tabflow_assets.assets.extraction.sources.source import Fetched, Source, SourceDown
from tabflow_assets.assets.extraction.state import Receipt
from tabflow_assets.core.errors import (
    DataError,
    Finding,
    TabflowError,
    TransientError,
    UsageError,
    require_extra,
)
from tabflow_assets.core.partitions import WHOLE, PartitionKey, key_at
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.results import PartitionResult
from tabflow_assets.engine.session import Session

_MOST_OUTAGES_IN_A_ROW = 3


class Fetch:
    """For use under the extraction's write lock."""

    def __init__(self, step: Step, rules: ExtractionRules) -> None:
        self._step, self._session, self._request, self._rules = (
            step,
            step.session,
            step.request,
            rules,
        )
        self._survey = ExtractionSurvey(step.session, rules)

    def days(
        self, needs: Mapping[PartitionKey, tuple[Need, ObservedExtraction]]
    ) -> Iterator[PartitionResult]:
        name = self._step.result.name
        # Newest first, and days that failed before last, so that they cannot starve the rest.
        pending = sorted(
            sorted(needs, reverse=True), key=self._session.failures.of(name).__contains__
        )
        try:
            source = open_source(self._session, self._survey, {d: f for d, (_, f) in needs.items()})
        except TabflowError as error:
            yield from (self._failed(day, error) for day in pending)
            return
        outages = 0
        for position, day in enumerate(pending, 1):
            try:
                yield from self._fetch_day(source, day, *needs[day])
                outages = 0
            except TabflowError as error:
                outages = outages + 1 if isinstance(error, TransientError) else 0
                yield self._failed(day, error)
                if isinstance(error, SourceDown | UsageError) or outages == _MOST_OUTAGES_IN_A_ROW:
                    untried = TransientError(f"Not tried, since {day} failed: {error}")
                    yield from (self._failed(other, untried) for other in pending[position:])
                    return
            self._step.reporter.advanced(name, 1)

    def _failed(self, day: PartitionKey, error: TabflowError) -> PartitionResult:
        message = f"{self._rules.table.file('.yaml')}: {error} Nothing was landed for this day."
        kind = DataError if isinstance(error, DataError) else TransientError
        return PartitionResult(day, error=kind(message))

    def _fetch_day(
        self, source: Source, day: PartitionKey, need: Need, facts: ObservedExtraction
    ) -> Iterator[PartitionResult]:
        before = facts.receipt
        if need.fault:
            raise DataError(need.fault)
        began, stopwatch = self._session.now(), time.monotonic()
        if self._rules.extract.snapshot and day != key_at(began, self._rules.zone).within(
            day.every
        ):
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
            raise TransientError(
                f"The day could not be held in {home}: {error.strerror}."
            ) from None
        seconds = round(time.monotonic() - stopwatch, 2)
        metadata = {"file": path, "changed": changed, "bytes": size, "seconds": seconds}
        counted = {} if fetched.rows is None else {"rows": fetched.rows}
        yield PartitionResult(day, fetched.rows, metadata | counted)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        parent = self._session.project.home / "extracting" / self._survey.table.name
        shutil.rmtree(parent, ignore_errors=True)  # What a killed run left.
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=parent)

    def _refuse_loss(self, day: PartitionKey, fetched: Fetched, before: Receipt | None) -> None:
        """Sources that purge old rows, or are unwell, answer with nothing and call it success."""
        may_empty = self._request.accept_loss or self._survey.table.settings.checks.min_rows == 0
        if fetched.rows == 0 and before and before.rows != 0 and not may_empty:
            raise DataError(
                f"The source now has no rows for {day or 'the table'}, but had some before. If "
                "that is right, run with --accept-loss; to allow it always, set checks.min_rows: 0."
            )


def _fetch(source: Source, day: PartitionKey, target: Path) -> Fetched:
    try:
        return source.fetch(day, target)
    except (TabflowError, OSError):
        raise
    except Exception as error:
        # A library's own words could hold an address with its token.
        raise TransientError(
            f"Reading the source ended in an unexpected {type(error).__name__}."
        ) from None


def open_source(
    session: Session, survey: ExtractionSurvey, facts: Mapping[PartitionKey, ObservedExtraction]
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


def diagnose_extraction(session: Session, table: Table) -> Finding:
    """For `doctor`: tries the source with the table's latest day, and lands nothing."""
    survey, subject = (
        ExtractionSurvey(session, ExtractionRules.of(session.project, table)),
        f"The source of {table.name}",
    )
    own = table.partitioning
    days = [own.start, *own.begun(session.now())] if own else [WHOLE]
    try:
        source = open_source(session, survey, survey.facts(days[-1:]))
        return Finding(subject, "ok", source.probe(days[-1]))
    except TabflowError as error:
        return Finding(subject, "error", f"{table.file('.yaml')}: {error}")
    except Exception as error:
        # A library's own words may quote a password.
        cause = f"an unexpected {type(error).__name__}. Check the settings under `extract`."
        return Finding(subject, "error", f"{table.file('.yaml')}: {cause}")
