"""Calendar arithmetic by date part, on DuckDB's DATE and TIMESTAMP."""

from collections.abc import Collection

from tabflow_assets.core.errors import choose_from
from tabflow_assets.sql.local.errors import invalid
from tabflow_assets.sql.local.values import Value

MICROS = {
    "MICROSECOND": 1,
    "MILLISECOND": 1_000,
    "SECOND": 1_000_000,
    "MINUTE": 60_000_000,
    "HOUR": 3_600_000_000,
    "DAY": 86_400_000_000,
}
CLOCK_PARTS = tuple(MICROS)[:-1]
DAYS = {"DAY": 1, "WEEK": 7}
MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_WEEKDAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
WEEK_STARTS = {"WEEK": 0, "ISOWEEK": 1} | {f"WEEK({day})": n for n, day in enumerate(_WEEKDAYS)}
CALENDAR_PARTS = ("DAY", *WEEK_STARTS, *MONTHS, "ISOYEAR")

INTERVAL_MONTHS = "(year($1) * 12 + month($1))"
INTERVAL_MICROS = "(hour($1) * 3600000000 + minute($1) * 60000000 + microsecond($1))"
"""With its days, these are the three parts of an interval."""

# Far enough back, and a whole number of days, to make every count since then positive.
_MICROS_BEFORE_1970 = 800_000 * MICROS["DAY"]


def require_part(part: Value, allowed: Collection[str], what: str) -> str:
    name = str(part.constant)
    if name not in allowed:
        choices = [choice for choice in allowed if "(" not in choice]
        raise invalid(f"{what} does not take the date part {name}.{choose_from(choices)}")
    return name


def ticks(moment: str, part: str) -> str:
    """How many boundaries of a clock part have passed since a fixed day long ago."""
    return f"((epoch_us({moment}) + {_MICROS_BEFORE_1970}) // {MICROS[part]})"


def excess_micros(moment: str, part: str) -> str:
    return f"((epoch_us({moment}) + {_MICROS_BEFORE_1970}) % {MICROS[part]})"


def days_into_week(day: str, part: str) -> str:
    return f"((dayofweek({day}) + {7 - WEEK_STARTS[part]}) % 7)"


def first_day(day: str, part: str) -> str:
    if part == "DAY":
        return day
    if part in WEEK_STARTS:
        return f"({day} - CAST({days_into_week(day, part)} AS INTEGER))"
    if part == "ISOYEAR":
        return first_day(f"make_date(isoyear({day}), 1, 4)", "ISOWEEK")
    return f"CAST(date_trunc('{part}', {day}) AS DATE)"


def last_day(day: str, part: str) -> str:
    if part in WEEK_STARTS:
        return f"({first_day(day, part)} + 6)"
    if part == "ISOYEAR":
        return last_day(f"make_date(isoyear({day}), 12, 28)", "ISOWEEK")
    return f"(CAST({first_day(day, part)} + to_months({MONTHS[part]}) AS DATE) - 1)"


def boundaries_between(later: str, earlier: str, part: str) -> str:
    def ordinal(day: str) -> str:
        if part in MONTHS:
            return f"((year({day}) * 12 + month({day}) - 1) // {MONTHS[part]})"
        return f"isoyear({day})"

    if part == "DAY" or part in WEEK_STARTS:
        days = f"({first_day(later, part)} - {first_day(earlier, part)})"
        return days if part == "DAY" else f"{days} // 7"
    return f"{ordinal(later)} - {ordinal(earlier)}"
