"""Finds what each datasource file names on the site, and its refresh tasks."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import count
from typing import Any
from xml.etree.ElementTree import Element

import tableauserverclient as tsc
from defusedxml.ElementTree import fromstring

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection
from tabflow_assets.core.tableau import ContentKind, Datasource, DatasourceSettings

# By default, Tableau suspends a task's schedule after this many failures in a row.
_SUSPENDED_AFTER = 5
_SUCCESS, _CANCELLED, _DONE_THROUGH_BRIDGE = 0, 2, 3
Page = Callable[[tsc.Server, tsc.RequestOptions], Any]
Projects = dict[str, tuple[str, str | None]]
"""Each project's name and parent, by its id."""

_LARGEST_PAGE = 1000
_PAST_THE_END = "400006"
_MOST_CANDIDATES = 8


@dataclass(frozen=True)
class Content:
    """A published datasource or a workbook."""

    id: str
    kind: ContentKind
    name: str
    project_path: tuple[str, ...]
    path_is_whole: bool = True
    """False if the user may not see every parent of its project."""
    owner_id: str | None = None
    has_extract: bool = True
    through_bridge: bool = False
    url: str | None = None
    updated_at: datetime | None = None
    """When it was last changed in any way, which says nothing about its data."""

    def __str__(self) -> str:
        return f'"{self.name}" in {" / ".join(self.project_path) or "no project"} (id {self.id})'


@dataclass(frozen=True)
class ExtractTask:
    id: str
    content_id: str
    kind: ContentKind
    incremental: bool
    failure_count: int
    schedule: str | None = None
    """The name or frequency of the schedule on which Tableau itself runs it."""
    frequency: str | None = None
    """Of its schedule, suspended or not, such as Weekly."""
    marked_suspended: bool = False
    """Tableau also suspends the tasks of content that nobody uses."""

    @property
    def suspended(self) -> bool:
        return self.marked_suspended or self.failed_too_often

    @property
    def failed_too_often(self) -> bool:
        return self.failure_count >= _SUSPENDED_AFTER


@dataclass(frozen=True)
class Target:
    """How to refresh one datasource of the project."""

    content: Content
    tasks: tuple[ExtractTask, ...]
    incremental: bool
    caution: str | None = None
    """What to tell the user, if the kind of refresh is only a guess."""

    @property
    def task(self) -> ExtractTask | None:
        return next((task for task in self.tasks if task.incremental == self.incremental), None)


@dataclass(frozen=True)
class Job:
    """Its times are by the server's clock, so they are compared only with each other."""

    id: str
    content_id: str | None
    created_at: datetime | None
    completed_at: datetime | None
    finish_code: int
    note: str

    @property
    def ended(self) -> bool:
        # The finish code cannot tell: a Bridge job shows 0 while it is merely assigned.
        return self.completed_at is not None

    @property
    def succeeded(self) -> bool:
        return self.ended and self.finish_code in (_SUCCESS, _DONE_THROUGH_BRIDGE)

    @property
    def cancelled(self) -> bool:
        return self.finish_code == _CANCELLED

    @property
    def may_be_only_assigned(self) -> bool:
        """Through Bridge, code 0 means assigned and 3 completed."""
        return self.ended and self.finish_code == _SUCCESS

    @property
    def lifetime(self) -> timedelta | None:
        return (
            self.completed_at - self.created_at if self.completed_at and self.created_at else None
        )


def every_page(connection: TableauConnection, purpose: str, page: Page) -> list[Any]:
    """A failed page is asked for again by itself, where the client's pager would start over."""

    def fetch(number: int, server: tsc.Server) -> Any:
        return page(server, tsc.RequestOptions(pagenumber=number, pagesize=_LARGEST_PAGE))

    items: list[Any] = []
    for number in count(1):
        try:
            found, paging = connection.ask(purpose, partial(fetch, number))
        except errors.Terminal as error:
            if number == 1 or error.code != _PAST_THE_END:
                raise
            break
        items += found
        # The total may count rows that are never sent.
        covered = max(len(items), number * (paging.page_size or 0))
        if not found or covered >= (paging.total_available or 0):
            break
    return items


def _oldest_first(options: tsc.RequestOptions) -> tsc.RequestOptions:
    """So that what is published between two pages moves no row from one to the other."""
    options.sort.add(tsc.Sort("createdAt", "asc"))
    return options


def list_projects(connection: TableauConnection) -> Projects:
    """Empty if Tableau will not list them: they only serve to tell namesakes apart."""
    try:
        items = every_page(
            connection, "list projects", lambda s, o: s.projects.get(_oldest_first(o))
        )
    except errors.Terminal:
        return {}
    return {item.id: (item.name, item.parent_id) for item in items}


def list_content(connection: TableauConnection, kind: ContentKind) -> list[Content]:
    def page(server: tsc.Server, options: tsc.RequestOptions) -> object:
        endpoint = server.workbooks if kind == "workbook" else server.datasources
        return endpoint.get(_oldest_first(options))

    items = {item.id: item for item in every_page(connection, f"list {kind}s", page)}
    projects = list_projects(connection)
    found = []
    for item in items.values():
        path, is_whole = _path(item.project_id, item.project_name, projects)
        content = Content(
            item.id,
            kind,
            item.name or "",
            path,
            is_whole,
            item.owner_id,
            has_extract=kind == "workbook" or item.has_extracts is not False,
            through_bridge=kind == "datasource" and bool(item.use_remote_query_agent),
            url=item.webpage_url,
            updated_at=item.updated_at,
        )
        found.append(content)
    return found


