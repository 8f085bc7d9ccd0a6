"""The careful reading of one value of each type. It defines what the vectorised path may accept."""

import base64
import re
from collections.abc import Callable
from uuid import UUID

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.ingest.faults import BadValue
from tabflow_assets.ingest.values import numbers, times
from tabflow_assets.ingest.values.json_text import parse_json, write_json
from tabflow_assets.ingest.values.spelling import Spelling

TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")
_WKT = re.compile(
    r"(?:(?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)\s*(?:EMPTY|\([\w\s.,()+-]*\))",
    re.IGNORECASE | re.ASCII,
)


def _to_string(value: object, column: Column, spelling: Spelling) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, float):
        raise BadValue("is a float, whose spelling as a STRING is not known", declare="FLOAT64")
    if not isinstance(value, str | int | UUID):
        nested = isinstance(value, dict | list)
        raise BadValue("is not a STRING", declare="JSON, RECORD or REPEATED" if nested else "")
    text = _valid_unicode(str(value).lower() if isinstance(value, bool) else str(value))
    _check_length(len(text), column, "characters")
    return text


def _to_bytes(value: object, column: Column, spelling: Spelling) -> bytes:
    try:
        data = base64.b64decode(value, validate=True) if type(value) is str else value
    except ValueError:
        data = None
    if not isinstance(data, bytes):
        raise BadValue("is not BYTES (written in base64)", declare="STRING")
    _check_length(len(data), column, "bytes")
    return data


def _to_bool(value: object, column: Column, spelling: Spelling) -> bool:
    word = str(value).translate(numbers.ASCII_FORMS).lower()
    if word not in TRUE_WORDS + FALSE_WORDS:
        raise BadValue("is not a BOOL (true or false, yes or no, 1 or 0)", declare="STRING")
    return word in TRUE_WORDS


def _to_json(value: object, column: Column, spelling: Spelling) -> str:
    is_document = type(value) is str and not spelling.is_json
    return _valid_unicode(write_json(parse_json(str(value)) if is_document else value))


def _to_geography(value: object, column: Column, spelling: Spelling) -> str:
    if isinstance(value, str) and _WKT.fullmatch(value) and value.count("(") == value.count(")"):
        return value
    raise BadValue("is not a GEOGRAPHY in WKT, such as POINT(139.7 35.7)", declare="STRING or JSON")


def _valid_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadValue("is not valid Unicode text") from None
    return text


def _check_length(length: int, column: Column, unit: str) -> None:
    if column.max_length is not None and length > column.max_length:
        raise BadValue(
            f"has {length} {unit}, more than the maxLength of {column.max_length}",
            declare="longer",
        )


PARSERS: dict[ColumnType, Callable[[object, Column, Spelling], object]] = {
    ColumnType.STRING: _to_string,
    ColumnType.BYTES: _to_bytes,
    ColumnType.INT64: numbers.to_int,
    ColumnType.FLOAT64: numbers.to_float,
    ColumnType.NUMERIC: numbers.to_decimal_text,
    ColumnType.BIGNUMERIC: numbers.to_decimal_text,
    ColumnType.BOOL: _to_bool,
    ColumnType.DATE: times.to_date,
    ColumnType.DATETIME: times.to_datetime,
    ColumnType.TIME: times.to_time,
    ColumnType.TIMESTAMP: times.to_timestamp,
    ColumnType.JSON: _to_json,
    ColumnType.GEOGRAPHY: _to_geography,
}
