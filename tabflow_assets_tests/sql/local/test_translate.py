from datetime import UTC, date, datetime

import duckdb
import pytest

from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError
from tabflow_assets_tests.sql.local.catalog import CATALOG

SHARED = {
    "functions/days.sql": "CREATE TEMP FUNCTION tokyo_day(ts TIMESTAMP)\n"
    "AS (DATE(ts, 'Asia/Tokyo'));\nCREATE TEMP FUNCTION broken(x INT64) AS (\nx + y)"
}


def test_a_query_reports_its_columns_tables_and_parameters():
    sql = "SELECT note, id / 2, [day] FROM lake.orders WHERE day = @Partition_Date"
    query = translate(sql, CATALOG)
    assert [(column.name, column.sql_type) for column in query.schema] == [
        ("note", "STRING"),
        ("f0_", "FLOAT64"),
        ("f1_", "ARRAY<DATE>"),
    ]
    assert (query.tables, query.parameters) == ({"lake.orders"}, {"partition_date"})


def test_parameters_are_bound_by_name(run):
    sql = "SELECT id FROM `lake.orders` WHERE placed >= @start_time AND day <= @end_date"
    values = {"start_time": datetime(2026, 1, 2, tzinfo=UTC), "end_date": date(2026, 1, 2)}
    assert run(sql, values) == [{"id": 2}]


def test_stored_bignumerics_are_equal_whatever_their_spelling(run):
    sql = "SELECT DISTINCT amount FROM lake.orders, UNNEST(item) AS amount"
    assert run(sql) == [{"amount": "1.5"}]


def test_a_grouped_bignumeric_cast_to_string_is_a_string():
    sql = "SELECT CAST(n AS STRING) FROM lake.orders, UNNEST(item) AS n GROUP BY n"
    assert translate(sql, CATALOG).schema[0].sql_type == "STRING"


def test_a_recursive_query_that_never_ends_fails(run):
    sql = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n"
    with pytest.raises(duckdb.Error, match="within 500 iterations"):
        run(sql)


@pytest.mark.parametrize(
    ("sql", "line", "message"),
    [
        ("SELECT id,\n  nite\nFROM lake.orders", 2, 'no column "nite". Did you mean "Note"?'),
        ("SELECT 1\nFROM lake.order", 2, 'Did you mean "lake.orders"?'),
        ("SELECT\n\n  DATE_TRUNK(day, MONTH) FROM lake.orders", 3, 'Did you mean "DATE_TRUNC"?'),
        ("SELECT 1 FROM lake.orders\nWHERE id = note", 2, "= does not take (INT64, STRING)"),
        ("SELECT day,\n id FROM lake.orders GROUP BY day", 2, "neither grouped nor aggregated"),
        ("SELECT @start_day", 1, 'Did you mean "@start_date"?'),
        ("SELECT 1 AS a,\n 2 AS A", 1, 'two columns called "A"'),
        ("SELECT DATE(placed,\n 'Tokyo') FROM lake.orders", 1, "like Asia/Tokyo"),
        ("SELECT 1 AS\n rows", 2, "reserved word"),
        ("SELECT (1 +\n FROM lake.orders", 2, "Syntax error"),
        ("SELECT getenv('HOME')", 1, "no function GETENV"),
        ("CREATE TEMP FUNCTION f(x INT64) AS (\nid); SELECT 1", 2, 'no column "id"'),
        ("CREATE TEMP FUNCTION f(x INT64) AS (x);\nSELECT f('a')", 2, '"x" of f must be INT64'),
    ],
)
def test_what_bigquery_rejects_is_an_error_with_its_line(sql, line, message):
    with pytest.raises(SqlError) as raised:
        translate(sql, CATALOG)
    assert (type(raised.value), raised.value.line) == (SqlError, line)
    assert message in raised.value.message


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        ("SELECT\nAPPROX_COUNT_DISTINCT(id) FROM lake.orders", "APPROX_COUNT_DISTINCT"),
        ("SELECT\nST_GEOGPOINT(1, 2)", "ST_GEOGPOINT"),
        ("SELECT\nHLL_COUNT.INIT(id) FROM lake.orders", "HLL_COUNT.INIT"),
        ("SELECT 1 FROM lake.orders\nTABLESAMPLE SYSTEM (1 PERCENT)", "TABLESAMPLE"),
        ("\nFROM lake.orders |> SELECT id", "Pipe syntax"),
        ("SELECT\n_TABLE_SUFFIX FROM lake.orders", "_TABLE_SUFFIX"),
        ("SELECT\nREGEXP_CONTAINS(b'a', b'a')", "REGEXP_CONTAINS of (BYTES, BYTES)"),
        ("SELECT 1 AS a\nFULL UNION ALL BY NAME SELECT 2 AS b", "syntax"),
        ("\nCREATE TEMP FUNCTION f() RETURNS INT64 LANGUAGE js AS '1'; SELECT f()", "not in SQL"),
        ("SELECT RAND() AS r FROM lake.orders GROUP BY id\nHAVING r < 0.1", "random value"),
        ("SELECT RAND() r FROM lake.orders QUALIFY\nRANK() OVER (ORDER BY r) = 1", "random value"),
        ("\nSELECT [STRUCT(1 AS a, 2 AS A)] AS s", 'two fields called "A"'),
        ("\nSELECT " + "(" * 500 + "1" + ")" * 500, "nested this deeply"),
    ],
)
def test_what_is_not_on_the_allow_list_is_refused_by_name_and_line(sql, name):
    with pytest.raises(NotSupportedLocally) as raised:
        translate(sql, CATALOG)
    assert name in raised.value.message
    assert raised.value.line == 2


