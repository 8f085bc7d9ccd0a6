"""Compares an extract's row count and latest value with those of the table that it reads."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Protocol

from tabflow_assets.assets.datasource.state import RefreshDetails
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content
from tabflow_assets.assets.datasource.tableau.client import Extracts
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource

# Tableau does not document how it spells a date.
_DATE_FORMATS = ("%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y")
_TIME_FORMATS = ("", " %H:%M:%S", " %I:%M:%S %p")
_ADVICE = {
    "403800": "Give the user the API Access capability on the datasource",
    "404934": "Correct `verify.field`, which is the field's caption in Tableau",
    "429000": "The site is over its hourly cap of VizQL Data Service queries",
}
_OTHER_ADVICE = "`verify` needs the VizQL Data Service, of Tableau 2025.1 or later, turned on"


def same_value(ours: object, theirs: object) -> bool | None:
    """None if Tableau's cannot be read."""
    if ours is None or theirs is None:
        return ours is theirs
    if isinstance(ours, bool):
        return str(theirs).lower() in (str(ours).lower(), str(int(ours)))
    if isinstance(ours, int | float | Decimal):
        with suppress(ValueError):
            # Whole numbers survive an extract exactly; others pass through floating point.
            exact = isinstance(ours, int) and isinstance(theirs, int)
            return (
                ours == theirs if exact else math.isclose(ours, float(str(theirs)), rel_tol=1e-12)
            )
        return None
    if isinstance(ours, date):
        readings = _instants(str(theirs))
        if not isinstance(ours, datetime):
            return any(reading.date() == ours for reading in readings) if readings else None
        return _to_the_second(ours) in map(_to_the_second, readings) if readings else None
    if isinstance(ours, time):
        return ours.isoformat("seconds") in str(theirs)
    return str(ours) == str(theirs)


def _instants(text: str) -> list[datetime]:
    """Every way to read the text, since 1/2/2026 has two."""
    with suppress(ValueError):
        return [datetime.fromisoformat(text)]
    readings = []
    for spelling in (day + clock for day in _DATE_FORMATS for clock in _TIME_FORMATS):
        with suppress(ValueError):
            readings.append(datetime.strptime(text, spelling).replace(tzinfo=UTC))
    return readings


def _to_the_second(instant: datetime) -> datetime:
    return instant.replace(microsecond=0, tzinfo=instant.tzinfo or UTC)


class TableSource(Protocol):
    """The warehouse, as the queue sees it. Calls come from other threads, one at a time."""

    def version(self, datasource: Datasource) -> str | None:
        """A digest of its tables as published: "" if it reads none, None if one was never built."""

    def measure(self, datasource: Datasource) -> tuple[int, object]:
        """COUNT and MAX of the `verify` column, in the first table that it reads."""


class Verifier:
    def __init__(self, project: Project, extracts: Extracts, tables: TableSource) -> None:
        self._project, self._extracts, self._tables = project, extracts, tables

    def check(
        self, datasource: Datasource, content: Content, version_at_start: str | None
    ) -> tuple[RefreshDetails, list[str]]:
        """Details and warnings. Raises `JobFailed` on a mismatch, `Terminal` if it cannot tell."""
        verify = datasource.settings.verify
        if verify is None:
            return {}, []
        table = datasource.reads[0]
        rows, latest = self._measure_extract(datasource, content, verify.field)
        try:
            table_rows, table_latest = self._tables.measure(datasource)
        except TabflowError as error:
            raise errors.Terminal(f"the extract cannot be compared with {table}: {error}") from None
        same = same_value(table_latest, latest)
        if rows == table_rows and same is not False:
            unread = (
                f'only rows were compared: the latest "{verify.field}" is spelt in an unknown way'
            )
            return {"verified": True, "extract_rows": rows}, [] if same else [unread]
        if self._tables.version(datasource) != version_at_start:
            overtaken = "its tables published during the refresh, so it stays due"
            return {"verified": False, "extract_rows": rows}, [overtaken]
        if self._is_personal(table, verify.column):
            latest = table_latest = "a personal value"
        raise errors.JobFailed(
            f"the job succeeded, but the extract does not match {table}: it has {rows} rows up to "
            f"{latest}, and the table has {table_rows} up to {table_latest}"
        )

    def _measure_extract(
        self, datasource: Datasource, content: Content, field: str
    ) -> tuple[int, object]:
        try:
            return self._extracts.measure(content, field)
        except errors.TableauError as error:
            raise errors.Terminal(
                f'the job succeeded, but "{field}" cannot be verified: {error}. '
                f"{advice_on(error)}, or remove `verify` from {datasource.file}",
                error.code,
            ) from None

    def _is_personal(self, name: str, column: str) -> bool:
        table = self._project.tables.get(name)
        return table is not None and table.is_personal(column)


def advice_on(error: errors.TableauError) -> str:
    """For a query of an extract that failed."""
    return _ADVICE.get(error.code, _OTHER_ADVICE)
