"""Which of the project's tables and columns the site's datasources and workbooks read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from tabflow_assets.assets.datasource.tableau.catalog import Content
from tabflow_assets.assets.datasource.tableau.metadata import MetadataApi, Node, listed
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.sql.table_names import referenced_tables

_TABLE = "name schema fullName connectionType database { name }"
_COLUMNS = f"upstreamColumns {{ name table {{ __typename ... on DatabaseTable {{ {_TABLE} }} }} }}"
_UPSTREAM = f"upstreamTables {{ {_TABLE} }}"


def _query(connection: str, selection: str, *, by_id: bool = False) -> str:
    declared, passed = (
        (", $luids: [String]", ", filter: {luidWithin: $luids}") if by_id else ("", "")
    )
    return f"""query lineage($first: Int, $after: String{declared}) {{
        {connection}Connection(first: $first, after: $after{passed}) {{
            nodes {{ {selection} }} pageInfo {{ hasNextPage endCursor }} }} }}"""


_DATASOURCE_TABLES = _query("publishedDatasources", f"luid {_UPSTREAM}", by_id=True)
_EMBEDDED_TABLES = _query(
    "workbooks", f"luid embeddedDatasources {{ hasExtracts {_UPSTREAM} }}", by_id=True
)
_CUSTOM_SQL = _query(
    "customSQLTables",
    "query connectionType downstreamDatasources { luid } downstreamWorkbooks { luid }",
)
_FIELDS = _query(
    "publishedDatasources",
    f"""luid upstreamTables {{ id }} datasourceFilters {{ id }}
    fields {{ __typename name isHidden ... on ColumnField {{ role }} {_COLUMNS} }}""",
    by_id=True,
)
_WORKBOOKS = _query(
    "workbooks",
    f"""luid owner {{ username email }}
    upstreamDatasources {{ luid {_UPSTREAM} datasourceFilters {{ field {{ {_COLUMNS} }} }} }}
    embeddedDatasources {{ {_UPSTREAM} datasourceFilters {{ field {{ {_COLUMNS} }} }} }}
    sheets {{ datasourceFields {{ {_COLUMNS} }} worksheetFields {{ {_COLUMNS} }} }}""",
)
_PARAMETER = re.compile(r"<\[?Parameters\]?\.[^>]*>")
_LEGACY_NAME = re.compile(r"(?i)(\b(?:FROM|JOIN)\s+)\[([\w.:-]+)\]")


@dataclass
class ExtractFields:
    """The fields of a datasource that are plain columns of the project's tables."""

    captions: dict[tuple[str, str], str] = field(default_factory=dict)
    """By table and column, the column in lower case."""
    measures: set[str] = field(default_factory=set)
    """The captions of those that Tableau adds up."""
    is_copy: bool = False
    """Whether its rows are one table's, with no join, filter or SQL between."""


@dataclass
class WorkbookUse:
    id: str
    owner: str | None
    datasource_ids: set[str]
    tables: set[str]
    columns: dict[str, set[str]]
    """Only for the tables of which all that it uses is known."""


class TableNames:
    """Finds the project's table behind a name in Tableau."""

    def __init__(self, project: Project) -> None:
        self._bigquery = project.environment.bigquery
        self._places = {
            name: self._bigquery.place_of(name, table.settings.external or table.settings.table)
            if self._bigquery
            else TableId("", *name.split(".", 1))
            for name, table in project.tables.items()
        }
        self._found: dict[tuple[str, ...], str | None] = {}

    def of_table(self, table: Node) -> str | None:
        # `name` may be what the author renamed it to, and `fullName` may lack the project.
        parts = _parts(table.get("fullName") or table.get("name") or "")
        if len(parts) == 1 and table.get("schema"):
            parts = [*_parts(table["schema"]), *parts]
        database = (table.get("database") or {}).get("name") or ""
        if len(parts) == 2 and database not in ("", parts[0], table.get("connectionType")):
            parts = [database, *parts]
        return self._find(tuple(parts)) if self._may_be_ours(table) else None

    def in_query(self, custom_sql: Node) -> set[str]:
        """Tableau cannot parse much of BigQuery's SQL, and then lists no table."""
        sql = _LEGACY_NAME.sub(r"\1`\2`", _PARAMETER.sub("NULL", custom_sql.get("query") or ""))
        try:
            references = referenced_tables(sql) if self._may_be_ours(custom_sql) else []
        except TabflowError:
            return set()
        return set(filter(None, (self._find(tuple(_parts(each.name))) for each in references)))

    def _may_be_ours(self, node: Node) -> bool:
        return not self._bigquery or "bigquery" in (node.get("connectionType") or "bigquery")

    def _find(self, parts: tuple[str, ...]) -> str | None:
        if parts not in self._found:
            found = [name for name, place in self._places.items() if _names(parts, place)]
            self._found[parts] = found[0] if len(found) == 1 else None
        return self._found[parts]


def _parts(name: str) -> list[str]:
    """At most a project, a dataset and a table. A project's own name may hold a dot or a colon."""
    plain = re.sub(r"[\[\]`\"]", "", name)
    return re.sub(r":(?=\w+\.[^.]+$)", ".", plain).rsplit(".", 2)


