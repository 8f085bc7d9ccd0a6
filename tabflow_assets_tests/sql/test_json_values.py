import json
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.sql.json_values import json_value

TOKYO = timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    ("type", "value", "text"),
    [
        ("INT64", 2**53, "9007199254740992"),
        ("INT64", -(2**53) - 1, '"-9007199254740993"'),
        ("FLOAT64", 3.0, "3"),
        ("FLOAT64", float("-inf"), '"-Infinity"'),
        ("NUMERIC", Decimal("100.000000000"), "100"),
        ("NUMERIC", Decimal("0E-9"), "0"),
        ("NUMERIC", Decimal("1E-9"), '"0.000000001"'),
        ("BIGNUMERIC", "1" * 38 + "." + "1" * 37 + "0", f'"{"1" * 38}.{"1" * 37}"'),
        ("BYTES", b"a", '"YQ=="'),
        ("TIME", time(1, 2, 3, 500_000), '"01:02:03.500"'),
        ("TIMESTAMP", datetime(2026, 1, 1, 9, tzinfo=TOKYO), '"2026-01-01T00:00:00Z"'),
        ("JSON", '{"a":[1]}', '{"a": [1]}'),
        ("STRING", None, "null"),
    ],
)
def test_a_scalar_is_written_as_to_json_string_writes_it(type, value, text):
    assert json.dumps(json_value(value, Column("v", ColumnType(type)))) == text


def test_arrays_and_structs_are_written_at_every_depth():
    prices = Column("prices", ColumnType.NUMERIC, ColumnMode.REPEATED)
    column = Column("v", ColumnType.RECORD, ColumnMode.REPEATED, (prices,))
    assert json_value([{"prices": [Decimal("1.50")]}], column) == [{"prices": ["1.5"]}]
