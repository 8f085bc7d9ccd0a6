"""The narrowest column that holds some sample values, for drafts and for suggestions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.ingest.faults import BadValue
from tabflow_assets.ingest.values.scalars import PARSERS
from tabflow_assets.ingest.values.spelling import Number, Spelling

_DEEPEST_RECORD = 15
_NUMBERS = (ColumnType.INT64, ColumnType.NUMERIC, ColumnType.FLOAT64)
_TIMES = (ColumnType.DATE, ColumnType.DATETIME, ColumnType.TIMESTAMP, ColumnType.TIME)
# Postcodes, phone numbers and long identifiers are digits, yet not quantities.
_CODE = re.compile(r"0\d|\+|\d{19}|\d+[eE]\d+$")
_MONEY = re.compile(
    r"(?i)(^|[\W_])(costs?|spen[dt]|prices?|amounts?|amt|revenue|sales|fees?|tax|budget|balance|"
    r"discount|profit|salary|value|total|cp[acm]|usd|eur|gbp|preis|betrag|kosten|umsatz)(\b|_)"
    r"(?!id$|count$|micros$|cents$)|金額|費用|価格|単価|売上"
)


def column_name(header: str) -> str | None:
    """A plain SQL name for the header; None if it has letters that such a name cannot."""
    text = unicodedata.normalize("NFKD", header.strip())
    if re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        return text
    text = "".join(char for char in text if not unicodedata.combining(char))
    name = re.sub(r"\W+", "_", text.replace("%", " percent")).strip("_").casefold()
    if not name or not name.isascii():
        return None
    return f"_{name}" if name[0].isdigit() else name


def guess_column(name: str, values: Sequence[object], spelling: Spelling, depth: int = 0) -> Column:
    present = [value for value in values if not _is_null(value, spelling)]
    lists = [value for value in present if isinstance(value, list)]
    records = [value for value in present if isinstance(value, dict)]
    if not lists and not records:
        kind = _scalar_type(present, spelling)
        # Money that is whole in a few rows has cents in the next.
        is_money = kind is ColumnType.INT64 and _MONEY.search(
            re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
        )
        return Column(name, ColumnType.NUMERIC if is_money else kind)
    items = [item for value in lists for item in value]
    if len(lists) == len(present) and not any(i is None or isinstance(i, list) for i in items):
        return replace(guess_column(name, items, spelling, depth), mode=ColumnMode.REPEATED)
    by_key: dict[str, list[object]] = defaultdict(list)
    for record in records:
        for key, value in record.items():
            by_key[str(key)].append(value)
    has_plain_keys = len({key.lower() for key in by_key if column_name(key) == key}) == len(by_key)
    if len(records) < len(present) or not by_key or not has_plain_keys or depth >= _DEEPEST_RECORD:
        return Column(name, ColumnType.JSON)
    fields = tuple(guess_column(key, items, spelling, depth + 1) for key, items in by_key.items())
    return Column(name, ColumnType.RECORD, fields=fields)


def _is_null(value: object, spelling: Spelling) -> bool:
    if isinstance(value, str):
        return not value.strip() or value in spelling.null_values
    return value is None


def _scalar_type(values: Sequence[object], spelling: Spelling) -> ColumnType:
    distinct = [value.strip() if type(value) is str else value for value in set(values)]
    texts = [value for value in distinct if type(value) is str]
    if not distinct:
        return ColumnType.STRING
    if all(str(value).lower() in ("true", "false") for value in distinct):
        return ColumnType.BOOL
    candidates: list[ColumnType] = []
    is_quoted_in_json = spelling.is_json and texts
    if not is_quoted_in_json and not any(map(_CODE.match, texts)):
        has_point = any(re.search(r"[.,]0{1,2}$", str(value)) for value in distinct)
        candidates += _NUMBERS[1:] if has_point else _NUMBERS
    if all(isinstance(value, date | time) or _may_be_time(value) for value in distinct):
        candidates += _TIMES
    in_any_zone = replace(spelling, zone=ZoneInfo("UTC"))
    fitting = (kind for kind in candidates if _holds(kind, distinct, in_any_zone))
    kind = next(fitting, ColumnType.STRING)
    is_midnight_in_a_zone = kind is ColumnType.DATE and any(map(_has_zone, distinct))
    return ColumnType.TIMESTAMP if is_midnight_in_a_zone else kind


def _may_be_time(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, Number) and not value.isdigit()


def _has_zone(value: object) -> bool:
    if isinstance(value, datetime):
        return value.tzinfo is not None
    return bool(re.search(r":\d\d.*(Z|UTC|\+00(:?00)?)$", str(value)))


def _holds(kind: ColumnType, values: Sequence[object], spelling: Spelling) -> bool:
    column = Column("", kind)
    try:
        for value in values:
            PARSERS[kind](value, column, spelling)
    except BadValue:
        return False
    return True