def _names(parts: Sequence[str], place: TableId) -> bool:
    *parents, table = parts
    places = zip(reversed(parents), (place.dataset, place.project), strict=False)
    return all(ours in (theirs, "") for theirs, ours in places) and fnmatchcase(table, place.name)


class SiteLineage:
    """Each method raises `TableauError` if the Metadata API is off or does not answer."""

    def __init__(self, project: Project, metadata: MetadataApi) -> None:
        self._metadata, self._names = metadata, TableNames(project)

    def tables_read(self, contents: Sequence[Content]) -> dict[str, set[str]]:
        """By id, the tables that each one's extracts are taken from."""
        read: dict[str, set[str]] = {content.id: set() for content in contents}
        for kind, query in (("datasource", _DATASOURCE_TABLES), ("workbook", _EMBEDDED_TABLES)):
            ids = [content.id for content in contents if content.kind == kind]
            for node, _ in self._metadata.nodes(query, luids=ids) if ids else ():
                embedded = [e for e in listed(node, "embeddedDatasources") if e.get("hasExtracts")]
                read[node.get("luid", "")] = self._tables([node, *embedded])
        return {each.id: read[each.id] | self._in_sql.get(each.id, set()) for each in contents}

    def fields(self, contents: Sequence[Content]) -> dict[str, ExtractFields]:
        found, ids = {}, [content.id for content in contents if content.kind == "datasource"]
        for node, is_whole in self._metadata.nodes(_FIELDS, luids=ids) if ids else ():
            own = found[node["luid"]] = ExtractFields()
            is_plain = not (listed(node, "datasourceFilters") or node["luid"] in self._in_sql)
            own.is_copy = is_whole and is_plain and len(listed(node, "upstreamTables")) == 1
            for each in listed(node, "fields"):
                is_column = each.get("__typename") == "ColumnField" and not each.get("isHidden")
                columns = list(self._columns([each]))
                if is_column and each.get("name") and len(columns) == 1:
                    table, column = columns[0]
                    own.captions.setdefault((table, column.lower()), each["name"])
                    own.measures.update([each["name"]] if each.get("role") == "MEASURE" else ())
        return found

    def workbooks(self) -> Iterator[WorkbookUse]:
        for node, is_whole in self._metadata.nodes(_WORKBOOKS):
            published = listed(node, "upstreamDatasources")
            sources = [*published, *listed(node, "embeddedDatasources")]
            ids = {each["luid"] for each in published if each.get("luid")}
            through_sql = set().union(*(self._in_sql.get(i, ()) for i in (node["luid"], *ids)))
            fields = [
                *(f.get("field") or {} for s in sources for f in listed(s, "datasourceFilters")),
                *(f for s in listed(node, "sheets") for f in listed(s, "datasourceFields")),
                *(f for s in listed(node, "sheets") for f in listed(s, "worksheetFields")),
            ]
            columns: dict[str, set[str]] = defaultdict(set)
            for table, column in self._columns(fields) if is_whole else ():
                if table not in through_sql:
                    columns[table].add(column)
            owner = node.get("owner") or {}
            yield WorkbookUse(
                node["luid"],
                owner.get("email") or owner.get("username"),
                ids,
                self._tables(sources) | through_sql,
                dict(columns),
            )

    @cached_property
    def _in_sql(self) -> Mapping[str, set[str]]:
        """The tables in the custom SQL of each datasource or workbook that has some, by id."""
        read: dict[str, set[str]] = defaultdict(set)
        for node, _ in self._metadata.nodes(_CUSTOM_SQL):
            # A datasource's SQL also lies upstream of its workbooks, but is not theirs.
            owners = listed(node, "downstreamDatasources") or listed(node, "downstreamWorkbooks")
            for owner in owners:
                read[owner.get("luid", "")] |= self._names.in_query(node)
        return dict(read)

    def _tables(self, datasources: Iterable[Node]) -> set[str]:
        tables = (table for each in datasources for table in listed(each, "upstreamTables"))
        return set(filter(None, map(self._names.of_table, tables)))

    def _columns(self, fields: Iterable[Node]) -> Iterator[tuple[str, str]]:
        for column in (column for each in fields for column in listed(each, "upstreamColumns")):
            table = column.get("table") or {}
            name = table.get("__typename") == "DatabaseTable" and self._names.of_table(table)
            if name and column.get("name"):
                yield name, column["name"].partition(".")[0]


def unlisted_tables(datasource: Datasource, read: Iterable[str]) -> list[str]:
    """Those that it reads in Tableau and `reads` lacks. With `reads: []` none is wanted."""
    if "reads" in datasource.settings.model_fields_set and not datasource.reads:
        return []
    return sorted(set(read).difference(datasource.reads))


def unlisted_notice(datasource: Datasource, tables: Iterable[str]) -> str:
    return (
        f"it reads {', '.join(tables)}, which `reads` lacks, so a change there would leave it "
        f"stale unnoticed. Add that to `reads` in {datasource.file}"
    )
