"""The simulator's Metadata API: a part of Tableau's GraphQL schema, with its limit on nodes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import graphql

from tabflow_assets.assets.datasource.simulator.messages import instant
from tabflow_assets.assets.datasource.simulator.site import Published, Site, stable_id

Node = dict[str, Any]

_FIELD = "id: ID! name: String isHidden: Boolean upstreamColumns: [Column]!"
_TABLE = "id: ID! name: String"
_DATASOURCE = """
    id: ID! name: String hasExtracts: Boolean
    extractLastRefreshTime: DateTime
    extractLastIncrementalUpdateTime: DateTime
    extractLastUpdateTime: DateTime
    fields: [Field!]! datasourceFilters: [DatasourceFilter!]! upstreamTables: [DatabaseTable!]!
"""
_PAGING = "first: Int, offset: Int, after: String"
_PAGE = "pageInfo: PageInfo! totalCount: Int!"
_SCHEMA = f"""
scalar DateTime
enum FieldRole {{ DIMENSION MEASURE UNKNOWN }}
input PublishedDatasource_Filter {{ luid: String luidWithin: [String] }}
input Workbook_Filter {{ luid: String luidWithin: [String] }}

type Query {{
    publishedDatasources(filter: PublishedDatasource_Filter): [PublishedDatasource!]!
    publishedDatasourcesConnection(
        {_PAGING}, filter: PublishedDatasource_Filter): PublishedDatasourcesConnection!
    workbooks(filter: Workbook_Filter): [Workbook!]!
    workbooksConnection({_PAGING}, filter: Workbook_Filter): WorkbooksConnection!
    customSQLTablesConnection({_PAGING}): CustomSQLTablesConnection!
}}
type PageInfo {{ hasNextPage: Boolean! endCursor: String }}
type PublishedDatasourcesConnection {{ nodes: [PublishedDatasource!]! {_PAGE} }}
type WorkbooksConnection {{ nodes: [Workbook!]! {_PAGE} }}
type CustomSQLTablesConnection {{ nodes: [CustomSQLTable!]! {_PAGE} }}

interface Datasource {{ {_DATASOURCE} }}
type PublishedDatasource implements Datasource {{
    {_DATASOURCE} luid: String! projectName: String owner: TableauUser! }}
type EmbeddedDatasource implements Datasource {{ {_DATASOURCE} }}
type DatasourceFilter {{ id: ID! field: Field! }}
type TableauUser {{ id: ID! name: String username: String email: String }}
type Workbook {{
    id: ID! luid: String! name: String projectName: String owner: TableauUser!
    sheets: [Sheet!]! embeddedDatasources: [EmbeddedDatasource!]!
    upstreamDatasources: [PublishedDatasource!]! }}
type Sheet {{ id: ID! name: String datasourceFields: [Field] worksheetFields: [CalculatedField] }}

interface Field {{ {_FIELD} }}
type ColumnField implements Field {{ {_FIELD} role: FieldRole }}
type CalculatedField implements Field {{ {_FIELD} role: FieldRole formula: String }}
type DatasourceField implements Field {{ {_FIELD} remoteField: Field }}
type Column {{ id: ID! name: String table: Table }}

interface Database {{ id: ID! name: String connectionType: String }}
type DatabaseServer implements Database {{ id: ID! name: String connectionType: String }}
interface Table {{ {_TABLE} }}
type DatabaseTable implements Table {{
    {_TABLE} schema: String fullName: String connectionType: String database: Database }}
type CustomSQLTable implements Table {{
    {_TABLE} query: String connectionType: String tables: [DatabaseTable!]!
    downstreamDatasources: [PublishedDatasource]! downstreamWorkbooks: [Workbook]! }}
