"""`tabflow demo`, `init` and `validate`."""

import os
import shlex
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import style, warn
from tabflow_assets.cli.query import print_table
from tabflow_assets.cli.run import conclude, perform
from tabflow_assets.core.errors import InvalidProject, Problem, count
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import SqlSource
from tabflow_assets.example.install import install_example, install_starter
from tabflow_assets.project.domains import check_domains, in_folder
from tabflow_assets.project.loader import load_project

_RESULT = """SELECT day, SUM(users) AS users, SUM(launches) AS launches
FROM mart.daily_active_users GROUP BY day ORDER BY day DESC LIMIT 7"""


def command_demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A new folder; tabflow-demo if absent.")
    ] = None,
    project: options.NewProjectOption = None,
    env: options.UnusedEnvOption = None,
) -> None:
    """Write the example project with its data, run it, and show the result.

    \b
    Example:
      tabflow demo && tabflow up --project tabflow-demo
    """
    folder = folder or project or Path("tabflow-demo")
    install_example(folder)
    _heading(f"Building a calendar app's project in {folder}, with a simulated Tableau")
    with options.open_session(folder, None) as session:
        conclude(perform(session, Request()), as_json=False)
        _heading("The last week of mart.daily_active_users")
        with session.warehouse.query(_RESULT) as rows:
            print_table(rows)
    _heading("Next")
    tabflow = "tabflow" if shutil.which("tabflow") else shlex.quote(sys.argv[0])
    place = f"--project {shlex.quote(str(folder))}"
    typer.echo(f"{tabflow} up {place}    # opens the asset graph, and watches for files")
    typer.echo(f"{tabflow} run {place}   # after an edit, rebuilds only what it affects")


def _heading(text: str) -> None:
    typer.echo(f"\n{style(text, bold=True)}")


def command_init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="The current folder if absent.")
    ] = None,
    project: options.NewProjectOption = None,
    env: options.UnusedEnvOption = None,
) -> None:
    """Start a project, with one table of each kind to copy from.

    \b
    Example:
      tabflow init shop && tabflow run --project shop
    """
    folder = folder or project or options.HERE
    install_starter(folder, datetime.now(UTC).date())
    typer.echo(f"Started a project in {folder.resolve()}. `tabflow run` there builds it.")


def command_validate(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Several projects, to check their hand-offs too."),
    ] = None,
    projects: Annotated[
        list[Path] | None,
        typer.Option("--project", metavar="DIR", help="The project's folder. It may be repeated."),
    ] = None,
    env: options.EnvOption = None,
) -> None:
    """Check the whole project offline, and report every fault at once.

    \b
    Examples:
      tabflow validate
      tabflow validate --env prod
      tabflow validate members marketing
    """
    named = [*(projects or ()), *(folders or ())] or [Path(os.environ.get("TABFLOW_PROJECT", ""))]
    distinct = list(dict.fromkeys(folder.expanduser().resolve() for folder in named))
    if len(distinct) > 1:
        _validate_together(distinct, env)
        return
    project = load_project(distinct[0], env, offline=True)
    for warning in project.warnings:
        warn(str(warning))
    _describe(project)


def _validate_together(folders: list[Path], env: str | None) -> None:
    projects: list[Project] = []
    problems: list[Problem] = []
    for folder in folders:
        try:
            projects.append(load_project(folder, env, offline=True))
        except InvalidProject as invalid:
            problems += (in_folder(folder, problem) for problem in invalid.problems)
    if problems:
        raise InvalidProject(problems)
    domains = check_domains(projects)
    own = (in_folder(project.folder, w) for project in projects for w in project.warnings)
    for warning in (*own, *domains.warnings):
        warn(str(warning))
    if domains.problems:
        raise InvalidProject(domains.problems)
    for project in projects:
        _describe(project)
    for offer, receiver, table in domains.links:
        typer.echo(f"{offer} fits {table.name} of {receiver.name}.")


def _describe(project: Project) -> None:
    for table in project.tables.values():
        if isinstance(table.source, SqlSource) and table.source.per_day_reason:
            typer.echo(f"{table.name} runs once per day: {table.source.per_day_reason}")
    parts = [count(len(project.tables), "table"), count(len(project.datasources), "datasource")]
    if project.exports:
        parts.append(count(len(project.exports), "export"))
    typer.echo(f"{project.name} is valid: {', '.join(parts)}.")
