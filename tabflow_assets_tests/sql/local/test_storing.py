import duckdb
import pytest

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.sql.local.engine import explain_failure
from tabflow_assets.sql.local.storing import can_store
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError

PRICE = Column("v", ColumnType.NUMERIC, precision=4, scale=2)
CODE = Column("code", ColumnType.STRING, max_length=2)
PAIR = Column("v", ColumnType.RECORD, fields=(Column("id", ColumnType.FLOAT64), CODE))


@pytest.mark.parametrize(
    ("expression", "declared", "fits"),
    [
        ("1 + 1", Column("v", ColumnType.FLOAT64), True),
        ("1 + 1", PRICE, True),
        ("1 / 2", PRICE, False),
        ("1.5", PRICE, True),
        ("1", CODE, False),
        ("NULL", PAIR, True),
        ("CAST(NULL AS INT64)", CODE, False),
        ("'2026-01-01'", Column("v", ColumnType.DATE), True),
        ("[]", Column("v", ColumnType.STRING, ColumnMode.REPEATED), True),
        ("[1]", Column("v", ColumnType.FLOAT64, ColumnMode.REPEATED), False),
        ("(1, NULL)", PAIR, True),
        ("STRUCT(NULL AS code, NULL AS id)", PAIR, True),
        ("STRUCT(NULL AS code, NULL AS other)", PAIR, False),
    ],
)
def test_a_result_column_fits_where_bigquery_would_insert_it(expression, declared, fits):
    value = translate(f"SELECT {expression} AS v", {}).values["v"]
    assert can_store(value, declared) is fits


def test_columns_are_matched_by_name_and_take_the_declared_order_and_types(run):
    (row,) = run("SELECT '東京' AS CODE, 12.345 AS v", into=(PRICE, CODE))
    assert list(row.items()) == [("v", "12.35"), ("code", "東京")]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 'a' AS cod", 'Did you mean "code"?'),
        ("SELECT 1 AS v", 'declares "code", which the query does not give'),
        ("SELECT 1 AS v, 1 AS code", 'gives "code" as INT64'),
    ],
)
def test_a_result_that_does_not_fit_the_schema_is_an_error(sql, message):
    with pytest.raises(SqlError, match=message):
        translate(sql, {}, into=(PRICE, CODE))


@pytest.mark.parametrize(
    ("expression", "declared", "cause"),
    [
        ("99.995", PRICE, "declared precision of 4"),
        ("(1, 'abc')", PAIR, "code is longer than the declared 2"),
        ("[1, NULL]", Column("v", ColumnType.INT64, ColumnMode.REPEATED), "holds a NULL"),
    ],
)
def test_a_value_that_bigquery_would_not_store_fails(run, expression, declared, cause):
    with pytest.raises(duckdb.Error) as raised:
        run(f"SELECT {expression} AS v", into=(declared,))
    assert cause in explain_failure(raised.value)


def test_a_null_array_is_written_as_an_empty_one(run):
    assert run("SELECT STRUCT(SPLIT(CAST(NULL AS STRING)) AS a) AS v") == [{"v": {"a": []}}]
