"""A web server, a daemon and a code server on Postgres, with a process for each step."""

from tabflow_assets.orchestration.private import NoOpComputeLogManager
from tabflow_assets.orchestration.runs import queue_settings
from tabflow_assets_tests.orchestration.host.up import FINISHED, Up, tableau_site
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver, total
from tabflow_assets_tests.servers.dagster import stock_deployment
from tabflow_assets_tests.servers.postgres import run_postgres

DEFINITIONS = """
import dagster as dg
import tabflow_assets.definitions

defs = dg.Definitions.merge(
    tabflow_assets.definitions.defs, dg.Definitions(executor=dg.multiprocess_executor)
)
"""
PARTITIONS = """{ assetNodeOrError(assetKey: {path: ["lake", "orders"]}) { ... on AssetNode {
    assetPartitionStatuses { ... on TimePartitionStatuses { ranges { startKey endKey status } } }
    } } }"""
RELOAD = 'mutation { reloadRepositoryLocation(repositoryLocationName: "tabflow") { __typename } }'
CONNECTIONS = """SELECT pid FROM pg_stat_activity
    WHERE application_name = 'tabflow' AND datname = current_database()"""
WORKERS = """SELECT DISTINCT step_key FROM event_logs
    WHERE dagster_event_type = 'STEP_WORKER_STARTED'"""


class Stock(Up):
    def __init__(self, deployment):
        self.url, self._log, self.process = deployment.url, deployment.log, deployment.processes[0]

    def days(self):
        ranges = self.ask(PARTITIONS)["assetPartitionStatuses"]["ranges"]
        return [(int(r["startKey"][-2:]), int(r["endKey"][-2:]), r["status"]) for r in ranges]

    def builds(self):
        return [run["status"] for run in self.runs() if "lake.orders" in run["names"]]


def test_a_bad_day_fails_alone_the_rest_reaches_tableau_and_a_reload_leaks_no_connection(
    sandbox, tmp_path, postgres
):
    state, storage = postgres.new_database(), postgres.new_database()
    sandbox.configure(state=state)
    define_feed(sandbox, last=day(2))
    deliver(sandbox, day(1), 1)
    deliver(sandbox, day(2), "many")
    (tmp_path / "acme.py").write_text(DEFINITIONS)
    settings = {
        "storage": {"postgres": {"postgres_url": storage.replace(":", "+psycopg2:", 1)}},
        "compute_logs": {
            "module": NoOpComputeLogManager.__module__,
            "class": "NoOpComputeLogManager",
        },
        "run_queue": queue_settings(sandbox.load()),
    }
    target = ["-f", tmp_path / "acme.py", "-a", "defs"]

    with (
        tableau_site(sandbox, "orders") as site,
        stock_deployment(sandbox.folder, tmp_path / "dagster", settings, target) as deployment,
    ):
        stock = Stock(deployment)
        stock.wait_for(lambda: len(run_postgres(storage, WORKERS)) > 1, "the second step")
        stock.wait_for(lambda: FINISHED.issuperset(stock.builds()), "the run's end")
        assert stock.builds() == ["FAILURE"]
        assert stock.days() == [(1, 1, "MATERIALIZED"), (2, 2, "FAILED")]
        assert (total(sandbox), len(site.jobs)) == (1, 1)

        before = set(run_postgres(state, CONNECTIONS))
        assert stock.ask(RELOAD) == {"__typename": "WorkspaceLocationEntry"}
        assert before
        stock.wait_for(
            lambda: before.isdisjoint(run_postgres(state, CONNECTIONS)), "old connections to close"
        )
        assert stock.wait_for_tick()["status"] == "SKIPPED"
        assert stock.builds() == ["FAILURE"]
