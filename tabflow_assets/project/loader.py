"""Reads a project folder, and reports every fault in it at once."""

import os
from dataclasses import replace
from pathlib import Path

from tabflow_assets.core.environment import DEFAULT_ENVIRONMENT, Environment
from tabflow_assets.core.errors import InvalidProject, Problem, UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.project.check_reads import with_check_reads
from tabflow_assets.project.datasources import read_datasources, read_workbooks
from tabflow_assets.project.deferring import deferring
from tabflow_assets.project.drafts import build_order, find_files, find_tables, read_draft
from tabflow_assets.project.environment import PROJECT_FILE, read_head
from tabflow_assets.project.exports import read_exports
from tabflow_assets.project.faults import find_broken, owner_of, without_broken
from tabflow_assets.project.kinds import function_problems
from tabflow_assets.project.personal import trace_personal
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.rules import change_faults, deprecation_warnings, quality_faults
from tabflow_assets.project.settings_reader import SettingsReader
from tabflow_assets.project.subjects import subject_warnings
from tabflow_assets.project.tables import TableResolver, event_columns


def load_project(
    folder: str | os.PathLike[str],
    env: str | None = None,
    *,
    partial: bool = False,
    offline: bool = False,
) -> Project:
    """Raises `InvalidProject` with all that is wrong.

    With `partial`, a fault in one thing's files only moves it and its readers to `broken`. That is
    for callers that never take a name's absence from `tables` to mean that it was removed.
    With `offline`, variables need not be set, and the project must not be run.
    """
    path = Path(folder).expanduser().resolve()
    if not (path / PROJECT_FILE).is_file():
        raise UsageError(
            f"{path} has no {PROJECT_FILE}. Name a project's folder with --project, "
            "start one with `tabflow init`, or try `tabflow demo`."
        )
    env_name = env or DEFAULT_ENVIRONMENT
    reader = SettingsReader(path, offline=offline)
    reader.variables.export_client_settings()
    head = read_head(reader, env_name)
    reader.extracts = head.environment is not None and head.environment.extract
    functions = _read_functions(reader)
    queries = QueryReader(path, functions)
    reader.problems += queries.function_problems()
    drafts = {
        name: read_draft(reader, queries, functions, name, files)
        for name, files in find_tables(reader).items()
    }
    resolver = TableResolver(reader, queries, head)
    order = build_order(drafts, reader.problems)
    for name in order:
        resolver.add(drafts[name])
    for name, table in resolver.tables.items():
        faults = [*change_faults(table, drafts), *quality_faults(queries, table, resolver.tables)]
        reader.problems += [drafts[name].yaml.problem(at, message) for at, message in faults]
    checked, order = with_check_reads(queries, resolver.tables, drafts, order)
    reader.problems += function_problems(functions, checked)
    queries.save()

    personal = trace_personal(resolver.tables, resolver.lineage)
    events = event_columns(resolver.tables.values())
    tables = {
        name: replace(
            table, personal=frozenset(personal.get(name, ())), event_columns=events.get(name, ())
        )
        for name, table in checked.items()
    }
    datasources = read_datasources(reader, drafts, tables)
    roots = head.environment.storage if head.environment else None
    exports = read_exports(reader, roots, drafts, tables, personal)
    project = Project(
        folder=path,
        name=head.name,
        zone=head.zone,
        env_name=env_name,
        environment=head.environment or Environment(),
        tables=tables,
        datasources=datasources,
        exports=exports,
        workbooks=read_workbooks(reader, datasources, drafts),
        functions=functions,
        lineage=resolver.lineage,
        schedules=head.schedules,
    )
    broken = find_broken(
        project, map(drafts.__getitem__, order), _in_reading_order(reader.problems)
    )
    for name, schedule in head.schedules.items():
        for key, message in schedule.faults(name, [*project.names, *broken]):
            reader.report(head.file, ("schedules", name, key or ""), message)
    is_local = partial and all(owner_of(problem.file) for problem in reader.problems)
    if reader.problems and not is_local:
        raise InvalidProject(_in_reading_order(reader.problems), replace(project, broken=broken))
    project = without_broken(project, broken)
    found = [*deprecation_warnings(project), *subject_warnings(project)]
    warnings = _in_reading_order([*reader.warnings, *found])
    project = replace(project, warnings=warnings)
    return deferring(project, head.base) if head.base else project


def _read_functions(reader: SettingsReader) -> dict[str, str]:
    files = (f"functions/{stem}.sql" for stem, _ in find_files(reader, "functions", (".sql",)))
    return {file: text for file in files if (text := reader.text(file)) is not None}


def _in_reading_order(problems: list[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line or 0)))
