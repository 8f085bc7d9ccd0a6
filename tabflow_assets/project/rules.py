"""Finds settings that are valid by themselves, but not for their table."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError

from tabflow_assets.core.errors import Problem, suggestion
from tabflow_assets.core.export import handoff_folder
from tabflow_assets.core.load import Load
from tabflow_assets.core.migration import ColumnSettings
from tabflow_assets.core.partitions import PARTITION_TYPES, KeyRange, PartitionKey, Period
from tabflow_assets.core.project import Project, upstream_among
from tabflow_assets.core.schema import (
    NUMBER_TYPES,
    Column,
    ColumnType,
    Schema,
    find_column,
    walk_columns,
)
from tabflow_assets.core.settings import Day
from tabflow_assets.core.table import LAYERS, Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.project.drafts import TableDraft
from tabflow_assets.project.files import KeyPath
from tabflow_assets.project.impact import direct_readers, exported_columns
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.subjects import subject_columns
from tabflow_assets.storage.pattern import PROJECT_ROOT, PathPattern

Faults: TypeAlias = Iterator[tuple[KeyPath, str]]

_LAKE_ONLY = ("load", "extract", "external")
_DERIVED_ONLY = ("lookback", "inputs", "settle", "follows", "allow_unchecked_sql")
_PARTITIONED_ONLY = ("lookback", "settle", "follows", "freeze_after", "frozen_through", "due")
_LISTABLE_TYPES: dict[ColumnType, Any] = {
    ColumnType.STRING: str,
    ColumnType.INT64: int,
    ColumnType.FLOAT64: float,
    ColumnType.NUMERIC: float,
    ColumnType.BOOL: bool,
    ColumnType.DATE: Day,
}


def unknown_column(name: str, schema: Schema, schema_file: str) -> str:
    hint = suggestion(name, [column.name for column in schema])
    return f'"{name}" is not a column in {schema_file}.{hint}'


def path_faults(
    at: KeyPath, path: str, roots: Mapping[str, str] | None, every: Period | None
) -> Faults:
    """`every` is the period that the path's {date} must tell apart; None if it must have none."""
    if "://" in path:
        yield at, "name the bucket under `storage` in tabflow.yaml, and start with that name."
        return
    try:
        pattern = PathPattern(path)
    except ValueError as error:
        yield at, f"{error}."
        return
    if roots is not None and pattern.root not in roots:
        hint = suggestion(pattern.root, roots) or " Add it under `storage` in tabflow.yaml."
        if pattern.root == PROJECT_ROOT:
            hint = " Only a lake table's own files may be in the project. Name a storage root."
        yield at, f'"{pattern.root}" is not a storage root of this environment.{hint}'
    if every and not pattern.dated:
        yield at, "the table is partitioned, so the path needs {date}, as in dt={date}/."
    elif pattern.dated and not every:
        yield at, "the path has {date}, so the table needs a `partition`."
    elif pattern.dated and pattern.period not in (Period.DAY, every):
        yield (
            at,
            f"the path names a {pattern.period}, and the table is partitioned by {every}. Set "
            f"partition.every to {pattern.period}, or name the day too, with %Y, %m and %d.",
        )


def folder_faults(
    at: KeyPath, path: str, roots: Mapping[str, str] | None, every: Period | None
) -> Faults:
    """For the `to` or the `from` of a hand-off."""
    folder = handoff_folder(path)
    if "://" not in folder and ({"*", "?"} & set(folder) or folder.endswith((".parquet", ".json"))):
        yield (
            at,
            "a hand-off is one folder, like outbox/users/dt={date}/. Its manifest names files.",
        )
    else:
        for _, message in path_faults(at, f"{folder}/*", roots, every):
            yield at, message.replace(f'"{folder}/*"', f'"{path}"')


