"""`tabflow demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.perform import conclude, perform
from tabflow_assets.cli.rows import print_table
from tabflow_assets.cli.terminal import style
from tabflow_assets.example.install import install_example
from tabflow_assets.planning.request import Request

_RESULT = """SELECT day, SUM(users) AS users, SUM(launches) AS launches
FROM mart.daily_active_users GROUP BY day ORDER BY day DESC LIMIT 7"""


def command(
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
