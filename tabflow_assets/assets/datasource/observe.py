"""Looks at every datasource on the site, in a few requests, whoever refreshed it."""

from collections.abc import Mapping
from dataclasses import replace

from tabflow_assets.assets.datasource.cadence import overdue_by
from tabflow_assets.assets.datasource.outcomes import suspension_notice
from tabflow_assets.assets.datasource.state import RefreshDetails, RefreshHistory, RefreshState
from tabflow_assets.assets.datasource.tableau.catalog import NotFound, Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import SiteUnusable, TableauError
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.engine.asset import Facts, Monitor
from tabflow_assets.engine.session import Session


def observe_datasources(
    session: Session, known: Mapping[str, Facts]
) -> tuple[Mapping[str, Facts], list[str]]:
    """The facts of each datasource that differs from when it was last observed, and warnings.

    Also keeps the data quality warnings in step. Raises `TableauError` if the site is down.
    """
    settings = session.project.environment.tableau
    assert settings is not None
    client = TableauClient(session.project, settings, session.state)
    changed: dict[str, Facts] = {}
    warnings, targets = [], {}
    for name, datasource in session.project.datasources.items():
        try:
            targets[name] = client.catalog.target(datasource)
        except NotFound as error:
            if known.get(name) != {"found": False}:
                changed[name] = {"found": False}
                warnings.append(f"{name}: {error}.")
    times = client.extracts.update_times([target.content for target in targets.values()])
    history = RefreshHistory.of(session.project, session.state).states(targets)
    for name, target in targets.items():
        state = history[name]
        # Anyone's refresh keeps it fresh for its viewers.
        refreshes = filter(None, [times.get(target.content.id), state.succeeded_at])
        state = replace(state, succeeded_at=max(refreshes, default=None))
        facts = _facts(session, client, session.project.datasources[name], target, state)
        if facts != known.get(name):
            changed[name] = facts
            warnings += [f"{name}: {text}." for text in _act(client, target, state, facts)]
    return changed, warnings


def _facts(
    session: Session,
    client: TableauClient,
    datasource: Datasource,
    target: Target,
    state: RefreshState,
) -> RefreshDetails:
    late = overdue_by(datasource, state, now=session.now(), zone=session.project.zone)
    facts: RefreshDetails = {"stale": late is not None or state.failed_runs > 0}
    if state.succeeded_at:
        facts["last_refresh"] = state.succeeded_at.isoformat(timespec="seconds")
    if state.failure:
        facts["last_failure"] = state.failure
    if tasks := client.catalog.tasks_of(target.content):
        facts["failure_count"] = max(task.failure_count for task in tasks)
        facts["suspended"] = any(task.suspended for task in tasks)
    return facts


def _act(
    client: TableauClient, target: Target, state: RefreshState, facts: RefreshDetails
) -> list[str]:
    tasks = client.catalog.tasks_of(target.content)
    warnings = [suspension_notice(task) for task in tasks if task.suspended]
    if client.settings.quality_warnings:
        try:
            client.quality_warnings.set(
                target.content, state.succeeded_at, stale=bool(facts["stale"])
            )
        except TableauError as error:
            warnings.append(f"its data quality warning could not be updated: {error}")
    return warnings


TABLEAU_MONITOR = Monitor(
    "tableau_observation",
    "Tableau",
    "Records each datasource's last refresh, failure count and suspension.",
    observe_datasources,
    # A wrong password, sent at every look, would lock its account.
    lambda error: isinstance(error, SiteUnusable),
)
