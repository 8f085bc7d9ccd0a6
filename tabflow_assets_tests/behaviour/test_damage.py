import os

import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets_tests.projects.orders_and_totals import ROWS, deliver, lose_state, open_shop
from tabflow_assets_tests.sandbox import Sandbox, days_in

TABLES = ".tabflow/local/warehouse"


def cut_and_forget(box, file):
    os.truncate(file, 100)
    lose_state(box)


HARM = {
    "cut": lambda box, file: os.truncate(file, 100),
    "cut, with no state": cut_and_forget,
    "deleted": lambda box, file: file.unlink(),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_day_is_built_again(sandbox, harm):
    open_shop(sandbox)
    HARM[harm](sandbox, sandbox.folder / TABLES / "lake/orders/2026-03-02.parquet")
    assert days_in(sandbox.run(), "built") == {"lake.orders": [2]}
    assert sandbox.rows("lake.orders") == ROWS


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_frozen_day_fails_until_its_file_is_put_back(sandbox, harm):
    open_shop(sandbox, totals={"frozen_through": "2026-03-31"})
    deliver(sandbox, 1, "9,90,100", name="late.csv")
    file = sandbox.folder / TABLES / "mart/totals/2026-03-01.parquet"
    backup = file.read_bytes()
    HARM[harm](sandbox, file)
    (error,) = sandbox.run()["errors"]
    assert "2026-03-01.parquet" in error["message"]
    assert "tabflow restate" in error["message"]
    file.write_bytes(backup)
    assert not sandbox.run()["errors"]
    assert sandbox.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_a_damaged_day_whose_files_are_gone_fails_and_nothing_is_built_from_it(sandbox):
    open_shop(sandbox, totals={})
    sandbox.remove("orders/2026-03-02/a.csv")
    os.truncate(sandbox.folder / TABLES / "lake/orders/2026-03-02.parquet", 100)
    report = sandbox.run("mart.totals", force=True)
    assert "cannot be loaded again" in report["errors"][0]["message"]
    assert sandbox.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_the_advised_command_gives_up_a_damaged_day_whose_files_are_gone(sandbox):
    open_shop(sandbox)
    sandbox.remove("orders/2026-03-02/a.csv")
    os.truncate(sandbox.folder / TABLES / "lake/orders/2026-03-02.parquet", 100)
    (error,) = sandbox.run()["errors"]
    _, *arguments = error["message"].split("`")[1].split()
    sandbox.cli(*arguments)
    assert sandbox.rows("lake.orders") == ROWS[:1]
    assert sandbox.run()["errors"] == []


def test_a_damaged_frozen_day_can_be_restated(sandbox):
    open_shop(sandbox, totals={"frozen_through": "2026-03-31"})
    os.truncate(sandbox.folder / TABLES / "mart/totals/2026-03-01.parquet", 100)
    days = ["--from", "2026-03-01", "--to", "2026-03-02"]
    sandbox.cli("restate", "mart.totals", *days, "--reason", "Damage", "--yes")
    assert sandbox.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_a_bigquery_table_with_frozen_days_is_not_built_again_in_silence(google_cloud, tmp_path):
    box = Sandbox(tmp_path, google_cloud)
    open_shop(box, totals={"frozen_through": "2026-03-31"})
    with box.session() as session:
        connection = session.warehouse.connection
        connection.delete_table(connection.place_of(session.project.tables["mart.totals"]))
    with pytest.raises(UsageError, match=r"is gone from BigQuery, and mart\.totals is frozen"):
        box.run()
