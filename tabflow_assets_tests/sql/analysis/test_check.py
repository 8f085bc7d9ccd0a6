import pytest

from tabflow_assets_tests.sql.analysis.tables import check

RANGE = "BETWEEN @start_date AND @end_date"


def problems(sql, schema="n INT64", zone=None, **options):
    return [str(problem) for problem in check(sql, schema, zone, **options).problems]


def test_every_bad_name_is_reported_at_once_with_its_line_and_the_nearest_name():
    sql = """-- Three slips.
        SELECT u.emial AS n
        FROM lake.users AS u JOIN lake.a ON u.id = a.id
        WHERE id > 0
          AND profile.ctiy = 'Oslo'"""
    assert sorted(problems(sql)) == [
        'mart/t.sql, line 2: Unknown column "emial" in u. Did you mean "email"?',
        'mart/t.sql, line 4: "id" is ambiguous: more than one column has that name. '
        "Write a.id or u.id.",
        'mart/t.sql, line 5: Unknown column "ctiy" in profile. Did you mean "city"?',
    ]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT user.id AS n FROM lake.users", 'alias or column "user". Did you mean "users"?'),
        ("SELECT id AS n FROM lake.users WHERE n > 0", 'Unknown column "n"'),
        ("WITH c AS (SELECT id FROM lake.a) SELECT n FROM c", 'Unknown column "n"'),
        ("SELECT items.price AS n FROM lake.orders", "UNNEST it first"),
        ("SELECT a.n FROM lake.a JOIN lake.users USING (day)", "the right side of the join"),
        ("SELECT * EXCEPT (day, id, idd) FROM lake.a", 'Did you mean "id"?'),
        ("SELECT n FROM lake.a GROUP BY 2", "There is no column 2"),
        ("SELECT n FROM lake.a UNION ALL SELECT n, id FROM lake.b", "have 1 and 2 columns"),
        ("WITH c AS (SELECT * FROM d), d AS (SELECT 1 AS n) SELECT * FROM c", "above this line"),
        ("SELECT n\nFROM lake.a WHERE", "line 2: Syntax error"),
        ("SELECT (n FROM lake.a", 'expected ")"'),
        ("SELECT n, n + 1 FROM lake.a", "Column 2 of the result has no name"),
        ("SELECT n, id AS N FROM lake.a", 'two columns named "N"'),
        ("SELECT n FROM lake.a WHERE day = @start_date", "mart.t is not partitioned"),
        ("CREATE TEMP FUNCTION f(x INT64) AS (x); SELECT f(1, 2) AS n", "takes 1 argument,"),
        ("CREATE TEMP FUNCTION f(x INT64) AS (y); SELECT 1 AS n", 'Unknown column "y"'),
        ("CREATE TEMP FUNCTION f() AS (@end_date); SELECT 1 AS n", "Pass it as an argument"),
    ],
)
def test_a_fault_is_named(sql, expected):
    (problem,) = problems(sql)
    assert expected in problem


def test_a_result_that_disagrees_with_the_schema_names_both_files():
    assert problems("SELECT\n  id AS user,\n  os\nFROM lake.users", "users INT64, os INT64") == [
        'mart/t.sql, line 2: The query returns "user", which is not in mart/t.schema.json. '
        'Did you mean "users"?',
        'mart/t.sql, line 2: The query returns no "users", which mart/t.schema.json declares. '
        "Select it, or remove it there.",
        'mart/t.sql, line 3: The query returns "os" as STRING, but mart/t.schema.json declares '
        "INT64. CAST it, or change the type there.",
    ]


def test_a_fault_in_a_shared_function_names_its_file():
    shared = {"functions/f.sql": "-- Doubles.\nCREATE FUNCTION f(x INT64) AS (\n  xx * 2);"}
    assert problems("SELECT f(1) AS n", shared=shared) == [
        'functions/f.sql, line 3: Unknown column "xx". Did you mean "x"?'
    ]


def test_a_misspelled_parameter_gets_the_nearest():
    sql = "SELECT day, n FROM lake.a\nWHERE day BETWEEN @start_day AND @end_date"
    assert problems(sql, "day DATE, n INT64", "UTC") == [
        'mart/t.sql, line 2: There is no parameter @start_day. Did you mean "@start_date"?'
    ]