def list_tasks(connection: TableauConnection) -> list[ExtractTask] | None:
    """None if this user may not list them."""

    def page(server: tsc.Server, options: tsc.RequestOptions) -> object:
        reply = server.tasks.get_request(f"{server.tasks.baseurl}/extractRefreshes", options)
        paging = tsc.PaginationItem.from_response(reply.content, server.namespace)
        return _task_elements(reply.content), paging

    try:
        elements = every_page(connection, "list tasks", page)
    except errors.Terminal:
        return None
    return [task for task in map(_parse_task, elements) if task]


def reread_task(connection: TableauConnection, task: ExtractTask) -> ExtractTask | None:
    def one(server: tsc.Server) -> list[Element]:
        url = f"{server.tasks.baseurl}/extractRefreshes/{task.id}"
        return _task_elements(server.tasks.get_request(url).content)

    try:
        tasks = list(map(_parse_task, connection.ask("list tasks", one, most_tries=4)))
    except errors.Terminal:
        tasks = list(list_tasks(connection) or ())
    return next((found for found in tasks if found and found.id == task.id), None)


def _task_elements(reply: bytes) -> list[Element]:
    # Read here, because one schedule that the client finds invalid makes its whole listing raise.
    return list(fromstring(reply).findall(".//{*}extractRefresh/.."))


def _parse_task(task: Element) -> ExtractTask | None:
    element, schedule = task.findall("{*}extractRefresh")[0], task.find(".//{*}schedule")
    kinds: tuple[ContentKind, ...] = ("datasource", "workbook")
    for kind in kinds:
        if (content := element.find(f"{{*}}{kind}")) is not None:
            failures = element.get("consecutiveFailedCount", "")
            return ExtractTask(
                id=element.get("id", ""),
                content_id=content.get("id", ""),
                kind=kind,
                incremental=element.get("type", "").casefold().startswith("increment")
                or element.get("incremental") == "true",
                failure_count=int(failures) if failures.isdecimal() else 0,
                schedule=_active_schedule(schedule),
                frequency=None if schedule is None else schedule.get("frequency"),
                marked_suspended=task.get("state", "").casefold() == "suspended",
            )
    return None


def _active_schedule(schedule: Element | None) -> str | None:
    if schedule is None or schedule.get("state") == "Suspended":
        return None
    return schedule.get("name") or schedule.get("frequency") or "unnamed"


def _path(
    project_id: str | None, name: str | None, projects: Projects
) -> tuple[tuple[str, ...], bool]:
    names: list[str] = []
    while project_id in projects and len(names) < len(projects):
        project_name, project_id = projects[project_id]
        names.insert(0, project_name)
    if not names:
        return ((name,) if name else ()), False
    return tuple(names), project_id is None


class NotFound(errors.Terminal):
    """The file names nothing on the site, more than one thing, or something with no extract."""


class SiteContent:
    """Each listing is fetched once, when it is first needed."""

    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection
        self._content: dict[ContentKind, list[Content]] = {}

    def content(self, kind: ContentKind) -> list[Content]:
        if kind not in self._content:
            self._content[kind] = list_content(self._connection, kind)
        return self._content[kind]

    @cached_property
    def _listed_tasks(self) -> list[ExtractTask] | None:
        return list_tasks(self._connection)

    @property
    def tasks(self) -> list[ExtractTask]:
        return self._listed_tasks or []

    @property
    def tasks_are_refused(self) -> bool:
        return self._listed_tasks is None

    def tasks_of(self, content: Content) -> list[ExtractTask]:
        return [task for task in self.tasks if task.content_id == content.id]

    def find(self, datasource: Datasource) -> Content:
        content = match_content(datasource, self.content(datasource.settings.kind))
        if not content.has_extract:
            raise NotFound(
                f"{content} is a live connection, so it has no extract to refresh. Give it one in "
                f"Tableau, or remove {datasource.file}"
            )
        return content


def match_content(datasource: Datasource, published: Sequence[Content]) -> Content:
    settings = datasource.settings
    found = matches(settings, published)
    if len(found) == 1:
        return found[0]
    where = f" in {' / '.join(settings.project_path)}" if settings.project_path else ""
    wanted = f"with id {settings.id}" if settings.id else f'named "{settings.name}"{where}'
    if found:
        raise NotFound(
            f"{len(found)} {settings.kind}s are {wanted}: {'; '.join(map(str, found))}. "
            f"In {datasource.file}, give the path as `project: [Parent, Child]`, or the `id`"
        )
    nearest = sorted(published, key=lambda content: -_likeness(settings.name or "", content.name))
    candidates = "; ".join(map(str, nearest[:_MOST_CANDIDATES])) or "none"
    raise NotFound(
        f"the site has no {settings.kind} {wanted} that this user may see. The nearest: "
        f"{candidates}. Correct {datasource.file}, or the user's permissions"
    )


def matches(settings: DatasourceSettings, published: Sequence[Content]) -> list[Content]:
    if settings.id:
        return [content for content in published if content.id.lower() == settings.id.lower()]
    name, path = _composed([settings.name or ""]), _composed(settings.project_path)
    found = [c for c in published if _composed([c.name]) == name and _lies_in(c, path)]
    if isinstance(settings.project, str) or not path:
        return found
    # A path from the top is exact, even if a deeper project's path ends alike.
    return [c for c in found if c.path_is_whole and _composed(c.project_path) == path] or found


def _lies_in(content: Content, path: list[str]) -> bool:
    own = _composed(content.project_path)
    if content.path_is_whole and len(path) > len(own):
        return False
    return all(a == b for a, b in zip(reversed(own), reversed(path), strict=False))


def _composed(names: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFC", name) for name in names]


def _likeness(wanted: str, name: str) -> float:
    return SequenceMatcher(None, wanted.casefold(), name.casefold()).ratio()
