"""Requests and replies, and Tableau's XML for them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, tostring

from tabflow_assets.assets.datasource.simulator.site import Published, SimulatedJob, stable_id

_SUMMARIES = {
    "en": {400: "Bad Request", 401: "Unauthorized Access", 403: "Forbidden", 404: "Not Found",
           409: "Conflict", 429: "Too Many Requests"},
    "ja": {400: "不正な要求", 401: "不正なアクセス", 403: "禁止されています", 404: "見つかりません",
           409: "リソースの競合", 429: "要求が多すぎます"},
}  # fmt: skip


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    query: Mapping[str, str]
    token: str | None
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes = b""
    content_type: str = "application/xml"
    headers: Mapping[str, str] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, code: str, detail: str = "") -> None:
        self.code, self.detail = code, detail

    def as_xml(self, language: str = "en") -> Reply:
        status = int(self.code[:3])
        summary = _SUMMARIES[language].get(status, "Error")
        detail = self.detail if language == "en" else summary
        parts = [text_node("summary", summary), text_node("detail", detail)]
        return xml_reply(node("error", parts, code=self.code), status=status)

    def as_json(self) -> Reply:
        return json_reply({"errorCode": self.code, "message": self.detail}, int(self.code[:3]))


def node(tag: str, children: Iterable[Element] = (), **attributes: object) -> Element:
    element = Element(tag, {k: str(v) for k, v in attributes.items() if v is not None})
    element.extend(list(children))
    return element


def text_node(tag: str, text: str, **attributes: object) -> Element:
    element = node(tag, (), **attributes)
    element.text = text
    return element


def xml_reply(*children: Element, status: int = 200) -> Reply:
    root = node("tsResponse", children, xmlns="http://tableau.com/api")
    return Reply(status, tostring(root, encoding="utf-8", xml_declaration=True))


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value, default=str).encode(), "application/json")


def instant(seconds: float | None) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None


def content_node(content: Published) -> Element:
    project = node("project", id=stable_id(*content.project), name=content.project[-1])
    owner = node("owner", id=stable_id("user" if content.owned else "someone else"))
    return node(
        content.kind,
        [project, owner],
        id=content.id,
        name=content.name,
        hasExtracts=str(content.has_extract).lower(),
        useRemoteQueryAgent=str(content.bridge).lower(),
        webpageUrl=f"https://tableau.example.com/#/{content.kind}s/{content.id[:8]}",
        updatedAt=instant(content.updated_at),
    )


def project_node(path: tuple[str, ...]) -> Element:
    parent = stable_id(*path[:-1]) if len(path) > 1 else None
    return node("project", id=stable_id(*path), name=path[-1], parentProjectId=parent)


def task_node(content: Published, task_type: str) -> Element:
    parts = [node(content.kind, id=content.id)]
    if minutes := content.schedule_minutes:
        intervals = node("intervals", [node("interval", minutes=minutes)])
        details = node("frequencyDetails", [intervals], start="00:00:00", end="00:00:00")
        parts.append(node("schedule", [details], frequency="Hourly", state="Active"))
    refresh = node(
        "extractRefresh",
        parts,
        id=content.task_id(task_type),
        type=task_type,
        priority=50,
        consecutiveFailedCount=content.failure_count,
    )
    return node("task", [refresh], state=content.task_state)


def job_node(job: SimulatedJob) -> Element:
    parts = [node(job.content.kind, id=job.content.id, name=job.content.name)]
    if job.ended and job.note:
        parts.append(text_node("notes", job.note))
    code_so_far = 0 if job.content.bridge else None
    return node(
        "job",
        [node("extractRefreshJob", parts)],
        id=job.id,
        type="RefreshExtract",
        createdAt=instant(job.created_at),
        startedAt=instant(job.started_at),
        completedAt=instant(job.ends_at) if job.ended else None,
        finishCode=job.finish_code if job.ended else code_so_far,
    )


def job_status(job: SimulatedJob) -> str:
    if job.ended:
        return {1: "Failed", 2: "Cancelled"}.get(job.finish_code, "Success")
    return "InProgress" if job.started_at else "Pending"


def job_row(job: SimulatedJob) -> Element:
    return node(
        "backgroundJob",
        id=job.id,
        status=job_status(job),
        jobType="increment_extracts" if job.incremental else "refresh_extracts",
        createdAt=instant(job.created_at),
        endedAt=instant(job.ends_at) if job.ended else None,
    )
