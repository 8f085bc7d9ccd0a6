import unicodedata

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, web_page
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


@pytest.mark.parametrize("largest_page", [2, 3, 1000])
@pytest.mark.parametrize("unsent_rows", [1, 5])
def test_a_list_whose_total_overstates_its_rows_is_read_whole(
    bench, namesakes, largest_page, unsent_rows
):
    bench.api.largest_page, bench.api.unsent_rows = largest_page, unsent_rows
    bench.define("sales", name="Sales", project=["Finance", "Daily"])
    bench.refresh()
    assert [job.content for job in bench.jobs] == [namesakes[1]]


def test_a_live_connection_is_named_as_such_and_no_start_is_sent(bench):
    bench.publish("sales", has_extract=False, tasks=())
    assert "is a live connection" in bench.refresh_one().message
    assert not bench.visits("refresh")


def test_messages_give_the_published_name_beside_the_files(bench):
    content = bench.publish("広告", failures=["Deadlock"], seconds=0)
    bench.define("ads", id=content.id)
    messages = [bench.refresh_one("ads").message, *(event.message for event in bench.events)]
    assert all(message.startswith('tableau.ads "広告": ') for message in messages)
