"""Follows `personal` columns from where they are declared to all that is computed from them."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from tabflow_assets.model.query import Lineage
from tabflow_assets.model.schema import find_column
from tabflow_assets.model.table import PythonSource, Table

Paths = dict[str, tuple[str, ...]]
"""Each personal column of a table, with the columns that it came through, ending in itself."""


def trace_personal(tables: Mapping[str, Table], lineage: Mapping[str, Lineage]) -> dict[str, Paths]:
    """Has an entry for every table. `lineage` is by table name, and the tables hold no cycle."""
    traced: dict[str, Paths] = {}
    graph = {name: table.inputs.keys() & tables.keys() for name, table in tables.items()}
    for name in TopologicalSorter(graph).static_order():
        table = tables[name]
        if name in lineage:
            sources = _through_lineage(lineage[name], traced)
        else:
            sources = _through_unknown_code(table, traced)
        sources = dict.fromkeys(declared_columns(table), ()) | sources
        traced[name] = {
            column.name: (*sources[column.name], f"{name}.{column.name}")
            for column in table.schema
            if column.name in sources
        }
    return traced


def declared_columns(table: Table) -> list[str]:
    """Those that the table marks itself. A nested field marks its whole column."""
    names = table.settings.personal or ()
    columns = (find_column(table.schema, name.partition(".")[0]) for name in names)
    return [column.name for column in columns if column]


def _through_lineage(lineage: Lineage, traced: Mapping[str, Paths]) -> Paths:
    sources = {}
    for column, origins in lineage.columns.items():
        paths = [traced.get(o.table, {}).get(o.column) for o in origins if o.carries]
        if shortest := min(filter(None, paths), key=len, default=None):
            sources[column] = shortest
    return sources


def _through_unknown_code(table: Table, traced: Mapping[str, Paths]) -> Paths:
    if isinstance(table.source, PythonSource) and table.settings.personal is not None:
        return {}
    paths = [path for name in table.inputs for path in traced.get(name, {}).values()]
    return {column.name: min(paths, key=len) for column in table.schema} if paths else {}
