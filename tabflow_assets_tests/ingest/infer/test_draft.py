import io
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.ingest.infer import Draft, draft_settings, draft_table
from tabflow_assets_tests.ingest.deliveries import DAY
from tabflow_assets_tests.ingest.files import parquet, workbook


def drafted(*contents):
    data = {f"landing/{n}": c.encode() if isinstance(c, str) else c for n, c in enumerate(contents)}
    files = [StoredFile(path, 1, "", datetime.now(UTC)) for path in data]
    return draft_table("lake.ads", files, lambda file: io.BytesIO(data[file.path]))


def types(draft):
    assert draft.notes[-1].endswith("load with this draft."), draft.notes
    return ", ".join(f"{column.name} {column.sql_type}" for column in draft.schema)


def test_each_column_gets_the_narrowest_type_that_loses_nothing():
    draft = drafted(
        "zip,n,cost,ok,day,at,local,country,empty\n"
        "007,1,1.0,true,2025/11/2,2025-11-02T00:00:00Z,2025-11-02 10:00,NA,\n",
        "ZIP,n,country\n123,2,JP\n",
    )
    assert types(draft) == (
        "zip STRING, n INT64, cost NUMERIC, ok BOOL, day DATE, at TIMESTAMP, local DATETIME, "
        "country STRING, empty STRING"
    )
    assert draft.load == {}


def test_a_report_gets_the_settings_that_it_needs():
    text = "広告レポート\n\nDay;表示回数;Unit Cost\n"
    text += "31.01.2025;1.234;0,5\n01.02.2025;--;1\n合計;1.234;1,5\n"
    draft = drafted(text.encode("cp932"))
    assert types(draft) == "Day DATE, column_2 INT64, unit_cost NUMERIC"
    assert draft.load == {
        "null_values": ["--"],
        "date_format": "%d.%m.%Y",
        "columns": {"表示回数": "column_2", "Unit Cost": "unit_cost"},
        "totals_row": "合計",
    }


def test_dates_that_read_both_ways_are_left_to_a_person():
    draft = drafted("day,n\n03/11/2025,1\n")
    assert "date_format" not in draft.load
    assert '"%d/%m/%Y" or "%m/%d/%Y"' in draft.notes[0]


def test_json_keeps_its_nesting_and_its_quoted_numbers():
    draft = drafted('{"id":"1","tags":[],"x":1}\n{"tags":["a"],"u":{"n":1,"f":1e-20},"x":[1]}\n')
    assert types(draft) == "id STRING, tags ARRAY<STRING>, x JSON, u STRUCT<n INT64, f FLOAT64>"


def test_parquet_states_its_own_types():
    data = parquet(a=["1"], b=[Decimal("1.5")], c=[[{"d": DAY}]], e=pa.array([1], pa.float32()))
    assert types(drafted(data)) == "a STRING, b NUMERIC, c ARRAY<STRUCT<d DATE>>, e FLOAT64"


def test_a_workbook_is_drafted_from_its_longest_sheet():
    draft = drafted(workbook(notes=[["Hi"]], data=[["Title"], ["day", "n"], [DAY, 1]]))
    assert types(draft) == "day DATE, n INT64"
    assert draft.load == {"sheet": "data"}


def test_an_empty_sample_is_refused():
    with pytest.raises(DataError, match="no columns"):
        drafted("")


@pytest.mark.parametrize(
    ("paths", "pattern", "start"),
    [
        (["l/a.csv"], "l/a.csv", None),
        (["l/a.csv", "l/x/b.csv"], "l/**/*.csv", None),
        (
            ["l/dt=2025-11-03/a.csv.gz", "l/dt=2025-11-02/b.csv.gz"],
            "l/dt={date}/*.csv.gz",
            "2025-11-02",
        ),
        (["l/2025/11/02/a.json"], "l/{date:%Y/%m/%d}/*.json", "2025-11-02"),
        (["l/ads_20251102.csv"], "l/ads_{date:%Y%m%d}.csv", "2025-11-02"),
    ],
)
def test_the_paths_give_the_pattern_and_the_first_day(paths, pattern, start):
    settings = draft_settings(Draft(), paths)
    assert settings["load"]["from"] == pattern
    assert settings.get("partition", {}).get("start") == start


@pytest.mark.parametrize(
    ("sample", "column", "count"),
    [("Date,n\n2025-11-02,1\n", "Date", 2), ("day,n\n2,1\n", "file_day", 3)],
)
def test_a_partition_column_is_added_only_where_the_rows_have_none(sample, column, count):
    draft = drafted(sample)
    assert draft_settings(draft, ["l/2025-11-02.csv"])["partition"]["column"] == column
    assert len(draft.schema) == count
