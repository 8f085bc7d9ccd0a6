import os
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.warehouse.local.folder import RECORD_KEY
from tabflow_assets.warehouse.local.integrity import CHECKSUM_KEY, decodes_soundly
from tabflow_assets_tests.projects.orders_and_totals import (
    ORDERS,
    ROWS,
    define_orders,
    deliver,
    lose_state,
    march,
    migrate,
    open_shop,
)

FOLDER = ".tabflow/local/warehouse/lake/orders"
SECOND = f"{FOLDER}/2026-03-02.parquet"
AMENDMENT = f"{FOLDER}/2026-03-02.amended.json"


@pytest.fixture
def shop(sandbox):
    return open_shop(sandbox)


def records(box):
    with box.session() as session:
        return session.warehouse.records([session.project.tables["lake.orders"]])["lake.orders"]


def damage(box):
    return {day.value.day: record.damage for day, record in records(box).items() if record.damage}


def amend(box, **changes):
    record = replace(records(box)[march(2)], **changes)
    with box.session() as session:
        session.warehouse.update_records(session.project.tables["lake.orders"], [record])
    return record


def overwrite(file, place, new):
    with file.open("r+b") as opened:
        opened.seek(place)
        opened.write(new)
    os.utime(file, ns=(0, file.stat().st_mtime_ns + place + 1))


def strip_checksum(file):
    """Leaves it as the first release wrote it."""
    rows, footer = pq.read_table(file), pq.read_metadata(file).metadata
    with pq.ParquetWriter(file, rows.schema.remove_metadata(), use_dictionary=False) as writer:
        writer.write_table(rows.replace_schema_metadata())
        writer.add_key_value_metadata({RECORD_KEY: footer[RECORD_KEY]})


def test_a_change_to_any_byte_of_a_day_is_found_and_putting_it_back_mends_it(shop):
    file, before = shop.folder / SECOND, records(shop)
    with shop.session() as session:
        orders, content = session.project.tables["lake.orders"], file.read_bytes()
        # Without its key the checksum is not found, and the rows are decoded instead.
        key = content.index(CHECKSUM_KEY)
        places = [*range(key), *range(key + len(CHECKSUM_KEY), len(content))]
        for place in random.Random(1).sample(places, 150):
            overwrite(file, place, bytes([content[place] ^ 0x10]))
            found = session.warehouse.records([orders])["lake.orders"][march(2)]
            assert found == replace(before[march(2)], damage=f"{SECOND} is damaged"), place
            overwrite(file, place, content[place : place + 1])
    assert records(shop) == before


def test_a_cut_day_that_the_state_does_not_know_stands_as_complete(shop):
    lose_state(shop)
    os.truncate(shop.folder / SECOND, 100)
    found = records(shop)[march(2)]
    assert (found.damage, found.complete) == (f"{SECOND} is damaged", True)
    lose_state(shop)
    assert records(shop)[march(2)] == found


def test_a_deleted_day_keeps_its_record(shop):
    before = records(shop)[march(2)]
    (shop.folder / SECOND).unlink()
    for _ in range(2):
        assert records(shop)[march(2)] == replace(before, damage=f"{SECOND} was deleted")


def test_another_days_file_is_damage_and_a_stray_copy_is_no_part_of_the_table(shop):
    shutil.copy(shop.folder / SECOND, shop.folder / FOLDER / "2026-03-02 copy.parquet")
    assert (damage(shop), shop.rows("lake.orders")) == ({}, ROWS)
    shutil.copy(shop.folder / FOLDER / "2026-03-01.parquet", shop.folder / SECOND)
    assert damage(shop) == {2: f"{SECOND} is damaged"}


def test_days_that_were_removed_on_purpose_are_not_missed(shop):
    define_orders(shop, partition=None, load={"from": "landing/orders/*/*.csv"})
    migrate(shop)
    assert [record.damage for record in records(shop).values()] == [""]
    with shop.session() as session:
        session.warehouse.drop("lake.orders")
    assert records(shop) == {}


def test_a_copied_project_is_whole(shop, tmp_path):
    amend(shop, rejected_rows=3)
    before = records(shop)
    shop.folder = shutil.copytree(shop.folder, tmp_path / "copy")
    assert records(shop) == before


@pytest.mark.parametrize("text", ["", "{}", "[]", '{"format": 2, "day": 7'])
def test_a_damaged_amendment_cannot_unfreeze_its_day_and_the_rows_stay_readable(shop, text):
    amend(shop, complete=False)
    shop.write(AMENDMENT, text)
    lose_state(shop)
    found = records(shop)[march(2)]
    assert (found.damage, found.complete) == (f"{AMENDMENT} is damaged", True)
    assert shop.rows("lake.orders") == ROWS


