from dataclasses import replace

import dagster as dg
import pytest

from tabflow_assets.assets.datasource.asset import DatasourceAsset
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.runner import Runner, bring_up_to_date, open_runner
from tabflow_assets.orchestration.execute import execute
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver
from tabflow_assets_tests.sandbox import days_in


@pytest.fixture
def shop(sandbox):
    define_feed(sandbox, last=day(1))
    deliver(sandbox, day(1))
    return sandbox


def run_in_dagster(sandbox):
    with sandbox.session() as session, open_runner(session, Request()) as run:
        return bring_up_to_date(run, execute).to_json()


def test_a_run_that_cannot_begin_says_why_and_shows_its_work_as_waiting(shop, monkeypatch):
    def fail(*_):
        raise TransientError("the state database is down")

    monkeypatch.setattr(Runner, "expect", fail)
    report = run_in_dagster(shop)
    assert [error["message"] for error in report["errors"]] == ["the state database is down"]
    assert days_in(report, "waiting") == {"lake.orders": [1], "mart.orders_daily": [1]}


def test_an_outage_on_starting_a_datasource_early_costs_nothing(shop, monkeypatch):
    observe, outages = DatasourceAsset.observe, [TransientError("try again")]

    def fail_once(self, session, keys, stored):
        if session.catalog.records("mart.orders_daily") and outages:
            raise outages.pop()
        return observe(self, session, keys, stored)

    monkeypatch.setattr(DatasourceAsset, "observe", fail_once)
    report = run_in_dagster(shop)
    assert (outages, report["errors"]) == ([], [])
    assert report["datasources"]["tableau.orders"]["status"] == "refreshed"


def test_a_copy_of_a_runs_tag_neither_restates_nor_accepts_a_loss():
    plain = Request(("lake.orders",), day(1), day(2), force=True)
    consented = replace(plain, accept_loss=True, restatement=Restatement("now", "me", "refunds"))
    assert Request.from_json(consented.to_json()) == plain


@pytest.mark.parametrize(
    ("tag", "mode"),
    [
        ('{"force": true}', Mode.MANUAL),
        ('{"automatic": true}', Mode.AUTOMATIC),
        ('{"automatic": true, "retry_failed": true}', Mode.REPAIR),
        ('{"refresh_now": true}', Mode.REFRESH),
    ],
)
def test_a_run_that_the_release_queued_keeps_its_mode(tag, mode):
    assert Request.from_json(tag).mode is mode


def test_a_materialization_says_why_it_was_needed(shop):
    run_in_dagster(shop)
    with open_instance(shop.load()) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["lake", "orders"]))
    assert event.asset_materialization.metadata["because"].value == "it was never built"
