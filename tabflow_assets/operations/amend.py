"""Corrects what is noted of days, as when one has become complete. No row changes."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action
from tabflow_assets.operations.building.build import replan
from tabflow_assets.operations.locks import taking_turns
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Survey
from tabflow_assets.state.database import LockBusy


def amend(
    session: Session,
    found: Survey,
    request: Request,
    excluded: Collection[str] = (),
    *,
    wait: bool = True,
) -> None:
    """Without `wait`, a table that is being written is left for another time."""
    for name, days in found.lapsed.items():
        session.failures.clear(name, days)
    for name in found.plan.tables_to(Action.AMEND):
        # One with news has a step, which amends it and must still find what there is to tell.
        if name not in excluded and name not in found.with_news:
            due = [v.day for v in found.plan.verdicts[name] if v.action is Action.AMEND]
            with suppress(LockBusy), taking_turns(session, name, wait=wait):
                replan(
                    session,
                    session.project.tables[name],
                    due,
                    replace(request, force=False),
                    found.plan.caveats,
                )
