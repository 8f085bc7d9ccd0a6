"""Views in BigQuery's terms: how ours are stored, and what lies behind those of other tools."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.keywords import CLOCK_WORDS
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.script import replace_function_names, split_script
from tabflow_assets.sql.table_names import referenced_tables, table_functions
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource
from tabflow_assets.warehouse.bigquery.definition import changes_to, schema_of
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.queries import is_sharded

_QUERIES = {"VIEW": "view", "MATERIALIZED_VIEW": "materializedView"}
_FUNCTION_NOTE = "-- Tabflow stores this function for the view: "
_WAY_OUT = "Set `external` to a table that holds its rows."


def is_view(stored: Resource) -> bool:
    return stored.get("type") in _QUERIES


def store_view(
    connection: Connection, place: TableId, table: Table, sql: str, labels: dict[str, str]
) -> None:
    """Creates the view, or changes it in place, so that whoever may read it still may."""
    jobs, (functions, query) = Jobs(connection, table), _with_stored_functions(place, sql)
    view = {"query": query, "useLegacySql": False}
    stored = connection.table(place)
    before = functions_of(place, stored)
    for name, statement in functions.items():
        if name not in before:
            jobs.query("function", statement)
    if stored and connection.settings.endpoint and stored["view"]["query"] != query:
        # The emulator accepts a new query, and goes on running the old one.
        connection.delete_table(place)
        stored = None
    if stored is None:
        connection.create_table(place, {"view": view, "labels": labels})
    # BigQuery works out the columns from the query, so they can be described only afterwards.
    connection.patch_table(place, lambda s: {} if s["view"]["query"] == query else {"view": view})

    def described(stored: Resource) -> Resource:
        changes = changes_to(stored, table, labels)
        if not all(find_column(schema_of(stored), column.name) for column in table.schema):
            changes.pop("schema", None)
        return changes | ({"expirationTime": None} if stored.get("expirationTime") else {})

    connection.patch_table(place, described)
    drop_functions(jobs, (name for name in before if name not in functions))


def _with_stored_functions(place: TableId, sql: str) -> tuple[dict[TableId, str], str]:
    """The statements that store a view's functions beside it, in order, and its query.

    A view can call no temporary function. Any edit gives them new names, so the view changes
    over at once.
    """
    script = split_script(sql)
    stamp = digest_of([place.name, *(function.text for function in script.functions)])[:12]
    places = {
        function: place._replace(name=f"_tabflow_{function.name}_{stamp}")
        for function in script.functions
    }
    names = {function.name.lower(): own.sql for function, own in places.items()}
    statements = {
        own: replace_function_names(function.text, names).replace("TEMP", "OR REPLACE", 1)
        for function, own in places.items()
    }
    notes = "".join(f"{_FUNCTION_NOTE}{own.name}\n" for own in statements)
    return statements, notes + replace_function_names(script.query.text, names)


def functions_of(place: TableId, stored: Resource | None) -> list[TableId]:
    """The functions that were stored for this view."""
    query = stored.get("view", {}).get("query", "") if stored else ""
    names = re.findall(rf"^{_FUNCTION_NOTE}(_tabflow_\w+)$", query, re.MULTILINE)
    return [place._replace(name=name) for name in names]


def drop_functions(jobs: Jobs, functions: Iterable[TableId]) -> None:
    for function in functions:
        jobs.query("function", f"DROP FUNCTION IF EXISTS {function.sql}")


class Source(NamedTuple):
    """Something that a view's rows depend on."""

    place: TableId
    resource: Resource
    """Of a shard, only what a listing gives."""
    is_shard: bool = False

    @property
    def reads_the_clock(self) -> bool:
        return is_view(self.resource) and any(t.key in CLOCK_WORDS for t in tokenize(_query(self)))


def sources_of(connection: Connection, view: Source) -> Iterator[Source]:
    """The view, and the views and tables behind it. Raises `UsageError` if some cannot be told."""
    pending, seen = [view], {view.place}
    while pending:
        yield (source := pending.pop())
        if not is_view(source.resource):
            continue
        for place in [place for place in _places_read(source) if place not in seen]:
            seen.add(place)
            if is_sharded(place):
                listed = sorted(connection.tables_in(*place[:2]).items())
                shards = (pair for pair in listed if pair[0].startswith(place.name[:-1]))
                yield from (Source(place._replace(name=n), shard, True) for n, shard in shards)
            elif (stored := connection.table(place)) is None:
                raise UsageError(f"{source.place} reads {place}, which does not exist.")
            elif stored.get("type") == "EXTERNAL":
                raise _unobservable(source, str(place))
            else:
                pending.append(Source(place, stored))


def _places_read(view: Source) -> set[TableId]:
    if view.resource.get("view", {}).get("useLegacySql"):
        raise _unobservable(view, "its tables in legacy SQL")
    for function in table_functions(_query(view)):
        raise _unobservable(view, f"{function.name}()")
    places = set()
    for reference in referenced_tables(_query(view)):
        if "INFORMATION_SCHEMA" in reference.name.upper():
            raise _unobservable(view, reference.name)
        try:
            places.add(TableId.parse(reference.name, view.place.project))
        except ValueError:
            raise _unobservable(view, reference.name) from None
    return places


def _query(view: Source) -> str:
    return str(view.resource[_QUERIES[view.resource["type"]]]["query"])


def _unobservable(view: Source, what: str) -> UsageError:
    return UsageError(
        f"{view.place} reads {what}, whose changes BigQuery does not report. {_WAY_OUT}"
    )
