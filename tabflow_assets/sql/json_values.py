"""Result values as BigQuery's TO_JSON_STRING writes them."""

import base64
import json
import math
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType

_EXACT_IN_A_DOUBLE = 2**53


def json_value(value: Any, column: Column) -> object:
    """A value from Arrow's `to_pylist`, ready for `json.dumps`."""
    if value is None:
        return None
    if column.repeated:
        element = replace(column, mode=ColumnMode.NULLABLE)
        return [json_value(item, element) for item in value]
    if column.type is ColumnType.RECORD:
        return {field.name: json_value(value[field.name], field) for field in column.fields}
    return _WRITERS[column.type](value)


def decimal_text(value: Decimal) -> str:
    """Plain digits, with no exponent and no trailing zeros."""
    text = f"{value:f}" if value else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def clock_text(value: time) -> str:
    """With no fraction, three digits of it or six."""
    if value.microsecond % 1000:
        return value.isoformat("microseconds")
    return value.isoformat("milliseconds" if value.microsecond else "seconds")


def _integer(value: int) -> int | str:
    return value if abs(value) <= _EXACT_IN_A_DOUBLE else str(value)


def _float(value: float) -> float | str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _decimal(value: Decimal | str) -> int | str:
    text = decimal_text(Decimal(value))
    return text if "." in text else _integer(int(text))


def _datetime(value: datetime) -> str:
    return f"{value.date()}T{clock_text(value.time())}"


def _timestamp(value: datetime) -> str:
    return _datetime(value.astimezone(UTC) if value.tzinfo else value) + "Z"


_WRITERS: dict[ColumnType, Callable[[Any], object]] = {
    ColumnType.STRING: str,
    ColumnType.BYTES: lambda value: base64.b64encode(value).decode(),
    ColumnType.INT64: _integer,
    ColumnType.FLOAT64: _float,
    ColumnType.NUMERIC: _decimal,
    ColumnType.BIGNUMERIC: _decimal,
    ColumnType.BOOL: bool,
    ColumnType.DATE: str,
    ColumnType.DATETIME: _datetime,
    ColumnType.TIME: clock_text,
    ColumnType.TIMESTAMP: _timestamp,
    ColumnType.JSON: json.loads,
    ColumnType.GEOGRAPHY: str,
}
