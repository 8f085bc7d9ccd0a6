"""Making dates and times, and taking them apart."""

from functools import partial

from tabflow_assets.core.schema import MICROSECOND_RANGE
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.rules import date_parts as parts
from tabflow_assets.sql.local.rules.casts import CASTS
from tabflow_assets.sql.local.rules.registry import Family
from tabflow_assets.sql.local.rules.zones import (
    OUT_OF_RANGE,
    in_range,
    in_utc,
    instant_at,
    instant_of,
    local_time,
)
from tabflow_assets.sql.local.runtime import time_text
from tabflow_assets.sql.local.runtime.registry import call
from tabflow_assets.sql.local.templates import apply, fail, strict, unless
from tabflow_assets.sql.local.values import Value

family = Family("Dates and times")

_CLOCK_FIELDS = {
    "MICROSECOND": "microsecond({0}) % 1000000",
    "MILLISECOND": "millisecond({0}) % 1000",
    **{part: f"{part}({{0}})" for part in ("SECOND", "MINUTE", "HOUR")},
}
_CALENDAR_FIELDS = {
    **{
        part: f"(dayofyear({{0}}) + 6 - {parts.days_into_week('{0}', part)}) // 7"
        for part in parts.WEEK_STARTS
    },
    **{
        part: f"{part}({{0}})"
        for part in ("DAY", "DAYOFYEAR", "MONTH", "QUARTER", "YEAR", "ISOYEAR")
    },
    "ISOWEEK": "week({0})",
    "DAYOFWEEK": "dayofweek({0}) + 1",
}
_HALVES = {"DATE": "CAST({0} AS DATE)", "TIME": "CAST({0} AS TIME)"}
_FIELDS = {
    types.DATE: _CALENDAR_FIELDS,
    types.TIME: _CLOCK_FIELDS,
    types.DATETIME: _CLOCK_FIELDS | _CALENDAR_FIELDS | _HALVES,
    types.TIMESTAMP: _CLOCK_FIELDS | _CALENDAR_FIELDS | _HALVES | {"DATETIME": "{0}"},
    types.INTERVAL: _CLOCK_FIELDS
    | {part: _CALENDAR_FIELDS[part] for part in ("DAY", "MONTH", "YEAR")},
}


@family.rule(
    "EXTRACT",
    *(f"PART, {type} -> ANY" for type in ("DATE", "DATETIME", "TIME", "INTERVAL")),
    "PART, TIMESTAMP, STRING='UTC' -> ANY",
)
def _extract(unit: Value, value: Value, *zone: Value) -> Value:
    part = parts.require_part(unit, _FIELDS[value.type], f"EXTRACT from a {value.type}")
    source = local_time("$1", zone[0], "$2") if zone else "$1"
    type = types.SCALARS.get(part, types.INT64)
    return apply(_FIELDS[value.type][part].format(source), type, value, *zone)


def _day(year: str, month: str, day: str) -> str:
    made = f"TRY_CAST(printf('%04d-%d-%d', {year}, {month}, {day}) AS DATE)"
    valid = f"CASE WHEN {year} BETWEEN 1 AND 9999 THEN {made} END"
    return f"coalesce({valid}, {strict(fail('a date does not exist', 'DATE'))})"


def _clock(hour: str, minute: str, second: str) -> str:
    valid = f"{hour} BETWEEN 0 AND 23 AND {minute} BETWEEN 0 AND 59 AND {second} BETWEEN 0 AND 59"
    return unless(
        f"NOT ({valid})", "a time does not exist", f"make_time({hour}, {minute}, {second})", "TIME"
    )


family.add("DATE", "INT64, INT64, INT64 -> DATE", _day("$1", "$2", "$3"))
family.add("TIME", "INT64, INT64, INT64 -> TIME", _clock("$1", "$2", "$3"))
family.add(
    "DATETIME",
    "INT64, INT64, INT64, INT64, INT64, INT64 -> DATETIME",
    # Only here may the second be a leap second.
    f"{_day('$1', '$2', '$3')} + {_clock('$4', '$5', '($6 - CAST($6 = 60 AS INT))')}"
    " + to_seconds(CAST($6 = 60 AS INT))",
)
family.add("DATETIME", "DATE, TIME -> DATETIME", "$1 + $2")


def _civil(type: types.SqlType, instant: Value, zone: Value) -> str:
    return f"CAST({local_time('$1', zone, '$2')} AS {type.duckdb})"


def _current(type: types.SqlType, zone: Value) -> str:
    return f"CAST({local_time('now()', zone, '$1')} AS {type.duckdb})"


for _type in (types.DATE, types.DATETIME, types.TIME):
    family.add(f"{_type}", f"TIMESTAMP, STRING='UTC' -> {_type}", partial(_civil, _type))
    family.add(f"{_type}", f"DATETIME -> {_type}", f"CAST($1 AS {_type.duckdb})")
    family.add(f"{_type}", f"{_type} -> {_type}", "$1")
    family.add(f"CURRENT_{_type}", f"STRING='UTC' -> {_type}", partial(_current, _type))
family.add("CURRENT_TIMESTAMP", " -> TIMESTAMP", "now()")
family.add("TIMESTAMP", "TIMESTAMP -> TIMESTAMP", "$1")
_READ_INSTANT = CASTS[types.STRING, types.TIMESTAMP]
family.add("TIMESTAMP", "STRING -> TIMESTAMP", _READ_INSTANT)
family.add("DATETIME", "STRING -> DATETIME", CASTS[types.STRING, types.DATETIME])
family.add("DATE", "STRING -> DATE", f"CAST({in_utc(_READ_INSTANT)} AS DATE)")


@family.rule("TIMESTAMP", "STRING, STRING -> TIMESTAMP")
def _timestamp_from_string(text: Value, zone: Value) -> str:
    plain = r"regexp_full_match($1, '[12]\d{3}-\d\d-\d\d([ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d)?')"
    quick = instant_at("CAST($1 AS TIMESTAMP)", zone, "$2")
    return (
        f"CASE WHEN {plain} THEN {quick} ELSE {instant_of(call(time_text.read_timestamp_in))} END"
    )


@family.rule("TIMESTAMP", "DATETIME, STRING='UTC' -> TIMESTAMP")
def _timestamp_from_datetime(local: Value, zone: Value) -> str:
    instant = instant_at("$1", zone, "$2")
    checked = in_range(in_utc(instant), instant)
    return f"CASE WHEN year($1) IN (1, 9999) THEN {checked} ELSE {instant} END"


for _unit, _part in {"SECONDS": "SECOND", "MILLIS": "MILLISECOND", "MICROS": "MICROSECOND"}.items():
    _micros = parts.MICROS[_part]
    _limits = " AND ".join(str(end // _micros) for end in MICROSECOND_RANGE)
    _made = unless(f"$1 NOT BETWEEN {_limits}", OUT_OF_RANGE, f"make_timestamptz($1 * {_micros})")
    _count = f"(epoch_us($1) - {parts.excess_micros('$1', _part)}) // {_micros}"
    family.add(f"TIMESTAMP_{_unit}", "INT64 -> TIMESTAMP", _made)
    family.add(f"UNIX_{_unit}", "TIMESTAMP -> INT64", _count)
family.add("UNIX_DATE", "DATE -> INT64", "$1 - DATE '1970-01-01'")
family.add(
    "DATE_FROM_UNIX_DATE", "INT64 -> DATE", in_range("(DATE '1970-01-01' + CAST($1 AS INTEGER))")
)
