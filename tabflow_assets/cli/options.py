"""Options that many commands take."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.core.partitions import PartitionKey

if TYPE_CHECKING:
    from tabflow_assets.core.project import Project
    from tabflow_assets.engine.session import Session


def parse_day_option(text: str) -> PartitionKey:
    from tabflow_assets.core.settings import parse_day

    try:
        return PartitionKey.of(parse_day(text))
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


HERE = Path()

ProjectOption = Annotated[
    Path,
    typer.Option(
        "--project", envvar="TABFLOW_PROJECT", metavar="DIR", help="The project's folder."
    ),
]
EnvOption = Annotated[
    str | None,
    typer.Option(
        "--env", envvar="TABFLOW_ENV", metavar="NAME", help="The environment; local if absent."
    ),
]
# Every command takes both options, even those that make a project and use no environment.
NewProjectOption = Annotated[
    Path | None, typer.Option("--project", envvar="TABFLOW_PROJECT", hidden=True)
]
UnusedEnvOption = Annotated[str | None, typer.Option("--env", hidden=True)]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON alone to standard output.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
FromOption = Annotated[
    PartitionKey | None,
    typer.Option("--from", parser=parse_day_option, metavar="DAY", help="The first day."),
]
ToOption = Annotated[
    PartitionKey | None,
    typer.Option("--to", parser=parse_day_option, metavar="DAY", help="The last day."),
]


@contextmanager
def open_session(project: Path, env: str | None, *, partial: bool = False) -> Iterator["Session"]:
    """`partial` is as for `load_project`."""
    from tabflow_assets import assets
    from tabflow_assets.project.loader import load_project

    with assets.open_session(load_project(project, env, partial=partial)) as session:
        yield session


def mention_faults(project: "Project") -> None:
    from tabflow_assets.cli.output import warn
    from tabflow_assets.project.faults import fault_notices

    for notice in fault_notices(project).values():
        warn(notice)


def user_name() -> str:
    """Who gives the command, for an audit entry."""
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        # A container's user may have no name.
        return socket.gethostname()
