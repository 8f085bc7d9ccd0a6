"""`tabflow schema infer`, `schema plan`, `schema apply` and `drop`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.assets import KINDS, open_session
from tabflow_assets.cli import options
from tabflow_assets.cli.options import HERE, EnvOption, ProjectOption
from tabflow_assets.cli.output import confirm, days_phrase, print_json, style, warn
from tabflow_assets.cli.progress import show_progress
from tabflow_assets.core.errors import InvalidProject, UsageError, count
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import LAYERS, is_table_name
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.session import Session
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.faults import without_broken
from tabflow_assets.project.impact import titles_of, workbooks_reading
from tabflow_assets.project.loader import load_project

if TYPE_CHECKING:
    from tabflow_assets.assets.table.migrate import Applied
    from tabflow_assets.assets.table.schema_plan import SchemaPlan

_TABLES = re.compile(rf"({'|'.join(LAYERS)})\.[\w*]+\+?")


def command_schema_infer(
    given: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH | NAME...",
            help="A file, a folder or a pattern, here or in a storage root; or SQL tables.",
        ),
    ],
    table: Annotated[
        str | None,
        typer.Option(metavar="lake.NAME", help="Write this new table's schema and settings."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the samples, if not UTF-8.")
    ] = None,
    project: ProjectOption = HERE,
    env: EnvOption = None,
) -> None:
    """Draft a lake table's schema and settings from sample files, for you to review.

    Given the names of SQL tables, it writes or updates their schema files from their queries.

    \b
    Examples:
      tabflow schema infer samples/orders.csv
      tabflow schema infer "landing/ads/dt={date}/*.csv" --table lake.ads
      tabflow schema infer warehouse.sessions+
    """
    if all(_TABLES.fullmatch(each) and not Path(each).exists() for each in given):
        if table or encoding:
            raise UsageError("--table and --encoding are for sample files, not for tables' names.")
        _infer_from_queries(project, env, given)
        return
    if len(given) > 1:
        raise UsageError("Give the names of tables, or one path: a folder, or a pattern in quotes.")
    (path,) = given
    import yaml

    from tabflow_assets.core.schema import schema_to_json
    from tabflow_assets.tools.samples import draft_table, find_samples

    targets = _new_files(project, table) if table else None
    name = f"lake.{targets[1].stem if targets else 'NAME'}"
    with find_samples(path, project, env) as samples:
        draft, settings = draft_table(name, samples, _checked_encoding(encoding))
    settings_text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    if targets is None:
        print_json(schema_to_json(draft.schema))
        typer.echo(f"Settings, for lake/NAME.yaml:\n\n{settings_text}", err=True)
    else:
        schema_text = json.dumps(schema_to_json(draft.schema), indent=2, ensure_ascii=False)
        targets[0].parent.mkdir(exist_ok=True)
        targets[0].write_text(schema_text + "\n", encoding="utf-8")
        targets[1].write_text(settings_text, encoding="utf-8")
        typer.echo(
            f"Wrote {targets[0]} and {targets[1]}. Review them, then run `tabflow validate`."
        )
    for note in draft.notes:
        typer.echo(note, err=True)


def _infer_from_queries(project: Path, env: str | None, names: Sequence[str]) -> None:
    from tabflow_assets.tools.infer_schemas import infer_schemas

    for file, is_new, changes in infer_schemas(project, env, names):
        typer.echo(f"{'Wrote' if is_new else 'Updated' if changes else 'No change to'} {file}.")
        for change in changes:
            typer.echo(f"  {change}")


def _checked_encoding(name: str | None) -> str | None:
    from tabflow_assets.core.load import known_encoding

    try:
        return known_encoding(name) if name else None
    except ValueError as error:
        raise UsageError(f"--encoding: {error}.") from None


def _new_files(project: Path, table: str) -> tuple[Path, Path]:
    name = table.removeprefix("lake.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise UsageError(f'"{table}" is not a name for a lake table. Write it like lake.orders.')
    if not (project / PROJECT_FILE).is_file():
        raise UsageError(f"{project.resolve()} is not a project. Run `tabflow init` first.")
    files = project / "lake" / f"{name}.schema.json", project / "lake" / f"{name}.yaml"
    for file in filter(Path.exists, files):
        raise UsageError(f"{file} already exists. Leave --table off to see the draft instead.")
    return files


def command_schema_plan(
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

    Against a commit, it also lists changed SQL and settings, with all that is downstream.

    \b
    Examples:
      tabflow schema plan --env prod
      tabflow schema plan --against origin/main --check
    """
    loaded, invalid = _load(project, env, offline=against is not None)
    faulty = {problem.file for problem in invalid.problems} if invalid else set()
    plans = _plans(loaded, names or (), against, faulty)
    if as_json:
        tables = {p.name: _as_json(loaded, p) for p in plans if is_table_name(p.name)}
        others = {
            p.name: {"edits": list(map(asdict, p.edits))} for p in plans if p.name not in tables
        }
        print_json({"tables": tables} | ({"others": others} if others else {}))
    else:
        for line in _report(loaded, plans, against):
            typer.echo(line)
    if invalid:
        raise invalid
    if check and any(plan.breaking for plan in plans):
        raise typer.Exit(1)


