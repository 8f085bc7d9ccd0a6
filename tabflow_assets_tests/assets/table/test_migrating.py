import pytest

from tabflow_assets.assets.table.drop import drop_backup, drop_table
from tabflow_assets.assets.table.migrate import built_since_backup, undo
from tabflow_assets.core.errors import DataError, UsageError
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.engine.results import Reporter
from tabflow_assets_tests.projects.orders_and_totals import (
    ORDERS,
    ROWS,
    TOTALS,
    TOTALS_SQL,
    define_orders,
    define_totals,
    deliver,
    history,
    march,
    migrate,
    open_shop,
    plans,
    renewed,
    restating,
    stored,
)
from tabflow_assets_tests.sandbox import days_in

RETYPED = ORDERS.replace("code STRING", "code INT64")
COUNTED_SQL = TOTALS_SQL.replace(" FROM", ", COUNT(*) AS orders FROM")


def test_a_retype_stops_runs_then_converts_frozen_and_fileless_days_and_can_be_undone(anywhere):
    box = open_shop(anywhere, totals={}, frozen_through="2026-03-01")
    box.remove("orders/2026-03-02/a.csv")
    before = stored(box, "lake.orders")
    define_orders(box, RETYPED, frozen_through="2026-03-01")
    with pytest.raises(UsageError, match='"code" changes from STRING to INT64'):
        box.run()
    with pytest.raises(UsageError, match="--breaking"):
        migrate(box, breaking=False)

    migrate(box)
    assert box.rows("lake.orders") == [("2026-03-01", 1, 10, 1.5), ("2026-03-02", 2, 20, 4.0)]
    after = stored(box, "lake.orders").records
    assert (history(after), renewed(before.records, after)) == (history(before.records), [1, 2])
    report = box.run()
    assert (days_in(report, "built"), report["errors"]) == ({"mart.totals": [1, 2]}, [])

    with box.session() as session:
        assert built_since_backup(session, session.project.tables["lake.orders"]) == []
        undo(session, session.project.tables["lake.orders"])
    define_orders(box, frozen_through="2026-03-01")
    assert stored(box, "lake.orders") == before
    assert box.rows("lake.orders") == ROWS


def test_one_migration_renames_drops_fills_and_converts(anywhere):
    box = open_shop(anywhere)
    columns = {
        "number": {"renamed_from": "id"},
        "label": {"fill": "CONCAT('c', code)"},
        "amount": {"convert": "ROUND(amount * 100)"},
    }
    define_orders(box, "day DATE!, number STRING!, amount INT64, label STRING!", columns=columns)
    migrate(box)
    expected = [("2026-03-01", "1", 150, "c10"), ("2026-03-02", "2", 400, "c20")]
    assert box.rows("lake.orders") == expected
    assert migrate(box) == []


def test_a_cast_that_would_alter_a_value_is_refused_before_any_table_changes(anywhere):
    box = open_shop(anywhere, totals={})
    define_orders(box, RETYPED)
    define_totals(box, "day DATE, total INT64", TOTALS_SQL.replace("SUM(amount)", "COUNT(*)"))
    with pytest.raises(UsageError, match=r'"total" .* 1 row of 2026-03-01, such as "1.5"'):
        migrate(box)
    assert stored(box, "lake.orders").schema[2].type == "STRING"


def test_a_refusal_never_shows_a_personal_value(sandbox):
    open_shop(sandbox, personal=["code"])
    deliver(sandbox, 2, "2,ana@example.com,4")
    sandbox.run()
    define_orders(sandbox, RETYPED, personal=["code"])
    with pytest.raises(UsageError, match="1 row of 2026-03-02") as refusal:
        migrate(sandbox)
    assert "ana" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "text", "new", "result"),
    [
        ("STRING", "00123", "INT64", None),
        ("STRING", "0.1234567891", "NUMERIC", None),
        ("STRING", "0.50", "NUMERIC", 0.5),
        ("STRING", "2026-02-30", "DATE", None),
        ("STRING", "2026-01-01 09:00:00+09", "TIMESTAMP", "2026-01-01T00:00:00Z"),
        ("STRING", "2026-01-01 09:00:00", "TIMESTAMP", None),
        ("INT64", "9007199254740993", "FLOAT64", None),
        ("INT64", "2", "BOOL", None),
        ("INT64", "1", "BOOL", True),
        ("FLOAT64", "3", "INT64", 3),
        ("DATETIME", "2026-01-01 00:00:01", "DATE", None),
        ("BOOL", "true", "STRING", "true"),
    ],
)
def test_a_cast_is_made_only_where_it_keeps_the_value(sandbox, old, text, new, result):
    sandbox.configure(timezone="Asia/Tokyo")
    sandbox.table("lake.one", f"x {old}", load={"from": "landing/one.csv"})
    sandbox.deliver("one.csv", f"x\n{text}\n")
    sandbox.run()
    sandbox.table("lake.one", f"x {new}", load={"from": "landing/one.csv"})
    if result is None:
        with pytest.raises(UsageError, match=f"cannot become {new} unaltered in 1 row"):
            migrate(sandbox)
    else:
        migrate(sandbox)
        ((value,),) = sandbox.rows("lake.one")
        assert str(value) == str(result)


