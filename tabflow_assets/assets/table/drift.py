"""The rules by which a day's data has changed in kind. They only warn."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from tabflow_assets.assets.table.profiles import MOST_VALUES, NULL_GROUP, Profile
from tabflow_assets.core.errors import count
from tabflow_assets.core.partitions import LAST_KEY, WHOLE, KeyRange, PartitionKey, Period
from tabflow_assets.core.records import Records
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.table import Table

_WEEK = 7
_WEEKS_OF_VOLUME = 4
_NULL_JUMP = 0.1
_LATER_BY = timedelta(hours=1)
_MOST_SAID_EACH = 10


class Drift(NamedTuple):
    watch: str
    subject: str
    """Two findings with one subject are the same finding."""
    day: PartitionKey
    message: str


class DriftReview:
    """Judges a table's complete days, each against those before it."""

    def __init__(
        self, table: Table, profiles: Mapping[PartitionKey, Profile], records: Records
    ) -> None:
        self._table = table
        self._records = records
        self._profiles = {day: profile for day, profile in profiles.items() if day}
        filled = sorted(day for day, profile in self._profiles.items() if profile.rows)
        self._first = filled[0] if filled else LAST_KEY
        self._first_seen: dict[tuple[str, str], PartitionKey] = {}
        for day in filled:
            for column in table.settings.watch.new_values:
                for value in self._profiles[day].groups.get(column, ()):
                    self._first_seen.setdefault((column, value), day)

    def of_day(self, day: PartitionKey) -> Iterator[Drift]:
        table, profile, age = self._table, self._profiles[day], day - self._first
        yield from _crowded(table, day, profile)
        # Days are compared with the same weekday, and weeks and months with those just before.
        is_daily = day.every is Period.DAY
        cycle, when = (_WEEK, f"on a {day:%A}") if is_daily else (1, f"in a usual {day.every}")
        for column in table.settings.watch.new_values if age >= cycle else ():
            values = profile.groups.get(column, {})
            new = {v: rows for v, rows in values.items() if self._first_seen[column, v] == day}
            yield from _new_values(table, day, column, new)
        alike = self._earlier(day, cycle, _WEEKS_OF_VOLUME)
        if age >= _WEEKS_OF_VOLUME * cycle and len(alike) > 1:
            yield from _volumes(table, day, profile, alike, when)
        if age >= cycle:
            yield from _nulls(table, day, profile, self._earlier(day, 1, _WEEKS_OF_VOLUME * cycle))
        if table.settings.watch.lateness:
            yield from self._lateness(day)

    def _earlier(self, day: PartitionKey, step: int, times: int) -> list[Profile]:
        days = (day.shifted(-step * back) for back in range(1, times + 1))
        return [self._profiles[other] for other in days if other in self._profiles]

    def _lateness(self, day: PartitionKey) -> Iterator[Drift]:
        """Speaks on the first day of a slide, and not again until it has ended."""
        slide = self._slide(day)
        if slide and not any(map(self._slide, KeyRange(day.shifted(-_WEEK), day.shifted(-1)))):
            recent, usual = map(_from_the_end, slide)
            message = (
                f"Files come later and later: in the last week, {recent}; "
                f"in the three weeks before it, {usual}."
            )
            yield Drift("lateness", f"lateness {day}", day, message)

    def _slide(self, day: PartitionKey) -> tuple[timedelta, timedelta] | None:
        recent = self._delays(KeyRange(day.shifted(-6), day))
        usual = self._delays(KeyRange(day.shifted(-27), day.shifted(-_WEEK)))
        if len(recent) < 4 or len(usual) < 7:
            return None
        now, before = (timedelta(seconds=median(delays)) for delays in (recent, usual))
        return (now, before) if now - before >= _LATER_BY else None

    def _delays(self, days: KeyRange) -> list[float]:
        """Seconds from each day's end to its last file."""
        assert self._table.partitioning
        partitioning, delays = self._table.partitioning, []
        for day in days:
            if (record := self._records.get(day)) and record.files:
                last = max(datetime.fromisoformat(file.modified) for file in record.files)
                delays.append((last - partitioning.end_of(day)).total_seconds())
        return delays


