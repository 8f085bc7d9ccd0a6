"""Nothing turns an incremental extract's refresh into a full one in silence."""

import time

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal, web_page
from tabflow_assets.assets.datasource.state import is_incremental

FULL, INCREMENTAL = "RefreshExtractTask", "IncrementExtractTask"
OFF = InjectedFault(web_page(404))


@pytest.mark.parametrize("tasks_now", [(), (FULL,), (FULL, INCREMENTAL)])
def test_an_extract_stays_incremental_whatever_becomes_of_its_task(bench, tasks_now):
    bench.faults.always("metadata", OFF)
    content = bench.publish("sales", tasks=(INCREMENTAL,), seconds=0)
    assert not is_incremental(bench.project, bench.state, "tableau.sales")
    bench.refresh()
    content.tasks = tasks_now
    bench.define("sales", id=content.id)
    bench.refresh()
    assert is_incremental(bench.project, bench.state, "tableau.sales")
    bench.define("sales", id=content.id, incremental=False)
    bench.refresh()
    assert [job.incremental for job in bench.jobs] == [True, True, False]


def test_with_no_task_and_no_memory_the_metadata_api_tells_the_kind(bench):
    bench.publish("grown", tasks=(), increment_time=time.time(), seconds=0)
    bench.publish("replaced", tasks=(), seconds=0)
    bench.refresh()
    kinds = {job.content.name: job.incremental for job in bench.jobs}
    assert kinds == {"grown": True, "replaced": False}


@pytest.mark.parametrize("how", ["hidden", "refused"])
def test_where_nothing_can_tell_the_kind_it_asks_and_starts_no_job(bench, how):
    bench.faults.always("metadata", OFF)
    bench.publish("sales", tasks=(INCREMENTAL,), owned=how != "hidden")
    if how == "hidden":
        bench.api.accounts.administrator = False
    else:
        bench.faults.always("list_tasks", InjectedFault(refusal("403000")))
    outcome = bench.refresh_one()
    assert (outcome.status, bench.visits("refresh")) == ("failed", [])
    assert "Set `incremental` to true or false in datasources/sales.yaml" in outcome.message


def test_a_full_refresh_of_an_extract_that_never_showed_a_task_is_warned_of_first(bench):
    bench.faults.always("metadata", OFF)
    bench.publish("unsaid", tasks=(), seconds=0)
    bench.publish("said", {"incremental": False}, tasks=(), seconds=0)
    bench.refresh()
    (warning,) = bench.said("`incremental`")
    assert (warning.level, bench.events[0]) == ("warning", warning)
    assert "datasources/unsaid.yaml" in warning.message


def test_full_every_makes_one_refresh_in_each_period_a_full_one(bench):
    bench.publish("sales", {"full_every": "7d"}, tasks=(FULL, INCREMENTAL), seconds=0)
    for version in ("v1", "v2", "v3"):
        bench.tables.published = version
        bench.refresh(only_if_due=True)
    bench.define("sales", name="sales", full_every="1ms")
    bench.refresh(only_if_due=True)
    assert [job.incremental for job in bench.jobs] == [False, True, True, False]
    assert len(bench.visits("run_task")) == 4
