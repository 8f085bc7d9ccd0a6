from contextlib import closing

import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.state import sqlite
from tabflow_assets.state.sqlite import SqliteState


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0)
    with closing(SqliteState(tmp_path / "state.db")) as opened:
        opened.execute("CREATE TABLE t (a TEXT)")
        yield opened


def test_a_full_disk_is_an_outage_that_names_the_file(database):
    database.execute("PRAGMA max_page_count = 1")
    insert, row = "INSERT INTO t VALUES (?)", ["x" * 100_000]
    with pytest.raises(TransientError, match=r"state\.db.*full"):
        database.execute(insert, row)
    with pytest.raises(TransientError, match=r"state\.db.*full"):
        database.execute_many(insert, [row])
    assert database.execute("SELECT * FROM t") == []


def test_a_database_that_stays_locked_is_an_outage(database, tmp_path):
    with (
        closing(SqliteState(tmp_path / "state.db")) as other,
        other.transaction(),
        pytest.raises(TransientError, match="locked"),
    ):
        database.execute_many("INSERT INTO t VALUES (?)", [["a"]])
