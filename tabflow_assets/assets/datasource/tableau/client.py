"""Everything that Tabflow asks of one Tableau site, over one shared session."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from xml.etree.ElementTree import Element, SubElement, tostring

import tableauserverclient as tsc
from defusedxml.ElementTree import fromstring

from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.state import SiteMemory
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.auth import SharedSession, TableauCredentials
from tabflow_assets.assets.datasource.tableau.catalog import Content, SiteContent
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection
from tabflow_assets.assets.datasource.tableau.errors import one_line
from tabflow_assets.assets.datasource.tableau.jobs import TableauJobs
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import ContentKind, TableauSettings
from tabflow_assets.state.database import StateStore

_TIME_QUERIES: dict[ContentKind, str] = {
    "datasource": """query extractTimes($luids: [String]) {
        publishedDatasources(filter: {luidWithin: $luids}) { luid extractLastUpdateTime } }""",
    "workbook": """query extractTimes($luids: [String]) {
        workbooks(filter: {luidWithin: $luids}) {
            luid embeddedDatasources { extractLastUpdateTime } } }""",
}
# Marks a warning as ours, so that one which a person wrote is never touched.
_SIGNATURE = "Tabflow: "
_PURPOSE = "set a data quality warning"


class Extracts:
    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection
        self.has_metadata_api = True
        """Until Tableau says otherwise: it can be off on Tableau Server."""

    def update_times(self, contents: Sequence[Content]) -> dict[str, datetime]:
        """By id, as far as the Metadata API tells. `updatedAt` says nothing about the data."""
        times: dict[str, datetime] = {}
        for kind, query in _TIME_QUERIES.items():
            ids = [content.id for content in contents if content.kind == kind]
            if ids and self.has_metadata_api:
                request = partial(_update_times, query, ids)
                try:
                    times |= self._connection.ask("use the Metadata API", request, most_tries=3)
                except errors.TableauError as error:
                    self.has_metadata_api = isinstance(error, errors.Transient)
        return times

    def measure(self, content: Content, field: str) -> tuple[int, object]:
        """The field's COUNT and MAX, by the VizQL Data Service. The client has no call for it."""
        request = partial(self._query, content, field)
        return self._connection.ask("query an extract", request, own_quota=True)

    def _query(self, content: Content, field: str, server: tsc.Server) -> tuple[int, object]:
        fields = [
            {"fieldCaption": field, "function": "COUNT", "fieldAlias": "n"},
            {"fieldCaption": field, "function": "MAX", "fieldAlias": "last"},
        ]
        query = {"datasource": {"datasourceLuid": content.id}, "query": {"fields": fields}}
        url = f"{server.server_address}/api/v1/vizql-data-service/query-datasource"
        answer = server.datasources.post_request(url, json.dumps(query), "application/json").json()
        if error := answer.get("error"):
            details = error if isinstance(error, dict) else {"message": error}
            code = str(details.get("errorCode", "an error"))
            text = one_line(self._connection.session.credentials.hide(str(details.get("message"))))
            message = f"Tableau answered {code} ({text})"
            if code.startswith("429"):
                raise errors.Throttled(message, code, wait=None)
            raise (errors.NoReply if code.startswith("5") else errors.Terminal)(message, code)
        row = answer["data"][0] if answer["data"] else {"n": 0, "last": None}
        return int(row["n"] or 0), row.get("last")


def _update_times(query: str, ids: list[str], server: tsc.Server) -> dict[str, datetime]:
    answer = server.metadata.query(query, {"luids": ids})
    if not answer.get("data"):
        raise errors.Terminal("the Metadata API gave no data")
    times: dict[str, datetime] = {}
    for row in chain.from_iterable(answer["data"].values()):
        for extract in row.get("embeddedDatasources", [row]):
            if text := extract.get("extractLastUpdateTime"):
                at = datetime.fromisoformat(text)
                at = at.replace(tzinfo=at.tzinfo or UTC)
                times[row["luid"]] = max(at, times.get(row["luid"], at))
    return times


class QualityWarnings:
    """The client's own calls address the datasource, and cannot single out one warning."""

    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection

    def set(self, content: Content, last_refresh: datetime | None, *, stale: bool) -> None:
        """Puts our warning on a datasource, or takes it off. A workbook cannot have one."""
        message = f"{_SIGNATURE}this data is out of date."
        if last_refresh:
            message += f" It was refreshed on {last_refresh.astimezone(UTC):%Y-%m-%d at %H:%M} UTC."
        if content.kind == "datasource":
            # Each try looks first, so a lost reply never leads to a second warning.
            request = partial(_reconcile, content, message if stale else None)
            self._connection.ask(_PURPOSE, request, most_tries=4)

    def ours(self, content: Content) -> dict[str, str]:
        """The message of each of our warnings on it, by id."""
        return self._connection.ask(_PURPOSE, partial(_ours, content), most_tries=4)


def _reconcile(content: Content, message: str | None, server: tsc.Server) -> None:
    present = _ours(content, server)
    for warning_id, text in present.items():
        if text != message:
            server.datasources.delete_request(f"{_base(server)}/{warning_id}")
    if message and message not in present.values():
        body = Element("tsRequest")
        flags = {"type": "STALE", "isActive": "true", "isSevere": "false"}
        SubElement(body, "dataQualityWarning", flags, message=message)
        server.datasources.post_request(f"{_base(server)}/datasource/{content.id}", tostring(body))


def _ours(content: Content, server: tsc.Server) -> dict[str, str]:
    try:
        reply = server.datasources.get_request(f"{_base(server)}/datasource/{content.id}")
    except errors.Gone:
        return {}
    return {
        warning.attrib["id"]: warning.attrib["message"]
        for warning in fromstring(reply.content).findall(".//{*}dataQualityWarning")
        if warning.get("message", "").startswith(_SIGNATURE)
    }


def _base(server: tsc.Server) -> str:
    return f"{server.baseurl}/sites/{server.site_id}/dataQualityWarnings"


class TableauClient:
    """Making one sends nothing: the first request signs in."""

    def __init__(self, project: Project, settings: TableauSettings, state: StateStore) -> None:
        self.settings = settings
        self.simulated = project.environment.tableau is None
        self.policy = Policy.of(settings)
        self.memory = SiteMemory(state, simulated=self.simulated)
        verifies = any(datasource.settings.verify for datasource in project.datasources.values())
        credentials = TableauCredentials(settings, verifies=verifies)
        ca_file = project.resolve(settings.ca_file) if settings.ca_file else None
        session = SharedSession(settings, credentials, state, self.memory, self.policy, ca_file)
        self.connection = TableauConnection(session, self.memory, self.policy)
        self.catalog = SiteContent(self.connection)
        self.jobs = TableauJobs(self.connection)
        self.extracts = Extracts(self.connection)
        self.quality_warnings = QualityWarnings(self.connection)
