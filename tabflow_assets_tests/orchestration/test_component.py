"""`TabflowProject` in a user's own `dg` project, and the module that a deployment loads."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import dagster as dg
import pytest
import yaml

from tabflow_assets import TabflowProject
from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets_tests.projects.feeds import day, define_feed
from tabflow_assets_tests.sandbox import Sandbox
from tabflow_assets_tests.servers.dagster import PROGRAMS

PYPROJECT = """
[project]
name = "acme"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "acme"
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg

@dg.definitions
def defs():
    return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
OWN_ASSET = """
import dagster as dg

@dg.asset(deps=[["mart", "orders_daily"]])
def newsletter():
    return "sent"
"""


def dg_command(folder, *arguments):
    variables = {
        "PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")]),
        "DAGSTER_HOME": str(folder / "home"),
        "DG_CLI_CONFIG": str(folder / "home/dg.toml"),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }
    command = [PROGRAMS / "dg", *arguments]
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True, "text": True}
    done = subprocess.run(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_dg_checks_and_lists_the_project_beside_a_users_own_asset(tmp_path):
    define_feed(Sandbox(tmp_path / "analytics"), last=day(3))
    component = {"type": "tabflow_assets.TabflowProject", "attributes": {"env": "local"}}
    component["attributes"]["project"] = "../../../analytics"
    files = {
        "pyproject.toml": PYPROJECT,
        "home/dagster.yaml": "telemetry: {enabled: false}",
        "home/dg.toml": "[cli.telemetry]\nenabled = false",
        "acme/__init__.py": "",
        "acme/definitions.py": DEFINITIONS,
        "acme/defs/__init__.py": "",
        "acme/defs/newsletter.py": OWN_ASSET,
        "acme/defs/tabflow/defs.yaml": yaml.safe_dump(component),
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    assert "All definitions loaded successfully" in dg_command(tmp_path, "check", "defs")
    listed = json.loads(dg_command(tmp_path, "list", "defs", "--json"))

    deps = {asset["asset_key"]: asset["dependency_keys"] for asset in listed["assets"]}
    assert deps["newsletter"] == deps["tableau/orders"] == ["mart/orders_daily"]
    assert "tabflow_arrivals" in [sensor["name"] for sensor in listed["sensors"]]


def test_a_component_with_no_project_or_no_such_environment_says_so(sandbox, tmp_path):
    context = dg.ComponentTree.for_test().load_context

    with pytest.raises(UsageError, match=r"has no tabflow\.yaml\. Set the component's `project`"):
        TabflowProject(project=str(tmp_path)).build_defs(context)
    with pytest.raises((InvalidProject, UsageError), match="prod"):
        TabflowProject(project=str(sandbox.folder), env="prod").build_defs(context)


def test_a_deployment_loads_the_project_that_is_named_or_here_and_fails_with_none(
    sandbox, tmp_path, monkeypatch
):
    workspace = yaml.safe_load((Path(__file__).parents[2] / "workspace.yaml").read_text())
    module = workspace["load_from"][0]["python_module"]["module_name"]
    define_feed(sandbox)

    def has_orders():
        graph = runpy.run_module(module)["defs"].resolve_asset_graph()
        return graph.has(dg.AssetKey(["lake", "orders"]))

    monkeypatch.chdir(sandbox.folder)
    assert has_orders()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="Set TABFLOW_PROJECT"):
        has_orders()
    monkeypatch.setenv("TABFLOW_PROJECT", str(sandbox.folder))
    assert has_orders()