def own_faults(
    draft: TableDraft, settings: TableSettings, roots: Mapping[str, str] | None
) -> Faults:
    """Those that show without looking at any other table."""
    given = settings.model_fields_set
    for key in given.intersection(_DERIVED_ONLY if draft.in_lake else _LAKE_ONLY):
        yield (key,), f"{key} is {'not' if draft.in_lake else 'only'} for lake tables. Remove it."
    if settings.partition is None and "partition" not in draft.yaml.content:
        for key in given.intersection(_PARTITIONED_ONLY):
            yield (key,), f"{key} is for partitioned tables. Add `partition`, or remove it."
    if draft.in_lake:
        yield from _lake_faults(settings, roots)
    partition = settings.partition
    if partition and partition.start and partition.end and partition.end < partition.start:
        yield ("partition", "end"), "partition.end is before partition.start."
    if partition and (through := PartitionKey.of(settings.frozen_through)):
        days = KeyRange(through, through).within(partition.every).days
        if through not in (days.first, days.last):
            yield (
                ("frozen_through",),
                f"a {partition.every} is frozen whole. Write {days.last} to freeze this one, or "
                f"{days.first.shifted(-1)} to stop before it.",
            )
    if draft.schema is not None:
        yield from _column_faults(settings, draft.schema, draft.file(draft.columns_from))


def _lake_faults(settings: TableSettings, roots: Mapping[str, str] | None) -> Faults:
    if settings.partition and settings.partition.start is None:
        yield ("partition",), "partition.start is required in lake/. Give the first day."
    load = settings.load
    if load is None:
        if settings.external is None or settings.extract is not None:
            yield (), "a lake table needs `load`, with `from` naming its files."
        return
    # Where another tool writes the table, an environment need not have the files' root.
    known_roots = (
        None if settings.external and load.path.split("/")[0] not in (roots or ()) else roots
    )
    if load.path.startswith(f"{PROJECT_ROOT}/") and not (load.handoff or settings.extract):
        known_roots = None
    faults_of = folder_faults if load.handoff else path_faults
    every = settings.partition.every if settings.partition else None
    if every and "{date" not in load.path and not (load.handoff or settings.extract):
        yield from path_faults(("load", "from"), load.path, known_roots, None)
        yield from _many_day_faults(load)
    else:
        yield from faults_of(("load", "from"), load.path, known_roots, every)
    if load.handoff:
        yield from _handoff_faults(load)
    yield from _marker_faults(("load", "wait_for"), load.wait_for, every)
    if files := settings.extract and settings.extract.files:
        named = (every or Period.DAY) if files.names_day else None
        yield from path_faults(("extract", "files", "from"), files.path, roots, named)
        yield from _marker_faults(("extract", "files", "wait_for"), files.wait_for, every)


def _many_day_faults(load: Load) -> Faults:
    if "keep" not in load.model_fields_set:
        yield (
            ("load", "from"),
            "the table is partitioned, so the path needs {date}, as in dt={date}/. If each file "
            "holds many days, write load.keep in its place: `all` if the files add up, or "
            "`latest` if each export replaces the days that it spans.",
        )
    if load.wait_for and "{" in load.wait_for:
        yield ("load", "wait_for"), "these files have no day of their own, so take {date} out."


def _handoff_faults(load: Load) -> Faults:
    conflicts = {
        "wait_for": load.wait_for is not None,
        "if_missing": load.if_missing != "wait",
        "keep": load.keep != "all",
        "duplicates": load.duplicates != "refuse",
        "format": load.format not in (None, "parquet"),
        "max_rejected_rows": load.max_rejected_rows > 0,
    }
    for key in (key for key, conflicting in conflicts.items() if conflicting):
        yield (
            ("load", key),
            f"a hand-off is exactly the Parquet that its manifest lists. Remove {key}.",
        )


def _marker_faults(at: KeyPath, marker: str | None, every: Period | None) -> Faults:
    if marker:
        named = (every or Period.DAY) if "{" in marker else None
        yield from path_faults(at, f"folder/{marker}", None, named)


