import sqlite3
from contextlib import closing

import pytest

from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets_tests.projects.orders_and_totals import ROWS, deliver, open_shop


@pytest.fixture
def shop(sandbox):
    """With a delivery to load."""
    open_shop(sandbox)
    open_instance(sandbox.load()).dispose()
    deliver(sandbox, 1, "1,10,2.5")
    return sandbox


def garble(file, table):
    """Overwrites the table's first page, or with no table the file's header."""
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        found = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
        (page,) = found.fetchone() or (1,)
    with file.open("r+b") as opened:
        opened.seek((page - 1) * 4096)
        opened.write(b"\xee" * 100)


@pytest.mark.parametrize(
    ("file", "table"),
    [
        ("state.db", None),
        ("state.db", "cache"),
        ("dagster/history/runs.db", None),
        ("dagster/history/runs/index.db", "asset_keys"),
    ],
)
def test_a_damaged_store_gets_one_line_with_the_fix(shop, file, table):
    garble(shop.folder / ".tabflow/local" / file, table)
    (line,) = shop.cli("run", exit_code=1).stderr.splitlines()
    assert f"{file} is damaged. Stop Tabflow and delete" in line


@pytest.mark.parametrize("most_bytes", [0, 40_000, 400_000])
def test_a_disk_that_takes_no_more_gets_one_line_and_loses_nothing(shop, most_bytes):
    resource = pytest.importorskip("resource")
    process = shop.start(
        "run",
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
    )
    (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, "room" in line) == (1, True), line
    assert not shop.run()["errors"]
    assert shop.rows("lake.orders") == [("2026-03-01", 1, "10", 2.5), ROWS[1]]


def test_a_draft_of_dagsters_settings_that_a_kill_left_is_removed(shop):
    shop.write(".tabflow/local/dagster/.0123.tmp", "half")
    open_instance(shop.load()).dispose()
    assert not list(shop.folder.rglob("*.tmp"))