"""
_LARGEST_PAGE = 1000
_CONNECTION_TYPE = "bigquery"


@cache
def _schema() -> graphql.GraphQLSchema:
    return graphql.build_schema(_SCHEMA)


@lru_cache(maxsize=32)
def _checked(query: str) -> tuple[graphql.DocumentNode, list[graphql.GraphQLError]]:
    document = graphql.parse(query)
    return document, graphql.validate(_schema(), document)


def answer(site: Site, query: str, variables: Node | None, node_limit: int) -> Node:
    """The body of the reply. As in Tableau, errors come in it, with a status of 200."""
    try:
        document, faults = _checked(query)
    except graphql.GraphQLError as fault:
        return {"errors": [fault.formatted]}
    if faults:
        return {"errors": [fault.formatted for fault in faults]}
    result = graphql.execute_sync(_schema(), document, _root(site), variable_values=variables)
    body: Node = dict(result.formatted)
    if _cut(body["data"], node_limit) < 0:
        message = f"Showing partial results. The request exceeded the {node_limit} node limit."
        warning = {"severity": "WARNING", "code": "NODE_LIMIT_EXCEEDED"}
        body["errors"] = [{"message": message, "extensions": warning}]
    return body


def _cut(value: object, room: int) -> int:
    """Drops the nodes that there is no room for. Gives the room left, which is then negative."""
    if isinstance(value, dict):
        for each in value.values():
            room = _cut(each, room)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            if room <= 0:
                del value[index:]
                return -1
            room = _cut(each, room - 1)
    return room


def _root(site: Site) -> Node:
    def chosen(kind: str, only: Mapping[str, Any] | None) -> list[Published]:
        ids = only and {only.get("luid"), *(only.get("luidWithin") or ())}
        return [c for c in site.content if c.kind == kind and (not ids or c.id in ids)]

    def listing(kind: str, make: Callable[[Published], Node], _: object, **given: Any) -> object:
        return list(map(make, chosen(kind, given.get("filter"))))

    def pages(kind: str, make: Callable[[Published], Node], _: object, **given: Any) -> Node:
        return _page(chosen(kind, given.get("filter")), make, given)

    def custom_sql(_: object, **given: Any) -> Node:
        queries = [(content, sql) for content in site.content for sql in content.custom_sql]
        return _page(queries, lambda pair: _custom_sql(site, *pair), given)

    return {
        "publishedDatasources": partial(listing, "datasource", _datasource),
        "publishedDatasourcesConnection": partial(pages, "datasource", _datasource),
        "workbooks": partial(listing, "workbook", _workbook),
        "workbooksConnection": partial(pages, "workbook", _workbook),
        "customSQLTablesConnection": custom_sql,
    }


def _page(items: Sequence[Any], make: Callable[[Any], Node], given: Mapping[str, Any]) -> Node:
    start = int(given.get("after") or given.get("offset") or 0)
    end = start + min(given.get("first") or 100, _LARGEST_PAGE)
    paging = {"hasNextPage": end < len(items), "endCursor": str(end)}
    return {
        "nodes": list(map(make, items[start:end])),
        "pageInfo": paging,
        "totalCount": len(items),
    }


def _datasource(content: Published) -> Node:
    user = "tabflow" if content.owned else "someone"
    return {
        "id": stable_id("node", content.id),
        "luid": content.id,
        "name": content.name,
        "projectName": content.project[-1],
        "owner": {"id": stable_id(user), "username": user, "email": f"{user}@example.com"},
        "hasExtracts": content.has_extract,
        "extractLastUpdateTime": instant(content.extract_time),
        "extractLastRefreshTime": instant(content.full_time),
        "extractLastIncrementalUpdateTime": instant(content.increment_time),
        "upstreamTables": list(map(_table, content.tables)),
        "fields": [_field(content, caption) for caption in (*content.fields, *content.measures)],
        "datasourceFilters": [
            {"id": each, "field": _field(content, each)} for each in content.filters
        ],
    }


def _workbook(content: Published) -> Node:
    own = _datasource(content)
    shown = [
        {**_field(source, caption), "__typename": "DatasourceField"}
        for source, captions in content.shows.items()
        for caption in captions
    ]
    # A connection to a published datasource is an embedded one too, with no extract.
    connections = [
        {**_datasource(Published(source.name, tables=source.tables)), "hasExtracts": False}
        for source in content.shows
    ]
    sheet = {"id": own["id"], "datasourceFields": [*own["fields"], *shown], "worksheetFields": []}
    return {
        **own,
        "embeddedDatasources": [own, *connections],
        "upstreamDatasources": list(map(_datasource, content.shows)),
        "sheets": [sheet],
    }


def _custom_sql(site: Site, content: Published, sql: str) -> Node:
    """It lists no tables, as when Tableau cannot parse the query."""
    workbooks = [c for c in site.content if c.kind == "workbook" and content in (c, *c.shows)]
    return {
        "id": stable_id(content.id, sql),
        "name": "Custom SQL Query",
        "query": sql,
        "connectionType": _CONNECTION_TYPE,
        "tables": [],
        "downstreamDatasources": [_datasource(content)] if content.kind == "datasource" else [],
        "downstreamWorkbooks": list(map(_workbook, workbooks)),
    }


def _table(place: str) -> Node:
    project, dataset, name = place.split(".")
    database = {"__typename": "DatabaseServer", "id": stable_id(project), "name": project}
    return {
        "__typename": "DatabaseTable",
        "id": stable_id(place),
        "name": name,
        "schema": dataset,
        "fullName": f"[{project}.{dataset}].[{name}]",
        "connectionType": _CONNECTION_TYPE,
        "database": database,
    }


def _field(content: Published, caption: str) -> Node:
    custom = {"__typename": "CustomSQLTable", "id": content.id}
    column = {
        "id": stable_id(content.id, caption, "column"),
        "name": caption.lower().replace(" ", "_"),
        "table": _table(content.tables[0]) if content.tables else custom,
    }
    return {
        "__typename": "ColumnField",
        "id": stable_id(content.id, caption),
        "name": caption,
        "isHidden": False,
        "role": "MEASURE" if caption in content.measures else "DIMENSION",
        "upstreamColumns": [column],
    }
