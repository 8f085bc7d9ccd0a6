"""Everything that Tabflow asks of one Tableau site, over one shared session."""

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import partial
from typing import NamedTuple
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
from tabflow_assets.assets.datasource.tableau.metadata import MetadataApi
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import TableauSettings, Verify
from tabflow_assets.state.database import StateStore

# Marks a warning as ours, so that one which a person wrote is never touched.
_SIGNATURE = "Tabflow: "
_PURPOSE = "set a data quality warning"


class Totals(NamedTuple):
    """What `verify` compares."""

    rows: int
    """The COUNT of the field."""
    latest: object
    sums: Mapping[str, object] = {}
    """By caption."""
    earliest: object = None
    """Known only of a table."""


class Extracts:
    """Queries of the VizQL Data Service, for which the client has no call."""

    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection

    def measure(self, content: Content, verify: Verify, since: date | int | None = None) -> Totals:
        """With `since`, rows whose field is less than that are left out."""
        request = partial(self._query, content, verify, since)
        return self._connection.ask("query an extract", request, own_quota=True)

    def _query(
        self, content: Content, verify: Verify, since: date | int | None, server: tsc.Server
    ) -> Totals:
        sums = {f"sum{number}": caption for number, caption in enumerate(verify.sums)}
        fields = [
            {"fieldCaption": verify.field, "function": "COUNT", "fieldAlias": "n"},
            {"fieldCaption": verify.field, "function": "MAX", "fieldAlias": "last"},
            *({"fieldCaption": c, "function": "SUM", "fieldAlias": a} for a, c in sums.items()),
        ]
        filters = {} if since is None else {"filters": [_at_least(verify.field, since)]}
        query = {
            "datasource": {"datasourceLuid": content.id},
            "query": {"fields": fields, **filters},
        }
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
        return Totals(int(row["n"] or 0), row.get("last"), {c: row.get(a) for a, c in sums.items()})


def _at_least(field: str, least: date | int) -> dict[str, object]:
    bound: dict[str, object] = {"filterType": "QUANTITATIVE_NUMERICAL", "min": least}
    if isinstance(least, date):
        bound = {"filterType": "QUANTITATIVE_DATE", "minDate": least.isoformat()}
    rule = {"quantitativeFilterType": "MIN", "includeNulls": True}
    return {"field": {"fieldCaption": field}, **rule, **bound}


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

    def __init__(
        self,
        project: Project,
        settings: TableauSettings,
        state: StateStore,
        *,
        verifies: bool = False,
    ) -> None:
        """`verifies` asks for the scope of `verify`, although no datasource has it yet."""
        self.settings = settings
        self.simulated = project.environment.tableau is None
        self.policy = Policy.of(settings)
        self.memory = SiteMemory(state, simulated=self.simulated)
        verifies |= any(datasource.settings.verify for datasource in project.datasources.values())
        credentials = TableauCredentials(settings, verifies=verifies)
        ca_file = project.resolve(settings.ca_file) if settings.ca_file else None
        session = SharedSession(settings, credentials, state, self.memory, self.policy, ca_file)
        self.connection = TableauConnection(session, self.memory, self.policy)
        self.catalog = SiteContent(self.connection)
        self.jobs = TableauJobs(self.connection)
        self.metadata = MetadataApi(self.connection)
        self.extracts = Extracts(self.connection)
        self.quality_warnings = QualityWarnings(self.connection)
