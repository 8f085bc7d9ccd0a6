import io

import pytest
from rich.console import Console

from tabflow_assets.assets.datasource.asset import refresh_result
from tabflow_assets.assets.datasource.state import RefreshOutcome
from tabflow_assets.cli.bars import Bars
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.engine.results import AssetResult
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn


@pytest.fixture
def bars():
    return Bars(Console(file=io.StringIO(), width=80, height=10))


def rows(bars):
    with bars.console.capture() as screen:
        bars.console.print(bars.get_renderable())
    return [" ".join(line.replace("━", "").split()) for line in screen.get().splitlines()]


def build(bars, name, **outcome):
    bars.started(name, 2)
    bars.advanced(name, 2)
    bars.ended(AssetResult(name, "tables", ("build", "built"), **outcome))


def say(bars, name, text):
    bars.job_event(name, f"{name}: {text}.", is_warning=False)


def test_only_what_succeeded_is_ticked(sandbox, bars):
    sandbox.table("mart.one", "n INT64", "SELECT 1 AS n")
    build(bars, "lake.good")
    build(bars, "lake.bad", failed={WHOLE: "a bad file"})
    for status in ("refreshed", "failed"):
        say(bars, f"tableau.{status}", "started job 7")
        sandbox.write(f"datasources/{status}.yaml", {"name": status, "reads": ["mart.one"]})
        outcome = RefreshOutcome(f"tableau.{status}", status, 1, message="it ended")
        bars.ended(refresh_result(sandbox.load().datasources[outcome.name], outcome))
    assert [row[0] for row in rows(bars)] == list("✓✗✓✗")


def test_an_extraction_that_stops_early_ends_its_row(sandbox, bars):
    with api_server(in_turn(Reply(status=401))) as api:
        sandbox.table(
            "lake.costs",
            "day DATE",
            extract={"http": {"url": f"{api.url}/{{date}}", "records": "."}},
            load={"from": "landing/costs/{date}/*"},
            partition={"column": "day", "start": "2026-03-01", "end": "2026-03-03"},
        )
        sandbox.run(reporter=bars)
    assert rows(bars)[0].startswith("✗ extract.costs 0/3")


def test_a_datasource_says_what_it_waits_for(bars):
    say(bars, "tableau.sales", "started job 7")
    say(bars, "tableau.sales", "it waits, as other runs' jobs hold every slot")
    (row,) = rows(bars)
    assert "tableau.sales it waits, as other runs' jobs hold every slot" in row


def test_finished_rows_make_room_for_those_at_work(bars):
    say(bars, "tableau.first", "started job 7")
    build(bars, "lake.bad", error="it cannot be listed")
    for number in range(29):
        build(bars, f"lake.t{number}")
    bars.started("mart.last", 5)
    shown = rows(bars)
    assert len(shown) < bars.console.height
    assert shown[0] == "and 24 more"
    assert [row.split()[1] for row in (*shown[1:3], *shown[-2:])] == [
        "tableau.first",
        "lake.bad",
        "lake.t28",
        "mart.last",
    ]


def test_a_narrow_terminal_keeps_each_row_on_one_line(bars):
    bars.console.width = 50
    build(bars, "warehouse.daily_sales")
    say(bars, "tableau.sales", "it waits, as other runs' jobs hold every slot")
    table, datasource = rows(bars)
    assert table == "✓ warehouse.daily_sales 2/2 0:00:00"
    assert "tableau.sales it waits" in datasource
