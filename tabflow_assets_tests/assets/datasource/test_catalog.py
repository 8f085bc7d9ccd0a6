import unicodedata

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal, web_page
from tabflow_assets.assets.datasource.simulator.site import Published


@pytest.fixture
def namesakes(bench):
    paths = [("Marketing", "Daily"), ("Finance", "Daily"), ("Daily",)]
    bench.site.content += [Published("Sales", path, seconds=0) for path in paths]
    return bench.site.content


def test_a_name_that_no_filter_can_spell_is_found_on_the_last_page(bench):
    bench.api.largest_page = 3
    bench.site.content += [Published(f"Other {n}", (f"Project {n}",)) for n in range(10)]
    name = "P&L: [売上, ガス] <2026>"
    bench.site.content.append(Published(unicodedata.normalize("NFD", name), ("Z",)))
    bench.define("pl", name=name, project="Z")
    assert bench.refresh_one().status == "refreshed"
    assert bench.jobs[0].content is bench.site.content[-1]


@pytest.mark.parametrize("path", [["Finance", "Daily"], ["Daily"]])
def test_a_path_tells_namesakes_apart(bench, namesakes, path):
    bench.define("sales", name="Sales", project=path)
    bench.refresh()
    assert [list(job.content.project) for job in bench.jobs] == [path]


def test_an_id_overrides_the_name(bench, namesakes):
    bench.define("sales", name="Old name", id=namesakes[1].id.upper())
    bench.refresh()
    assert [job.content for job in bench.jobs] == [namesakes[1]]


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "Sales"},
        {"name": "Sales", "project": "Daily"},
        {"name": "sales", "project": ["Finance", "Daily"]},
        {"name": "Sales", "project": ["Legal", "Daily"]},
        {"id": "0000"},
    ],
)
def test_an_unknown_or_ambiguous_name_lists_the_candidates_and_refreshes_none(
    bench, namesakes, settings
):
    bench.define("sales", **settings)
    bench.publish("other", seconds=0)
    outcomes = bench.refresh()
    assert outcomes["sales"].status == "failed"
    for words in ("Marketing / Daily", "Finance / Daily", "datasources/sales.yaml"):
        assert words in outcomes["sales"].message
    assert [job.content.name for job in bench.jobs] == ["other"]


def test_a_schedule_that_the_client_finds_invalid_does_not_hide_the_tasks(bench):
    bench.publish("sales", schedule_minutes=10)
    assert bench.refresh_one().status == "refreshed"
    assert len(bench.visits("run_task")) == 1


def test_a_user_who_is_no_administrator_refreshes_what_they_own(bench):
    bench.api.accounts.administrator = False
    bench.publish("mine")
    bench.publish("theirs", owned=False)
    outcomes = bench.refresh()
    assert outcomes["mine"].status == "refreshed"
    assert "administrator or its owner" in outcomes["theirs"].message


def test_a_passing_fault_on_the_project_list_refreshes_no_namesake(bench, little_patience):
    bench.publish("sales", {"project": ["Marketing", "Daily"]}, project=("Finance", "Daily"))
    bench.faults.always("list_projects", InjectedFault(web_page(502)))
    assert bench.refresh_one().status == "failed"
    assert bench.jobs == []


def test_a_full_refresh_that_is_only_a_guess_is_warned_of_before_it_starts(bench):
    bench.publish("unsaid", tasks=("IncrementExtractTask",), seconds=0)
    bench.publish("said", {"incremental": False}, seconds=0)
    bench.faults.always("list_tasks", InjectedFault(refusal("403000")))
    bench.refresh()
    (warning,) = bench.said("`incremental`")
    assert (warning.level, bench.events[0]) == ("warning", warning)
    assert "datasources/unsaid.yaml" in warning.message
