import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal


@pytest.fixture
def sales(bench):
    bench.settings.update(quality_warnings=True, max_attempts=1)
    return bench.publish("sales", failures=["Secret detail"] * 2, seconds=0)


def test_a_failing_datasource_has_one_warning_until_it_is_refreshed(bench, sales):
    theirs = {"id": "1", "contentId": sales.id, "message": "Being replaced"}
    bench.api.warnings["1"] = theirs
    bench.faults.next("add_warning", InjectedFault(takes_effect=True))
    for _ in range(2):
        assert bench.refresh_one().status == "failed"
        _, ours = bench.api.warnings.values()
        assert (ours["type"], ours["message"]) == ("STALE", "Tabflow: this data is out of date.")
    assert bench.refresh_one().status == "refreshed"
    assert list(bench.api.warnings.values()) == [theirs]


def test_a_site_without_the_licence_only_gets_a_warning(bench, sales):
    sales.failures = []
    bench.faults.always("list_warnings", InjectedFault(refusal("403000", "No Catalog")))
    outcome = bench.refresh_one()
    assert outcome.status == "refreshed"
    assert "No Catalog" in outcome.warnings[0]


def test_no_warning_is_set_unless_asked_for(bench, sales):
    bench.settings["quality_warnings"] = False
    assert bench.refresh_one().status == "failed"
    assert not bench.visits("list_warnings")
