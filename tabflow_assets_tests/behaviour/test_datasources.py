import time

from tabflow_assets.engine.results import Reporter
from tabflow_assets_tests.projects.two_zones import (
    built_shop,
    define_shop,
    deliver_orders,
    order_file,
    orders,
)


def publish(box, name, *reads):
    box.write(
        f"datasources/{name}.yaml", {"name": name, "project": "Reports", "reads": list(reads)}
    )


def statuses(report):
    return {name: entry["status"] for name, entry in report["datasources"].items()}


def test_a_datasource_is_due_only_after_one_of_its_tables_publishes(sandbox):
    built_shop(sandbox)
    publish(sandbox, "total", "mart.total")
    publish(sandbox, "products", "lake.products")
    assert set(statuses(sandbox.run()).values()) == {"refreshed"}
    assert set(statuses(sandbox.run()).values()) == {"skipped"}
    sandbox.deliver(order_file(2), orders(2, quantity=4))
    assert statuses(sandbox.run()) == {"tableau.products": "skipped", "tableau.total": "refreshed"}


def test_a_datasource_stays_due_when_a_run_leaves_it_out(sandbox):
    built_shop(sandbox)
    publish(sandbox, "total", "mart.total")
    sandbox.run()
    sandbox.deliver(order_file(2), orders(2, quantity=4))
    assert statuses(sandbox.run("mart.total")) == {}
    assert statuses(sandbox.run()) == {"tableau.total": "refreshed"}


def test_a_datasource_whose_table_was_never_built_is_not_refreshed(sandbox):
    define_shop(sandbox)
    publish(sandbox, "total", "mart.total")
    assert statuses(sandbox.run()) == {"tableau.total": "skipped"}


def test_a_datasource_does_not_wait_for_tables_that_it_does_not_read(sandbox):
    class SlowTotal(Reporter):
        refreshing = False

        def job_event(self, name, message, *, is_warning):
            self.refreshing = True

        def started(self, name, days):
            deadline = time.monotonic() + 30
            while name == "mart.total" and not self.refreshing and time.monotonic() < deadline:
                time.sleep(0.02)
            self.started_before_total = self.refreshing

    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 3, 4)
    publish(sandbox, "products", "lake.products")
    sandbox.run(reporter=(reporter := SlowTotal()))
    assert reporter.started_before_total


def test_a_simulated_datasource_that_is_pointed_at_another_is_due(sandbox):
    built_shop(sandbox)
    publish(sandbox, "total", "mart.total")
    sandbox.run()
    for project, status in (("Archive", "refreshed"), (["Archive"], "skipped")):
        settings = {"name": "total", "project": project, "reads": ["mart.total"]}
        sandbox.write("datasources/total.yaml", settings)
        assert statuses(sandbox.run()) == {"tableau.total": status}
