from dataclasses import replace

import pytest

from tabflow_assets.assets.datasource.state import RefreshHistory


def status(bench):
    return bench.refresh_one("sales", only_if_due=True).status


def test_a_file_that_is_pointed_at_another_datasource_is_due(bench):
    bench.publish("sales")
    other = bench.publish("other")
    assert [status(bench), status(bench)] == ["refreshed", "skipped"]
    bench.define("sales", name="sales", description="New words", min_interval="1h")
    assert status(bench) == "skipped"
    bench.define("sales", id=other.id, min_interval="1h")
    assert status(bench) == "refreshed"
    bench.define("sales", id=other.id, name="The id wins")
    assert status(bench) == "skipped"


@pytest.mark.parametrize("change", [{"site": "other"}, {"server": "https://127.0.0.1:9"}])
def test_history_does_not_count_on_another_server_or_site(bench, change):
    bench.publish("sales")
    bench.refresh()

    def last_success(**update):
        environment = bench.project.environment
        site = environment.tableau.model_copy(update=update)
        moved = replace(bench.project, environment=environment.model_copy(update={"tableau": site}))
        return RefreshHistory.of(moved, bench.state).state_of("tableau.sales").succeeded_at

    assert last_success(**change) is None
    assert last_success(max_concurrent=9) is not None