def test_own_and_shared_functions_are_called_with_their_declared_types(run):
    sql = """
    CREATE TEMP FUNCTION third(x NUMERIC) AS (x / 3);
    CREATE TEMP FUNCTION whole(x INT64) RETURNS NUMERIC AS (x);
    CREATE TEMP FUNCTION biggest(items ANY TYPE) AS ((SELECT MAX(id) FROM UNNEST(items) AS id));
    SELECT third(SUM(id) - 1) AS a, whole(1) / 8 AS b, biggest(ARRAY_AGG(note)) AS c,
      MIN(tokyo_day(placed)) AS d
    FROM lake.orders"""
    expected = {"a": "0.666666667", "b": "0.125", "c": "ann@example.com", "d": "2026-01-02"}
    assert run(sql, functions=SHARED) == [expected]


def test_a_fault_in_a_shared_function_names_that_file():
    with pytest.raises(SqlError) as raised:
        translate("SELECT broken(1)", CATALOG, functions=SHARED)
    assert (raised.value.file, raised.value.line) == ("functions/days.sql", 4)


def test_functions_that_double_at_each_level_are_refused_before_they_fill_the_memory():
    levels = [
        f"CREATE TEMP FUNCTION f{n + 1}(x STRING) AS (f{n}(x) || f{n}(x));" for n in range(40)
    ]
    sql = (
        f"CREATE TEMP FUNCTION f0(x STRING) AS ('{'x' * 5000}'); {' '.join(levels)} SELECT f40('')"
    )
    with pytest.raises(NotSupportedLocally, match="this large"):
        translate(sql, CATALOG)


@pytest.mark.parametrize("text", ["'; DROP TABLE lake.orders; --", "$1 $* $# $start_date", "a\0b"])
def test_a_string_stays_text_in_every_rule_that_embeds_it(run, text):
    quoted = '"' + text.replace("\0", "\\x00") + '"'
    sql = f"SELECT FORMAT({quoted} '%t', 1) a, STRING_AGG('x', {quoted}) b FROM lake.orders"
    assert run(sql) == [{"a": f"{text}1", "b": f"x{text}x"}]


def test_a_quoted_name_stays_a_name(run):
    assert run('SELECT STRUCT(1 AS `a" b`) AS `売上"; --`') == [{'売上"; --': {'a" b': 1}}]


def test_deeply_nested_arithmetic_stays_small(run):
    sql = "SELECT " + "(" * 25 + "id" + " * 1.0 / 1)" * 25 + " AS v FROM lake.orders ORDER BY v"
    assert len(translate(sql, CATALOG).sql) < 50_000
    assert run(sql) == [{"v": 1}, {"v": 2}]


def test_each_shuffle_is_its_own_and_its_alias_stands_for_it(run):
    sql = """
    CREATE TEMP FUNCTION luck() AS (RAND());
    SELECT ROW_NUMBER() OVER (ORDER BY RAND()) AS a, ROW_NUMBER() OVER (ORDER BY RAND()) AS b,
      ROW_NUMBER() OVER (ORDER BY luck()) AS c, ROW_NUMBER() OVER (ORDER BY luck()) AS d
    FROM UNNEST(GENERATE_ARRAY(1, 200)) QUALIFY a <= 50 ORDER BY a"""
    a, b, c, d = zip(*(row.values() for row in run(sql)), strict=True)
    assert a == tuple(range(1, 51))
    assert len({a, b, c, d}) == 4


def test_only_a_random_value_is_taken_for_one(run):
    sql = """
    CREATE TEMP FUNCTION same(x STRING) AS (x);
    SELECT same('random(') AS a, (SELECT n * 2 FROM UNNEST([id]) n WHERE n > 0 ORDER BY n) AS b
    FROM lake.orders QUALIFY RANK() OVER (ORDER BY b) = 1"""
    assert run(sql) == [{"a": "random(", "b": 2}]


def test_a_star_may_follow_a_call_over_a_named_window(run):
    sql = "SELECT (FIRST_VALUE(STRUCT(id)) OVER w).* FROM lake.orders WINDOW w AS (ORDER BY day)"
    assert run(sql) == [{"id": 1}, {"id": 1}]


def test_fields_that_share_a_name_keep_it_inside_a_query(run):
    assert run("SELECT TO_JSON_STRING(STRUCT(1 AS a, 2 AS A)) AS j") == [{"j": '{"a":1,"A":2}'}]


@pytest.mark.parametrize(("term", "total"), [("id", 204), ("id / 2", 102), ("NUMERIC '0.5'", 51)])
def test_a_long_flat_sum_is_computed(run, term, total):
    terms = "".join(f"{'+-+'[n % 3]} IFNULL({term}, 0)" for n in range(306))
    (row,) = run(f"SELECT 0 {terms} AS v FROM lake.orders WHERE id = 2")
    assert float(row["v"]) == total


def test_a_sum_beyond_the_limit_is_refused_by_its_length():
    with pytest.raises(NotSupportedLocally, match="over 400 terms"):
        translate(f"SELECT {' + '.join(['1'] * 401)}", CATALOG)


def test_own_functions_take_arguments_by_name(run):
    less = "CREATE TEMP FUNCTION less(a INT64, B INT64) AS (a - b); SELECT "
    assert run(less + "less(b => 1, A => 5) AS x, less(7, b => 1) AS y") == [{"x": 4, "y": 6}]
    for call in ("less(1, a => 2)", "less(1, c => 2)"):
        with pytest.raises(SqlError, match='is given no "b"'):
            run(less + call)
    with pytest.raises(SqlError, match="given twice"):
        run(less + "less(1, b => 2, b => 3)")
