"""`tabflow import`, `adopt` and `doctor`."""

import signal
from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import confirm, print_json, style, warn
from tabflow_assets.core.errors import count
from tabflow_assets.core.settings import parse_duration
from tabflow_assets.core.tableau import Hours

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def _duration(text: str) -> str:
    try:
        if not parse_duration(text):
            raise ValueError("it must be longer than 0")
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None
    return text


def _hours(text: str) -> str:
    try:
        Hours.parse(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None
    return text


def command_import_tableau(
    fresh_within: Annotated[
        str | None,
        typer.Option(parser=_duration, metavar="DURATION", help="Put this in each new file."),
    ] = None,
    hours: Annotated[
        str | None,
        typer.Option(parser=_hours, metavar="HH:MM-HH:MM", help="Put this in each new file."),
    ] = None,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Write datasources/ and workbooks/ from the site. Nothing that you wrote is changed.

    \b
    Example:
      tabflow import tableau --env prod --fresh-within 2h --hours 09:00-21:00
    """
    from tabflow_assets.tools.import_tableau import import_datasources

    given = {"fresh_within": fresh_within, "hours": hours}
    with options.open_session(project, env) as session:
        imported = import_datasources(session, {k: v for k, v in given.items() if v})
    for file, content in imported.written.items():
        typer.echo(f"{file}  {content}")
    for file, keys in imported.completed.items():
        typer.echo(f"{file}  now has {', '.join(f'`{key}`' for key in keys)}")
    for file, outcome in imported.workbooks.items():
        typer.echo(f"{file}  {outcome}")
    for warning in imported.warnings:
        warn(warning)
    typer.echo(
        f"Wrote {count(len(imported.written), 'file')}; "
        f"{imported.already_defined} already in the project."
        + (f" Workbooks changed: {len(imported.workbooks)}." if imported.workbooks else "")
    )
    if not imported.written and not imported.already_defined:
        warn("This user sees no refresh task. Only an administrator sees other people's.")
    if imported.without_reads and not fresh_within:
        typer.echo(
            f"Only `tabflow refresh` starts the {imported.without_reads} with no `reads`. "
            "To have that done for you, add `reads` or `fresh_within` to each."
        )
    if imported.scheduled:
        warn(
            f"Tableau also refreshes {imported.scheduled} of them on a schedule of its own, "
            "outside `max_concurrent`. `tabflow doctor` names them."
        )


def command_import_bigquery(
    datasets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATASET]...", help="By default, those of the three layers."),
    ] = None,
    layer: Annotated[
        str,
        typer.Option(
            "--layer",
            metavar="LAYER",
            help="lake: another tool goes on writing them. warehouse or mart: Tabflow will.",
        ),
    ] = "lake",
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="PATTERN", help="Only tables with such a name."),
    ] = None,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Write schemas and settings for tables that exist in BigQuery. No file is overwritten.

    \b
    Examples:
      tabflow import bigquery analytics_123456 --env prod
      tabflow import bigquery reports --layer mart --table 'daily_*' --env prod
    """
    from tabflow_assets.tools.import_bigquery import import_bigquery

    written = 0
    with options.open_session(project, env) as session:
        for table in import_bigquery(session, datasets or [], layer, tables or []):
            outcome = f"is now {table.name}" if table.name else "was left out"
            typer.echo(f"{table.place} {outcome}{f': {table.note}' if table.note else ''}.")
            written += table.name is not None
    typer.echo(f"Imported {count(written, 'table')}.")
    if written and layer != "lake":
        typer.echo("Once each has its query, `tabflow adopt` takes them over with their rows.")


def command_adopt(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Tables; by default all that exist in BigQuery."),
    ] = None,
    yes: options.YesOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Take over tables that exist in BigQuery, or an environment that another machine wrote.

    Rows, policy tags and access stay as they are, and the days that are there count as built.

    \b
    Examples:
      tabflow adopt --env prod
      tabflow adopt mart.daily --env prod --yes
    """
    from tabflow_assets.tools.adopt import adopt, plan_adoption

    with options.open_session(project, env) as session:
        written = session.project.written_tables
        adoption = plan_adoption(session, session.graph.expand(names or (), among=written))
        if not (adoption.other_writer or adoption.tables):
            typer.echo("There is nothing to adopt: every table that exists is ours already.")
            return
        if adoption.other_writer:
            typer.echo(
                f"Until now, {adoption.other_writer} has written to {session.project.env_name}."
            )
        for ownership in adoption.tables:
            typer.echo(f"{ownership.place} would become {ownership.table.name}.")
        for warning in adoption.warnings:
            warn(warning)
        confirm("Take over? Whatever wrote there until now must have stopped.", yes=yes)
        for ownership, days in adopt(session, adoption):
            built = f", with {count(days, 'day')} built" if ownership.table.partitioning else ""
            typer.echo(f"Adopted {ownership.table.name}{built}.")
        if adoption.other_writer:
            typer.echo(f"From now on, only this state store writes to {session.project.env_name}.")


def command_doctor(
    rehearse: Annotated[
        bool,
        typer.Option("--rehearse", help="Send each kind of BigQuery job, on scratch tables."),
    ] = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Try every connection and permission, and change nothing.

    A rehearsal takes a few minutes and costs cents. Its report is safe to pass on.

    \b
    Examples:
      tabflow doctor --env prod
      tabflow doctor --rehearse --env prod
    """
    from tabflow_assets.tools.doctor import diagnose

    findings = []
    with options.open_session(project, env) as session, ExitStack() as stack:
        found = diagnose(session)
        if rehearse:
            from tabflow_assets.tools import rehearsal

            signal.signal(signal.SIGTERM, signal.default_int_handler)
            found = stack.enter_context(rehearsal.rehearse(session))
        for finding in found:
            findings.append(finding)
            if not as_json:
                level = style(f"{finding.level:7}", _COLOURS[finding.level])
                message = finding.message.replace("\n", "\n" + " " * 10)
                typer.echo(f"{level} {finding.subject}: {message}")
    if as_json:
        print_json({"findings": [asdict(finding) for finding in findings]})
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)
