import pytest
from pydantic import ValidationError

from tabflow_assets.core.extract import Extract
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets_tests.assets.extraction.tables import DAY, lake_table

URL = "http://127.0.0.1/ads"
ROWS = {"http": {"url": URL + "/{date}", "records": "data"}}
REPORT = {"http": {"url": URL + "/{date}"}}
WHOLE = {"database": {"url": "mysql://127.0.0.1/shop", "table": "users"}}


def files(name, **settings):
    return {"files": {"from": "vendor/{date}/" + name, **settings}}


@pytest.mark.parametrize(
    ("extract", "pattern", "landed"),
    [
        (ROWS, "dt={date}/*", "dt=2026-03-08/extract.jsonl.gz"),
        (ROWS, "{date:%Y/%m/%d}/**/*.json", "2026/03/08/extract.json"),
        (ROWS, "{date}/*.gz", "2026-03-08/extract.jsonl.gz"),
        (ROWS, "{date}/*.json.*", "2026-03-08/extract.json.gz"),
        (ROWS, "ads_{date}*", "ads_2026-03-08.jsonl.gz"),
        (ROWS, "{date}.v2.ndjson", "2026-03-08.v2.ndjson"),
        (REPORT, "{date}/*.csv", "2026-03-08/extract.csv"),
        (files("*.csv"), "{date}/*", "2026-03-08/extract.zip"),
        (files("log.csv.gz"), "{date}/*", "2026-03-08/extract.csv.gz"),
        (files("*.csv", keep="latest"), "{date}/*.csv", "2026-03-08/extract.csv"),
    ],
)
def test_a_day_lands_at_one_path_that_load_finds(extract, pattern, landed):
    settings = lake_table(extract, load={"from": f"landing/{pattern}"}).settings
    path = PathPattern(settings.extract.landed_pattern(settings.load)).for_day(DAY)
    assert path == f"landing/{landed}"
    assert PathPattern(settings.load.path).day_of(path) == (True, DAY)


@pytest.mark.parametrize(
    ("extract", "options", "keys", "message"),
    [
        (WHOLE, {}, ("extract", "database"), "every day would get the same rows"),
        (ROWS | {"snapshot": True}, {}, ("extract", "snapshot"), "is read by day"),
        (ROWS, {"zone": None}, ("extract", "http"), "has no `partition`"),
        (WHOLE | {"snapshot": True}, {"zone": None}, ("extract", "snapshot"), "need `partition`"),
        (WHOLE | {"snapshot": True, "refetch": "2d"}, {}, ("extract", "refetch"), "Remove it"),
        (ROWS, {"load": {"from": "l/{date}/*.csv"}}, ("load", "from"), "one .jsonl.gz file"),
        (files("*.csv"), {"load": {"from": "l/{date}/*.csv"}}, ("load", "from"), "one .zip file"),
        (REPORT, {}, ("load", "from"), "with its extension"),
        (ROWS, {"load": {"wait_for": "_OK"}}, ("load", "wait_for"), "lands whole"),
        (ROWS, {"load": {"format": "csv"}}, ("load", "format"), "lands JSON Lines"),
    ],
)
def test_settings_that_do_not_fit_the_table_are_placed_and_named(extract, options, keys, message):
    table = lake_table(extract, **options)
    ((found_keys, found),) = table.settings.extract.faults(table)
    assert found_keys == keys
    assert message in found


def test_a_parameter_in_a_comment_does_not_make_a_query_daily():
    query = "SELECT * FROM users -- WHERE day = @start_date"
    table = lake_table({"database": {"url": "postgres://127.0.0.1/shop", "query": query}})
    assert [keys for keys, _ in table.settings.extract.faults(table)] == [("extract", "database")]


@pytest.mark.parametrize(
    ("extract", "message"),
    [
        ({}, "exactly one of"),
        (ROWS | WHOLE, "exactly one of"),
        ({"http": {"url": "file:///hunter2"}}, "not a web address"),
        ({"http": {"url": "http://a:hunter2@127.0.0.1"}}, "move the name and password"),
        ({"http": {"url": URL, "token": "hunter2", "username": "a"}}, "two ways to sign in"),
        ({"http": {"url": URL, "paging": {"by": "cursor", "next": "n"}}}, "needs `param`"),
        ({"http": {"url": URL, "paging": {"by": "link"}}}, "needs `records`"),
        ({"http": {"url": URL, "params": {"since": {"date": None}}}}, "put {date} in quotes"),
        ({"database": {"url": "oracle://a:hunter2@db", "table": "t"}}, "must start with"),
        ({"database": {"url": "mysql://a:x@hunter2@db", "table": "t"}}, "write @ as %40"),
        ({"database": {"url": "mysql://db"}}, "either `table` or `query`"),
    ],
)
def test_faulty_settings_are_refused_without_showing_a_secret(extract, message):
    with pytest.raises(ValidationError, match=message) as error:
        Extract.model_validate(extract)
    assert "hunter2" not in str(error.value)
