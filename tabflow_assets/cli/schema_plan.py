"""`tabflow schema plan`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_json
from tabflow_assets.cli.terminal import style
from tabflow_assets.model.errors import InvalidCall, InvalidProject
from tabflow_assets.model.project import Project
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.selection import unknown_name
from tabflow_assets.project.loader import load_project

if TYPE_CHECKING:
    from tabflow_assets.operations.changing.schema_plan import TablePlan


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Tables; by default all.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="GIT_REF", help="Compare with a commit, offline, as for a review."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a change is breaking.")] = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """List each change to a stored table as safe or breaking, with whom it affects.

    \b
    Examples:
      tabflow schema plan --env prod
      tabflow schema plan --against origin/main --check
    """
    loaded, invalid = _load(project, env)
    faulty = {problem.file for problem in invalid.problems} if invalid else set()
    plans = _plans(loaded, names or (), against, faulty)
    if as_json:
        print_json({"tables": {plan.name: _as_json(plan) for plan in plans}})
    else:
        for line in _report(plans, against):
            typer.echo(line)
    if invalid:
        raise invalid
    if check and any(plan.breaking for plan in plans):
        raise typer.Exit(1)


def _load(folder: Path, env: str | None) -> tuple[Project, InvalidProject | None]:
    """A change that breaks the project's own readers is just what a plan should explain."""
    try:
        return load_project(folder, env), None
    except InvalidProject as invalid:
        in_readers = all(
            problem.file.endswith(".sql") or problem.file.startswith(("datasources/", "exports/"))
            for problem in invalid.problems
        )
        if invalid.project is None or not in_readers:
            raise
        return invalid.project, invalid


def _plans(
    project: Project, names: Sequence[str], against: str | None, faulty: set[str]
) -> list["TablePlan"]:
    from tabflow_assets.operations.changing.schema_plan import (
        plan_against_commit,
        plan_against_stored,
    )
    from tabflow_assets.project.git_history import tables_at

    if against is None:
        with Session(project) as session:
            return plan_against_stored(session, names, faulty)
    earlier = tables_at(project.folder, against)
    known = [*project.tables, *earlier]
    if unknown := [name for name in names if name not in known]:
        raise InvalidCall(unknown_name(unknown[0], known))
    return plan_against_commit(project, earlier, names, faulty)


def _report(plans: Sequence["TablePlan"], against: str | None) -> Iterator[str]:
    for plan in plans:
        yield style(plan.name, bold=True)
        yield from (f"  {label:8}  {text}" for label, text in _lines(plan))
    changes = [change for plan in plans for change, _ in plan.changes]
    if any(change.breaking for change in changes):
        yield "Runs stop until `tabflow schema apply --breaking` has migrated the stored rows."
    elif changes or any(plan.renamed_from for plan in plans):
        yield "The next run makes these changes, as does `tabflow schema apply`."
    elif not plans:
        yield f"No changes since {against}." if against else "No changes to any stored table."


def _lines(plan: "TablePlan") -> Iterator[tuple[str, str]]:
    if plan.removed:
        yield "removed", f"It is no longer defined, and is kept until `tabflow drop {plan.name}`."
    if plan.renamed_from:
        yield "renamed", f"from {plan.renamed_from}, whose rows and records it keeps"
    for change, readers in plan.changes:
        yield "breaking" if change.breaking else "safe", str(change)
        if readers.names:
            yield "", f"read by {', '.join(readers.names)}"
    yield from (("outside", str(reader)) for reader in plan.outside_readers)
    yield from (("altered", text) for text in plan.altered)
    yield from (("note", text) for text in plan.notes)


def _as_json(plan: "TablePlan") -> dict[str, object]:
    return {
        "breaking": plan.breaking,
        "changes": [
            {**asdict(change), "breaking": change.breaking, "readers": asdict(readers)}
            for change, readers in plan.changes
        ],
        "renamed_from": plan.renamed_from,
        "removed": plan.removed,
        "outside_readers": [
            reader._asdict() | {"last": reader.last.isoformat()} for reader in plan.outside_readers
        ],
        "altered": plan.altered,
        "notes": plan.notes,
    }
