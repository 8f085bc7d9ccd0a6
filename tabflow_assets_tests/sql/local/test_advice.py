import pytest

from tabflow_assets_tests.sql.analysis.tables import check

HIDDEN = "hides the column of that name. Write n.n, or give the table another alias."


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM lake.a AS n",
        "SELECT SUM(n) AS n FROM lake.a AS n",
        "SELECT id AS n FROM lake.a AS n WHERE n > 0",
        "SELECT IFNULL(n, 0) AS n FROM lake.a AS n",
        "SELECT CAST(n AS INT64) AS n FROM lake.a AS n",
        "WITH n AS (SELECT 1 AS n), m AS (SELECT n FROM n) SELECT n + 1 AS n FROM m",
    ],
)
def test_a_column_that_its_table_hides_is_named_as_the_cause(sql):
    (problem,) = check(sql, "n INT64", None).problems
    assert problem.message.endswith(HIDDEN)
    assert "CAST" not in problem.message


def test_a_hidden_column_that_breaks_nothing_is_a_warning():
    findings = check("SELECT COUNTIF(n IS NULL) AS n FROM lake.a AS n", "n INT64", None)
    assert findings.problems == ()
    assert findings.warnings[0].message.endswith(HIDDEN)
    assert check("SELECT n.n FROM lake.a AS n", "n INT64", None).warnings == ()


@pytest.mark.parametrize(
    ("sql", "declared", "advice"),
    [
        ("SELECT ts AS x FROM lake.log", "DATE", "a CAST would take UTC"),
        ("SELECT ts > utc_day AS x FROM lake.log", "BOOL", "a CAST would take UTC"),
        ("SELECT IFNULL(ts, utc_day) AS x FROM lake.log", "DATE", "a CAST would take UTC"),
        ("SELECT n / 2 AS x FROM lake.log", "INT64", "CAST it if it should be rounded"),
        (
            "SELECT 1 x FROM (SELECT STRUCT(1 a, 'x' b) UNION ALL SELECT STRUCT('x' b, 1 a))",
            "INT64",
            "would swap their values",
        ),
    ],
)
def test_a_cast_is_not_advised_where_it_would_change_the_value(sql, declared, advice):
    (problem,) = check(sql, f"x {declared}", None).problems
    assert advice in problem.message
