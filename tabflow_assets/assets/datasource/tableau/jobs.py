"""Starting, reading, finding and cancelling refresh jobs."""

from functools import partial

import tableauserverclient as tsc
from defusedxml.ElementTree import fromstring

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Job, Target, every_page
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection

_ENDED = ("Success", "Failed", "Cancelled")
_FIRST_INCREMENTAL_API = "3.25"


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
        try:
            # In this order, a job that begins between the two listings is still seen.
            rows = [*self._listed("Pending"), *self._listed("InProgress")]
        except errors.Terminal as error:
            if not error.code.startswith("400"):
                raise
            rows = self._listed(None)
        return [row.id for row in rows if row.ended_at is None and row.status not in _ENDED]

    def _listed(self, status: str | None) -> list[tsc.BackgroundJobItem]:
        def page(server: tsc.Server, options: tsc.RequestOptions) -> object:
            if status:
                options.filter.add(tsc.Filter("status", "eq", status))
            return server.jobs.get(None, options)

        return every_page(self._connection, "list jobs", page)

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
    if target.incremental and not server.check_at_least_version(_FIRST_INCREMENTAL_API):
        raise errors.Terminal(
            f"before API {_FIRST_INCREMENTAL_API} an incremental refresh needs an incremental "
            "task, and it has none. Add one in Tableau, or remove `incremental`"
        )
    endpoint = server.workbooks if target.content.kind == "workbook" else server.datasources
    job = endpoint.refresh(target.content.id, incremental=target.incremental)
    assert job, "the client turns 409093 into None, but our hook on its replies raises first"
    return str(job.id)
