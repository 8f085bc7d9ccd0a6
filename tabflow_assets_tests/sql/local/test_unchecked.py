import pytest

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError
from tabflow_assets_tests.sql.local.catalog import CATALOG

REFUSED = "ARRAY_MAX([1])"


def test_a_table_that_opts_in_runs_with_a_warning(run):
    sql = """CREATE TEMP FUNCTION twice(x INT64) AS (x * 2);
    WITH recent AS (SELECT * FROM `lake.orders` WHERE day >= @start_date)
    SELECT twice(twice(ARRAY_MAX([id, 0]) - 1)) AS n FROM recent"""
    options = {"allow_unchecked": True, "into": (Column("n", ColumnType.INT64),)}
    query = translate(sql, CATALOG, **options)
    assert (query.tables, query.parameters) == ({"lake.orders"}, {"start_date"})
    assert "ARRAY_MAX is translated unchecked" in query.warnings[0]
    assert run(sql, {"start_date": "2026-01-02"}, **options) == [{"n": 4}]


def test_an_estimate_is_computed_exactly_and_the_rest_of_its_query_stays_checked(run):
    sql = """SELECT APPROX_QUANTILES(x, 2) AS q, NUMERIC '2' / APPROX_COUNT_DISTINCT(DIV(x, 4)) AS r
    FROM UNNEST([NULL, 1, 1, 1, 4, 5, 6, 7, 8, 9, 10]) AS x"""
    assert run(sql, allow_unchecked=True) == [{"q": [1, 5, 10], "r": "0.666666667"}]
    assert len(translate(sql, {}, allow_unchecked=True).warnings) == 2


def test_opting_in_changes_nothing_for_a_query_that_the_rules_cover():
    sql = "SELECT NUMERIC '2' / 3"
    assert translate(sql, CATALOG, allow_unchecked=True) == translate(sql, CATALOG)


def test_opting_in_does_not_excuse_a_mistake():
    with pytest.raises(SqlError, match='no column "nope"'):
        translate("SELECT nope FROM lake.orders", CATALOG, allow_unchecked=True)


@pytest.mark.parametrize(
    "rest",
    [
        "FROM read_text('notes.txt')",
        "FROM `read_csv`('notes.csv')",
        ", current_setting('temp_directory')",
        ", 'temp_directory'.current_setting()",
        ", (SELECT 1 FROM `notes.csv`)",
        ", (SELECT 1 FROM 'notes.csv')",
        ", (SELECT 1 FROM duckdb_views)",
        ", (SELECT 1 FROM information_schema.tables)",
        ", (WITH duckdb_views AS (SELECT 1) SELECT 1), (SELECT 1 FROM duckdb_views)",
        ", (SELECT 1 FROM (SUMMARIZE lake.orders))",
    ],
)
def test_an_unchecked_query_cannot_reach_files_or_settings(rest):
    with pytest.raises(SqlError):
        translate(f"SELECT {REFUSED} {rest}", CATALOG, allow_unchecked=True)


def test_a_javascript_function_cannot_run_even_unchecked():
    sql = "CREATE TEMP FUNCTION f() RETURNS INT64 LANGUAGE js AS 'return 1'; SELECT f()"
    with pytest.raises(NotSupportedLocally, match="even unchecked"):
        translate(sql, CATALOG, allow_unchecked=True)
