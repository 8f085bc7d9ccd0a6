"""A kind of asset that the product has never heard of gets all that the others have."""

import json

import dagster as dg
import pytest
from typer.testing import CliRunner

from tabflow_assets import assets, build_definitions
from tabflow_assets.cli.app import build_app
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import Action, Asset, PartitionPlan
from tabflow_assets.engine.results import PartitionResult
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets_tests.projects.amounts import amounts, deliver
from tabflow_assets_tests.servers.slack import slack_server

DAYS = [f"2026-03-0{day}" for day in range(1, 5)]


class Postcard(Asset):
    """Writes a file for each day of lake.sales, and refuses a day of more than one row."""

    section = "postcards"
    verbs = ("post", "posted")
    name = "postcard.sales"
    deps = ("lake.sales",)

    def __init__(self, project):
        self.folder, self.partitioning = project.folder, project.tables["lake.sales"].partitioning

    @classmethod
    def of_project(cls, project, earlier):
        return [cls(project)]

    def observe(self, session, keys, stored):
        return {key: self._file(key).read_text() for key in keys if self._file(key).exists()}

    def plan(self, context):
        return [self._plan(context, key) for key in context.keys]

    def _plan(self, context, key):
        record, failure = context.records["lake.sales"].get(key), context.failures.get(key)
        if record is None:
            return PartitionPlan(key, State.WAITING, Action.NONE, "there is nothing to write home")
        if context.observed.get(key) == record.version:
            return PartitionPlan(key, State.CURRENT, Action.NONE, "it is in the post")
        if failure and failure.attempt == record.version:
            return PartitionPlan(key, State.FAILED, Action.NONE, failure.message)
        return PartitionPlan(key, State.STALE, Action.RUN, "there is news", record.version)

    def execute(self, step, plans):
        records = step.session.catalog.records("lake.sales")
        for key in (plan.key for plan in plans if plan.is_tried):
            if records[key].rows > 1:
                yield PartitionResult(key, error=DataError("it does not fit on a card"))
            else:
                self._file(key).write_text(records[key].version)
                yield PartitionResult(key, rows=1)

    def _file(self, key):
        return self.folder / f"{key}.card"


@pytest.fixture
def box(sandbox):
    assets.KINDS.append(Postcard)
    yield amounts(sandbox)
    assets.KINDS.remove(Postcard)


def tabflow(box, *words, exit_code=0):
    """In this process, which alone knows the kind."""
    result = CliRunner().invoke(build_app(words[0]), [*words, "--project", str(box.folder)])
    assert result.exit_code == exit_code, (result.output, result.exception)
    return result.stdout


def test_it_is_run_by_dagster_and_shown_by_status_and_why(box):
    assert "would post 4 days" in tabflow(box, "run", "--dry-run")
    assert "postcard.sales  posted 4 days" in tabflow(box, "run", "postcard.sales")

    with open_instance(box.load()) as instance:
        posted = instance.get_materialized_partitions(dg.AssetKey(["postcard", "sales"]))
    assert sorted(posted) == sorted(file.stem for file in box.folder.glob("*.card")) == DAYS
    assert "postcard.sales  ####  4 current" in " ".join(tabflow(box, "status").split("   "))
    assert "it is in the post" in tabflow(box, "why", "postcard.sales", DAYS[0])


def test_the_sensor_follows_a_change_through_it(box):
    box.run()
    deliver(box, 2, 20)
    assert box.status()["postcards"]["postcard.sales"]["stale"] == [DAYS[1]]
    with box.session() as session:
        (launch,) = Scheduler(session).tick().launches
    assert (launch.work.names, str(launch.work.keys)) == (["lake.sales", "postcard.sales"], DAYS[1])


def test_its_failure_needs_attention_and_reaches_slack(box):
    deliver(box, 3, 30, name="b")
    with slack_server() as slack:
        box.configure(alerts=slack.settings)
        report = json.loads(tabflow(box, "run", "--json", exit_code=1))
        (message,) = slack.news()
    assert report["postcards"]["postcard.sales"]["failed"] == [DAYS[2]]
    assert f"postcard.sales {DAYS[2]} failed" in message
    assert "does not fit on a card" in box.status()["attention"][0]["message"]
    assert "Correct the definition" in box.why("postcard.sales")["next"][0]


def test_it_is_a_partitioned_dagster_asset_after_its_table(box):
    graph = build_definitions(box.folder).resolve_asset_graph()
    node = graph.get(dg.AssetKey(["postcard", "sales"]))
    assert node.parent_keys == {dg.AssetKey(["lake", "sales"])}
    assert node.partitions_def.get_partition_keys() == DAYS
