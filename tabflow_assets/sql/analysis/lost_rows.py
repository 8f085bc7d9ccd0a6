"""Finds the filters that provably leave out rows of the very day that is being built.

A filter may keep earlier history, or some hours of the day, on purpose. So it is refused only if
it has no arithmetic that says so, and leaves too short a window or cuts into the result's day.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple

from tabflow_assets.core.partitions import ONE_DAY, Period, Periodic
from tabflow_assets.core.reads import (
    TICK,
    WEEKDAYS,
    AddMonths,
    Floor,
    Shift,
    Side,
    Steps,
    ToClock,
    ToInstant,
    WholeDays,
    bound_at,
)
from tabflow_assets.sql.analysis.bounds import (
    comparisons,
    parameter_steps,
    partition_steps,
    years_of,
)
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.day_keys import equated, usable
from tabflow_assets.sql.analysis.guards import sql_of
from tabflow_assets.sql.analysis.knowledge import Known
from tabflow_assets.sql.analysis.links import plain_conjuncts
from tabflow_assets.sql.analysis.ranges import Range
from tabflow_assets.sql.analysis.relations import (
    Relation,
    Scan,
    Select,
    SetOperation,
    Source,
    is_over,
    relations_under,
)
from tabflow_assets.sql.analysis.scope import matching
from tabflow_assets.sql.analysis.shapes import DATE, DATETIME, TIMESTAMP
from tabflow_assets.sql.analysis.terms import Term

_CLOCK_CHANGE = timedelta(hours=1)
_DATES = "BETWEEN @start_date AND @end_date"


class Loss(NamedTuple):
    line: int | None
    message: str


class _Filter(NamedTuple):
    """One side of a condition that compares a column with a parameter."""

    condition: Term
    subject: Term
    limit: Term
    side: Side
    column: Term
    parameter: str
    keeps: Range
    """The values of the column that pass."""
    written: Steps
    """The arithmetic on both sides of it."""

    @property
    def is_moved(self) -> bool:
        return any(isinstance(step, Shift | AddMonths) for step in self.written)

    @property
    def picks_hours(self) -> bool:
        return any(isinstance(step, Shift) and step.by % ONE_DAY for step in self.written)

    @property
    def picks_days(self) -> bool:
        """Whether it asks for some days of a week or a month, such as the last."""
        is_first = self.parameter == "partition_date" and self.side is Side.UPPER
        return self.condition.op == "eq" or self.is_moved or is_first or not self.bounds_the_range

    @property
    def bounds_the_range(self) -> bool:
        """Whether its parameter stands for the same end of the day as the one that it bounds."""
        end = "start_" if self.side is Side.LOWER else "end_"
        return self.parameter.startswith((end, "partition_"))


def lost_rows(query: Source, day: Term, partition: Periodic) -> list[Loss]:
    """`day` is the result's partition column, over the columns of `query`."""
    search = _Search(partition)
    found = list(search.along_the_day(query.relation, query, day, True))
    for select in relations_under(query.relation):
        if isinstance(select, Select):
            found += search.within(select)
    # One slip often shows in several ways. The first is the most telling.
    firsts = dict(reversed(found))
    return sorted(set(firsts.values()), key=lambda loss: (loss.line or 0, loss.message))


_Found = tuple[Select, Loss]


