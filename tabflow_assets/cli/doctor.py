"""`tabflow doctor`."""

from dataclasses import asdict

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_json
from tabflow_assets.cli.terminal import style

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def command(
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Try every connection and permission, and change nothing.

    \b
    Example:
      tabflow doctor --env prod
    """
    from tabflow_assets.operations.onboarding.doctor import diagnose

    findings = []
    with options.open_session(project, env) as session:
        for finding in diagnose(session):
            findings.append(finding)
            if not as_json:
                level = style(f"{finding.level:7}", _COLOURS[finding.level])
                message = finding.message.replace("\n", "\n" + " " * 10)
                typer.echo(f"{level} {finding.subject}: {message}")
    if as_json:
        print_json({"findings": [asdict(finding) for finding in findings]})
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)
