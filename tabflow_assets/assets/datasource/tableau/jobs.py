"""Starting, reading, finding and cancelling refresh jobs."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial

import tableauserverclient as tsc
from defusedxml.ElementTree import fromstring

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Job, Target, every_page
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection

_FINISH_CODES = {"Success": 0, "Failed": 1, "Cancelled": 2}
_REFRESH_TYPES = re.compile("extract|refresh|bridge", re.IGNORECASE)
_OLDEST_JOB_SOUGHT = timedelta(days=2)
FIRST_INCREMENTAL_API = "3.25"


class TableauJobs:
    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection
        self._content_of_job: dict[str, str | None] = {}
        self.can_list = True
        """Until Tableau refuses: the job list is for administrators only."""

    def start(self, target: Target) -> str:
        """The id of a queued job. Sent once, since a start with no reply may have made one."""
        job_id = self._connection.send("start a refresh", partial(_start, target))
        self._content_of_job[job_id] = target.content.id
        return job_id

    def read(self, job_id: str) -> Job:
        item = self._connection.ask("read a job", lambda server: server.jobs.get_by_id(job_id))
        notes = [*(item.notes or ()), *(note["text"] for note in item.status_notes or ())]
        note = " ".join(" ".join(dict.fromkeys(filter(None, notes))).split())
        return Job(
            id=job_id,
            content_id=item.datasource_id or item.workbook_id,
            created_at=item.created_at,
            completed_at=item.completed_at,
            finish_code=item.finish_code,
            note=self._connection.session.credentials.hide(note),
        )

    def read_from_list(self, job_id: str) -> Job | None:
        """For a job that cannot be read by its id. None if the list lacks it, or is refused."""
        since = f"{datetime.now(UTC) - _OLDEST_JOB_SOUGHT:%Y-%m-%dT%H:%M:%SZ}"
        try:
            rows = self._listed([tsc.Filter("createdAt", "gte", since)]) if self.can_list else []
        except errors.Terminal:
            self.can_list = False
            return None
        if (row := next((row for row in rows if row.id == job_id), None)) is None:
            return None
        code = _FINISH_CODES.get(row.status, -1)
        ended_at = None if code < 0 else row.ended_at or row.created_at
        return Job(job_id, self._content_of_job.get(job_id), row.created_at, ended_at, code, "")

    def is_administrator(self) -> bool:
        self.find_active("")
        return self.can_list

    def cancel(self, job_id: str) -> None:
        self._connection.ask("cancel a job", lambda server: server.jobs.cancel(job_id))

    def find_active(self, content_id: str) -> str | None:
        """A queued or running job for this content. None proves nothing unless `can_list`.

        A passing fault is raised, and leaves the list to be asked again.
        """
        if not self.can_list:
            return None
        try:
            active = self._active_ids()
            return next((job for job in active if self._is_refreshing(job, content_id)), None)
        except errors.Terminal:
            self.can_list = False
            return None

    def _active_ids(self) -> list[str]:
        # In this order, a job that begins between the two listings is still seen.
        rows = self._listed([tsc.Filter("status", "eq", s) for s in ("Pending", "InProgress")])
        return [
            row.id
            for row in rows
            if row.ended_at is None
            and row.status not in _FINISH_CODES
            and _REFRESH_TYPES.search(row.type or "refresh")
        ]

    def _listed(self, filters: list[tsc.Filter]) -> list[tsc.BackgroundJobItem]:
        """The rows for each filter in turn, or all rows if the server cannot filter them."""

        def rows(only: tsc.Filter | None) -> list[tsc.BackgroundJobItem]:
            def page(server: tsc.Server, options: tsc.RequestOptions) -> object:
                if only:
                    options.filter.add(only)
                return server.jobs.get(None, options)

            return every_page(self._connection, "list jobs", page)

        try:
            return [row for only in filters for row in rows(only)]
        except errors.Terminal as error:
            if not error.code.startswith("400"):
                raise
            return rows(None)

    def _is_refreshing(self, job_id: str, content_id: str) -> bool:
        """The list's rows do not say what they refresh, and only the job tells that it is over."""
        if self._content_of_job.get(job_id, content_id) != content_id:
            return False
        try:
            job = self.read(job_id)
        except errors.Gone:
            return False
        self._content_of_job[job_id] = job.content_id
        return job.content_id == content_id and not job.ended


def _start(target: Target, server: tsc.Server) -> str:
    if target.task:
        reply = server.tasks.run(tsc.TaskItem(target.task.id, "extractRefresh", priority=0))
        return str(fromstring(reply).findall(".//{*}job")[0].attrib["id"])
    if target.incremental and not server.check_at_least_version(FIRST_INCREMENTAL_API):
        raise errors.Terminal(
            f"before API {FIRST_INCREMENTAL_API} an incremental refresh needs an incremental "
            "task, and this user sees none. Add one in Tableau, or write `incremental: false` if "
            "a full refresh, which drops the rows that its source no longer has, will do"
        )
    endpoint = server.workbooks if target.content.kind == "workbook" else server.datasources
    job = endpoint.refresh(target.content.id, incremental=target.incremental)
    assert job, "the client turns 409093 into None, but our hook on its replies raises first"
    return str(job.id)
