"""`tabflow erase`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import (
    complain,
    confirm,
    days_phrase,
    print_json,
    print_messages,
    print_summary,
)
from tabflow_assets.cli.run import perform
from tabflow_assets.core.errors import UsageError, count

if TYPE_CHECKING:
    from tabflow_assets.tools.erase import ErasureReport

_MOST_FILES_SHOWN = 50


def command_erase(
    column: Annotated[
        str, typer.Argument(metavar="COLUMN", help="A column that is marked as `subject`.")
    ],
    values: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[VALUE]...",
            help="Whom to erase, or - for one a line on standard input. None finishes an erasure.",
        ),
    ] = None,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Remove people's rows everywhere, frozen days included, and keep them out of every later load.

    It shows the row counts and asks first. It cannot be undone.

    \b
    Examples:
      tabflow erase user_id 4711
      tabflow erase email - --yes --env prod < requests.txt
    """
    from tabflow_assets.tools.erase import open_erasing

    people = _people(values or [])
    with (
        options.open_session(project, env) as session,
        open_erasing(session, column, people) as erasing,
    ):
        found = erasing.found()
        typer.echo("\n".join(_found(found)), err=as_json)
        whom = f"{count(found.people, 'value')} of" if people else "everyone listed by"
        confirm(f"Erase {whom} {found.subject}, for good?", yes=yes)
        from tabflow_assets.orchestration.history.scrubbing import scrub_runs

        report = erasing.carry_out(options.user_name(), perform, scrub_runs)
    if as_json:
        print_json(report.to_json())
    for run in report.runs:
        if not as_json:
            print_summary(run)
        print_messages(run)
    for error in report.errors:
        complain(error)
    if not as_json:
        typer.echo("\n".join(_ending(report)))
    if report.errors or any(run.errors for run in report.runs):
        raise typer.Exit(1)


def _people(arguments: list[str]) -> list[str]:
    """No message here repeats a value."""
    people = [argument.strip() for argument in arguments if argument != "-"]
    if not all(people):
        raise UsageError("A VALUE is empty, as when a variable is not set. Nothing was changed.")
    try:
        if "-" in arguments:
            lines = sys.stdin.buffer.read().decode("utf-8-sig").replace("\r", "\n").split("\n")
            if not (listed := [line.strip() for line in lines if line.strip()]):
                raise UsageError("Standard input has no values. Give one on each line.")
            people += listed
        "".join(people).encode()
    except UnicodeError:
        raise UsageError("The values are not in UTF-8. Nothing was changed.") from None
    return people


def _found(report: "ErasureReport") -> list[str]:
    own = next(iter(report.rows))
    rows = [
        (finding.title + f" in {name}" * (name != own), finding.rows)
        for name, findings in report.rows.items()
        for finding in findings
    ]
    width = max((len(title) for title, _ in rows), default=0)
    lines = [
        f"{title:{width}}  {count(sum(days.values()), 'row')}"
        + f" in {days_phrase(sorted(days))}" * any(days)
        for title, days in rows
    ]
    return lines or ["No stored row is theirs."]


def _ending(report: "ErasureReport") -> list[str]:
    rows = sum(sum(f.rows.values()) for findings in report.rows.values() for f in findings)
    lines = [f"\nErased {count(rows, 'row')}. Every later load leaves these people out."]
    lines.append("\nNot erased:")
    if files := report.left["files"]:
        lines.append("  These landed files hold them. Tabflow never changes a delivery.")
        lines += (f"    {file}" for file in files[:_MOST_FILES_SHOWN])
        if len(files) > _MOST_FILES_SHOWN:
            lines.append(f"    and {len(files) - _MOST_FILES_SHOWN:,} more, which --json lists")
    return lines + [f"  {t}" for kind, own in report.left.items() if kind != "files" for t in own]
