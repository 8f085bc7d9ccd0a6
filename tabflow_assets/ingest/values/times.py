"""Dates and times, read exactly or refused. Results are counted as Arrow counts them."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from tabflow_assets.core.schema import MICROSECOND_RANGE, Column
from tabflow_assets.ingest.faults import BadValue
from tabflow_assets.ingest.values.numbers import ASCII_FORMS
from tabflow_assets.ingest.values.spelling import Spelling

EPOCH = datetime.combine(date(1970, 1, 1), time.min)
MICROSECOND = timedelta(microseconds=1)
EPOCH_UNITS: dict[str, Literal["s", "ms"]] = {"%s": "s", "%Q": "ms"}

_YEAR_FIRST = [
    re.compile(pattern + r"(?: ?\([月火水木金土日]\))?(?P<rest>.*)", re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)(?!\d)",
        r"(?P<y>\d{4}) ?[年년] ?(?P<m>\d\d?) ?[月월] ?(?P<d>\d\d?) ?[日일]",
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?=\D|\d{6}$|$)",
    )
]
_MONTH_NAMED = ("%Y-%b-%d", "%Y/%b/%d", "%Y %b %d", "%Y %B %d")
_CLOCK = re.compile(
    r"(?:(?P<h>\d\d?)(?::(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<fraction>\d+))?)?)?)"
    r" ?(?P<half>[AP]M\b)? ?(?P<zone>.*)",
    re.ASCII | re.IGNORECASE,
)
_OTHER_CLOCKS = re.compile(r"^(?:(\d\d)(\d\d)(\d\d)|(\d\d?)時(\d\d?)分(?:(\d\d?)秒)?)")
# Go, Java and JavaScript name the zone beside its offset, which decides.
_OFFSET = re.compile(
    r"(?:UTC|GMT|[A-Z]{3,5} )?([-+])([01]?\d|2[0-3])(?::?([0-5]\d))?"
    r"(?: [A-Za-z]{2,5}| [-+]\d{2,4}| ?\([^()]+\)|\[[\w/+-]+\])?"
)
_TIME_PART = re.compile(r"(?:,? +|T)(?=\d\d?:\d\d)")
# Only abbreviations that mean one thing the world over: CST and IST each mean three.
_NAMED_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "JST": 9, "Z[UTC]": 0}


def to_date(value: object, column: Column, spelling: Spelling) -> int:
    moment = _moment(value, spelling, "a DATE")
    if moment.time() != time.min:
        raise BadValue("has a time of day, which a DATE would lose", declare="TIMESTAMP")
    if moment.utcoffset():
        raise BadValue("has a UTC offset, which a DATE would lose", declare="TIMESTAMP")
    return (moment.date() - EPOCH.date()).days


def to_datetime(value: object, column: Column, spelling: Spelling) -> int:
    moment = _moment(value, spelling, "a DATETIME")
    if moment.tzinfo is not None:
        raise BadValue("has a time zone, which a DATETIME would lose", declare="TIMESTAMP")
    return (moment - EPOCH) // MICROSECOND


def to_timestamp(value: object, column: Column, spelling: Spelling) -> int:
    moment = _moment(value, spelling, "a TIMESTAMP")
    zone = moment.tzinfo or spelling.zone
    if zone is None:
        raise BadValue(
            "has no UTC offset, so its time zone is unknown",
            setting="set load.timezone to the zone that it is written in",
            in_python="give it its zone with Series.dt.tz_localize()",
        )
    local = moment.replace(tzinfo=None)
    is_stated = isinstance(value, datetime) and moment.tzinfo is not None
    offset = moment.utcoffset() if is_stated else sole_offset(local, zone)
    if offset is None:
        raise BadValue(
            f"has no UTC offset, and a clock change in {zone} skips or repeats that time",
            declare="DATETIME",
        )
    count = (local - EPOCH - offset) // MICROSECOND
    if not MICROSECOND_RANGE[0] <= count <= MICROSECOND_RANGE[1]:
        raise BadValue("is outside the years 1 to 9999 in UTC")
    return count


def sole_offset(local: datetime, zone: tzinfo) -> timedelta | None:
    """None if the zone's clocks show that time twice, or never."""
    earlier, later = (local.replace(tzinfo=zone, fold=fold).utcoffset() for fold in (0, 1))
    return earlier if earlier == later else None


def to_time(value: object, column: Column, spelling: Spelling) -> int:
    try:
        if isinstance(value, str) and re.search("[:：時]", value):
            clock, zone = _clock(value.translate(ASCII_FORMS))
            value = None if zone else clock
    except ValueError:
        value = None
    if not isinstance(value, time) or value.tzinfo is not None:
        raise BadValue("is not a TIME (a time of day with no zone, such as 13:05:00)")
    return (datetime.combine(EPOCH, value) - EPOCH) // MICROSECOND


def _moment(value: object, spelling: Spelling, expected: str) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time.min)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadValue(f"is not {expected}")
    text = str(value).translate(ASCII_FORMS)
    if spelling.date_format in EPOCH_UNITS:
        if moment := _since_epoch(text, spelling.date_format, expected):
            return moment
    elif spelling.date_format and (moment := _by_format(text, spelling.date_format, spelling)):
        return moment
    parts = next(filter(None, (pattern.fullmatch(text) for pattern in _YEAR_FIRST)), None)
    if parts is None:
        if moment := next(
            filter(None, (_by_format(text, f, spelling) for f in _MONTH_NAMED)), None
        ):
            return moment
        raise _unknown_spelling(text, spelling, expected)
    try:
        day = date(int(parts["y"]), int(parts["m"]), int(parts["d"]))
    except ValueError:
        raise BadValue(f"is not {expected}: the calendar has no such day") from None
    try:
        rest = parts["rest"]
        return _combined(day, re.sub("^[Tt]|^,? +", "", rest) if rest else "0:00", spelling)
    except ValueError:
        raise BadValue(f"is not {expected}: what follows the date is not a time of day") from None


