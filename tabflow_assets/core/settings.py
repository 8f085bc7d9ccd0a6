"""The base of every YAML section, and the kinds of value that they share."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema

from tabflow_assets.core.errors import did_you_mean


class Settings(BaseModel):
    """A section of a project file. A validator's ValueError is shown with its file and line."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )


_DURATION_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"
_LONGEST_DURATION = timedelta(days=36500)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip()
    if text == "0":
        return timedelta(0)
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError(f'"{text}" is not a duration. Write it like 500ms, 30s, 15m, 2h or 7d')
    seconds = sum(float(n) * _DURATION_UNITS[unit] for n, unit in re.findall(_DURATION_PART, text))
    if seconds > _LONGEST_DURATION.total_seconds():
        raise ValueError(f'"{text}" is too long. The limit is {_LONGEST_DURATION.days}d')
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The two largest units, such as `2h 5m`."""
    left, parts = duration.total_seconds(), []
    if left < 1:
        return f"{round(left * 1000)}ms"
    for unit in "dhms":
        count, left = divmod(left, _DURATION_UNITS[unit])
        parts.append(f"{count:.0f}{unit}" if count else "")
    first = next(index for index, part in enumerate(parts) if part)
    return " ".join(filter(None, parts[first : first + 2]))


def _whole_days(duration: timedelta) -> timedelta:
    if duration % timedelta(days=1):
        raise ValueError("this counts calendar days. Write a whole number of them, like 6d")
    return duration


def parse_day(value: object) -> date:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    parts = re.fullmatch(r"(\d{4})[-/](\d{1,2})[-/](\d{1,2})", str(value).strip())
    try:
        day = date(*map(int, parts.groups())) if parts else None
    except ValueError:
        day = None
    if day is None or not 1900 <= day.year < 3000:
        raise ValueError(f'"{value}" is not a day. Write it like 2026-01-31')
    return day


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = did_you_mean(name, available_timezones()) or " Write it like Asia/Tokyo or UTC."
        raise ValueError(f'"{name}" is not a time zone.{nearest}') from None
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "pattern": f"^(?:{_DURATION_PART})+$"}),
]
WholeDays = Annotated[Duration, AfterValidator(_whole_days)]
Day = Annotated[date, BeforeValidator(parse_day)]
ZoneName = Annotated[str, AfterValidator(_known_zone)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": ["string", "number"]}}),
]
"""A list of texts, where a single one may be written without brackets."""
