import gzip
import io
from datetime import UTC, datetime, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets_tests.ingest.deliveries import DAY, columns, lake, read, refusal
from tabflow_assets_tests.ingest.files import parquet

NOON = datetime(2025, 11, 2, 12, tzinfo=UTC)
PAIRS = Column("a", ColumnType.RECORD, ColumnMode.REPEATED, columns("key STRING, value INT64"))


@pytest.mark.parametrize(
    ("schema", "array", "value"),
    [
        ("a INT64", pa.array([3], pa.int8()), 3),
        ("a INT64", pa.array([3.0]), 3),
        ("a NUMERIC", pa.array([0.1]), Decimal("0.1")),
        ("a FLOAT64", pa.array([Decimal("0.5")]), 0.5),
        ("a BIGNUMERIC", pa.array([Decimal("1e-30")], pa.decimal256(76, 38)), f"0.{'0' * 29}1"),
        ("a STRING", pa.array(["007"]).dictionary_encode(), "007"),
        ("a DATE", pa.array(["2025/11/2"], pa.large_string()), DAY),
        ("a DATE", pa.array([DAY]).cast(pa.timestamp("ns")), DAY),
        ("a TIME", pa.array([time(9, 5)]), time(9, 5)),
        ("a TIMESTAMP", pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), NOON),
        ("a INT64 REPEATED", pa.array([None], pa.list_(pa.int32())), []),
        (
            [PAIRS],
            pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            [{"key": "k", "value": 1}],
        ),
    ],
)
def test_another_type_is_converted_where_nothing_is_lost(schema, array, value):
    assert read(lake(schema), parquet(A=array), "a.parquet") == [(value,)]


@pytest.mark.parametrize(
    ("kind", "array", "cause"),
    [
        ("INT64", pa.array([1.0, 1.5]), "not an INT64"),
        ("INT64", pa.array([1, 2**63], pa.uint64()), "outside the range"),
        ("INT64 REQUIRED", pa.array([1, None]), "REQUIRED"),
        ("FLOAT64", pa.array([1, 2**53 + 1]), "more digits"),
        ("NUMERIC", pa.array([Decimal(1), Decimal("1e-10")]), "decimal places"),
        ("TIMESTAMP", pa.array([0, 2**60], pa.timestamp("us", "UTC")), "not a TIMESTAMP"),
        ("DATE", pa.array([0, 2**30], pa.date32()), "not a DATE"),
    ],
)
def test_a_value_that_would_change_is_refused_by_row(kind, array, cause):
    message = refusal(lake(f"a {kind}"), parquet(a=array), "a.parquet")
    assert message.startswith('landing/a.parquet, row 2, column "a"')
    assert cause in message


def test_an_undeclared_column_is_refused_but_the_row_numbers_of_pandas_are_not_one():
    assert 'column "b"' in refusal(lake("a INT64"), parquet(a=[1], b=[2]), "a.parquet")
    data = pd.DataFrame({"a": [1, 2, 3]}, index=[4, 9, 5]).to_parquet()
    assert read(lake("a INT64"), data, "a.parquet") == [(1,), (2,), (3,)]


def test_gzipped_parquet_is_read():
    assert read(lake("a INT64"), gzip.compress(parquet(a=[1])), "a.parquet.gz") == [(1,)]


def test_a_cut_off_file_is_refused():
    assert "cut off" in refusal(lake("a INT64"), parquet(a=[1])[:-20], "a.parquet")


def int96(array):
    out = io.BytesIO()
    pq.write_table(pa.table({"a": array}), out, use_deprecated_int96_timestamps=True)
    return out.getvalue()


def test_digits_finer_than_a_microsecond_are_dropped():
    array = pa.array([1999, -1], pa.timestamp("ns"))
    for data in (parquet(a=array), int96(array)):
        rows = read(lake("a DATETIME"), data, "a.parquet")
        assert [moment.microsecond for (moment,) in rows] == [1, 999_999]


def test_hives_timestamps_reach_beyond_the_years_that_nanoseconds_can_count():
    times = [NOON.replace(year, microsecond=1, tzinfo=None) for year in (1, 9999)] + [None]
    assert read(lake("a DATETIME"), int96(times), "a.parquet") == [(each,) for each in times]
