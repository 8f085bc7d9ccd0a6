"""Writes the schema files of derived tables from their queries."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tabflow_assets.assets import KINDS
from tabflow_assets.core.errors import InvalidProject, Problem, UsageError, unknown_name
from tabflow_assets.core.migration import DEPRECATED
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, Schema, find_column, schema_to_json, walk_columns
from tabflow_assets.core.schema_changes import SchemaChange, schema_changes
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.core.table import SCHEMA_SUFFIX, PythonSource, SqlSource, Table
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.project.faults import without_broken
from tabflow_assets.project.files import read_text
from tabflow_assets.project.loader import load_project
from tabflow_assets.project.revisions import defined
from tabflow_assets.project.schema_file import column_faults, parse_schema
from tabflow_assets.sql.analysis.columns import infer_columns
from tabflow_assets.sql.local.storing import can_store
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.local.values import Value


class Inferred(NamedTuple):
    file: str
    is_new: bool
    changes: Sequence[SchemaChange]


def infer_schemas(folder: Path, env: str | None, given: Sequence[str]) -> Iterator[Inferred]:
    """Yields each as it is written, after those that it reads, whose new columns it then sees."""
    project = _as_it_is(folder, env)
    graph = AssetGraph(without_broken(project, project.broken), KINDS)
    derived = {name for name in defined(project) if not _declares_its_own(project, name)}
    pending = set(graph.expand(given, among=derived))
    for name in sorted(pending - derived):
        if name not in graph:
            raise UsageError(unknown_name(name, list(graph)))
        raise UsageError(
            f"{name} has no query to take columns from. For a lake table, give a sample file."
        )
    while pending:
        ready = [n for n in graph.in_order(pending) if pending.isdisjoint(graph.upstream([n])[:-1])]
        done = [_infer(project, name) for name in ready]
        yield from done
        pending.difference_update(ready)
        if pending and any(each.changes for each in done):
            project = _as_it_is(folder, env)


def _as_it_is(folder: Path, env: str | None) -> Project:
    """A schema file that has fallen behind its query is a fault, and the one to be mended."""
    try:
        return load_project(folder, env, offline=True)
    except InvalidProject as invalid:
        if invalid.project is None or not set(invalid.problems) <= set(invalid.project.problems):
            raise
        return invalid.project


def _declares_its_own(project: Project, name: str) -> bool:
    table = project.tables.get(name)
    if table is None:
        return name.startswith("lake.")
    return table.layer == "lake" or isinstance(table.source, PythonSource)


def _infer(project: Project, name: str) -> Inferred:
    table = project.tables.get(name)
    if table is None or (table.has_schema_file and not isinstance(table.source, SqlSource)):
        raise InvalidProject(project.broken[name].problems)
    file = table.file(SCHEMA_SUFFIX)
    if table.has_schema_file:
        written = parse_schema(file, read_text(project.folder, file))
        schema = _updated(project, table, written)
    else:
        written, schema = (), _without_notices(table.schema)
    faults = [*column_faults(schema)]
    faults += [
        f"column {place} of the result has no name. Add AS and a name."
        for place, column in enumerate(schema, 1)
        if re.fullmatch(r"f\d+_", column.name) and not find_column(written, column.name)
    ]
    if faults:
        raise InvalidProject(Problem(table.file(".sql"), None, fault) for fault in faults)
    changes = list(schema_changes(written, schema)) if written else []
    if changes or not written:
        text = json.dumps(schema_to_json(schema), indent=2, ensure_ascii=False)
        write_atomically(project.folder / file, text + "\n")
    return Inferred(file, not written, changes)


def _updated(project: Project, table: Table, written: Schema) -> Schema:
    assert isinstance(table.source, SqlSource)
    broken = project.broken.get(table.name)
    if broken and (unknown := [name for name in broken.reads if name not in project.tables]):
        raise InvalidProject(project.broken[unknown[0]].problems)
    functions = project.functions
    text = (
        table.source.text if table.settings.merge else read_text(project.folder, table.file(".sql"))
    )
    inputs = {name: project.tables[name] for name in (*table.upstream, table.name)}
    found = infer_columns(replace(table, columns_from=".sql"), text, functions, inputs)
    if found.schema is None:
        raise InvalidProject(found.problems)
    catalog = {name: each.schema for name, each in inputs.items()}
    values = translate(text, catalog, functions=functions, allow_unchecked=True).values
    return _merged(found.schema, written, values)


def _merged(inferred: Schema, written: Schema, values: Mapping[str, Value]) -> Schema:
    """A written column that can hold what the query gives stays as it is, even if it is wider."""

    def merged(new: Column) -> Column:
        old = find_column(written, new.name)
        if old is None:
            return new
        if new.name in values and can_store(values[new.name], old):
            return old
        if (old.type, old.repeated) == (new.type, new.repeated):
            return replace(old, fields=_merged(new.fields, old.fields, {}))
        tags = [tag for _, each in walk_columns((old,)) for tag in each.policy_tags]
        mode = new.mode if old.repeated or new.repeated else old.mode
        return _tagged(replace(new, mode=mode, description=old.description), tuple(tags[:1]))

    return tuple(map(merged, inferred))


def _tagged(column: Column, tags: tuple[str, ...]) -> Column:
    """BigQuery allows a policy tag only on a leaf."""
    if column.fields:
        return replace(column, fields=tuple(_tagged(field, tags) for field in column.fields))
    return replace(column, policy_tags=tags)


def _without_notices(schema: Schema) -> Schema:
    """A deprecation stays in the settings, and must not become a description."""
    return tuple(
        replace(
            column,
            description="" if column.description.startswith(DEPRECATED) else column.description,
            fields=_without_notices(column.fields),
        )
        for column in schema
    )