def nested(*fields):
    items = {"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": list(fields)}
    return [{"name": "id", "type": "INT64"}, items]


def test_fields_inside_repeated_records_are_checked_and_migrated_in_order(anywhere):
    load = {"from": "landing/carts.json"}
    sku, n = {"name": "sku", "type": "STRING"}, {"name": "n", "type": "STRING"}
    anywhere.table("lake.carts", nested(sku, n), load=load)
    items = '[{"sku": "b", "n": "2"}, {"sku": "a", "n": "1"}]'
    anywhere.deliver("carts.json", f'{{"id": 1, "items": {items}}}\n{{"id": 2}}\n')
    anywhere.run()
    anywhere.table("lake.carts", nested(sku | {"type": "INT64"}, n), load=load)
    with pytest.raises(UsageError, match=r'"items.sku" .* such as "a"'):
        migrate(anywhere)

    count = {"name": "quantity", "type": "INT64", "mode": "REQUIRED"}
    columns = {"items.quantity": {"renamed_from": "n"}}
    anywhere.table("lake.carts", nested(count, sku), load=load)
    anywhere.amend("lake.carts", columns=columns)
    migrate(anywhere)
    converted = [{"quantity": 2, "sku": "b"}, {"quantity": 1, "sku": "a"}]
    assert anywhere.rows("lake.carts") == [(1, converted), (2, [])]
    assert plans(anywhere) == {}


def test_a_column_becomes_required_only_once_its_nulls_have_a_fill(sandbox):
    open_shop(sandbox)
    deliver(sandbox, 2, "2,,4")
    sandbox.run()
    define_orders(sandbox, ORDERS.replace("code STRING", "code STRING!"))
    with pytest.raises(UsageError, match=r"is NULL in 1 row of 2026-03-02.*columns.code.fill"):
        migrate(sandbox)
    sandbox.amend("lake.orders", columns={"code": {"fill": "'none'"}})
    migrate(sandbox)
    assert sandbox.query("SELECT code FROM lake.orders ORDER BY id") == [("10",), ("none",)]


@pytest.mark.thorough
def test_a_shorter_limit_is_checked(anywhere):
    def schema(length):
        return [{"name": "x", "type": "STRING", "maxLength": str(length)}]

    load = {"from": "landing/one.csv"}
    anywhere.table("lake.one", schema(9), load=load)
    anywhere.deliver("one.csv", "x\nabc\n")
    anywhere.run()
    anywhere.table("lake.one", schema(2), load=load)
    with pytest.raises(UsageError, match=r'does not fit STRING\(2\) in 1 row, such as "abc"'):
        migrate(anywhere)
    anywhere.table("lake.one", schema(3), load=load)
    migrate(anywhere)
    assert not anywhere.run()["errors"]


def test_an_expression_that_cannot_run_is_refused_by_its_file(sandbox):
    open_shop(sandbox)
    define_orders(sandbox, f"{ORDERS}, rate FLOAT64", columns={"rate": {"fill": "amuont / 2"}})
    with pytest.raises(UsageError, match=r"(?s)lake/orders.yaml: .*amuont.*Nothing was changed"):
        migrate(sandbox)


def test_a_required_column_with_no_fill_comes_from_the_query(sandbox):
    box = open_shop(sandbox, totals={})
    define_totals(box, f"{TOTALS}, orders INT64!", COUNTED_SQL)
    (applied,) = migrate(box)
    assert applied.rebuilt
    assert box.rows("mart.totals") == [("2026-03-01", 1.5, 1), ("2026-03-02", 4.0, 1)]
    assert days_in(box.run(outdated=True), "built") == {}


def test_frozen_days_are_never_built_afresh_by_a_migration(sandbox):
    open_shop(sandbox, totals={"frozen_through": "2026-03-01"})
    define_totals(sandbox, f"{TOTALS}, orders INT64!", COUNTED_SQL, frozen_through="2026-03-01")
    for rebuild in (False, True):
        with pytest.raises(UsageError, match=r"(?s)columns.orders.fill.*2026-03-01 are frozen"):
            migrate(sandbox, rebuild=rebuild)


def test_a_rebuild_never_loses_a_day_whose_files_are_gone(sandbox):
    open_shop(sandbox).remove("orders/2026-03-01/a.csv")
    define_orders(sandbox, RETYPED)
    with pytest.raises(UsageError, match="2026-03-01 lack files"):
        migrate(sandbox, rebuild=True)


