from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, web_page
from tabflow_assets.assets.datasource.simulator.messages import (
    Refusal,
    json_reply,
    task_node,
    xml_reply,
)
from tabflow_assets.assets.datasource.simulator.site import Published, Rows
from tabflow_assets.assets.datasource.verification import same_value
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets_tests.assets.datasource.bench import FOREVER, outcomes_of
from tabflow_assets_tests.servers.tools import wait_until

VERIFY = {"verify": {"field": "Day", "column": "day"}}


@pytest.mark.parametrize("stale", [(119, date(2026, 3, 14)), (120, date(2026, 3, 13))])
def test_an_extract_that_differs_from_its_table_is_a_failed_attempt(bench, stale):
    reads = iter([[Rows(*stale)], bench.tables.days])
    bench.publish("sales", VERIFY, source=lambda after: next(reads))
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("refreshed", 2)
    assert (outcome.facts["verified"], outcome.facts["extract_rows"]) == (True, 120)
    assert bench.said(f"{stale[0]} rows up to {stale[1]}, and the table has 120 up to 2026-03-14")


def test_a_mismatch_never_shows_a_personal_value(bench):
    table = Table("mart.sales", (), TableSettings(), personal=frozenset({"Day"}))
    bench.declared_tables[table.name] = table
    bench.settings["max_attempts"] = 1
    bench.publish("sales", VERIFY, source=lambda after: [Rows(120, date(2026, 3, 1))])
    outcome = bench.refresh_one()
    assert "does not match mart.sales" in outcome.message
    assert "2026-03" not in outcome.message


def test_a_table_that_publishes_during_the_job_is_no_failure_and_stays_due(bench):
    bench.publish("sales", VERIFY, seconds=FOREVER)
    with bench.running(only_if_due=True) as queue:
        wait_until(lambda: bench.jobs, "the job")
        bench.tables.published, bench.tables.days = "v2", [Rows(130, date(2026, 3, 15))]
        bench.site.hurry()
        first = outcomes_of(queue)["sales"]
    assert (first.status, first.attempts, first.facts["verified"]) == ("refreshed", 1, False)
    assert bench.refresh_one(only_if_due=True).facts["extract_rows"] == 130
    assert bench.refresh_one(only_if_due=True).status == "skipped"


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Refusal("403800").as_json(), "API Access"),
        (Refusal("404934").as_json(), "`verify.field`"),
        (Refusal("403157").as_json(), "turned on"),
        (web_page(404), "turned on"),
        (web_page(429, retry_after="1800"), "429"),
        (json_reply({"data": [], "error": {"errorCode": "404934"}}), "`verify.field`"),
    ],
)
def test_a_check_that_cannot_be_made_is_repeated_with_no_second_job(bench, reply, advice):
    bench.publish("sales", VERIFY, seconds=0)
    bench.faults.always("query", InjectedFault(reply))
    first, second = (bench.refresh_one(only_if_due=True) for _ in range(2))
    assert (first.status, first.is_unverified, second.status) == ("refreshed", True, "skipped")
    assert all("refreshed, not verified" in outcome.warnings[0] for outcome in (first, second))
    assert advice in first.warnings[0]
    bench.faults.clear()
    assert bench.refresh_one(only_if_due=True).facts["verified"]
    assert "up to date" in bench.refresh_one(only_if_due=True).message
    assert (len(bench.jobs), len(bench.visits("query"))) == (1, 3)


def test_a_repeated_check_that_finds_a_mismatch_refreshes_again(bench):
    content = bench.publish("sales", VERIFY, seconds=0)
    bench.faults.next("query", InjectedFault(Refusal("403800").as_json()))
    bench.refresh()
    content.extract = [Rows(1, date(2026, 3, 1))]
    outcome = bench.refresh_one(only_if_due=True)
    assert (outcome.status, outcome.facts["verified"], len(bench.jobs)) == ("refreshed", True, 2)


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        (Decimal("999"), 10, False),
        (Decimal("10000000000.01"), 10_000_000_001, False),
        (Decimal("0.3"), 0.1 + 0.2, True),
        (None, 0, True),
    ],
)
def test_sums_see_a_value_that_changed_where_rows_and_days_did_not(bench, ours, theirs, same):
    bench.settings["max_attempts"] = 1
    day = bench.tables.days[0]
    bench.tables.days = [day._replace(sums={"Cost": ours})]
    verify = {"verify": {**VERIFY["verify"], "sums": {"Cost": "cost"}}}
    extract = [day._replace(sums={"Cost": theirs})]
    bench.publish("sales", verify, measures=("Cost",), source=lambda after: extract, seconds=0)
    outcome = bench.refresh_one()
    assert (outcome.status == "refreshed") is same
    assert (f'"Cost" adds up to {theirs}, and cost to {ours}' in outcome.message) is not same


def test_a_throttled_query_is_repeated_with_no_second_job(bench):
    bench.publish("sales", VERIFY)
    bench.faults.next(
        "query", InjectedFault(Refusal("429000").as_json()), InjectedFault(web_page(502))
    )
    outcome = bench.refresh_one()
    assert (outcome.attempts, outcome.facts["verified"]) == (1, True)


@pytest.mark.parametrize(
    "error", [TransientError("BigQuery is down"), KeyError("BigQuery is down")]
)
def test_a_table_that_cannot_be_measured_troubles_only_its_datasource(bench, error):
    def measure(*_):
        raise error

    bench.tables.measure = measure
    bench.publish("sales", VERIFY)
    bench.publish("other")
    outcomes = bench.refresh()
    assert "BigQuery is down" in " ".join([outcomes["sales"].message, *outcomes["sales"].warnings])
    assert outcomes["other"].status == "refreshed"


def test_a_failure_count_or_an_extract_time_that_disagrees_with_the_job_warns(bench):
    content = bench.publish("sales")
    task = task_node(Published("sales", failure_count=2), content.tasks[0])
    old = {"luid": content.id, "extractLastUpdateTime": "2020-01-01T00:00:00Z"}
    bench.faults.next("read_task", InjectedFault(xml_reply(task)))
    bench.faults.next(
        "metadata", InjectedFault(json_reply({"data": {"publishedDatasources": [old]}}))
    )
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.facts["failure_count"]) == ("refreshed", 2)
    count_warning, time_warning = outcome.warnings
    assert "failure count is 2" in count_warning
    assert "2020-01-01" in time_warning


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        (date(2026, 3, 4), "2026-03-04", True),
        (date(2026, 3, 4), "2026-03-04T00:00:00", True),
        (date(2026, 3, 4), "3/4/2026", True),
        (date(2026, 3, 4), "March 4, 2026", True),
        (date(2026, 3, 4), "2026-04-03", False),
        (date(2026, 3, 4), "令和8年3月4日", None),
        (date(2026, 3, 4), None, False),
        (datetime(2026, 3, 4, 5, 6, 7, 890, UTC), "2026-03-04T05:06:07", True),
        (datetime(2026, 3, 4, 5, 6, 7, 0, UTC), "2026-03-04T14:06:07+09:00", True),
        (datetime(2026, 3, 4, 5, 6, 7, 0, UTC), "2026-03-04T05:06:08Z", False),
        (2**60, 2**60 + 1, False),
        (12, "12", True),
        (Decimal("0.1"), 0.1, True),
        ("b", "a", False),
        (True, "true", True),
        (None, None, True),
    ],
)
def test_values_are_compared_by_the_tables_type(ours, theirs, same):
    assert same_value(ours, theirs) is same
