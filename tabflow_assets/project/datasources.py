"""Reads the files in datasources/."""

from collections.abc import Mapping

from tabflow_assets.core.schema import find_column
from tabflow_assets.core.table import Table
from tabflow_assets.core.tableau import Datasource, DatasourceSettings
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
    if table and settings.verify and not find_column(table.schema, settings.verify.column):
        message = unknown_column(settings.verify.column, table.schema, table.schema_file)
        yield ("verify", "column"), message