def _load(folder: Path, env: str | None, *, offline: bool) -> tuple[Project, InvalidProject | None]:
    """A change that breaks the project's own readers is just what a plan should explain."""
    try:
        return load_project(folder, env, offline=offline), None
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
) -> list["SchemaPlan"]:
    from tabflow_assets.assets.table.schema_plan import plan_against_commit, plan_against_stored

    graph = AssetGraph(without_broken(project, project.broken), KINDS)
    if against is not None:
        return plan_against_commit(project, against, graph.expand(names), faulty)
    written = project.written_tables
    with open_session(project) as session:
        return plan_against_stored(session, graph.expand(names, among=written), faulty)


def _report(project: Project, plans: Sequence["SchemaPlan"], against: str | None) -> Iterator[str]:
    for plan in plans:
        yield style(plan.name, bold=True)
        yield from (f"  {label:8}  {text}" for label, text in _lines(project, plan))
    changes = [change for plan in plans for change, _ in plan.changes]
    if any(change.breaking and plan.stops_runs for plan in plans for change, _ in plan.changes):
        yield "Runs stop until `tabflow schema apply --breaking` has migrated the stored rows."
    elif changes or any(plan.renamed_from for plan in plans):
        yield "The next run makes these changes, as does `tabflow schema apply`."
    elif not plans:
        yield f"No changes since {against}." if against else "No changes to any stored table."


def _lines(project: Project, plan: "SchemaPlan") -> Iterator[tuple[str, str]]:
    if plan.removed:
        yield "removed", f"It is no longer defined, and is kept until `tabflow drop {plan.name}`."
    if plan.renamed_from:
        yield "renamed", f"from {plan.renamed_from}, whose rows and records it keeps"
    if workbooks := _workbooks(project, plan):
        yield "", f"shown in {', '.join(titles_of(project, workbooks))}"
    for change, readers in plan.changes:
        yield "breaking" if change.breaking else "safe", str(change)
        if readers.names:
            yield "", f"read by {', '.join(titles_of(project, readers.names))}"
    yield from (("new" if edit.kind == "new" else "edit", str(edit)) for edit in plan.edits)
    if plan.downstream.names:
        yield "", f"downstream: {', '.join(titles_of(project, plan.downstream.names))}"
    yield from (("outside", str(reader)) for reader in plan.outside_readers)
    yield from (("altered", text) for text in plan.altered)
    yield from (("note", text) for text in plan.notes)


def _workbooks(project: Project, plan: "SchemaPlan") -> list[str]:
    """Those that show a table which goes, or changes its name."""
    names = [plan.name, plan.renamed_from or plan.name] if plan.removed or plan.renamed_from else []
    return [workbook.name for workbook in workbooks_reading(project, names)]


def _as_json(project: Project, plan: "SchemaPlan") -> dict[str, object]:
    return {
        "breaking": plan.breaking,
        "changes": [
            {**asdict(change), "breaking": change.breaking, "readers": asdict(readers)}
            for change, readers in plan.changes
        ],
        "renamed_from": plan.renamed_from,
        "removed": plan.removed,
        "edits": list(map(asdict, plan.edits)),
        "downstream": plan.downstream.names,
        "workbooks": _workbooks(project, plan),
        "outside_readers": [
            reader._asdict() | {"last": reader.last.isoformat()} for reader in plan.outside_readers
        ],
        "altered": plan.altered,
        "notes": plan.notes,
    }


