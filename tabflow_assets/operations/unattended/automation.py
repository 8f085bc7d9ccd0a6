"""What `tabflow up` does on each tick, and at each scheduled time."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tabflow_assets.assets.table.preflight import take_hold
from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.errors import InvalidCall
from tabflow_assets.core.partitions import day_at
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Request
from tabflow_assets.monitoring.alerts import run_crashed, tick_ended
from tabflow_assets.operations.amend import amend
from tabflow_assets.operations.building.news import watch_external_tables
from tabflow_assets.operations.report import Message, RunReport
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.stored_days import keep_stored_days, select_days
from tabflow_assets.operations.survey import survey
from tabflow_assets.operations.unattended.claims import FEW_DAYS, ActiveRun, Lane
from tabflow_assets.operations.unattended.dispatch import Dispatch, Launch
from tabflow_assets.operations.unattended.lookout import Lookout
from tabflow_assets.operations.unattended.refusals import refusals, stopped_by
from tabflow_assets.operations.unattended.repeats import Repeats

_AUTOMATIC = Request(automatic=True)
_STALLED = "its runs keep ending with the work undone. The last one's log, in the UI, says why."


@dataclass(frozen=True)
class Tick:
    launches: Sequence[Launch]
    troubles: Mapping[str, str]
    """What cannot be listed, may not be written or gets nowhere, and why."""
    observed: Mapping[str, Records]
    """What the tables that another tool writes hold now."""
    warnings: Sequence[Message]
    """What their watches have newly found."""


class Ticker:
    def __init__(self, session: Session, ui_url: str | None = None) -> None:
        self.session = session
        self._ui_url = ui_url
        self._repeats = Repeats()
        # Before the first look, to which a renamed table would seem never to have been built.
        if renamed := [t for t in session.project.tables.values() if t.settings.renamed_from]:
            with suppress(InvalidCall):
                take_hold(session, renamed)
        keep_stored_days(session, session.project.tables)
        self._lookout = Lookout(session, _AUTOMATIC)

    def tick(self, active: Sequence[ActiveRun] = (), touched: Collection[str] = ()) -> Tick:
        """Runs must be listed first: one that ended after the look would seem to have left work."""
        session = self.session
        sighting = self._lookout.look(touched)
        found, running = sighting.replanned, {name for run in active for name in run.pending}
        refused = refusals(session, found, running)
        stopped = stopped_by(session.project, refused)
        # Waiting for one table's lock would hold up all the others.
        amend(session, found, _AUTOMATIC, stopped | running, wait=False)
        watched = {each.name: each for each in watch_external_tables(session, found.plan)}
        wanted = Dispatch(session, _AUTOMATIC, found, active, stopped).launches()
        facts = replace(found.facts, unreachable={**found.facts.unreachable, **refused})
        tick_ended(session, replace(sighting.whole, facts=facts), ui_url=self._ui_url)
        stalled = [launch.work.names[0] for launch in self._repeats.stalled(wanted)]
        if stalled:
            run_crashed(session, stalled, _STALLED)
        external = filter(session.project.is_external, session.project.tables.values())
        return Tick(
            self._repeats.admit(wanted, running, facts.now),
            {**facts.unreachable, **dict.fromkeys(stalled, _STALLED)},
            {table.name: facts.records[table.name] for table in external},
            RunReport(watched).warnings,
        )


def scheduled_launches(
    session: Session, schedule: Schedule, active: Sequence[ActiveRun] = ()
) -> list[Launch]:
    """Looks at everything afresh, and tries failed days again whatever they failed on."""
    project, now = session.project, session.now()
    first = None if schedule.lookback is None else day_at(now, project.zone) - schedule.lookback
    request = replace(
        _AUTOMATIC, names=schedule.run, first=first, force=schedule.force, retry_failed=True
    )
    found = survey(session, select_days(session, request), request)
    if not schedule.force:
        stopped = stopped_by(project, refusals(session, found))
        return Dispatch(session, request, found, active, stopped).launches()
    work = found.work
    if project.datasources.keys() >= set(work.names):
        return [Launch(Lane.REFRESH, request, work)] if work.names else []
    is_long = work.days is not None and len(work.days) > FEW_DAYS
    return [Launch(Lane.BACKFILL if is_long else Lane.BUILD, request, work)]
