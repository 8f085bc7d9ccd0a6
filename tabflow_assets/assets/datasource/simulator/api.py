"""The part of Tableau's APIs that Tabflow uses."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from tabflow_assets.assets.datasource.simulator import messages, metadata
from tabflow_assets.assets.datasource.simulator.accounts import Accounts
from tabflow_assets.assets.datasource.simulator.messages import (
    HttpRequest,
    Refusal,
    Reply,
    node,
    xml_reply,
)
from tabflow_assets.assets.datasource.simulator.site import (
    Published,
    Rows,
    SimulatedJob,
    Site,
    stable_id,
)

_SITE_ID = stable_id("site")
_REST = r"/api/\d+\.\d+"
_SITE = f"{_REST}/sites/{_SITE_ID}"
_ID = "([^/]+)"

# The method of `Api` that answers, the request, and the scope that it needs.
_ROUTES = (
    ("server_info", f"GET {_REST}/serverInfo", None),
    ("sign_in", f"POST {_REST}/auth/signin", None),
    ("list_projects", f"GET {_SITE}/projects", "content:read"),
    ("list_content", f"GET {_SITE}/(datasource|workbook)s", "content:read"),
    ("list_tasks", f"GET {_SITE}/tasks/extractRefreshes", "tasks:read"),
    ("read_task", f"GET {_SITE}/tasks/extractRefreshes/{_ID}", "tasks:read"),
    ("run_task", f"POST {_SITE}/tasks/extractRefreshes/{_ID}/runNow", "tasks:run"),
    ("refresh", f"POST {_SITE}/(?:datasource|workbook)s/{_ID}/refresh", "tasks:run"),
    ("list_jobs", f"GET {_SITE}/jobs", "jobs:read"),
    ("read_job", f"GET {_SITE}/jobs/{_ID}", "jobs:read"),
    ("cancel_job", f"PUT {_SITE}/jobs/{_ID}", "jobs:update"),
    ("metadata", "POST /api/metadata/graphql", "content:read"),
    ("query", "POST /api/v1/vizql-data-service/query-datasource", "viz_data_service:read"),
    ("list_warnings", f"GET {_SITE}/dataQualityWarnings/datasource/{_ID}", "labels:read"),
    ("add_warning", f"POST {_SITE}/dataQualityWarnings/datasource/{_ID}", "labels:create"),
    ("delete_warning", f"DELETE {_SITE}/dataQualityWarnings/{_ID}", "labels:delete"),
)


@dataclass
class Api:
    site: Site
    accounts: Accounts = field(default_factory=Accounts)
    version: str = "3.27"
    language: str = "en"
    largest_page: int = 1000
    unsent_rows: int = 0
    """How many more rows a list's total counts than it has."""
    node_limit: int = 20_000
    secret_expires_in: str = "364:23:59"
    """Days, hours and minutes."""
    other_jobs: dict[str, str] = field(default_factory=dict)
    """The type of each running job that is no refresh, by id. None can be read."""
    warnings: dict[str, dict[str, str]] = field(default_factory=dict)
    """The attributes of each data quality warning, by its id."""

    def route(self, request: HttpRequest) -> tuple[str, Callable[[], Reply]]:
        """The route's name, and a function that carries the request out."""
        for name, pattern, scope in _ROUTES:
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                return name, partial(self._answer, name, scope, request, match.groups())
        return "unknown", Refusal("404000", "There is no such resource.").as_xml

    def _answer(
        self, name: str, scope: str | None, request: HttpRequest, parts: tuple[str, ...]
    ) -> Reply:
        handler: Callable[..., Reply] = getattr(self, f"_{name}")
        try:
            with self.site.guard:
                self.site.advance()
                if scope:
                    self.accounts.authorise(request.token, f"tableau:{scope}")
                return handler(request, *parts)
        except Refusal as refusal:
            return refusal.as_json() if name == "query" else refusal.as_xml(self.language)

    def _server_info(self, _: HttpRequest) -> Reply:
        product = messages.text_node("productVersion", "simulated", build="0")
        version = messages.text_node("restApiVersion", self.version)
        return xml_reply(node("serverInfo", [product, version]))

    def _sign_in(self, request: HttpRequest) -> Reply:
        (credentials,) = fromstring(request.body).findall("credentials")
        site = credentials.findall("site")[0].get("contentUrl", "")
        token = self.accounts.sign_in(credentials.attrib, site)
        parts = [node("site", id=_SITE_ID, contentUrl=site), node("user", id=stable_id("user"))]
        expiry = self.secret_expires_in if "personalAccessTokenName" in credentials.attrib else None
        return xml_reply(node("credentials", parts, token=token, estimatedTimeToExpiration=expiry))

    def _list_projects(self, request: HttpRequest) -> Reply:
        paths = {c.project[: n + 1] for c in self.site.content for n in range(len(c.project))}
        return self._page(request, "projects", list(map(messages.project_node, sorted(paths))))

    def _list_content(self, request: HttpRequest, kind: str) -> Reply:
        found = [messages.content_node(c) for c in self.site.content if c.kind == kind]
        return self._page(request, f"{kind}s", found)

    def _list_tasks(self, _: HttpRequest) -> Reply:
        visible = [c for c in self.site.content if c.owned or self.accounts.administrator]
        return xml_reply(
            node("tasks", [messages.task_node(c, t) for c in visible for t in c.tasks])
        )

    def _read_task(self, _: HttpRequest, task_id: str) -> Reply:
        return xml_reply(messages.task_node(*self._task(task_id)))

    def _run_task(self, _: HttpRequest, task_id: str) -> Reply:
        content, task_type = self._task(task_id)
        return self._start(content, incremental=task_type == "IncrementExtractTask")

    def _refresh(self, request: HttpRequest, content_id: str) -> Reply:
        incremental = b'incremental="true"' in request.body
        return self._start(self._content(content_id), incremental=incremental)

    def _list_jobs(self, request: HttpRequest) -> Reply:
        if not self.accounts.administrator:
            raise Refusal("403004", "Only an administrator may list jobs.")
        status = request.query.get("filter", "").partition("status:eq:")[2]
        jobs = [job for job in self.site.jobs.values() if status in ("", messages.job_status(job))]
        others = [
            node("backgroundJob", id=job_id, status="InProgress", jobType=kind)
            for job_id, kind in self.other_jobs.items()
            if status in ("", "InProgress")
        ]
        return self._page(request, "backgroundJobs", [*others, *map(messages.job_row, jobs)])

    def _read_job(self, _: HttpRequest, job_id: str) -> Reply:
        return xml_reply(messages.job_node(self._job(job_id)))

    def _cancel_job(self, _: HttpRequest, job_id: str) -> Reply:
        self.site.cancel(self._job(job_id))
        return xml_reply()

    def _metadata(self, request: HttpRequest) -> Reply:
        sent = json.loads(request.body)
        answer = metadata.answer(self.site, sent["query"], sent["variables"], self.node_limit)
        return messages.json_reply(answer)

    def _query(self, request: HttpRequest) -> Reply:
        sent = json.loads(request.body)
        content, query = self._content(sent["datasource"]["datasourceLuid"]), sent["query"]
        filters, row = query.get("filters", ()), {}
        parts = [part for part in content.extract if all(_passes(part, f) for f in filters)]
        keys = [part.latest for part in parts if part.latest is not None]
        for wanted in query["fields"]:
            caption = wanted["fieldCaption"]
            if caption not in (*content.fields, *content.measures):
                raise Refusal("404934", f"Unknown field: {caption}.")
            row[wanted["fieldAlias"]] = {
                "COUNT": sum(part.size for part in parts),
                "MAX": keys[-1] if keys else None,
                "SUM": sum(float(part.sums.get(caption) or 0) for part in parts) if parts else None,
            }[wanted["function"]]
        return messages.json_reply({"data": [row]})

    def _list_warnings(self, _: HttpRequest, content_id: str) -> Reply:
        found = [w for w in self.warnings.values() if w["contentId"] == content_id]
        nodes = [Element("dataQualityWarning", warning) for warning in found]
        return xml_reply(node("dataQualityWarningList", nodes))

    def _add_warning(self, request: HttpRequest, content_id: str) -> Reply:
        sent = fromstring(request.body).findall("dataQualityWarning")[0].attrib
        warning = {**sent, "id": str(uuid.uuid4()), "contentId": self._content(content_id).id}
        self.warnings[warning["id"]] = warning
        return xml_reply(Element("dataQualityWarning", warning))

    def _delete_warning(self, _: HttpRequest, warning_id: str) -> Reply:
        if self.warnings.pop(warning_id, None) is None:
            raise Refusal("404030", "There is no such warning.")
        return Reply(204)

    def _start(self, content: Published, *, incremental: bool) -> Reply:
        if not (content.owned or self.accounts.administrator):
            raise Refusal("403004", "The user may not refresh this extract.")
        if not content.has_extract:
            raise Refusal("403000", "An extract refresh is not allowed for this datasource.")
        job = self.site.queue(content, incremental=incremental)
        if job is None:
            raise Refusal("409093", f"A job for '{content.name}' is already queued.")
        return xml_reply(messages.job_node(job), status=202)

    def _page(self, request: HttpRequest, tag: str, items: list[Element]) -> Reply:
        size = min(int(request.query.get("pageSize", 100)), self.largest_page)
        number = int(request.query.get("pageNumber", 1))
        if number > 1 and (number - 1) * size >= len(items):
            raise Refusal("400006", "The page number is not valid.")
        total = len(items) + self.unsent_rows
        paging = node("pagination", pageNumber=number, pageSize=size, totalAvailable=total)
        return xml_reply(paging, node(tag, items[(number - 1) * size : number * size]))

    def _content(self, content_id: str) -> Published:
        for content in self.site.content:
            if content.id == content_id:
                return content
        raise Refusal("404004", "There is no such datasource or workbook.")

    def _task(self, task_id: str) -> tuple[Published, str]:
        for content in self.site.content:
            for task_type in content.tasks:
                if content.task_id(task_type) == task_id:
                    return content, task_type
        raise Refusal("404026", "There is no such task.")

    def _job(self, job_id: str) -> SimulatedJob:
        if job_id in self.other_jobs:
            raise Refusal("400031", "There was a problem querying the job.")
        if job_id not in self.site.jobs:
            raise Refusal("404031", "There is no such job.")
        return self.site.jobs[job_id]


def _passes(part: Rows, rule: Mapping[str, Any]) -> bool:
    if part.latest is None:
        return bool(rule.get("includeNulls"))
    if rule["filterType"] == "QUANTITATIVE_DATE":
        return bool(str(part.latest) >= rule["minDate"])
    return bool(part.latest >= rule["min"])
