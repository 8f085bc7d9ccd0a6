import json

import pytest

from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.servers.google_proxy import HANG_UP


@pytest.mark.thorough
def test_two_first_runs_at_once_both_succeed_and_build_each_day_once(site):
    site.define_orders()
    site.deliver_day(1, "id\n1\n")

    runs = [site.start("run", "--json") for _ in range(2)]
    outputs = [run.communicate() for run in runs]

    assert [run.returncode for run in runs] == [0, 0], outputs
    built = [days_in(json.loads(stdout), "built") for stdout, _ in outputs]
    assert sorted(built, key=len) == [{}, {"lake.orders": [1]}]
    assert site.ids() == [1]


def test_a_run_killed_as_it_publishes_leaves_nothing_to_repair(orders):
    def kill(request):
        run.kill()
        request.forward()
        return HANG_UP

    orders.deliver_day(1, "id\n2\n")
    orders.proxy.intercept_once("publish", kill)
    run = orders.start("run")
    run.communicate()

    assert run.returncode == -9
    assert orders.ids() in ([1], [2])
    orders.built()
    assert orders.ids() == [2]
