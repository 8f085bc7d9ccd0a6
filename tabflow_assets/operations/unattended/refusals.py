"""Finds the tables that a run would refuse to write, so that none is started only to fail."""

from collections.abc import Collection, Iterable, Sequence

from tabflow_assets.assets.table.preflight import require_safe_schemas, take_hold
from tabflow_assets.core.errors import InvalidCall
from tabflow_assets.core.project import Project
from tabflow_assets.core.status import Action
from tabflow_assets.core.table import Table
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Survey


def refusals(session: Session, found: Survey, running: Collection[str] = ()) -> dict[str, str]:
    """Why, for each table that has work or that some work needs."""
    project = session.project
    work = found.work.names
    names = {*found.plan.tables_to(Action.AMEND), *work}
    names.update(project.exports[name].settings.table for name in work if name in project.exports)
    if names.difference(running).isdisjoint(project.tables):
        return {}
    # A run that refreshes a datasource checks all that it reads.
    names.update(*(project.datasources[n].reads for n in work if n in project.datasources))
    tables = [t for t in project.upstream_of(names) if not session.project.is_external(t)]
    if not tables or _refusal(session, tables) is None:
        return {}
    return {table.name: why for table in tables if (why := _refusal(session, [table]))}


def stopped_by(project: Project, refused: Iterable[str]) -> set[str]:
    """These tables and what depends on them, which was written for their new definition."""
    stopped: set[str] = set()
    for name in refused:
        if name not in stopped:
            stopped.update([name], project.downstream_of(name))
    return stopped


def _refusal(session: Session, tables: Sequence[Table]) -> str | None:
    try:
        require_safe_schemas(tables, take_hold(session, tables).layouts)
    except InvalidCall as error:
        return str(error)
    return None