def test_a_deleted_amendment_is_missed(shop):
    amended = amend(shop, rejected_rows=3)
    assert records(shop)[march(2)] == amended
    (shop.folder / AMENDMENT).unlink()
    assert records(shop)[march(2)] == replace(amended, damage=f"{AMENDMENT} was lost")


def test_a_file_with_no_checksum_is_held_to_what_it_was_when_first_seen(shop):
    strip_checksum(file := shop.folder / SECOND)
    assert damage(shop) == {}
    overwrite(file, file.read_bytes().index(b"parquet-cpp"), b"P")
    assert damage(shop) == {2: f"{SECOND} is damaged"}


def test_a_file_with_no_checksum_is_decoded_when_first_seen(shop):
    chance = random.Random(1)
    deliver(shop, 2, *(f"{chance.getrandbits(62) + 1},a,1" for _ in range(2000)))
    shop.run()
    strip_checksum(file := shop.folder / SECOND)
    lose_state(shop)
    overwrite(file, 9000, bytes(64))
    assert damage(shop) == {2: f"{SECOND} is damaged"}


def test_a_sound_file_with_no_checksum_passes_whatever_its_values(tmp_path):
    rows = {
        "number": [Decimal("-1.5"), None, Decimal(10**28)],
        "float": [float("nan"), -0.0, 0.0],
        "time": [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC), None],
        "bytes": [b"\xff" * 9000, b"", b"\x80"],
        "array": [[1], [], [2]],
        "empty": pa.array([None] * 3, pa.int64()),
    }
    pq.write_table(pa.table(rows), file := tmp_path / "day.parquet")
    assert (decodes_soundly(file, 3), decodes_soundly(file, 4)) == (True, False)


@pytest.mark.parametrize("widened", [False, True])
def test_only_a_query_that_would_read_a_damaged_day_fails(shop, widened):
    if widened:
        define_orders(shop, f"{ORDERS}, tags STRING*")
        shop.run("lake.orders", first="2026-03-02", last="2026-03-02")
    os.truncate(shop.folder / SECOND, 100)
    for sql in (
        "SELECT * FROM lake.orders",
        "SELECT COUNT(*) FROM lake.orders",
        "SELECT MAX(day) FROM lake.orders",
        "SELECT day FROM lake.orders WHERE amount > 2",
        "SELECT day FROM lake.orders WHERE code IS NOT NULL AND day > '2026-03-01'",
        "SELECT 1 FROM lake.orders ORDER BY day DESC LIMIT 1",
        "SELECT n FROM UNNEST([2]) AS n JOIN lake.orders ON id = n",
    ):
        with pytest.raises(
            TransientError, match=rf"^lake.orders 2026-03-02 cannot .*{SECOND} is dam.*\.$"
        ):
            shop.query(sql)
    either = "IS NOT NULL AND (day <= '2026-03-01' OR day >= '2026-03-03')"
    for days in (
        either,
        "IN ('2026-03-01', '2026-03-03')",
        "< DATE_ADD(DATE '2026-03-01', INTERVAL 1 DAY)",
    ):
        sql = f"SELECT id, amount + 1 FROM lake.orders WHERE amount > 0 AND day {days}"
        assert shop.query(sql) == [(1, 2.5)]


def test_a_migration_does_not_convert_a_damaged_day_to_an_empty_one(shop):
    (shop.folder / SECOND).unlink()
    define_orders(shop, ORDERS.replace("FLOAT64", "NUMERIC"))
    with pytest.raises(TransientError, match="was deleted"):
        migrate(shop)


def test_known_days_whole_or_damaged_are_read_without_arrow(shop):
    os.truncate(shop.folder / SECOND, 100)
    records(shop)
    script = (
        "import sys, pathlib\n"
        "from tabflow_assets.assets import open_session\n"
        "from tabflow_assets.project.loader import load_project\n"
        "session = open_session(load_project(pathlib.Path(sys.argv[1])))\n"
        "found = session.warehouse.records(list(session.project.tables.values()))\n"
        "print(len(found['lake.orders']), 'pyarrow' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", script, shop.folder], text=True)
    assert said == "2 False\n"


@pytest.mark.parametrize("text", ["", "{}", "[]", '{"format": 1, "schema": [{}]}'])
def test_a_damaged_layout_is_named_and_deleting_it_loses_nothing(shop, text):
    shop.write(f"{FOLDER}/table.json", text)
    with pytest.raises(UsageError, match=r"table\.json is damaged\. Delete it"):
        shop.run()
    (shop.folder / FOLDER / "table.json").unlink()
    assert shop.run()["tables"]["lake.orders"]["built"] == []
    assert shop.rows("lake.orders") == ROWS


def test_the_next_write_removes_the_drafts_of_killed_processes(shop):
    for write in (lambda: shop.run(force=True), lambda: amend(shop, rejected_rows=1)):
        shop.write(f"{FOLDER}/.0123.tmp", "half")
        write()
        assert not list(shop.folder.rglob("*.tmp"))