def _column_faults(settings: TableSettings, schema: Schema, schema_file: str) -> Faults:
    if settings.load and settings.load.format == "lines":
        day = settings.partition.column.lower() if settings.partition else None
        if [column.sql_type for column in schema if column.name.lower() != day] != ["STRING"]:
            fault = f"each line is one text, so {schema_file} must have one STRING column"
            yield ("load", "format"), f"{fault}, and no other but the partition column."
    for name in settings.subject or ():
        if (column := _field_at(schema, name)) is None:
            yield ("subject",), unknown_column(name, schema, schema_file)
        elif name.lower() not in subject_columns(schema):
            kinds = "one STRING, INT64, NUMERIC or BYTES for each row, and not lie in an array"
            yield ("subject",), f'a subject must be {kinds}. "{name}" is {column.sql_type}.'
    for at, name, needs_scalar in _named_columns(settings):
        column = _field_at(schema, name) if at[0] == "personal" else find_column(schema, name)
        if column is None:
            yield at, unknown_column(name, schema, schema_file)
        elif at[:2] == ("load", "may_lack") and column.required:
            yield at, f'"{name}" is REQUIRED, so no file may lack it. Declare it as NULLABLE.'
        elif at[0] == "partition" and column.sql_type not in PARTITION_TYPES:
            kinds = "a DATE, a DATETIME or a TIMESTAMP"
            yield at, f'the partition column must be {kinds}, and "{name}" is {column.sql_type}.'
        elif needs_scalar and (column.repeated or column.type in ("RECORD", "JSON", "GEOGRAPHY")):
            yield at, f'"{name}" is {column.sql_type}, whose values cannot be compared.'
        elif at[:2] == ("checks", "accepted_values"):
            yield from _value_faults(at, column.type, settings.checks.accepted_values[name])


def _field_at(schema: Schema, path: str) -> Column | None:
    return next((c for own, c in walk_columns(schema) if own.lower() == path.lower()), None)


def _named_columns(settings: TableSettings) -> Iterator[tuple[KeyPath, str, bool]]:
    if settings.partition:
        yield ("partition", "column"), settings.partition.column, True
    for header, name in settings.load.columns.items() if settings.load else ():
        yield ("load", "columns", header), name, False
    for index, name in enumerate(settings.load.may_lack if settings.load else ()):
        yield ("load", "may_lack", index), name, False
    markers = settings.load.null_values if settings.load else ()
    for name in markers if isinstance(markers, dict) else ():
        yield ("load", "null_values", name), name, False
    for name in settings.checks.accepted_values:
        yield ("checks", "accepted_values", name), name, True
    for name in settings.checks.references:
        yield ("checks", "references", name), name, True
    lists: dict[KeyPath, tuple[str, ...]] = {
        ("checks", "unique"): settings.checks.unique,
        ("checks", "unique_ever"): settings.checks.unique_ever,
        ("watch", "new_values"): settings.watch.new_values,
        ("watch", "volume_by"): settings.watch.volume_by,
        ("personal",): settings.personal or (),
    }
    for at, names in lists.items():
        for index, name in enumerate(names):
            yield (*at, index), name, at != ("personal",)


def _value_faults(at: KeyPath, kind: ColumnType, values: tuple[str, ...]) -> Faults:
    if kind not in _LISTABLE_TYPES:
        yield at, f"accepted_values is for {', '.join(_LISTABLE_TYPES)} columns, not {kind}."
    elif not values:
        yield at, "the list is empty, so no value could pass. Fill it or remove it."
    elif kind is not ColumnType.STRING:
        adapter: TypeAdapter[object] = TypeAdapter(_LISTABLE_TYPES[kind])
        for index, value in enumerate(values):
            try:
                adapter.validate_python(value)
            except ValidationError:
                yield (*at, index), f'"{value}" is not a value of the column\'s type, {kind}.'


