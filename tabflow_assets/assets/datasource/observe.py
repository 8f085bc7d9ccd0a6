"""Looks at every datasource on the site, in a few requests, whoever refreshed it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tabflow_assets.assets.datasource.cadence import overdue_by
from tabflow_assets.assets.datasource.incremental import note_kind
from tabflow_assets.assets.datasource.lineage import SiteLineage, unlisted_notice, unlisted_tables
from tabflow_assets.assets.datasource.outcomes import notify_of_expiry, suspension_notice
from tabflow_assets.assets.datasource.policy import MISMATCH
from tabflow_assets.assets.datasource.state import RefreshDetails, RefreshHistory, RefreshState
from tabflow_assets.assets.datasource.tableau.catalog import Content, NotFound
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import SiteUnusable, TableauError
from tabflow_assets.assets.datasource.tableau.metadata import ExtractTimes
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.tableau import Datasource, titled
from tabflow_assets.engine.asset import Facts, Monitor
from tabflow_assets.engine.session import Session

_SECONDS_TO_KEEP_LINEAGE = 3600


def observe_datasources(
    session: Session, known: Mapping[str, Facts]
) -> tuple[Mapping[str, Facts], list[str]]:
    """The facts of each datasource that differs from when it was last observed, and warnings.

    Also keeps the data quality warnings in step. Raises `TableauError` if the site is down.
    """
    project, settings = session.project, session.project.environment.tableau
    if settings is None:
        # The built-in simulator lives only during a run, and nobody else refreshes anything there.
        states = RefreshHistory.of(project, session.state).states(project.datasources).items()
        seen = {name: _known(session, project.datasources[name], own) for name, own in states}
        return {name: facts for name, facts in seen.items() if facts != known.get(name)}, []
    client = TableauClient(project, settings, session.state)
    changed: dict[str, Facts] = {}
    warnings, found = [], {}
    for name, datasource in project.datasources.items():
        try:
            found[name] = client.catalog.find(datasource)
        except NotFound as error:
            if known.get(name) != {"found": False}:
                changed[name] = {"found": False}
                warnings.append(f"{datasource.title}: {error}.")
    times = client.metadata.extract_times(list(found.values()))
    read = _tables_read(session, client, list(found.values()))
    history = RefreshHistory.of(project, session.state)
    for name, content in found.items():
        datasource, state = project.datasources[name], history.state_of(name)
        note_kind(client, datasource, content, times.get(content.id))
        # Anyone's refresh keeps it fresh for its viewers.
        updated = times.get(content.id, ExtractTimes()).updated
        refreshes = filter(None, [updated, state.succeeded_at])
        state = replace(state, succeeded_at=max(refreshes, default=None))
        facts, before = _facts(session, client, datasource, content, state), known.get(name, {})
        if unlisted := unlisted_tables(datasource, read.get(content.id, ())):
            facts["reads_lacks"] = ", ".join(unlisted)
        if facts == before:
            continue
        changed[name], title = facts, titled(name, content.name)
        warnings += [f"{title}: {text}." for text in _act(client, content, state, facts)]
        if unlisted and facts["reads_lacks"] != before.get("reads_lacks"):
            warnings.append(notice := f"{title}: {unlisted_notice(datasource, unlisted)}.")
            subject = f"reads {facts['reads_lacks']}"
            session.notifications.add(name, {subject: (WHOLE, notice)}, session.now())
        if "changed_at" in facts and before.get("changed_at") not in (None, facts["changed_at"]):
            # Someone has edited or refreshed it in Tableau, which may have mended it.
            history.amend(name, setback=None)
    if expiry := client.connection.session.expiry_notice():
        is_news = expiry not in session.notifications.subjects(["Tableau"]).get("Tableau", ())
        warnings += [notify_of_expiry(session, expiry)] if is_news else []
    return changed, warnings


def _tables_read(
    session: Session, client: TableauClient, contents: list[Content]
) -> Mapping[str, list[str]]:
    """By id. It is asked for once an hour, and whenever one of them has changed."""
    project, kept = session.project, client.memory.recall("lineage")
    stamp = digest_of([*project.tables, *(f"{each.id} {each.updated_at}" for each in contents)])
    is_fresh = abs(time.time() - kept.get("at", 0)) < _SECONDS_TO_KEEP_LINEAGE
    if project.tables and client.metadata.is_on and not (is_fresh and kept["stamp"] == stamp):
        with suppress(TableauError):
            read = SiteLineage(project, client.metadata).tables_read(contents)
            kept = {"at": time.time(), "stamp": stamp, "read": {i: [*t] for i, t in read.items()}}
            client.memory.remember("lineage", kept)
    return dict(kept.get("read", {})) if project.tables else {}


def _known(session: Session, datasource: Datasource, state: RefreshState) -> RefreshDetails:
    """The facts that need no request."""
    late = overdue_by(datasource, state, now=session.now(), zone=session.project.zone)
    facts: RefreshDetails = {"stale": bool(late is not None or state.failed_runs or state.behind)}
    if state.succeeded_at:
        facts["last_refresh"] = state.succeeded_at.isoformat(timespec="seconds")
    if state.failure:
        facts["last_failure"] = state.failure
    return facts


def _facts(
    session: Session,
    client: TableauClient,
    datasource: Datasource,
    content: Content,
    state: RefreshState,
) -> RefreshDetails:
    facts = _known(session, datasource, state)
    setback = state.setback
    # The job behind a mismatch succeeds, and so changes that time by itself.
    if setback and setback.signature != MISMATCH and content.updated_at:
        facts["changed_at"] = content.updated_at.isoformat(timespec="seconds")
    if tasks := client.catalog.tasks_of(content):
        facts["failure_count"] = max(task.failure_count for task in tasks)
        facts["suspended"] = any(task.suspended for task in tasks)
    return facts


def _act(
    client: TableauClient, content: Content, state: RefreshState, facts: RefreshDetails
) -> list[str]:
    tasks = client.catalog.tasks_of(content)
    warnings = [suspension_notice(task) for task in tasks if task.suspended]
    if client.settings.quality_warnings:
        try:
            client.quality_warnings.set(content, state.succeeded_at, stale=bool(facts["stale"]))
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
