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
from tabflow_assets.assets.datasource.simulator.site import Published
from tabflow_assets.assets.datasource.verification import same_value
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets_tests.assets.datasource.bench import FOREVER, outcomes_of
from tabflow_assets_tests.servers.tools import wait_until

VERIFY = {"verify": {"field": "Day", "column": "day"}}


@pytest.mark.parametrize("stale", [(119, date(2026, 3, 14)), (120, date(2026, 3, 13))])
def test_an_extract_that_differs_from_its_table_is_a_failed_attempt(bench, stale):
    bench.publish("sales", VERIFY, source=iter([stale, bench.tables.rows]).__next__)
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("refreshed", 2)
    assert (outcome.facts["verified"], outcome.facts["extract_rows"]) == (True, 120)
    assert bench.said(f"{stale[0]} rows up to {stale[1]}, and the table has 120 up to 2026-03-14")


def test_a_mismatch_never_shows_a_personal_value(bench):
    table = Table("mart.sales", (), TableSettings(), personal=frozenset({"Day"}))
    bench.declared_tables[table.name] = table
    bench.settings["max_attempts"] = 1
    bench.publish("sales", VERIFY, source=lambda: (120, date(2026, 3, 1)))
    outcome = bench.refresh_one()
    assert "does not match mart.sales" in outcome.message
    assert "2026-03" not in outcome.message


def test_a_table_that_publishes_during_the_job_is_no_failure_and_stays_due(bench):
    bench.publish("sales", VERIFY, seconds=FOREVER)
    with bench.running(only_if_due=True) as queue:
        wait_until(lambda: bench.jobs, "the job")
        bench.tables.published, bench.tables.rows = "v2", (130, date(2026, 3, 15))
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
        (json_reply({"data": [], "error": {"errorCode": "404934"}}), "`verify.field`"),
    ],
)
def test_an_extract_that_cannot_be_queried_fails_with_no_second_job(bench, reply, advice):
    bench.publish("sales", VERIFY, seconds=0)
    bench.faults.always("query", InjectedFault(reply))
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("failed", 1)
    assert advice in outcome.message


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
def test_a_table_that_cannot_be_measured_fails_only_its_datasource(bench, error):
    def measure(_):
        raise error

    bench.tables.measure = measure
    bench.publish("sales", VERIFY)
    bench.publish("other")
    outcomes = bench.refresh()
    assert "BigQuery is down" in outcomes["sales"].message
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
