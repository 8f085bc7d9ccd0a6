"""What `schema infer` drafts for a lake table, and that the draft then loads."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.schema import schema_to_json
from tabflow_assets.tools.samples import draft_table, find_samples
from tabflow_assets_tests.ingest.deliveries import DAY
from tabflow_assets_tests.ingest.files import avro, parquet, workbook

ROWS = "id,n\n1,2\n"


@pytest.fixture
def infer(sandbox):
    def drafted(files, path="landing/t", encoding=None):
        named = files if isinstance(files, dict) else {"landing/t/a": files}
        for name, content in named.items():
            sandbox.write(name, content)
        with find_samples(path, sandbox.folder, None) as samples:
            return draft_table("lake.t", samples, encoding)

    return drafted


def types(draft):
    assert " load with this draft" in draft.notes[-1], draft.notes
    assert "do not" not in draft.notes[-1], draft.notes
    return ", ".join(f"{column.name} {column.sql_type}" for column in draft.schema)


def test_each_column_gets_the_narrowest_type_that_loses_nothing(infer):
    draft, _ = infer(
        {
            "landing/t/a": "zip,n,rate,Ad Spend,ok,on,at,local,country,empty\n"
            "007,1,1.0,12,true,2025/11/2,2025-11-02T00:00:00Z,2025-11-02 10:00,NA,\n",
            "landing/t/b": "ZIP,n,country\n123,NA,JP\n",
        }
    )
    assert types(draft) == (
        "zip STRING, n INT64, rate NUMERIC, ad_spend NUMERIC, ok BOOL, on DATE, at TIMESTAMP, "
        "local DATETIME, country STRING, empty STRING"
    )
    assert draft.load["null_values"] == {"n": ["NA"]}


def test_a_report_gets_the_settings_that_it_needs_and_its_rows_are_counted(infer):
    text = "広告レポート\n\nVon;表示回数;Unit Cost\n31.01.2025;1.234;0,5\n01.02.2025; --;1\n"
    text += "合計: 広告;1.234;1,5\n合計: 全体;9.999;7\n\n(c) Example\n"
    with pytest.raises(DataError, match="--encoding"):
        infer(text.encode("cp932"))
    draft, _ = infer(text.encode("cp932"), encoding="cp932")
    assert types(draft) == "Von DATE, column_2 INT64, unit_cost NUMERIC"
    assert draft.load == {
        "encoding": "cp932",
        "null_values": {"column_2": ["--"]},
        "date_format": "%d.%m.%Y",
        "decimal_mark": ",",
        "columns": {"表示回数": "column_2", "Unit Cost": "unit_cost"},
        "totals_row": "合計",
    }
    assert draft.notes[-1].startswith("2 of the samples' 5 rows load")


@pytest.mark.parametrize(
    ("text", "load", "rows"),
    [
        ("1,free,2026-01-01\n2,pro,2026-01-02\n", {"header": False}, 2),
        ("ann,tokyo\nbob,tokyo\n", {"header": False}, 2),
        ("JP,5\nNA,none\nUS,x\n", {"header": False}, 3),
        ("1\x01a\n2\x01b\n", {"header": False, "separator": "\x01"}, 2),
        ("Date,Text,\n03-Mar-2026,a,\n02-Mar-2026,b,CR\n", {"unknown_columns": "warn"}, 2),
        ("Account,12345\n\nname,n\na,1\n", {}, 1),
        ("land,2024,2025\nJP,1,2\n", {}, 1),
        ("name,n\n,30\na,10\nb,20\n", {"totals_row": True}, 2),
        ('id\tq\n1\t"blue\n2\tpads\n3\t27"\n', {"quote": ""}, 3),
        ('id|q\n1|"say \\"hi\\" now"\n', {"escape": "\\"}, 1),
        ("id\tq\n1\t\\N\n2\ta\\tb\n", {"escape": "\\", "quote": ""}, 2),
        ("id\tq\n1\tC:\\\\a\\n\n\\.\n", {"escape": "\\", "quote": ""}, 1),
        ("#Version: 1.0\n#Fields: a b\n1\tx\n2\ty\n", {"comment": "#", "header": False}, 2),
        ('::1 - - [10/Jan/2026:13:55:36 +0000] "GET /" "(a, b)"\n' * 2, {"format": "lines"}, 2),
        (" id | q\n----+---\n  1 | a\n(1 row)\n", {"footer": "("}, 1),
        ("id,q,n\n1,a,2\n\nMade at:,10:00\nRange:,Today\nBy:,Shop\n", {"footer": "Made at"}, 1),
        ("host:a\tstatus:200\nhost:b\tstatus:404\n", {"format": "ltsv"}, 2),
    ],
)
def test_the_dialect_is_drafted_and_no_row_is_taken_for_a_header(infer, text, load, rows):
    draft, _ = infer(text)
    assert {k: v for k, v in draft.load.items() if k not in ("columns", "date_format")} == load
    assert f"{rows} " in draft.notes[-1].partition("load with")[0]
    assert types(draft)


def test_a_row_that_is_cut_off_is_not_drafted_as_a_footer_and_a_footer_is_told(infer):
    assert "may be cut off" in infer("name,n\nAnn,1\nBo")[0].notes[-1]
    assert "from line 3 on" in infer("name,n\nAnn,1\nSource: us\n")[0].notes[-1]


def test_what_reads_both_ways_is_left_to_a_person(infer):
    draft, _ = infer("on,n\n03/11/2025,1\n")
    assert "date_format" not in draft.load
    assert '"%d/%m/%Y" or "%m/%d/%Y"' in draft.notes[0]
    assert "load.decimal_mark" in infer("a;n\nx;1.234\n")[0].notes[-1]


def test_json_keeps_its_nesting_and_its_quoted_numbers(infer):
    draft, _ = infer('{"id":"1","tags":[],"x":1}\n{"tags":["a"],"u":{"n":1,"f":1e-20},"x":[1]}\n')
    assert types(draft) == "id STRING, tags ARRAY<STRING>, x JSON, u STRUCT<n INT64, f FLOAT64>"


def test_parquet_and_avro_state_their_own_types(infer):
    data = parquet(a=["1"], b=[Decimal("1.5")], c=[[{"d": DAY}]], e=pa.array([1], pa.float32()))
    assert types(infer(data)[0]) == "a STRING, b NUMERIC, c ARRAY<STRUCT<d DATE>>, e FLOAT64"
    data = avro({"a": "string", "b": "double"}, [("1", 1.0)])
    assert types(infer(data)[0]) == "a STRING, b FLOAT64"


def test_a_workbook_is_drafted_from_its_longest_sheet(infer):
    draft, _ = infer(workbook(notes=[["Hi"]], data=[["Title"], ["day", "n"], [DAY, 1]]))
    assert types(draft) == "day DATE, n INT64"
    assert draft.load == {"sheet": "data"}


def test_an_empty_sample_is_refused(infer):
    with pytest.raises(DataError, match="no columns"):
        infer("")


@pytest.mark.parametrize(
    ("paths", "asked", "pattern"),
    [
        (["t/export_jan.csv"], "t", "t/*.csv"),
        (["t/export_jan.csv"], "t/export_jan.csv", "t/*.csv"),
        (["users_v2.csv"], "users_v2.csv", "users*.csv"),
        (["t/orders.part_00000"], "t", "t/*"),
        (["t/a.csv", "t/x/b.csv"], "t", "t/**/*.csv"),
        (["t/ads_a.csv", "t/other.csv"], "t/ads_*.csv", "t/ads_*.csv"),
        (["t/dt=2025-11-03/a.csv", "t/dt=2025-11-02/b.csv"], "t", "t/dt={date}/*.csv"),
        (["t/2025/11/02/07/a.csv"], "t", "t/{date:%Y/%m/%d}/*/*.csv"),
        (["v2/2025/11/02/a.csv"], "v2/2025/11/02/a.csv", "v2/{date:%Y/%m/%d}/*.csv"),
        (["t/ads_20251102.csv"], "t", "t/ads_{date:%Y%m%d}.csv"),
        (["t/r_20251102-20251108.csv"], "t", "t/r_{date:%Y%m%d}-*.csv"),
    ],
)
def test_the_pattern_reaches_the_samples_and_pins_no_name(infer, paths, asked, pattern):
    files = {f"landing/{path}": f"id,n\n{at},2\n" for at, path in enumerate(paths)}
    draft, settings = infer(files, f"landing/{asked}")
    assert settings["load"]["from"] == f"landing/{pattern}"
    assert types(draft).startswith("day DATE") is ("{date" in pattern)
    assert settings.get("partition", {}).get("start") == (DAY if "{date" in pattern else None)


def test_the_pattern_leaves_out_neighbours_with_other_columns(infer):
    files = {"landing/t/ads_jan.csv": ROWS, "landing/t/users.csv": "name\nann\n"}
    assert infer(files, "landing/t/ads_jan.csv")[1]["load"]["from"] == "landing/t/ads*.csv"


@pytest.mark.parametrize(
    ("sample", "column"),
    [("Date,n\n2025-11-02,1\n", "Date"), ("day,n\n2,1\n", "file_day"), ("dt\n2025-11-01\n", "day")],
)
def test_the_rows_own_day_is_the_partition_where_it_agrees_with_the_path(infer, sample, column):
    draft, settings = infer({"landing/t/2025-11-02.csv": sample})
    assert settings["partition"]["column"] == column
    assert types(draft)


def written(sandbox, draft, settings):
    sandbox.write("lake/t.schema.json", json.dumps(schema_to_json(draft.schema)))
    sandbox.write("lake/t.yaml", settings)
    sandbox.run()
    return sandbox.rows("lake.t")


def test_rolling_exports_are_drafted_as_files_of_many_days(infer, sandbox):
    files = {
        "landing/t/ads_2026-03-18.csv": "day,n\n2026-03-16,1\n2026-03-17,2\n",
        "landing/t/ads_2026-03-19.csv": "day,n\n2026-03-17,3\n2026-03-18,4\n",
    }
    draft, settings = infer(files)
    assert settings["load"] == {"from": "landing/t/*.csv", "keep": "latest"}
    assert [n for _, n in written(sandbox, draft, settings)] == [1, 3, 4]


def test_a_file_in_the_project_is_drafted_and_loaded_by_its_own_path(infer, sandbox):
    draft, settings = infer({"seeds/plans.csv": ROWS, "seeds/x.csv": ROWS}, "seeds/plans.csv")
    assert settings == {"load": {"from": "./seeds/plans.csv"}}
    assert written(sandbox, draft, settings) == [(1, 2)]
    holidays = {"seeds/holidays.csv": "day\n2026-01-01\n2026-12-25\n"}
    assert "partition" not in infer(holidays, "seeds/holidays.csv")[1]


def test_a_file_outside_the_project_is_not_said_to_be_reached(sandbox, tmp_path_factory):
    file = tmp_path_factory.mktemp("elsewhere") / "a.csv"
    file.write_text(ROWS)
    with find_samples(str(file), sandbox.folder, None) as samples:
        assert "does not reach them" in draft_table("lake.t", samples, None)[0].notes[-1]