def review_whole(table: Table, profile: Profile, last: Profile | None) -> Iterator[Drift]:
    """An unpartitioned table has no days, so each build is judged against the last."""
    yield from _crowded(table, WHOLE, profile)
    if last is None:
        return
    for column in table.settings.watch.new_values:
        if (known := last.groups.get(column)) is not None:
            new = {v: rows for v, rows in profile.groups.get(column, {}).items() if v not in known}
            yield from _new_values(table, WHOLE, column, new)
    yield from _volumes(table, WHOLE, profile, [last], "at the last build")
    yield from _nulls(table, WHOLE, profile, [last])


def _crowded(table: Table, day: PartitionKey, profile: Profile) -> Iterator[Drift]:
    watch = table.settings.watch
    for name, columns in (("new_values", watch.new_values), ("volume_by", watch.volume_by)):
        for column in columns:
            if column not in profile.groups:
                message = (
                    f'Column "{column}" has over {MOST_VALUES:,} values in a day, too many to '
                    f"watch. Remove it from watch.{name} in {table.file('.yaml')}."
                )
                yield Drift(name, f"crowded {column}", day, message)


def _new_values(
    table: Table, day: PartitionKey, column: str, new: Mapping[str, int]
) -> list[Drift]:
    findings = [
        Drift(
            "new_values",
            f"new {column} {value}",
            day,
            f'Column "{column}" has a new value, {_shown(table, column, value)}, '
            f"in {count(rows, 'row')}.",
        )
        for value, rows in sorted(new.items())
        if value != NULL_GROUP
    ]
    return _condensed(findings, f"new {column} many {day.value_or_none}")


def _volumes(
    table: Table, day: PartitionKey, profile: Profile, earlier: list[Profile], when: str
) -> Iterator[Drift]:
    for column in table.settings.watch.volume_by:
        before = [other.groups[column] for other in earlier if column in other.groups]
        if column not in profile.groups or not before:
            continue
        findings, occasion = [], f"{column} {day or profile.version}"
        for value in sorted(set().union(*before)):
            rows = profile.groups[column].get(value, 0)
            usual = median(groups.get(value, 0) for groups in before)
            if usual and 3 * abs(rows - usual) >= usual:
                message = (
                    f'The volume where "{column}" is {_shown(table, column, value)} is '
                    f"{abs(rows - usual) / usual:.0%} {'down' if rows < usual else 'up'}: "
                    f"{count(rows, 'row')}, against {usual:,.0f} {when}."
                )
                findings.append(Drift("volume_by", f"volume {occasion} {value}", day, message))
        yield from _condensed(findings, f"volumes {occasion}")


def _nulls(
    table: Table, day: PartitionKey, profile: Profile, earlier: list[Profile]
) -> Iterator[Drift]:
    for column in table.settings.watch.nulls if profile.rows else ():
        shares = [p.nulls[column] / p.rows for p in earlier if p.rows and column in p.nulls]
        share = profile.nulls[column] / profile.rows
        if shares and round(share - median(shares), 9) >= _NULL_JUMP:
            message = (
                f'Column "{column}" is NULL in {share:.0%} of rows, up from {median(shares):.0%}.'
            )
            yield Drift("nulls", f"nulls {column} {day or profile.version}", day, message)


def _condensed(findings: list[Drift], subject: str) -> list[Drift]:
    if len(findings) <= _MOST_SAID_EACH:
        return findings
    message = f"{findings[0].message} The same goes for {len(findings) - 1} other values."
    return [findings[0]._replace(subject=subject, message=message)]


def _shown(table: Table, column: str, value: str) -> str:
    if value == NULL_GROUP:
        return "NULL"
    return "(personal)" if table.is_personal(column) else f'"{value[1:101]}"'


def _from_the_end(delay: timedelta) -> str:
    side = "before" if delay < timedelta(0) else "after"
    return f"{format_duration(abs(delay))} {side} the day's end"
