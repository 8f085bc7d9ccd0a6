"""examples/two_domains, by the real command and in a real Dagster workspace."""

import json
import re
import shutil
from pathlib import Path

import dagster as dg
import pytest
import yaml
from dagster._core.test_utils import instance_for_test
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget

from tabflow_assets import build_definitions
from tabflow_assets_tests.forking import run_forked
from tabflow_assets_tests.servers.google_proxy import proxy_to

EXAMPLE = Path(__file__).parents[3] / "examples/two_domains"
DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
EXPORT = dg.AssetKey(["export", "daily_users"])


@pytest.fixture
def example(tmp_path):
    leftovers = shutil.ignore_patterns(".tabflow", "handoff")
    return shutil.copytree(EXAMPLE, tmp_path / "example", ignore=leftovers)


def tabflow(folder, *arguments, **variables):
    done = run_forked(folder, arguments, variables=variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_both(example, **marketing_variables):
    report = json.loads(tabflow(example / "members", "run", "--json"))
    assert report["exports"]["export.daily_users"]["built"] == DAYS
    tabflow(example / "marketing", "run", **marketing_variables)
    sql = "SELECT region, users FROM mart.cost_per_user ORDER BY day, region"
    rows = tabflow(example / "marketing", "query", sql, "--format", "csv").split()
    assert rows == ["region,users", "Sapporo,", "Tokyo,4", "Sapporo,3", "Osaka,4"]


def test_marketing_gets_the_counts_and_not_the_small_groups(example):
    assert "fits lake.daily_users" in tabflow(example, "validate", "members", "marketing")
    run_both(example)


def move_to_google(folder, root, bucket, bigquery):
    settings = yaml.safe_load((folder / "tabflow.yaml").read_text())
    local = settings["environments"]["local"]
    local["storage"][root] = f"gs://{bucket}"
    local["bigquery"] = bigquery | {"project": f"acme-{folder.name}"}
    (folder / "tabflow.yaml").write_text(yaml.safe_dump(settings))


@pytest.mark.thorough
def test_on_google_the_receiver_touches_only_its_project_and_reads_the_bucket(
    example, google_cloud
):
    bucket = google_cloud.new_bucket().name
    with (
        proxy_to(google_cloud.bigquery_url) as bigquery,
        proxy_to(google_cloud.storage_url) as storage,
    ):
        move_to_google(example / "members", "outbox", bucket, google_cloud.new_settings())
        watched = google_cloud.new_settings() | {"endpoint": bigquery.url}
        move_to_google(example / "marketing", "inbox", bucket, watched)
        run_both(example, STORAGE_EMULATOR_HOST=storage.url)
    touched = {(r.method, re.search(r"/b/([^/?]+)", r.path)[1]) for r in storage.requests}
    assert touched == {("GET", bucket)}
    projects = {name for r in bigquery.requests for name in re.findall("/projects/([^/]+)", r.path)}
    assert projects == {"acme-marketing"}
    assert not any(b"acme-members" in request.body for request in bigquery.requests)


def test_a_project_alone_keeps_its_keys_and_shows_its_marks(example):
    members = build_definitions(example / "members").resolve_asset_graph()
    mart = dg.AssetKey(["mart", "daily_users"])
    assert members.get(EXPORT).parent_keys == {mart}
    columns = members.get(mart).metadata["dagster/column_schema"].columns
    assert [column.name for column in columns if "personal" in column.tags] == ["first_member"]
    marketing = build_definitions(example / "marketing").resolve_asset_graph()
    assert marketing.get(dg.AssetKey(["lake", "daily_users"])).parent_keys == {EXPORT}


def test_a_workspace_joins_the_projects_at_the_export_and_runs_each_by_itself(example):
    target = WorkspaceFileTarget([str(example / "workspace.yaml")])
    with instance_for_test() as instance, WorkspaceProcessContext(instance, target) as workspace:
        context = workspace.create_request_context()
        graph = context.asset_graph
        parents = {
            key.to_user_string(): {parent.to_user_string() for parent in graph.get(key).parent_keys}
            for key in graph.materializable_asset_keys
        }
        location = context.get_code_location("members")
        (repository,) = location.get_repositories().values()
        tick = location.get_sensor_execution_data(
            instance, repository.handle, "tabflow_arrivals", None, None, None, None, None
        )
    assert parents == {
        "members/lake/events": set(),
        "members/mart/daily_users": {"members/lake/events"},
        "export/daily_users": {"members/mart/daily_users"},
        "marketing/lake/daily_users": {"export/daily_users"},
        "marketing/lake/events": set(),
        "marketing/mart/cost_per_user": {"marketing/lake/daily_users", "marketing/lake/events"},
    }
    (asked,) = tick.run_requests
    assert {key.path[0] for key in asked.asset_selection} == {"members", "export"}