def input_faults(draft: TableDraft, settings: TableSettings, tables: Mapping[str, Table]) -> Faults:
    """Those in what it says of its inputs."""
    named = [(("inputs", name), name) for name in settings.inputs]
    named += [(("follows", index), name) for index, name in enumerate(settings.follows)]  # type: ignore[misc]
    for at, name in named:
        if name not in draft.reads:
            yield at, f'the table does not read "{name}".{suggestion(name, draft.reads)}'
        elif name not in tables:
            continue
        elif at[0] == "follows" and tables[name].partitioning:
            yield at, f"follows is for unpartitioned inputs. Days of {name} are always followed."
        elif at[0] == "inputs" and not (settings.partition and tables[name].partitioning):
            window = settings.inputs[name]
            if window.back or window.ahead:
                yield at, f"back and ahead need both this table and {name} to be partitioned."


def change_faults(table: Table, drafts: Mapping[str, TableDraft]) -> Faults:
    yield from _rename_faults(table, drafts)
    yield from _column_setting_faults(table)


def _rename_faults(table: Table, drafts: Mapping[str, TableDraft]) -> Faults:
    if (old := table.settings.renamed_from) is None:
        return
    at, (layer, _, stem) = ("renamed_from",), old.partition(".")
    heirs = [
        n for n, draft in drafts.items() if draft.settings and draft.settings.renamed_from == old
    ]
    if layer not in LAYERS or not (stem.isascii() and stem.isidentifier()):
        yield at, f'"{old}" is not a table\'s name. Write it like {table.name}.'
    elif old in drafts:
        yield at, f"{old} is still defined. Remove its files, or remove renamed_from."
    elif heirs[0] != table.name:
        yield at, f"{heirs[0]} is also renamed from {old}. Only one can keep its rows."


def _column_setting_faults(table: Table) -> Faults:
    declared = {path.lower(): (path, column) for path, column in walk_columns(table.schema)}
    old_names: set[tuple[str, str]] = set()
    for path, settings in table.settings.columns.items():
        if path.lower() not in declared:
            hint = suggestion(path, [known for known, _ in declared.values()])
            yield ("columns", path), f'"{path}" is not a column in {table.schema_file}.{hint}'
            continue
        if old := settings.renamed_from:
            at, taken = ("columns", path, "renamed_from"), (path.rpartition(".")[0], old.lower())
            if "." in old:
                yield at, "give the old name alone: a field cannot move to another RECORD."
            elif taken in old_names:
                yield at, f'another column is also renamed from "{old}". Use `fill` to copy one.'
            old_names.add(taken)
        yield from _expression_faults(path, settings)


def _expression_faults(path: str, settings: ColumnSettings) -> Faults:
    for key, sql in (("fill", settings.fill), ("convert", settings.convert)):
        if sql is None:
            continue
        from tabflow_assets.sql.lexer import SqlError
        from tabflow_assets.sql.script import split_script
        from tabflow_assets.sql.table_names import referenced_tables

        try:
            split_script(f"SELECT ({sql}\n)")
            if not sql.strip() or referenced_tables(f"SELECT ({sql}\n)"):
                raise SqlError("It may read only the row's own stored columns.", None)
        except SqlError as error:
            yield ("columns", path, key), f"{key} must be one SQL expression. {error.message}"


def quality_faults(queries: QueryReader, table: Table, tables: Mapping[str, Table]) -> Faults:
    yield from _watch_faults(table)
    yield from _reference_faults(table, tables)
    yield from _custom_faults(queries, table, tables)


def _reference_faults(table: Table, tables: Mapping[str, Table]) -> Faults:
    for name, target in table.settings.checks.references.items():
        at, (owner, _, column) = ("checks", "references", name), target.rpartition(".")
        if target.count(".") != 2:
            yield at, f'"{target}" is not a column of a table. Write it like lake.customers.id.'
        elif fault := _read_fault(table, tables, owner):
            yield at, fault
        elif (theirs := find_column(tables[owner].schema, column)) is None:
            yield at, unknown_column(column, tables[owner].schema, tables[owner].schema_file)
        elif (ours := find_column(table.schema, name)) and not _can_match(ours, theirs):
            types = f'"{name}" is {ours.sql_type}, and {target} is {theirs.sql_type}'
            yield at, f"{types}. Give them one type, or CAST in a custom check."


