"""Keeps personal values out of the failures of queries, where a warehouse would quote them."""

from collections.abc import Iterable

from tabflow_assets.model.project import Project
from tabflow_assets.project.personal import trace_personal
from tabflow_assets.sql.lexer import Kind, tokenize
from tabflow_assets.sql.table_names import referenced_tables

_WITHHELD = "the query failed on its rows. The message is withheld, since the query reads personal"


def withheld_text(project: Project, sql: str, functions: Iterable[str]) -> str | None:
    """What to say in place of a query's failure on its rows. None if that may be shown."""
    texts = [sql, *functions]
    read = {r.name for text in texts for r in referenced_tables(text)} & project.tables.keys()
    if not any(project.tables[name].personal for name in read):
        return None
    if project.environment.bigquery:
        # There any message may quote one. The warehouse withholds it, but only for today's marks.
        marked = trace_personal(project.tables, project.lineage)
        return None if any(marked[name] for name in read) else f"{_WITHHELD} values."
    if any(map(_computes_an_error, texts)):
        fix = "Give ERROR() a fixed text to see it."
        return f"{_WITHHELD} columns and computes a text for ERROR(). {fix}"
    return None


def _computes_an_error(sql: str) -> bool:
    tokens = tokenize(sql)
    calls = zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False)
    return any(
        (name.name or "").upper() == "ERROR"
        and opening.key == "("
        and not (argument.kind is Kind.STRING and after.key == ")")
        for name, opening, argument, after in calls
    )
