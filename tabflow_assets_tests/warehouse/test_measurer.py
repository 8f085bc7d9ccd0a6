from decimal import Decimal

import pyarrow as pa
import pytest

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.warehouse.local import measurer
from tabflow_assets.warehouse.local.measurer import Measurer

DECIMALS = ["0", "-1e-9", "1e-9", "1", "-1", "18446744073.709551616", "9" * 29, "-" + "9" * 29]
VALUES = {
    ColumnType.NUMERIC: [None, *map(Decimal, DECIMALS)],
    ColumnType.FLOAT64: [None, 0.0, -0.0, 1.0, -1.0, 0.1 + 0.2, 0.3, float("inf"), float("nan")],
    ColumnType.STRING: [None, "", "a", "A"],
}


def measured(kind, *batches):
    """Of rows that are each a value, which is the key, and a number."""
    schema = (Column("value", kind), Column("n", ColumnType.INT64))
    own = Measurer(schema, (), ["Value"])
    for rows in batches:
        named = [{"value": value, "n": n} for value, n in [(None, 0), *rows]]
        own.add(pa.RecordBatch.from_pylist(named, arrow_schema(schema))[1:])
    return own


@pytest.mark.parametrize("kind", VALUES)
def test_a_digest_changes_with_any_value_and_not_with_the_order_of_rows(kind):
    def digest(*batches):
        return measured(kind, *batches).measures().content

    values = VALUES[kind]
    rows = list(zip(values, range(len(values)), strict=True))
    exchanged = list(zip(values[::-1], range(len(values)), strict=True))

    assert len({digest([(value, 0)]) for value in values}) == len(values)
    assert digest(rows) == digest(rows[:1:-1], rows[:2]) != digest(exchanged)


@pytest.mark.parametrize("kind", [ColumnType.NUMERIC, ColumnType.STRING])
def test_a_key_that_repeats_is_noticed_however_far_apart_its_rows_are(kind, monkeypatch):
    monkeypatch.setattr(measurer, "_ROWS_PER_QUERY", 1)
    rows = [(value, 0) for value in VALUES[kind]]

    assert not measured(kind, rows[:2], rows[2:]).key_may_repeat()
    assert all(measured(kind, rows, [(value, 1)]).key_may_repeat() for value in VALUES[kind])


def test_keys_that_hashes_cannot_settle_are_left_to_the_check(monkeypatch):
    monkeypatch.setattr(measurer, "_MOST_KEYS", 2)

    assert measured(ColumnType.FLOAT64, [(0.0, 1), (-0.0, 2)]).key_may_repeat()
    assert measured(ColumnType.STRING, [("a", 1), ("b", 2), ("c", 3)]).key_may_repeat()
