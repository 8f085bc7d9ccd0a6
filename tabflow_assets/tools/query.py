"""What to know before running a user's query."""

from tabflow_assets.engine.session import Session
from tabflow_assets.sql.script import split_script
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.sql.views import expand_views


def never_built(session: Session, sql: str) -> list[str]:
    """The declared tables that the query reads and that hold nothing. Refuses all but a query."""
    project = session.project
    split_script(sql, project.functions)
    sql = expand_views(sql, project.tables)
    names = {reference.name for reference in referenced_tables(sql)} & project.tables.keys()
    stored = session.warehouse.records([project.tables[name] for name in sorted(names)])
    return [name for name, records in stored.items() if not records]
