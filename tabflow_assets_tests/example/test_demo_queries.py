"""The demo's plain event-time queries, against the text that the first release wrote."""

import pytest

from tabflow_assets.example.install import install_example
from tabflow_assets_tests.sandbox import Sandbox

TABLES = {"warehouse.app_launches": "l.", "warehouse.sessions": ""}
DAY = "2026-03-10"


@pytest.fixture
def demo(tmp_path):
    sandbox = Sandbox(tmp_path / "demo")
    (sandbox.folder / "tabflow.yaml").unlink()
    install_example(sandbox.folder)
    return sandbox


def built_rows(demo):
    assert demo.load().warnings == ()
    assert demo.run(*TABLES, first=DAY, last=DAY, force=True)["errors"] == []
    return [demo.rows(name) for name in TABLES]


def test_a_filter_on_the_delivery_day_still_works_and_gives_the_same_rows(demo):
    assert demo.run("lake.server_log", "lake.users")["errors"] == []
    plain = built_rows(demo)
    for name, alias in TABLES.items():
        file = demo.folder / f"{name.replace('.', '/')}.sql"
        head, _, tail = file.read_text().partition("WHERE ")
        assert "utc_day" not in head + tail
        files = f"{alias}utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)"
        file.write_text(f"{head}WHERE {files}\n  AND {tail}")

    assert all(plain)
    assert built_rows(demo) == plain


def test_the_view_of_plan_changes_counts_each_closed_account_once(demo):
    assert demo.run("mart.plan_changes", first="2026-03-01", last="2026-03-04")["errors"] == []
    closed = "SELECT day, SUM(users) FROM mart.plan_changes WHERE new_plan IS NULL GROUP BY day"
    assert sorted(demo.query(closed)) == [(f"2026-03-0{day}", 1) for day in (2, 3, 4)]
