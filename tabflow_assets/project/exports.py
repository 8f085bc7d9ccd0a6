"""Reads the files in exports/, and refuses those that would let a personal value leave."""

from collections.abc import Mapping

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.export import Export, ExportSettings, is_export_name, shared_column
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import NUMBER_TYPES, find_column
from tabflow_assets.core.table import PythonSource, Table
from tabflow_assets.project.drafts import find_files, unknown_table
from tabflow_assets.project.personal import Paths
from tabflow_assets.project.rules import Faults, folder_faults, unknown_column
from tabflow_assets.project.settings_reader import SettingsReader
from tabflow_assets.storage.pattern import PathPattern

_ANY_DAY = PartitionKey.parse("2001-02-03")


def read_exports(
    reader: SettingsReader,
    roots: Mapping[str, str] | None,
    declared: Mapping[str, object],
    tables: Mapping[str, Table],
    personal: Mapping[str, Paths],
) -> dict[str, Export]:
    """`declared` also has the tables that were too faulty to be in `tables`."""
    exports: dict[str, Export] = {}
    writers: dict[str, str] = {}
    for stem, suffix in find_files(reader, "exports", (".yaml",)):
        path = f"exports/{stem}{suffix}"
        if not is_export_name(stem):
            fault = "an export's name is letters, digits, _ and -. Rename the file."
            reader.problems.append(Problem(path, None, fault))
        file = reader.yaml(path)
        settings = file and reader.settings(ExportSettings, file, file.content)
        if not (file and settings):
            continue
        if settings.table not in declared:
            reader.report(file, ("table",), unknown_table(settings.table, declared))
        if (table := tables.get(settings.table)) is None:
            continue
        columns = filter(None, (find_column(table.schema, name) for name in settings.columns))
        export = Export(f"export.{stem}", settings, tuple(map(shared_column, columns)))
        exports[export.name] = export
        every = table.partitioning.every if table.partitioning else None
        faults = list(folder_faults(("to",), settings.to, roots, every))
        if not faults and (other := writers.setdefault(day_folder(export.folder), path)) != path:
            faults.append((("to",), f"{other} writes to the same folder. Give each its own."))
        faults += _column_faults(settings, table)
        faults += _personal_faults(settings, table, personal[table.name], tables)
        for at, message in faults:
            reader.report(file, at, message)
    return exports


def day_folder(folder: str) -> str:
    """The same for folders that are the same, however they spell their day."""
    return PathPattern(f"{folder}/*").for_day(_ANY_DAY).removesuffix("/*")


def _column_faults(settings: ExportSettings, table: Table) -> Faults:
    folded = [name.lower() for name in settings.columns]
    for index, name in enumerate(settings.columns):
        if find_column(table.schema, name) is None:
            yield ("columns", index), unknown_column(name, table.schema, table.schema_file)
        elif folded.index(name.lower()) < index:
            yield ("columns", index), f'"{name}" is listed twice. Remove one.'
    if settings.min_group is None:
        return
    at, name = ("min_group", "column"), settings.min_group.column
    if (column := find_column(table.schema, name)) is None:
        yield at, unknown_column(name, table.schema, table.schema_file)
    elif column.sql_type not in NUMBER_TYPES:
        yield at, f'"{name}" is {column.sql_type}. Name the column that counts the members.'


def _personal_faults(
    settings: ExportSettings, table: Table, personal: Paths, tables: Mapping[str, Table]
) -> Faults:
    leaving: dict[str, tuple[str | int, ...]] = {
        name.lower(): ("columns", index) for index, name in enumerate(settings.columns)
    }
    if table.partitioning:
        # It names the folders, whether it is listed or not.
        leaving.setdefault(table.partitioning.column.lower(), ("table",))
    for name, path in personal.items():
        if at := leaving.get(name.lower()):
            route = " -> ".join(path)
            yield at, f'"{name}" is personal, so it cannot leave: {route}. {_fix(path, tables)}'


def _fix(path: tuple[str, ...], tables: Mapping[str, Table]) -> str:
    for step in path[1:]:
        table = tables[step.rpartition(".")[0]]
        if isinstance(table.source, PythonSource) and table.settings.personal is None:
            return (
                f"Python cannot be followed, so every column of {table.name} is personal until "
                f"{table.file('.yaml')} says which are, as `personal: []` does for none."
            )
    return "Leave it out, or export a count of it."