def test_a_rebuild_that_fails_its_checks_leaves_the_table(sandbox):
    open_shop(sandbox, totals={})
    sql = TOTALS_SQL.replace(" FROM", ", NULLIF(MIN(id), 2) AS first FROM")
    define_totals(sandbox, f"{TOTALS}, first INT64!", sql)
    with pytest.raises(DataError, match=r"2026-03-02.*REQUIRED"):
        migrate(sandbox)
    assert sandbox.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


@pytest.mark.thorough
def test_a_table_can_lose_its_partitioning_and_gain_it_again(anywhere):
    box = open_shop(anywhere)
    define_orders(box, partition=None, load={"from": "landing/all/*.csv"})
    migrate(box)
    assert list(stored(box, "lake.orders").records) == [WHOLE]
    define_orders(box)
    migrate(box)
    assert sorted(stored(box, "lake.orders").records) == [march(1), march(2)]
    assert not box.run()["errors"]
    assert box.rows("lake.orders") == ROWS


def test_a_partition_column_that_is_new_comes_from_the_query(sandbox):
    open_shop(sandbox)
    sandbox.table("mart.totals", "total FLOAT64", "SELECT SUM(amount) AS total FROM lake.orders")
    sandbox.run()
    define_totals(sandbox)
    migrate(sandbox)
    assert sandbox.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_renaming_the_partition_column_keeps_the_records(sandbox):
    before = stored(open_shop(sandbox), "lake.orders")
    days = {"column": "on_day", "start": "2026-03-01", "end": "2026-03-02"}
    columns = {"on_day": {"renamed_from": "day"}}
    define_orders(sandbox, f"on_{ORDERS}", partition=days, columns=columns)
    migrate(sandbox)
    after = stored(sandbox, "lake.orders").records
    assert (history(after), renewed(before.records, after)) == (history(before.records), [])
    assert sandbox.rows("lake.orders") == ROWS


@pytest.mark.thorough
def test_a_run_that_read_the_project_before_a_migration_cannot_write_the_old_shape(anywhere):
    with open_shop(anywhere).session() as earlier:
        define_orders(anywhere, RETYPED)
        migrate(anywhere)
        with pytest.raises(UsageError, match='"code" changes'):
            earlier.warehouse.prepare(earlier.project.tables["lake.orders"])


@pytest.mark.thorough
def test_dropping_removes_the_backup_alone_or_everything(anywhere):
    define_orders(open_shop(anywhere), RETYPED)
    migrate(anywhere)
    with anywhere.session() as session:
        drop_backup(session, "lake.orders")
        with pytest.raises(UsageError, match="no backup"):
            built_since_backup(session, session.project.tables["lake.orders"])
        assert len(anywhere.rows("lake.orders")) == 2
        drop_table(session, "lake.orders")
        assert session.warehouse.stored_tables() == []


def test_a_rename_that_cannot_apply_is_not_taken_for_a_drop(sandbox):
    open_shop(sandbox).remove("orders/2026-03-01/a.csv")
    renamed = ORDERS.replace("code", "sku")
    define_orders(sandbox, renamed, columns={"sku": {"renamed_from": "cod"}})
    with pytest.raises(UsageError, match=r'not stored. Did you mean "code"'):
        migrate(sandbox)
    define_orders(sandbox, f"{ORDERS}, sku STRING")
    sandbox.run()
    define_orders(sandbox, renamed, columns={"sku": {"renamed_from": "code"}})
    with pytest.raises(UsageError, match="both stored"):
        migrate(sandbox)


EVERY_TYPE = {
    "BYTES": "YWJj",
    "NUMERIC": "-0.000000001",
    "BIGNUMERIC": "123456789012345678901234567890.12345678901234567890123456789012345678",
    "FLOAT64": "NaN",
    "BOOL": "true",
    "DATETIME": "2026-01-01T01:02:03.000004",
    "TIME": "01:02:03.000004",
    "TIMESTAMP": "2026-01-01T01:02:03.000004Z",
    "JSON": "[1.5]",
    "GEOGRAPHY": "POINT(1 2)",
}


def test_columns_of_every_type_pass_unchanged_through_a_migration_and_a_preview(sandbox):
    columns = "day DATE, " + ", ".join(f"a_{kind} {kind}" for kind in EVERY_TYPE)
    header = ",".join(f"a_{kind}" for kind in EVERY_TYPE)
    define_orders(sandbox, f"{columns}, gone INT64")
    sandbox.deliver("orders/2026-03-01/a.csv", f"{header}\n{','.join(EVERY_TYPE.values())}\n")
    assert not sandbox.run()["errors"]
    (before,) = sandbox.rows("lake.orders")
    define_orders(sandbox, columns)
    migrate(sandbox)
    assert sandbox.rows("lake.orders") == [before[:-1]]
    with sandbox.session() as session:
        assert restating(session, "lake.orders").preview(Reporter()).comparison.total.after == 1
