"""The fast path may decline anything, but what it accepts must equal the careful reading."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.ingest.values.arrays import build_array, python_values
from tabflow_assets.ingest.values.scalars import PARSERS
from tabflow_assets.ingest.values.spelling import Spelling
from tabflow_assets.ingest.values.vectorised import convert_column

NEW_YORK = Spelling(zone=ZoneInfo("America/New_York"))
SPELLINGS = [
    NEW_YORK,
    replace(NEW_YORK, date_format="%Q"),
    Spelling(zone=ZoneInfo("UTC"), decimal_mark=","),
    Spelling(decimal_mark=None, date_format="%Y-%d-%m"),
    replace(NEW_YORK, decimal_mark=None, find_decimal_mark=lambda: ","),
]


def joined(*parts):
    return st.tuples(*(st.sampled_from(p) if isinstance(p, list) else p for p in parts)).map(
        "".join
    )


digits = st.text("0123456789", max_size=4) | st.text("0123456789", min_size=15, max_size=45)
numbers = joined(
    ["", "", "", "-", "+", "0x", "--"],
    digits,
    ["", "", ".", ","],
    st.just("") | digits,
    ["", "", "", "", "e3", "E-2", "e+400", "e", "f"],
) | st.sampled_from(["nan", "inf", "-Infinity", "nan(1)", "1.234", "1,234"])
moments = joined(
    ["2025", "2025", "2090", "1900", "0000", "0001", "9999"],
    ["-11-02", "-03-09", "-07-01", "-01-01", "-12-31", "-02-29", "/11/02", "/11-02"],
    st.just("")
    | joined(
        ["T", " "],
        ["01", "02", "23", "00", "24"],
        ["", ":30", ":30:59", ":30:60", ":30:00.5", ":30:00.123456", ":30:00.1234567"],
        ["", "", "Z", " UTC", "+09", "-11", "+0530", "-03:30", "+24:00"],
    ),
)
TEXTS = {
    ColumnType.INT64: numbers,
    ColumnType.FLOAT64: numbers,
    ColumnType.NUMERIC: numbers,
    ColumnType.BOOL: st.sampled_from(["true", "FALSE", "T", "n", "1", "0", "2", "on"]),
    ColumnType.DATE: moments,
    ColumnType.DATETIME: moments,
    ColumnType.TIMESTAMP: moments,
}


def assert_agreement(array, column, spelling):
    fast = convert_column(array, column, spelling)
    if fast is not None:
        careful = [PARSERS[column.type](v, column, spelling) for v in python_values(array)]
        assert fast.equals(build_array(careful, column))


@pytest.mark.parametrize("kind", TEXTS)
@settings(max_examples=100)
@given(data=st.data())
def test_text_reads_the_same_on_both_paths(kind, data):
    texts = data.draw(st.lists(TEXTS[kind].filter(bool), min_size=1, max_size=4))
    for spelling in SPELLINGS:
        for chosen in (texts, *([text] for text in texts)):
            assert_agreement(pa.array(chosen), Column("a", kind), spelling)


typed_arrays = st.one_of(
    st.integers(-(2**63), 2**63 - 1).map(lambda n: pa.array([n])),
    st.integers(0, 2**64 - 1).map(lambda n: pa.array([n], pa.uint64())),
    st.floats(allow_nan=False).map(lambda x: pa.array([x])),
    st.tuples(st.integers(-(10**37), 10**37), st.integers(0, 20)).map(
        lambda pair: pa.array([Decimal(f"{pair[0]}e-{pair[1]}")], pa.decimal128(38, pair[1]))
    ),
    st.tuples(
        st.integers(-(2**62), 2**62) | st.integers(0, 2**32),
        st.sampled_from(["s", "ms", "us", "ns"]),
        st.sampled_from([None, "UTC", "Asia/Tokyo"]),
    ).map(lambda t: pa.array([t[0]], pa.timestamp(t[1], t[2]))),
    st.integers(-(2**31), 2**31 - 1).map(lambda n: pa.array([n], pa.date32())),
)


@settings(max_examples=300)
@given(typed_arrays)
def test_typed_values_read_the_same_on_both_paths(array):
    for kind in TEXTS:
        assert_agreement(array, Column("a", kind), NEW_YORK)
    assert_agreement(array, Column("a", ColumnType.NUMERIC, precision=5, scale=2), NEW_YORK)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (ColumnType.INT64, "-12"),
        (ColumnType.FLOAT64, "1.5e3"),
        (ColumnType.NUMERIC, "12.50"),
        (ColumnType.NUMERIC, Decimal("0.000000000")),
        (ColumnType.BOOL, "True"),
        (ColumnType.DATE, "2025-11-02"),
        (ColumnType.TIMESTAMP, "2025-11-02T10:00:00.123Z"),
        (ColumnType.TIMESTAMP, "2025-11-02T10:00:00.123456789Z"),
        (ColumnType.TIMESTAMP, "2025-11-02 10:00:00 UTC"),
        (ColumnType.TIMESTAMP, "2025-11-02 10:00:00"),
        (ColumnType.DATETIME, datetime.fromisoformat("2025-11-02 10:00")),
    ],
)
def test_clean_values_take_the_fast_path(kind, value):
    assert convert_column(pa.array([None, value]), Column("a", kind), NEW_YORK) is not None