def command_schema_apply(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Tables; by default all.")
    ] = None,
    breaking: Annotated[
        bool, typer.Option("--breaking", help="Also migrate stored rows, and keep a backup.")
    ] = False,
    rebuild: Annotated[
        bool,
        typer.Option("--rebuild", help="With --breaking, build the rows afresh and convert none."),
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Put back the named tables as they were before that.")
    ] = False,
    yes: options.YesOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Make the changes that `schema plan` lists.

    \b
    Examples:
      tabflow schema apply
      tabflow schema apply --breaking --env prod
      tabflow schema apply mart.daily --undo
    """
    from tabflow_assets.assets.table.migrate import apply_schemas

    if undo and (breaking or rebuild or not names):
        raise UsageError("--undo takes the names of tables, and neither --breaking nor --rebuild.")
    if rebuild and not breaking:
        raise UsageError("--rebuild is a way to make breaking changes. Add --breaking.")
    with options.open_session(project, env) as session:
        if undo:
            _undo(session, names or (), yes)
            return
        done = []
        with show_progress() as reporter:
            for applied in apply_schemas(
                session, names or (), breaking=breaking, rebuild=rebuild, reporter=reporter
            ):
                _show(applied)
                done.append(applied)
        if not done:
            typer.echo("Every stored table has its declared schema.")
        elif any(applied.migrated for applied in done):
            typer.echo("Next, `tabflow run`. To take a migration back: `schema apply NAME --undo`.")


def _show(applied: "Applied") -> None:
    from tabflow_assets.assets.table.schema_plan import notes_on_files

    name = applied.table.name
    if applied.renamed:
        typer.echo(f"{name}: renamed from {applied.table.settings.renamed_from}.")
    for change in applied.changes:
        typer.echo(f"{name}: {change}.")
    if applied.migrated:
        how = "built afresh" if applied.rebuilt else "converted"
        typer.echo(f"{name}: its rows were {how}, and the old table is kept as a backup.")
    for note in notes_on_files(applied.table, applied.changes):
        warn(f"{name}: {note}")


def _undo(session: Session, names: Sequence[str], yes: bool) -> None:
    from tabflow_assets.assets.table.migrate import (
        built_since_backup,
        tables_to_change,
        undo,
    )

    tables = tables_to_change(session, names)
    for table in tables:
        if days := built_since_backup(session, table):
            question = (
                f"Since its backup, {table.name} has built {days_phrase(days)}. Undo that too?"
            )
            confirm(question, yes=yes)
    for table in tables:
        undo(session, table)
        typer.echo(f"{table.name} is as it was, and the migrated table is now its backup.")
    typer.echo("Put the project's files back too, or the next run will stop.")


def command_drop(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="A stored table.")] = "",
    everything: Annotated[
        bool, typer.Option("--all", help="Remove all that an environment with defer_to has built.")
    ] = False,
    backup: Annotated[
        bool, typer.Option("--backup", help="Remove only the backup that its last migration kept.")
    ] = False,
    yes: options.YesOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Remove a stored table with its records and backup, after naming its readers.

    \b
    Examples:
      tabflow drop mart.old_report
      tabflow drop lake.users --backup --env prod --yes
      tabflow drop --all --env dev
    """
    if bool(name) == everything or (everything and backup):
        raise UsageError("Name one table, or give --all by itself.")
    # A branch that is given up may well be faulty.
    with options.open_session(project, env, partial=everything) as session:
        if everything:
            _drop_environment(session, yes)
        else:
            (_drop_backup if backup else _drop_table)(session, name, yes)


def _drop_environment(session: Session, yes: bool) -> None:
    from tabflow_assets.assets.table.drop import drop_environment

    name, base = session.project.env_name, session.project.base
    if base is None:
        raise UsageError(
            f'--all is only for an environment with `defer_to`, and "{name}" has none. '
            "Choose one with --env, or drop the tables by name."
        )
    held = count(len(session.warehouse.stored_tables()), "table")
    confirm(f'Drop the {held} of "{name}"? Nothing in "{base.env_name}" changes.', yes=yes)
    drop_environment(session)
    typer.echo(f'Dropped the {held} of "{name}".')


def _drop_table(session: Session, name: str, yes: bool) -> None:
    from tabflow_assets.assets.table.drop import drop_table, plan_drop

    removal = plan_drop(session, name)
    records = removal.stored.records if removal.stored else {}
    days = f", in {days_phrase(list(records))}" if any(records) else ""
    typer.echo(f"{name} holds {count(sum(r.rows for r in records.values()), 'row')}{days}.")
    if removal.frozen:
        typer.echo(f"Frozen: {days_phrase(removal.frozen)}.")
    readers = ", ".join(titles_of(session.project, removal.readers))
    typer.echo(f"It is read by {readers}." if readers else "Nothing in the project reads it.")
    for reader in removal.outside_readers:
        typer.echo(f"It was {reader!s}.")
    for warning in removal.warnings:
        warn(warning)
    confirm(f"Drop {name}? This cannot be undone.", yes=yes)
    drop_table(session, name)
    typer.echo(f"Dropped {name}.")


def _drop_backup(session: Session, name: str, yes: bool) -> None:
    from tabflow_assets.assets.table.drop import drop_backup, require_stored

    require_stored(session, name)
    if session.migrator().backup(name) is None:
        raise UsageError(f"{name} has no backup, so there is nothing to drop.")
    confirm(f"Drop the backup of {name}? Its last migration can then not be undone.", yes=yes)
    drop_backup(session, name)
    typer.echo(f"Dropped the backup of {name}.")
