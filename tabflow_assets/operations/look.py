"""Gathers the facts that the planner needs: files, records and the clock."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tabflow_assets.core.errors import Outage
from tabflow_assets.core.export import handoff_folder
from tabflow_assets.core.files import Arrival
from tabflow_assets.core.load import Load
from tabflow_assets.core.partitions import DayKey, day_label
from tabflow_assets.core.records import Records
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.facts import Facts
from tabflow_assets.project.impact import direct_readers
from tabflow_assets.state.spans import MeasuredSpans
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.deliveries import possible_origins
from tabflow_assets.storage.handoff import look_in_folder, receive
from tabflow_assets.storage.pattern import PathPattern


def look(session: Session, days: Mapping[str, Sequence[DayKey]]) -> Facts:
    """A root that cannot be listed holds up its own tables, and no others."""
    now, tables = session.now(), session.project.tables
    involved = {*days, *(name for wanted in days for name in tables[wanted].inputs)}
    records = look_at_records(session, sorted(involved))
    arrivals, unreachable = {}, {}
    for name, wanted in days.items():
        if wanted and tables[name].settings.load and not session.project.is_external(tables[name]):
            try:
                found = look_at_files(session, tables[name], wanted)
                if origins := possible_origins(tables[name], found, records[name]):
                    found |= look_at_files(session, tables[name], origins)
                arrivals[name] = found
            except Outage as outage:
                unreachable[name] = str(outage)
    return Facts(now, records, arrivals, session.failures.all(), unreachable)


def look_at_records(session: Session, names: Sequence[str]) -> dict[str, Records]:
    """What is stored, with the spans that readers need of it."""
    tables = session.project.tables
    found = session.warehouse.records([tables[name] for name in names]) if names else {}
    return {name: _with_spans(session, tables[name], own) for name, own in found.items()}


def _with_spans(session: Session, table: Table, records: Records) -> Records:
    """Measures the days that another tool wrote, or that were built before a reader asked."""
    needed = set(_found_by_value(session, table) if table.event_columns else ())
    lacking = [
        record
        for record in (records.values() if needed else ())
        if record.day and record.rows and not record.damage and not needed <= record.spans.keys()
    ]
    if not lacking:
        return records
    cache = MeasuredSpans(session.state)
    known = cache.of(table.name)
    spans = {r.day: known.get((day_label(r.day), r.version), {}) for r in lacking}
    if unknown := [day for day, own in spans.items() if not needed <= own.keys()]:
        measured = session.warehouse.measure(table, unknown, content=False)
        spans |= {day: found.spans for day, found in measured.items()}
        cache.remember(table.name, {day: (records[day].version, spans[day]) for day in unknown})
    return {**records, **{day: replace(records[day], spans=own) for day, own in spans.items()}}


def _found_by_value(session: Session, table: Table) -> Iterator[str]:
    """The event columns of readers that no filter on the partition column bounds."""
    for reader in direct_readers(session.project, table.name):
        if isinstance(reader.source, SqlSource) and reader.partition:
            for read in reader.source.reads.get(table.name, ()):
                if read.event_column and not all(read.days(reader.partition.start)):
                    yield read.event_column


def look_at_files(session: Session, table: Table, days: Sequence[DayKey]) -> dict[DayKey, Arrival]:
    assert table.settings.load is not None
    if table.settings.load.handoff:
        folders = look_in_folder(session, handoff_folder(table.settings.load.path), days)
        return {day: receive(table, day, found) for day, found in folders.items()}
    if not table.settings.extract:
        return find_arrivals(session.storage, table.settings.load, days, session.now())
    from tabflow_assets.operations.extracting.extract import missed_snapshots, unfinished_days

    # Before the listing, or a last fetch in between would pass half a day off as complete.
    unfinished = unfinished_days(session, table, days)
    missed = missed_snapshots(session, table, days)
    return {
        day: replace(arrival, unfinished=day in unfinished, excuse=missed.get(day))
        for day, arrival in find_arrivals(session.storage, table.settings.load, days).items()
    }


def days_of_files(session: Session, load: Load) -> dict[str, DayKey]:
    """The day of each path that the pattern matches, whether or not the table has that day."""
    pattern, root, days = PathPattern(load.path), session.storage.root_of(load.path), {}

    def note(path: str) -> bool:
        matches, day = pattern.day_of(path)
        if matches:
            days[path] = day
        return False  # Only the names matter, so no file is read for its digest.

    if not root.absence():
        list(root.list(pattern.prefix(), note))
    return days