def _can_match(one: Column, other: Column) -> bool:
    return one.sql_type == other.sql_type or {one.sql_type, other.sql_type} <= NUMBER_TYPES


def _read_fault(table: Table, tables: Mapping[str, Table], name: str) -> str | None:
    """Why a check of the table may not read that one."""
    if name not in tables:
        return f'"{name}" is not a table of this project, or has faults.{suggestion(name, tables)}'
    if name != table.name and any(t.name == table.name for t in upstream_among(tables, [name])):
        return (
            f"{name} is built from {table.name}, so it cannot be ready when that is checked. "
            f"Move the check to {tables[name].file('.yaml')}."
        )
    return None


def _watch_faults(table: Table) -> Faults:
    watch = table.settings.watch
    for index, name in enumerate(watch.nulls):
        if find_column(table.schema, name) is None:
            yield ("watch", "nulls", index), unknown_column(name, table.schema, table.schema_file)
    if watch.lateness and not (table.settings.load and table.settings.partition):
        yield ("watch", "lateness"), "lateness is for partitioned tables that load files."
    elif watch.lateness and (
        table.has_many_day_files or table.partitioning.every is not Period.DAY
    ):
        yield ("watch", "lateness"), "lateness needs files for each day. Set `due` in its place."


def _custom_faults(queries: QueryReader, table: Table, tables: Mapping[str, Table]) -> Faults:
    sections = {"checks": table.settings.checks.custom, "watch": table.settings.watch.custom}
    for section, checks in sections.items():
        for name, sql in checks.items():
            for message in _query_faults(queries, table, tables, sql):
                yield (section, "custom", name), f"{section}.custom.{name}: {message}"


def _query_faults(
    queries: QueryReader, table: Table, tables: Mapping[str, Table], sql: str
) -> list[str]:
    from tabflow_assets.sql import custom_checks

    outline = queries.outline(table.file(".yaml"), sql)
    if outline.problems:
        return [problem.message for problem in outline.problems]
    read = {reference.name for reference in outline.tables}
    if table.name not in read:
        return [f"the query must read {table.name}, and return its offending rows."]
    if faults := [fault for name in sorted(read) if (fault := _read_fault(table, tables, name))]:
        return faults
    schema = (Column(custom_checks.OFFENDERS, ColumnType.INT64),)
    counter = replace(table, schema=schema)
    findings = queries.check(
        custom_checks.as_table(counter, custom_checks.counted_together(table, sql)), tables
    )
    return [problem.message for problem in findings.problems]


def deprecation_warnings(project: Project) -> Iterator[Problem]:
    for table in project.tables.values():
        for path, settings in table.settings.columns.items():
            if settings.deprecated:
                notice = (
                    f"{table.name}.{path}, which is deprecated: {settings.deprecated.rstrip('.')}."
                )
                for file, verb in _files_reading(project, table.name, path.partition(".")[0]):
                    yield Problem(file, None, f"it {verb} {notice}")


def _files_reading(project: Project, name: str, column: str) -> Iterator[tuple[str, str]]:
    wanted = (name, column.lower())
    for reader in direct_readers(project, name):
        if (lineage := project.lineage.get(reader.name)) is None:
            yield reader.file(".py"), "may read"
        elif wanted in {(owner, read.lower()) for owner, read in lineage.reads}:
            yield reader.file(".sql"), "reads"
    for datasource in project.datasources.values():
        if name in datasource.reads:
            yield datasource.file, "may read"
    for export in project.exports.values():
        if wanted in {(owner, read.lower()) for owner, read in exported_columns(export)}:
            yield export.file, "exports"