def _since_epoch(text: str, date_format: str | None, expected: str) -> datetime | None:
    if not re.fullmatch(r"-?\d{1,20}(\.\d+)?([eE]\+?\d\d?)?", text, re.ASCII):
        return None
    if expected != "a TIMESTAMP" and re.fullmatch(r"(19|20)\d{6}(\d{6})?", text):
        return None
    count, in_seconds = Decimal(text), date_format == "%s"
    # Read as milliseconds, the seconds of any day since 2001 would fall in early 1970.
    if not in_seconds and 10**9 <= count < 10**10:
        raise BadValue(
            "looks like seconds, not milliseconds", setting='use "%s" in load.date_format'
        )
    try:
        return EPOCH.replace(tzinfo=UTC) + MICROSECOND * int(count.scaleb(6 if in_seconds else 3))
    except OverflowError:
        hint = 'use "%Q" in load.date_format if it counts milliseconds' if in_seconds else ""
        raise BadValue("is outside the years 1 to 9999", setting=hint) from None


def _unknown_spelling(text: str, spelling: Spelling, expected: str) -> BadValue:
    if not re.search(r"\d", text):
        return BadValue(
            f"is not {expected}", setting="list it in load.null_values if it means no value"
        )
    if spelling.date_format:
        return BadValue(
            f'is not {expected} in the format "{spelling.date_format}"',
            setting="change load.date_format",
        )
    if re.fullmatch(r"-?[\d]+(\.\d+)?", text) and len(text) not in (6, 8):
        return BadValue(
            f"is a number, not {expected}: it could count seconds, milliseconds or "
            "a spreadsheet's days",
            declare="a number and convert it in a warehouse table",
            setting='set load.date_format to "%s" for seconds or "%Q" for milliseconds',
        )
    return BadValue(
        f"is not {expected} that starts with a four-digit year, and other orders are not guessed",
        setting='set load.date_format, such as "%d/%m/%Y" or "%m/%d/%Y"',
    )


def _by_format(text: str, date_format: str, spelling: Spelling) -> datetime | None:
    """One format serves a table's dates and its timestamps, whichever it was written for."""
    text = re.sub(r"(:\d\d[.,]\d{6})\d+", r"\1", text)
    if whole := _strptime(text, date_format):
        return whole
    for word in re.finditer(r"(?<!\S)[A-Za-z][\w/+-]+", text) if "%z" in date_format else ():
        if whole := _strptime(f"{text[: word.start()]}Z{text[word.end() :]}", date_format):
            return _in_zone(whole.replace(tzinfo=None), word[0], spelling)
    day_format = re.split(r"[ ,T]*%[HI]", date_format)[0]
    day_text, *clock_text = _TIME_PART.split(text, maxsplit=1)
    day = _strptime(day_text, day_format) if re.search("%[Yy]", day_format) else None
    try:
        return _combined(day, clock_text[0], spelling) if day and clock_text else day
    except ValueError:
        return None


def _strptime(text: str, date_format: str) -> datetime | None:
    try:
        return datetime.strptime(text, date_format)  # noqa: DTZ007 - the caller settles the zone
    except ValueError:
        return None


def _combined(day: date, text: str, spelling: Spelling) -> datetime:
    clock, zone = _clock(text)
    if zone and not re.fullmatch(r"[A-Za-z][\w/+\[\]-]*", zone) and not _OFFSET.fullmatch(zone):
        raise ValueError(text)
    moment = datetime.combine(day, clock)
    return _in_zone(moment, zone, spelling) if zone else moment


def _clock(text: str) -> tuple[time, str]:
    """The time of day, and whatever follows it."""
    if other := _OTHER_CLOCKS.match(text):
        text = ":".join(part.zfill(2) for part in other.groups() if part) + text[other.end() :]
    parts = _CLOCK.fullmatch(text)
    # An hour may stand alone only as ISO writes it: 10-11 is more likely a span than an offset.
    if parts is None or not (parts["m"] or re.fullmatch(r"\d\dZ?", text)):
        raise ValueError(text)
    fraction = (parts["fraction"] or "").ljust(6, "0")
    hour = int(parts["h"])
    if parts["half"]:
        if hour > 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    minute, second = int(parts["m"] or 0), int(parts["s"] or 0)
    return time(hour, minute, second, int(fraction[:6])), parts["zone"]


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _in_zone(local: datetime, text: str, spelling: Spelling) -> datetime:
    if (hours := _NAMED_OFFSETS.get(text.upper())) is not None:
        return local.replace(tzinfo=timezone(timedelta(hours=hours)))
    if offset := _OFFSET.fullmatch(text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return local.replace(tzinfo=timezone(-size if offset[1] == "-" else size))
    # An abbreviation also tells apart the two times that a clock change repeats.
    for moment in (local.replace(tzinfo=spelling.zone, fold=fold) for fold in (0, 1)):
        if moment.tzname() == text.upper():
            return local.replace(tzinfo=timezone(moment.utcoffset() or timedelta()))
    if name := _zone_names().get(text.lower()):
        return local.replace(tzinfo=ZoneInfo(name))
    unlike = f", and not one that {spelling.zone} has at that time" if spelling.zone else ""
    raise BadValue(
        f"ends in an unknown or ambiguous time zone{unlike}",
        setting="name the zone that uses this abbreviation in load.timezone",
    )
