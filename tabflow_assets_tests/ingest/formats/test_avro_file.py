from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tabflow_assets_tests.ingest.deliveries import DAY, lake, read, refusal
from tabflow_assets_tests.ingest.files import avro

FIELDS = {
    "day": {"type": "int", "logicalType": "date"},
    "at": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
    "cost": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9},
    "tags": {"type": "array", "items": "string"},
    "extra": {"type": "map", "values": "long"},
}
TABLE = lake("day DATE, at TIMESTAMP, cost NUMERIC, tags STRING REPEATED, extra JSON")
ROW = (DAY, datetime(2025, 11, 2, 1, 2, 3, 4, UTC), Decimal("1.25"), ["a", ""], {"n": 1})


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_logical_and_nested_types_are_read_in_every_codec(codec):
    assert read(TABLE, avro(FIELDS, [ROW], codec), "part-0") == [(*ROW[:4], '{"n":1}')]


def test_a_file_that_does_not_fit_or_is_cut_off_is_refused():
    assert 'row 2, column "n"' in refusal(lake("n INT64"), avro({"n": "double"}, [[1], [1.5]]))
    assert "does not declare" in refusal(lake("day DATE"), avro(FIELDS, [ROW]))
    assert "cut off" in refusal(TABLE, avro(FIELDS, [ROW])[:-20])
