"""Which columns hold personal values: by today's marks and lineage, and in each stored day.

Marks and lineage describe today's definitions, and a stored day may come from earlier ones. So
each record notes the marks that were in force, and the columns that their values reached.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.query import Lineage
from tabflow_assets.core.records import BuildRecord, InputVersion, Mark, Records, version_of
from tabflow_assets.core.schema import Schema, find_column
from tabflow_assets.core.schema_changes import full_type, sources
from tabflow_assets.core.table import PythonSource, Table
from tabflow_assets.sql.expressions import columns_read

Paths = dict[str, tuple[str, ...]]
"""Each personal column of a table, with the columns that it came through, ending in itself."""


def trace_personal(tables: Mapping[str, Table], lineage: Mapping[str, Lineage]) -> dict[str, Paths]:
    """Has an entry for every table. `lineage` is by table name, and the tables hold no cycle."""
    traced: dict[str, Paths] = {}
    graph = {name: tables.keys() & table.upstream for name, table in tables.items()}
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


class SourceDay(NamedTuple):
    table: str
    day: PartitionKey
    outdated: bool


class Exposure(NamedTuple):
    """A column of a stored day that holds personal values, or may."""

    column: str
    origin: str
    """The marked column that they come from."""
    certain: bool
    sources: frozenset[SourceDay]
    """The days whose rebuild would settle it: this one, or some upstream."""


class _Trace(NamedTuple):
    """The values of a marked column, in another column or in itself. Names are in lower case."""

    column: str
    origin: str
    definition: str
    certain: bool = True


_Traces = dict[_Trace, set[SourceDay]]
"""Each with the days that it entered by, so that rebuilding those would settle it."""


class PersonalValues:
    """A pure function of the project and the records, which it asks for only where it must."""

    def __init__(self, project: Project, records: Callable[[str], Records]) -> None:
        self._project = project
        self._tables = project.tables
        self._records = cache(records)
        self._marked = cache(self._find_marked)
        self._in_force = cache(self._find_in_force)
        self._as_read = cache(self._find_as_read)

    def noted(self, table: Table, record: BuildRecord) -> BuildRecord:
        """The record of a day that is about to be built, with its note."""
        read = {name: self._as_read(name, seen)[0] for name, seen in record.inputs.items()}
        traces = {*self._marked(table.name), *self._carried(table, read)}
        return replace(record, personal=self._note(table, traces))

    def migrated(
        self, stored: StoredTable, table: Table, records: Iterable[BuildRecord]
    ) -> tuple[Mark, ...]:
        """The note for the rows of these stored days, once they have the declared columns."""
        heirs = sources(stored.schema, table.schema, table.settings.columns)
        kept = {new.lower(): old.name.lower() for new, old in heirs.items() if old}
        today = self._marked(table.name)
        before = {trace for record in records for trace in self._traces(table, record)}
        before |= {t._replace(column=kept[t.column]) for t in today if t.column in kept}
        after = {*today}
        after |= {t._replace(column=new) for t in before for new in kept if kept[new] == t.column}
        for new, old in _computed_from(table, stored.schema):
            copies = [trace._replace(column=new) for trace in before if trace.column == old]
            if table.source and kept.get(new) != old:
                # Its query does not explain these values, so they are noted as the table's own.
                copies = [t._replace(origin=f"{table.name}.{old}", definition="") for t in copies]
            after.update(copies)
        return self._note(table, after)

    def exposures(self, table: Table, record: BuildRecord) -> list[Exposure]:
        traces = self._traces(table, record).items()
        return [Exposure(t.column, t.origin, t.certain, frozenset(days)) for t, days in traces]

    def for_messages(self, names: Iterable[str]) -> Project:
        """The project, where these tables' `personal` has all that a message must not quote."""
        tables = dict(self._tables)
        for name in filter(tables.__contains__, names):
            days = self._records(name).values()
            held = {t.column for record in days for t in self._traces(tables[name], record)}
            tables[name] = self._hiding(tables[name], held)
        return replace(self._project, tables=tables)

    def as_noted(self, table: Table, records: Iterable[BuildRecord]) -> Table:
        """As `for_messages`, for one table, going by the notes of these days alone."""
        return self.hiding(table, *{record.personal for record in records})

    def hiding(self, table: Table, *notes: tuple[Mark, ...] | None) -> Table:
        """The table, with the columns that these notes name added to its `personal`."""
        return self._hiding(table, {t.column for note in notes for t in self._standing(note)})

    def _hiding(self, table: Table, columns: set[str]) -> Table:
        # A slip in Python can put any input's value in any column, whatever `personal` says.
        everything = isinstance(table.source, PythonSource) and any(
            self._tables[name].personal for name in table.inputs
        )
        hidden = (c.name for c in table.schema if everything or c.name.lower() in columns)
        return replace(table, personal=table.personal.union(hidden))

    def _traces(self, table: Table, record: BuildRecord) -> _Traces:
        outdated = record.definition != table.fingerprint
        here = {SourceDay(table.name, record.day, outdated)}
        today, noted = self._marked(table.name), self._standing(record.personal)
        unseen = self._in_force(table.name).keys() - {m.origin for m in record.personal or ()}
        own = [*today, *self._suspects(table, record)]
        is_as_marked = not unseen and {t.column for t in noted} <= {t.column for t in today}
        if outdated or is_as_marked or not table.inputs:
            return dict.fromkeys([*own, *noted], here)
        # An input that was rebuilt with the same rows has a newer note than this day has.
        read: dict[str, _Traces] = {}
        explained = True
        for name in table.inputs:
            seen = record.inputs.get(name)
            read[name], unchanged = self._as_read(name, seen) if seen else ({}, False)
            if not unchanged:
                explained = False
                lost = replace(record, definition="", inputs={})
                guesses = [*self._marked(name), *self._suspects(self._tables[name], lost)]
                read[name] = dict.fromkeys(guesses, here)
        if explained:
            upstream = {other.name for other in self._project.upstream_of(table.inputs)}
            noted = [trace for trace in noted if trace.origin.rpartition(".")[0] not in upstream]
        carried = self._carried(table, read).items()
        return _merged([*carried, *((trace, here) for trace in (*own, *noted))])

    def _suspects(self, table: Table, record: BuildRecord) -> Iterator[_Trace]:
        """Where the values of marks that the record knows nothing of may have got to."""
        seen = {mark.origin for mark in record.personal or ()}
        outdated = record.definition != table.fingerprint
        if outdated:
            for name in filter(self._tables.__contains__, {**table.inputs, **record.inputs}):
                for origin, definition in self._in_force(name).items():
                    if origin not in seen:
                        yield from (_Trace(c, origin, definition, False) for c in _values(table))
        if unseen := [trace for trace in self._marked(table.name) if trace.origin not in seen]:
            for new, old in _computed_from(table, table.schema):
                # Making a column REQUIRED fills it, and leaves the fingerprint as it was.
                if outdated or table.column(new).required:
                    copies = (trace for trace in unseen if trace.column == old)
                    yield from (trace._replace(column=new, certain=False) for trace in copies)

    def _find_as_read(self, name: str, seen: InputVersion) -> tuple[_Traces, bool]:
        """What these days of an input hold, and whether they are still those that were read."""
        read = stored = self._records(name)
        if seen.days is not None:
            read = {day: stored[day] for day in (*seen.days, *seen.late_days) if day in stored}
        each = (self._traces(self._tables[name], record) for record in read.values())
        return _merged(
            pair for traces in each for pair in traces.items()
        ), seen.digest == version_of(read)

    def _carried(self, table: Table, read: Mapping[str, _Traces]) -> _Traces:
        """What today's definition passes on from the inputs' columns to the table's."""
        if not any(read.values()):
            return {}
        if lineage := self._project.lineage.get(table.name):
            return _merged(
                (trace._replace(column=column.lower()), days)
                for column, origins in lineage.columns.items()
                for origin in origins
                if origin.carries
                for trace, days in read.get(origin.table, {}).items()
                if trace.column == origin.column.lower()
            )
        # A `.py` table's own `personal` vouches only for the input columns that are marked today.
        vouches = table.settings.personal is not None
        return _merged(
            (trace._replace(column=column), days)
            for name, traces in read.items()
            for trace, days in traces.items()
            if not (vouches and trace.column in map(str.lower, self._tables[name].personal))
            for column in _values(table)
        )

    def _find_marked(self, name: str) -> tuple[_Trace, ...]:
        """By today's marks and lineage."""
        table = self._tables[name]
        if not table.personal:
            return ()
        own = [
            _Trace(column.lower(), f"{name}.{column.lower()}", _definition(table, column))
            for column in declared_columns(table)
        ]
        read: dict[str, _Traces] = {
            other: {trace: set() for trace in self._marked(other)} for other in table.upstream
        }
        return (*own, *self._carried(table, read))

    def _find_in_force(self, name: str) -> dict[str, str]:
        """The definition of each marked column, in the table or upstream of it."""
        marks = {trace.origin: trace.definition for trace in self._marked(name)}
        for other in self._tables[name].upstream:
            marks |= self._in_force(other)
        return marks

    def _standing(self, note: tuple[Mark, ...] | None) -> list[_Trace]:
        return [
            _Trace(column, mark.origin, mark.definition, certain)
            for mark in note or ()
            if not self._was_lifted(mark)
            for certain, columns in ((True, mark.columns), (False, mark.suspects))
            for column in columns
        ]

    def _was_lifted(self, mark: Mark) -> bool:
        """Whether the mark alone was removed, which says that the values never were personal."""
        name, _, old = mark.origin.rpartition(".")
        table = self._tables.get(name)
        column = find_column(table.schema, old) if table else None
        if table is None or column is None or column.name in table.personal:
            return False
        renamed = {(s.renamed_from or "").lower() for s in table.settings.columns.values()}
        return old not in renamed and mark.definition == _definition(table, column.name)

    def _note(self, table: Table, traces: set[_Trace]) -> tuple[Mark, ...]:
        marks = {*self._in_force(table.name).items(), *((t.origin, t.definition) for t in traces)}

        def columns(mark: tuple[str, str], *, certain: bool) -> tuple[str, ...]:
            return tuple(sorted(t.column for t in traces if t[1:] == (*mark, certain)))

        return tuple(
            Mark(*mark, columns(mark, certain=True), columns(mark, certain=False))
            for mark in sorted(marks)
        )


def _merged(pairs: Iterable[tuple[_Trace, set[SourceDay]]]) -> _Traces:
    traces: _Traces = {}
    for trace, days in pairs:
        traces.setdefault(trace, set()).update(days)
    return traces


def _definition(table: Table, column: str) -> str:
    """Changes when the column may come to hold other values. In the lake, its files decide."""
    return table.fingerprint if table.source else full_type(table.column(column))


def _values(table: Table) -> list[str]:
    return [column.name.lower() for column in table.schema if column.name != table.day_column]


def _computed_from(table: Table, stored: Schema) -> Iterator[tuple[str, str]]:
    """Each declared column with a `fill` or a `convert`, and each stored one that this reads."""
    for path, settings in table.settings.columns.items():
        for expression in filter(None, (settings.fill, settings.convert)):
            new = path.partition(".")[0].lower()
            yield from ((new, old.name.lower()) for old in columns_read(expression, stored))
