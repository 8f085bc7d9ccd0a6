"""Reads the files in datasources/ and workbooks/."""

from collections.abc import Mapping

from tabflow_assets.core.schema import NUMBER_TYPES, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.core.tableau import Datasource, DatasourceSettings, Workbook, WorkbookSettings
from tabflow_assets.project.drafts import find_files, unknown_table
from tabflow_assets.project.rules import Faults, unknown_column
from tabflow_assets.project.settings_reader import SettingsReader


def read_datasources(
    reader: SettingsReader, declared: Mapping[str, object], tables: Mapping[str, Table]
) -> dict[str, Datasource]:
    """`declared` also has the tables that were too faulty to be in `tables`."""
    datasources = {}
    for stem, suffix in find_files(reader, "datasources", (".yaml",)):
        file = reader.yaml(f"datasources/{stem}{suffix}")
        settings = file and reader.settings(DatasourceSettings, file, file.content)
        if file and settings:
            for at, message in _faults(settings, declared, tables):
                reader.report(file, at, message)
            datasources[f"tableau.{stem}"] = Datasource(f"tableau.{stem}", settings)
    return datasources


def _faults(
    settings: DatasourceSettings, declared: Mapping[str, object], tables: Mapping[str, Table]
) -> Faults:
    for index, name in enumerate(settings.reads):
        if name not in declared:
            yield ("reads", index), unknown_table(name, declared)
    table = tables.get(settings.reads[0]) if settings.reads else None
    if table is None or settings.verify is None:
        return
    if not find_column(table.schema, settings.verify.column):
        message = unknown_column(settings.verify.column, table.schema, table.schema_file)
        yield ("verify", "column"), message
    for field, name in settings.verify.sums.items():
        if (column := find_column(table.schema, name)) is None:
            yield ("verify", "sums", field), unknown_column(name, table.schema, table.schema_file)
        elif column.repeated or column.type not in NUMBER_TYPES:
            fault = f'"{name}" is {column.sql_type}, which has no SUM. Name a column of numbers.'
            yield ("verify", "sums", field), fault


def read_workbooks(
    reader: SettingsReader, datasources: Mapping[str, Datasource], declared: Mapping[str, object]
) -> dict[str, Workbook]:
    """A name that the project lacks only warns, since a workbook outlives what it reads."""
    workbooks = {}
    for stem, suffix in find_files(reader, "workbooks", (".yaml",)):
        file = reader.yaml(f"workbooks/{stem}{suffix}")
        settings = file and reader.settings(WorkbookSettings, file, file.content)
        if not (file and settings):
            continue
        for key, known in (("datasources", datasources), ("reads", declared)):
            for index, name in enumerate(getattr(settings, key)):
                if name not in known:
                    advice = "Correct it, or run `tabflow import tableau` again."
                    fault = f"the project has no {name}. {advice}"
                    reader.warnings.append(file.problem((key, index), fault))
        shown = (datasources[name] for name in settings.datasources if name in datasources)
        tables = frozenset(settings.reads).union(*(datasource.reads for datasource in shown))
        workbooks[f"workbook.{stem}"] = Workbook(f"workbook.{stem}", settings, tables)
    return workbooks
