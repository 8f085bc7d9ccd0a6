"""Compares an extract's row count, latest value and sums with those of the table that it reads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Protocol

from tabflow_assets.assets.datasource.state import RefreshDetails
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content
from tabflow_assets.assets.datasource.tableau.client import TableauClient, Totals
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.tableau import Datasource

# Tableau does not document how it spells a date.
_DATE_FORMATS = ("%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d.%m.%Y", "%B %d, %Y", "%b %d, %Y")
_TIME_FORMATS = ("", " %H:%M:%S", " %I:%M:%S %p")
_ADVICE = {
    "403800": "Give the user the API Access capability on the datasource",
    "404934": "Correct `verify.field` or `verify.sums`, which name fields by their captions",
    "429000": "The site is over its hourly cap of VizQL Data Service queries",
}
_OTHER_ADVICE = "`verify` needs the VizQL Data Service, of Tableau 2025.1 or later, turned on"
# Tableau adds in floating point, and in an order of its own.
_SUMS_MAY_DIFFER = {"rel_tol": 1e-11, "abs_tol": 1e-6}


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

    def records(self, datasource: Datasource) -> Mapping[str, Records]:
        """Of each table that it reads."""

    def measure(self, datasource: Datasource, since: date | None = None) -> Totals:
        """Of the first table that it reads. `since` leaves out the rows before that day."""

    def measure_days(self, datasource: Datasource, after: object) -> Sequence[Totals]:
        """For the simulator: of the rows beyond a value of the `verify` column, in order."""


@dataclass(frozen=True)
class Verdict:
    facts: RefreshDetails = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    mismatch: str = ""
    """How the extract differs from its table."""
    unverified: str = ""
    """Why they could not be compared."""


class Verifier:
    def __init__(self, project: Project, client: TableauClient, tables: TableSource) -> None:
        self._project, self._client, self._tables = project, client, tables

    def check(
        self,
        datasource: Datasource,
        content: Content,
        version_at_start: str | None,
        *,
        appended: bool,
        accept_loss: bool = False,
    ) -> Verdict:
        """`appended` says that the last job was an increment, so the extract may hold older rows.

        With `accept_loss`, the present difference is noted, and is allowed from then on.
        """
        if (verify := datasource.settings.verify) is None:
            return Verdict()
        table = datasource.reads[0]
        try:
            ours, theirs = self._measure(datasource, content, appended=appended)
        except errors.TableauError as error:
            advice = f"{advice_on(error)}, or remove `verify` from {datasource.file}"
            why = f"its extract cannot be queried: {error}. {advice}"
            return Verdict({"verified": False}, unverified=why)
        except TabflowError as error:
            why = f"{table} cannot be queried: {str(error).rstrip('.')}"
            return Verdict({"verified": False}, unverified=why)
        facts: RefreshDetails = {"verified": False, "extract_rows": theirs.rows}
        is_overtaken = self._tables.version(datasource) != version_at_start
        if accept_loss and not is_overtaken:
            self._client.memory.remember("accepted", _surplus(ours, theirs), content.id)
        accepted = self._client.memory.recall("accepted", content.id) if appended else {}
        if not (differences := list(self._differences(datasource, ours, theirs, accepted))):
            unread = f'the latest "{verify.field}" is spelt in an unknown way, and was not compared'
            is_read = same_value(ours.latest, theirs.latest) is not None
            return Verdict({**facts, "verified": True}, () if is_read else (unread,))
        if is_overtaken:
            return Verdict(facts, ("its tables published during the refresh, so it stays due",))
        return Verdict(
            facts, mismatch=f"the extract does not match {table}: {'; '.join(differences)}"
        )

    def _measure(
        self, datasource: Datasource, content: Content, *, appended: bool
    ) -> tuple[Totals, Totals]:
        verify = datasource.settings.verify
        assert verify is not None
        if not appended:
            # First, so that the table is not read, and billed, for a check that cannot be made.
            theirs = self._client.extracts.measure(content, verify)
            return self._tables.measure(datasource), theirs
        ours = self._tables.measure(datasource)
        since = ours.earliest
        if isinstance(since, datetime) and isinstance(ours.latest, datetime):
            # Tableau filters by whole days, and the table may begin in the middle of one.
            since = min(since.date() + timedelta(days=since.time() != time.min), ours.latest.date())
            ours = self._tables.measure(datasource, since)
        least = since if isinstance(since, date | int) and not isinstance(since, bool) else None
        return ours, self._client.extracts.measure(content, verify, least)

    def _differences(
        self, datasource: Datasource, ours: Totals, theirs: Totals, accepted: Mapping[str, Any]
    ) -> Iterator[str]:
        verify = datasource.settings.verify
        assert verify is not None
        table = self._project.tables.get(datasource.reads[0])

        def shown(value: object, column: str) -> object:
            return "a personal value" if table and table.is_personal(column) else value

        same_end = same_value(ours.latest, theirs.latest) is not False
        if theirs.rows != ours.rows + accepted.get("rows", 0) or not same_end:
            yield (
                f"it has {theirs.rows} rows up to {shown(theirs.latest, verify.column)}, and the "
                f"table has {ours.rows} up to {shown(ours.latest, verify.column)}"
            )
        for caption, column in verify.sums.items():
            own, other = _number(ours.sums[caption]), _number(theirs.sums[caption])
            expected = own + Decimal(accepted.get("sums", {}).get(caption, 0))
            if own.is_finite() and not _same_sum(expected, theirs.sums[caption]):
                yield (
                    f'"{caption}" adds up to {shown(f"{other.normalize():f}", column)}, and '
                    f"{column} to {shown(f'{own.normalize():f}', column)}"
                )


def _number(value: object) -> Decimal:
    """The SUM of no rows is NULL on one side, and may be 0 on the other."""
    try:
        return Decimal(str(value or 0))
    except ArithmeticError:
        return Decimal("NaN")


def _same_sum(ours: Decimal, theirs: object) -> bool:
    if isinstance(theirs, int) and abs(theirs) < 2**53:
        # Whole numbers survive an extract exactly, but a fraction may be written as one too.
        return math.isclose(ours, theirs, **_SUMS_MAY_DIFFER) and abs(ours - theirs) < 1
    return math.isclose(ours, _number(theirs), **_SUMS_MAY_DIFFER)


def _surplus(ours: Totals, theirs: Totals) -> dict[str, object]:
    sums = {key: str(_number(theirs.sums[key]) - _number(own)) for key, own in ours.sums.items()}
    return {"rows": theirs.rows - ours.rows, "sums": sums}


def advice_on(error: errors.TableauError) -> str:
    """For a query of an extract that failed."""
    return _ADVICE.get(error.code, _OTHER_ADVICE)
