"""Tells of a build that is past its `sla` while it still runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tabflow_assets.core.incidents import Kind, Subject, Trouble
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.table import Table
from tabflow_assets.monitoring.state import TimedBuilds
from tabflow_assets.operations.session import Session

_SECONDS_TO_FINISH_TELLING = 3


@contextmanager
def timed(session: Session, table: Table) -> Iterator[None]:
    """For the holder of the table's lock. If this process hangs, `tabflow up` tells instead."""
    sla = table.settings.sla
    if sla is None or session.project.environment.alerts.slack_webhook is None:
        yield
        return
    from tabflow_assets.monitoring.alerts import AlertDesk, never_raising
    from tabflow_assets.monitoring.incidents import Observation

    desk, ended = AlertDesk(session), threading.Event()

    @never_raising()
    def tell() -> None:
        if not ended.wait(sla.total_seconds()):
            desk.note(Observation(session.now(), [_slow(table)]))
            desk.send_now()

    with TimedBuilds(session.state).timing(table.name, session.now()):
        teller = threading.Thread(target=tell, name="sla", daemon=True)
        teller.start()
        try:
            yield
        finally:
            ended.set()
        teller.join(_SECONDS_TO_FINISH_TELLING)
    with never_raising():
        desk.note(Observation(session.now(), is_well=lambda found: found == _slow(table).subject))


def slow_builds(session: Session) -> list[Trouble]:
    """In any process."""
    now, tables = session.now(), session.project.tables
    return [
        _slow(tables[name])
        for name, began in TimedBuilds(session.state).running().items()
        if name in tables and (sla := tables[name].settings.sla) and now - began > sla
    ]


def _slow(table: Table) -> Trouble:
    assert table.settings.sla is not None
    cause = f"its build is still running, past its sla of {format_duration(table.settings.sla)}"
    return Trouble(Subject(table.name, None, Kind.SLOW), Kind.SLOW, cause)