def test_a_partitioned_query_must_limit_itself_to_its_days():
    (problem,) = problems("SELECT day, n FROM lake.a", "day DATE, n INT64", "UTC")
    assert "day BETWEEN @start_date AND @end_date" in problem


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT ID AS N FROM `lake.users` WHERE USERS.Profile.AGE > 1",
        "SELECT id + 1 AS n FROM lake.users GROUP BY n HAVING n > 1 ORDER BY n, MAX(os)",
        "SELECT SUM(a.n) AS n FROM lake.a HAVING SUM(a.n) > 1 AND n < 9",
        "SELECT price AS n FROM lake.orders o, o.items WHERE items.sku = 'a'",
        "SELECT price AS n FROM lake.orders o LEFT JOIN o.items AS i ON i.price > 1",
        "SELECT offset AS n FROM lake.users, UNNEST(tags) AS tag WITH OFFSET WHERE tag = 'a'",
        "SELECT (SELECT MAX(price) FROM o.items) AS n FROM lake.orders AS o",
        "SELECT x.age AS n FROM (SELECT AS VALUE profile FROM lake.users) AS x",
        "SELECT age AS n FROM (SELECT profile.* EXCEPT (city) FROM lake.users)",
        "SELECT AS STRUCT id AS n FROM lake.users",
        "SELECT r.n FROM (SELECT ARRAY_AGG(a ORDER BY day LIMIT 1)[OFFSET(0)] AS r FROM lake.a)",
        "SELECT ARRAY_AGG(a LIMIT 1)[OFFSET(0)].* EXCEPT (day, id) FROM lake.a",
        "SELECT x AS n FROM UNNEST([STRUCT(1 AS x), (SELECT AS STRUCT 2)])",
        "SELECT x AS n FROM UNNEST(ARRAY<STRUCT<x INT64, y INT64>>[(1, 2)])",
        "SELECT x AS n FROM UNNEST(ARRAY(SELECT AS STRUCT id AS x FROM lake.a))",
        "SELECT value AS n FROM UNNEST((SELECT APPROX_TOP_COUNT(id, 2) FROM lake.a))",
        "SELECT * EXCEPT (day, id) REPLACE (n + 1 AS n) FROM lake.a",
        "SELECT id AS n FROM lake.a JOIN lake.b USING (id) JOIN lake.users USING (id)",
        "SELECT b.n FROM (lake.a JOIN lake.b USING (id)) JOIN lake.users u ON u.id = a.id",
        "SELECT s_1 AS n FROM lake.a PIVOT(SUM(n) AS s FOR id IN (1, 2))",
        "SELECT n FROM (SELECT id, n AS m FROM lake.a) UNPIVOT(n FOR k IN (id, m)) WHERE k = 'm'",
        "FROM lake.a |> SET n = n + 1 |> SELECT n",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) "
        "SELECT * FROM r",
        "SELECT n FROM (SELECT id FROM lake.a FULL UNION ALL BY NAME SELECT n FROM lake.b)",
        "(SELECT n FROM lake.a) UNION ALL (SELECT id FROM lake.b) ORDER BY n",
        "SELECT DATE_DIFF(day, DATE_TRUNC(day, WEEK(MONDAY)), DAY) AS n FROM lake.a",
        "SELECT HLL_COUNT.MERGE(s) AS n FROM (SELECT HLL_COUNT.INIT(id) AS s FROM lake.a)",
        "SELECT INT64(PARSE_JSON(os).a.b[0]) AS n FROM lake.users",
        "SELECT WITH(x AS id + 1, x * 2) AS n FROM lake.a",
        "SELECT ARRAY_LENGTH(ARRAY_FILTER(tags, t -> t != os)) AS n FROM lake.users",
        "SELECT n FROM GAP_FILL(TABLE lake.a, ts_column => 'day', bucket_width => INTERVAL 1 DAY)",
        "SELECT NULL AS n",
        "CREATE TEMP FUNCTION f(x INT64) RETURNS INT64 LANGUAGE js AS 'return x'; SELECT f(1) AS n",
        "CREATE TEMP FUNCTION f(p ANY TYPE) AS (p.age); SELECT f(profile) AS n FROM lake.users",
    ],
)
def test_valid_sql_is_never_refused(sql):
    assert problems(sql) == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT o AS n FROM lake.orders t LEFT JOIN t.items AS i WITH OFFSET o ON i.price > 0",
        "SELECT offset AS n FROM lake.users u, u.tags WITH OFFSET ORDER BY offset LIMIT 1 OFFSET 1",
        "SELECT insert + xor AS n FROM (SELECT 1 AS insert, 2 AS xor)",
        "SELECT LENGTH(SAFE.NET.HOST(os)) AS n FROM lake.users",
        "CREATE TEMP FUNCTION to_date(a INT64, b INT64, c INT64, d INT64) AS (a) "
        "OPTIONS (description = 'First'); SELECT to_date(1, 2, 3, 4) AS n",
    ],
)
def test_spellings_that_sqlglot_lacks_are_analysed_all_the_same(sql):
    findings = check(sql, "n INT64", None)
    assert (findings.problems, findings.warnings) == ((), ())


def test_syntax_that_cannot_be_analysed_gets_the_safe_assumptions_and_a_warning():
    findings = check(f"FROM lake.a |> WHERE day {RANGE} |> SELECT day, n")
    assert "pipe syntax" in findings.warnings[0].message
    assert findings.per_day_reason
    assert ("lake.users", "email", True) in findings.lineage.columns["n"]


def test_names_are_checked_in_a_query_that_only_bigquery_can_run():
    sql = "SELECT ST_NPOINTS(ST_GEOGFROMTEXT({})) AS n FROM lake.users"
    assert check(sql.format("os"), "n INT64", None).local_refusal.line == 1
    assert 'Did you mean "os"?' in problems(sql.format("oss"))[0]