class _Search:
    def __init__(self, partition: Periodic) -> None:
        self._partition = partition
        self._filters = cache(self._filters_in)
        self.along_the_day = cache(self._along_the_day)
        self._select = cache(self._along_select)
        years = years_of(partition)
        days = range(date(years[0], 1, 1).toordinal(), date(years[-1], 12, 31).toordinal())
        # Some fifty days, in all seasons and on all days of the week.
        self._days = list(map(datetime.fromordinal, days[:: 1 + 7 * len(years)]))
        self._own = Range(*(partition_steps(side, partition) for side in Side))
        self._instants = self._own.before(ToClock(partition.zone), Floor())

    def _along_the_day(
        self, relation: Relation, source: Source, key: Term, is_sole: bool
    ) -> Sequence[_Found]:
        """`key` becomes the result's day. Unless `is_sole`, other rows may give the day too."""
        if isinstance(relation, Select):
            return self._select(relation, source.inside(key, relation), is_sole)
        if not isinstance(relation, SetOperation):
            return []
        if relation.operator != "UNION":
            return self.along_the_day(relation.branches[0], source, key, is_sole)
        each = [self.along_the_day(branch, source, key, is_sole) for branch in relation.branches]
        if not all(each):  # One branch may hold the history, and another the day itself.
            each = [self.along_the_day(branch, source, key, False) for branch in relation.branches]
        return [found for branch in each for found in branch]

    def _along_select(self, select: Select, day: Term, is_sole: bool) -> Sequence[_Found]:
        sole = equated([day], select.facts()) if is_sole else ()
        parts = usable(day.args if day.op == "coalesce" else [day])
        found: list[_Found] = []
        for key in dict.fromkeys([*sole, *equated(parts, select.filters())]):
            column, steps = unwind(key)
            span = _range_of(column, key, self._own)
            if not span or self._is_usual(self._widths(span), below=timedelta(0), share=0):
                continue  # Such as the first of a month, which most days are not.
            is_moved = any(isinstance(step, Shift | AddMonths) for step in steps)
            for each in self._filters(select):
                if each.column != column or each.picks_hours or not self._cuts(each, span):
                    continue
                if not self._is_usual(self._widths(span & each.keeps), below=timedelta(0)):
                    found.append((select, self._loss(select, each, "part of the day", key)))
                elif key in sole and not (is_moved or each.is_moved):
                    found.append((select, self._loss(select, each, "the whole day", key)))
            for source in select.sources():
                if is_over(key, [source]):
                    found += self.along_the_day(source.relation, source, key, key in sole)
        return found

    def within(self, select: Select) -> Iterator[_Found]:
        """The slips that show in the filters alone, whatever gives the day."""
        filters = self._filters(select)
        for each in filters:
            if not each.bounds_the_range or each.picks_hours:
                continue
            if each.side is Side.UPPER and (lost := self._short_window(each, filters)):
                yield select, self._loss(select, each, lost)
            elif not each.is_moved and self._mixes_zones(each):
                yield select, self._loss(select, each, "part of the day")
            elif not each.is_moved and (loss := self._skipped_files(select, each, filters)):
                yield select, loss

    def _short_window(self, upper: _Filter, filters: Iterable[_Filter]) -> str | None:
        for lower in filters if upper.condition.op != "eq" else ():
            is_pair = lower.column == upper.column and lower.side is Side.LOWER
            if is_pair and lower.bounds_the_range and not lower.picks_hours:
                widths = self._widths(lower.keeps & upper.keeps)
                if self._is_usual(widths, below=timedelta(0), share=0.99):
                    return "the whole day"
                is_date = upper.column.shape == DATE
                whole = self._widths(self._own if is_date else self._own.before(Floor()))
                gaps = [ours - own for ours, own in zip(widths, whole, strict=True)]
                if self._is_usual(gaps, below=timedelta(0) if is_date else -_CLOCK_CHANGE):
                    return "part of the day"
        return None

    def _mixes_zones(self, each: _Filter) -> bool:
        """Whether it reads an instant and a time parameter on the clocks of different zones."""
        is_instant = each.column.shape == TIMESTAMP and each.parameter.endswith("_time")
        if not is_instant or each.subject.shape not in (DATE, DATETIME):
            return False
        differ = _zone_read(each.subject) != _zone_read(each.limit)
        return differ and self._cuts(each, self._instants)

    def _skipped_files(
        self, select: Select, each: _Filter, filters: Sequence[_Filter]
    ) -> Loss | None:
        """A filter on an input's days that leaves out one which our day overlaps."""
        source = each.column.value.source if each.column.op == "column" else None
        if source is None or not isinstance(source.relation, Scan):
            return None
        table = source.relation.table
        if not (theirs := table.partitioning) or each.column.shape != DATE:
            return None
        overlapped = self._instants.then(ToClock(theirs.zone), Floor())
        if [each.column] != matching(source.columns(), theirs.column):
            return None
        for time in (other.column for other in filters if is_over(other.column, [source])):
            keeps = Range()
            for other in filters:
                keeps &= other.keeps if other.column == time else Range()
            if time.shape == TIMESTAMP and self._is_the_day(keeps) and self._cuts(each, overlapped):
                return Loss(
                    each.condition.line,
                    f"{_quoted(each, select)} loses part of the day: the days of {table.name} are "
                    f"those of {theirs.zone}, and ours those of {self._partition.zone}. Take out "
                    f"the filter on {theirs.column}. `{self._times(time, select)}` is enough.",
                )
        return None

    def _filters_in(self, select: Select) -> list[_Filter]:
        found = []
        for condition in (part for each in select.filters() for part in plain_conjuncts(each)):
            for each in comparisons(condition):
                (column, ours), (parameter, theirs) = unwind(each.subject), unwind(each.limit)
                if parameter.op != "parameter" or not is_over(column, select.sources()):
                    continue
                steps = parameter_steps(parameter.value, self._partition)
                limit = Range(steps, steps).only(each.side).then(*theirs)
                limit = limit.then(Shift(TICK * each.side.value)) if each.is_strict else limit
                if keeps := _range_of(column, each.subject, limit):
                    sides = condition, each.subject, each.limit, each.side
                    found.append(_Filter(*sides, column, parameter.value, keeps, ours + theirs))
        is_daily = self._partition.every is Period.DAY
        return [each for each in found if is_daily or not each.picks_days]

    def _ends(self, found: Range, side: Side) -> list[datetime]:
        steps = found.end(side)
        assert steps is not None
        return [bound_at(steps, day, side) for day in self._days]

    def _widths(self, found: Range) -> list[timedelta]:
        ends = zip(self._ends(found, Side.LOWER), self._ends(found, Side.UPPER), strict=True)
        return [last - first for first, last in ends]

    def _is_usual(self, gaps: Sequence[timedelta], below: timedelta, share: float = 0.2) -> bool:
        """A slip shows on a good share of days, as in every summer, and not just on odd ones."""
        return sum(gap < below for gap in gaps) > share * len(gaps)

    def _cuts(self, each: _Filter, span: Range) -> bool:
        ends = zip(self._ends(span, each.side), self._ends(each.keeps, each.side), strict=True)
        return self._is_usual([(a - b) * each.side.value for a, b in ends], below=timedelta(0))

    def _is_the_day(self, instants: Range) -> bool:
        return all(
            instants.end(side) is not None
            and self._ends(instants, side) == self._ends(self._instants, side)
            for side in Side
        )

    def _times(self, column: Term, select: Select) -> str:
        name = sql_of(column, select.sources()) or "ts"
        return f"{name} >= @start_time AND {name} < @end_time"

    def _loss(self, select: Select, each: _Filter, lost: str, key: Term | None = None) -> Loss:
        """Says what is lost and why, and gives the filter that was meant."""
        column, zone, sources = each.column, self._partition.zone, select.sources()
        name, note = sql_of(column, sources) or "the column", ""
        floors = {s.period for s in unwind(key)[1] if isinstance(s, Floor)} if key else set()
        if self._partition.every is Period.WEEK and floors.intersection(WEEKDAYS[1:]):
            message = (
                f"{_quoted(each, select)} loses part of the week: the table's weeks start on "
                "Monday, and the query's do not. Truncate to `WEEK(MONDAY)`."
            )
            return Loss(each.condition.line or select.line, message)
        is_ours = key is None or self._is_the_day(_range_of(column, key, self._own))
        if column.shape == TIMESTAMP and is_ours:
            meant = self._times(column, select)
        elif key and (day := sql_of(key, sources)):
            meant = f"{day} {_DATES}"
            if column.shape == TIMESTAMP:
                note = f" For the days of {zone}, which the table has, use DATE({name}, '{zone}')."
        else:
            meant = f"{name} {_DATES}" if column.shape == DATE else f"DATE({name}) {_DATES}"
        if each.condition.op in ("lt", "gt") and each.subject.shape == DATE and not each.written:
            cause = "@start_date and @end_date are both days to build"
        elif each.side is Side.UPPER and each.parameter.endswith("_date") and _is_midnight(each):
            cause = f"as a time, @{each.parameter} is the midnight at which that day starts"
        elif each.condition.op == "gt" and not each.written:
            cause = "the day includes its first instant"
        else:
            cause = "it does not take the day in the same time zone throughout"
        lost = lost.replace("day", self._partition.every)
        message = f"{_quoted(each, select)} loses {lost}: {cause}. Write `{meant}`.{note}"
        return Loss(each.condition.line or select.line, message)


def _range_of(column: Term, term: Term, found: Range) -> Range:
    """The range of the column that a term is computed from, given that of the term."""
    known = Known()
    known.require(term, found.then(WholeDays()) if term.shape == DATE else found)
    return known.ranges.get(column, Range())


def _is_midnight(each: _Filter) -> bool:
    converts = all(isinstance(step, ToInstant | ToClock) for step in each.written)
    return converts and each.subject.shape != DATE


def _zone_read(term: Term) -> str:
    zones = [str(step.zone) for step in unwind(term)[1] if isinstance(step, ToClock)]
    return zones[-1] if zones else "UTC"


def _quoted(each: _Filter, select: Select) -> str:
    sql = sql_of(each.condition, select.sources())
    return f"`{sql}`" if sql else f"The filter on @{each.parameter}"
