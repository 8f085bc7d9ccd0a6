import pytest

from tabflow_assets_tests.sql.analysis.tables import check

OWN = "SELECT day, n FROM lake.a WHERE day BETWEEN @start_date AND @end_date"
TOTAL = "SELECT @partition_date AS day, SUM(n) AS n FROM"
WHOLE = [
    f"{TOTAL}\nlake.b WHERE day >= @partition_date",
    f"{OWN} AND id IN (\nSELECT id FROM lake.b)",
    f"{OWN} AND id IN (\nSELECT id FROM lake.b WHERE day >= '2020-01-01')",
    f"{TOTAL}\nlake.b WHERE UNIX_DATE(day) = UNIX_DATE(@partition_date)",
]


@pytest.mark.parametrize("sql", WHOLE)
def test_reading_all_of_an_input_is_a_warning_until_a_window_is_declared(sql):
    (warning,) = check(sql).warnings
    assert (warning.line, warning.message.partition(",")[0]) == (2, "Each day reads all of lake.b")
    assert check(sql, back=0).warnings == ()


@pytest.mark.parametrize(
    "sql",
    [
        f"{OWN} AND id IN (SELECT id FROM lake.users)",
        f"{TOTAL} lake.a WHERE day BETWEEN @partition_date - 6 AND @partition_date",
        f"{TOTAL} lake.a WHERE day <= @partition_date",
        f"{TOTAL} lake.log WHERE ts >= @start_time AND ts < @end_time",
    ],
)
def test_a_window_that_the_query_proves_needs_no_declaration(sql):
    assert check(sql).warnings == ()


def test_a_query_that_cannot_be_analysed_reads_its_inputs_whole():
    findings = check("FROM lake.a |> WHERE day = @partition_date |> SELECT day, n")
    assert findings.reads == {}
    assert "Each day reads all of lake.a" in findings.warnings[1].message


def test_computing_with_the_clock_is_a_warning_only_where_it_rebuilds_many_days():
    (warning,) = check(f"{OWN}\nAND day < CURRENT_DATE()").warnings
    assert warning.line == 2
    assert "rebuilt on each new day" in warning.message
    assert check("SELECT UNIX_DATE(CURRENT_DATE()) AS n", "n INT64", None).warnings == ()
