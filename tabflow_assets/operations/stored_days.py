"""Keeps stored days in the plan when a table's default range has moved past them."""

from collections.abc import Iterable
from dataclasses import replace

from tabflow_assets.core.request import Request
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.selection import Selection, select


def select_days(session: Session, request: Request) -> Selection:
    """The request's selection, with the stored days that no written `start` or `end` leaves out."""
    selection = select(session.project, request, session.now())
    if keep_stored_days(session, selection.days):
        return select(session.project, request, session.now())
    return selection


def keep_stored_days(session: Session, names: Iterable[str]) -> bool:
    """Widens these tables' ranges in the session's project. Returns whether any had to be."""
    tables = session.project.tables
    derived = [
        table for table in map(tables.__getitem__, names) if table.source and table.partition
    ]
    widened = {}
    for name, records in (session.warehouse.records(derived) if derived else {}).items():
        table, days = tables[name], list(filter(None, records))
        own, written = table.partition, table.settings.partition
        if own and written and days:
            start = written.start or min(own.start, *days)
            end = written.end or (own.end and max(own.end, *days))
            if (start, end) != (own.start, own.end):
                widened[name] = replace(table, partition=replace(own, start=start, end=end))
    if widened:
        session.project = replace(session.project, tables={**tables, **widened})
    return bool(widened)
