from dataclasses import replace
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import PythonSource
from tabflow_assets.ingest.frames import from_dataframe, to_dataframe
from tabflow_assets_tests.ingest.deliveries import DAY, KEY, columns, lake

NOON = datetime(2025, 11, 2, 12, tzinfo=UTC)
EVERY_TYPE = (
    *columns(
        "i INT64, f FLOAT64, n NUMERIC, big BIGNUMERIC, b BOOL, s STRING, y BYTES, d DATE, "
        "dt DATETIME, t TIME, ts TIMESTAMP, j JSON, r INT64 REPEATED"
    ),
    Column("rec", ColumnType.RECORD, fields=columns("i INT64, ts TIMESTAMP, big BIGNUMERIC")),
)
FULL = {
    "i": 2**63 - 1,
    "f": 0.5,
    "n": Decimal("1.1"),
    "big": "0.00000000000000000001",
    "b": True,
    "s": "",
    "y": b"\xff",
    "d": DAY,
    "dt": datetime.fromisoformat("9999-12-31 23:59:59"),
    "t": time(1, 2),
    "ts": NOON,
    "j": '{"a":1}',
    "r": [2**60 + 1],
    "rec": {"i": 2**60 + 1, "ts": NOON, "big": "1.5"},
}
BATCH = pa.RecordBatch.from_pylist([FULL, {"r": []}], arrow_schema(EVERY_TYPE))


def stored(frame, schema, **settings):
    table = replace(lake(schema, **settings), name="mart.out", source=PythonSource(Path(), ""))
    return [row for batch in from_dataframe(frame, table, KEY) for row in batch.to_pylist()]


def test_every_type_comes_back_unchanged():
    assert stored(to_dataframe([BATCH], EVERY_TYPE), EVERY_TYPE) == BATCH.to_pylist()


def test_ordinary_pandas_code_works_on_exact_types():
    frame = to_dataframe([BATCH], EVERY_TYPE)
    assert frame["i"].sum() == 2**63 - 1
    assert (
        len(frame[frame["i"] > 0]) == len(frame[frame["b"]]) == len(frame[frame["d"] == DAY]) == 1
    )
    assert frame["n"][0] + frame["big"][0] == Decimal("1.10000000000000000001")
    assert frame["ts"].dt.tz_convert("Asia/Tokyo").dt.hour[0] == 21
    assert frame["s"].str.len()[0] == 0


def test_a_day_without_rows_has_the_same_dtypes():
    assert to_dataframe([], EVERY_TYPE).dtypes.equals(to_dataframe([BATCH], EVERY_TYPE).dtypes)


def test_the_gaps_of_a_merge_are_null():
    right = pd.DataFrame(
        {"k": [1], "i": [3], "s": ["a"], "b": [True], "n": [Decimal(1)], "d": [DAY]}
    )
    merged = pd.DataFrame({"k": [1, 2]}).merge(right, how="left")
    rows = stored(merged, "k INT64, i INT64, s STRING, b BOOL, n NUMERIC, d DATE")
    assert rows == [*right.to_dict("records"), {"k": 2, **dict.fromkeys("isbnd")}]


def test_group_keys_may_stay_in_the_index_and_the_day_may_be_left_out():
    frame = (
        pd.DataFrame({"os": pd.Categorical(["a", "a"]), "n": [1, 2]})
        .groupby("os", observed=True)
        .sum()
    )
    rows = stored(frame, "day DATE, os STRING, n INT64", partition="day")
    assert rows == [{"day": DAY, "os": "a", "n": 3}]


def test_a_frame_with_nothing_in_it_is_an_empty_day():
    assert stored(pd.DataFrame(), "a INT64") == []


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("INT64", [3.0, 1.5], "not an INT64"),
        ("INT64", [3.0, np.inf], "not an INT64"),
        ("INT64", [3.0, 2.0**60], "last digits"),
        ("INT64", [3, True], "not an INT64"),
        ("INT64", pd.to_timedelta([None, "1s"]), "not an INT64"),
        ("INT64 REQUIRED", [3, None], "REQUIRED"),
        ("NUMERIC", [0.5, 0.1 + 0.2], "decimal places"),
        ("STRING", ["a", 1.5], "is a float"),
        ("DATE", pd.to_datetime(["2025-11-02 00:00", "2025-11-02 10:00"]), "time of day"),
        ("TIMESTAMP", pd.to_datetime([None, "2025-11-02"]), "tz_localize"),
        ("TIMESTAMP", [NOON, NOON.replace(tzinfo=None)], "no UTC offset"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_row(kind, values, cause):
    with pytest.raises(DataError, match=cause) as caught:
        stored(pd.DataFrame({"a": values}), f"a {kind}")
    assert str(caught.value).startswith('mart/out.py, returned row 2, column "a"')
    assert "load." not in str(caught.value)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pd.DataFrame({"a": [1], "b": [2]}), "mart/out.schema.json"),
        (pd.DataFrame({"day": [DAY]}), 'lacks "a"'),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "twice"),
        (pd.DataFrame({"day": [DAY.replace(day=3)], "a": [1]}), "2025-11-03"),
        (None, "must return a DataFrame"),
    ],
)
def test_a_frame_of_the_wrong_shape_or_day_is_refused(frame, cause):
    with pytest.raises(DataError, match=cause):
        stored(frame, "day DATE, a INT64", partition="day")
