"""From a table's name to its records and rows, wherever they are kept."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

from tabflow_assets.core.partitions import KeyRange
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, Span
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore
from tabflow_assets.warehouse.interface import Rows, Warehouse


class Catalog:
    """A name leads to this environment's table, an external one, or one that it defers."""

    def __init__(self, project: Project, warehouse: Warehouse, state: StateStore) -> None:
        self._project = project
        self._warehouse = warehouse
        self._state = state

    def deferred_to(self, name: str) -> str | None:
        """The environment that the table is read from, unless that is this one."""
        deferral = self._warehouse.deferral
        return deferral.project.env_name if deferral and deferral.defers(name) else None

    def records(self, name: str) -> Records:
        """What each stored partition was built from."""
        return self._warehouse.records([self._project.stored_tables[name]])[name]

    def read(self, name: str, keys: KeyRange | None = None) -> AbstractContextManager[Rows]:
        """The stored rows of those partitions, by default all, with the declared columns."""
        return self._warehouse.read(self._project.stored_tables[name], keys)

    def records_with_spans(self, name: str) -> Records:
        """Also measures the days that another tool wrote, or that predate a reader of events."""
        records, needed = self.records(name), self._found_by_value.get(name, set())
        lacking = [
            record
            for record in (records.values() if needed else ())
            if record.day and record.rows and not (record.damage or needed <= record.spans.keys())
        ]
        if not lacking:
            return records
        cache = Cache(self._state, f"spans {name}")
        known = cache.entries()
        spans = {r.day: _spans(r.version, *known.get(r.day.label, ("", "{}"))) for r in lacking}
        if unknown := [day for day, own in spans.items() if not needed <= own.keys()]:
            measured = self._warehouse.measure(self._project.tables[name], unknown, content=False)
            spans |= {day: found.spans for day, found in measured.items()}
            cache.put({d.label: (records[d].version, json.dumps(spans[d])) for d in unknown})
        return {**records, **{day: replace(records[day], spans=own) for day, own in spans.items()}}

    @cached_property
    def _found_by_value(self) -> dict[str, set[str]]:
        """By table, the event columns of readers that no filter on its partition column bounds."""
        columns: dict[str, set[str]] = {}
        for reader in self._project.tables.values():
            for name, column in _unbounded_event_columns(reader):
                columns.setdefault(name, set()).add(column)
        return columns


def _unbounded_event_columns(reader: Table) -> list[tuple[str, str]]:
    if not (isinstance(reader.source, SqlSource) and reader.partitioning):
        return []
    return [
        (name, read.event_column)
        for name, reads in reader.source.reads.items()
        for read in reads
        if read.event_column and not all(read.days(reader.partitioning.start))
    ]


def _spans(version: str, stamp: str, text: str) -> Mapping[str, tuple[Span, ...]]:
    """The spans in a cache entry; none if they were measured for another version."""
    columns = json.loads(text) if stamp == version else {}
    return {column: tuple(map(tuple, own)) for column, own in columns.items()}
