"""Runs jobs: each under an id chosen first, with labels, a deadline and retries by reason."""

import re
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

from google.api_core.exceptions import Conflict, NotFound
from google.cloud import bigquery

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import Refusal, TabflowError, TransientError
from tabflow_assets.core.schema import Schema, schema_to_json
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.table import Table
from tabflow_assets.storage.google_service import TRANSIENT_REASONS
from tabflow_assets.warehouse.bigquery.connection import Connection, reference
from tabflow_assets.warehouse.bigquery.definition import schema_of
from tabflow_assets.warehouse.bigquery.failures import TIMEOUT_ADVICE, failure, reason_of_job

Job = TypeVar("Job", bigquery.QueryJob, bigquery.LoadJob)
Values = Mapping[str, date | datetime | str | list[str]]

_ATTEMPTS = 6
_UPLOAD_SECONDS = 600
# A job is looked at after an eighth of its age, within these bounds, so little time is lost.
_POLL_SECONDS = 0.1, 2.0


def label_value(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", text.lower())[:63]


class Jobs:
    """The jobs for one table in one run, and what they cost. Safe to share between threads."""

    def __init__(
        self, connection: Connection, table: Table | None = None, run_id: str = ""
    ) -> None:
        self._connection = connection
        self._settings = connection.settings
        self._name = table.name if table else ""
        ours = {"tabflow_table": self._name, "tabflow_run": run_id}
        self._labels = {key: label_value(value) for key, value in ours.items() if value}
        self._labels |= table.settings.bigquery.labels if table else {}
        self._guard = threading.Lock()
        self._costs: list[tuple[int, str]] = []
        self.is_backfill = False

    def query(
        self,
        step: str,
        sql: str,
        values: Values | None = None,
        on_submit: Callable[[str], None] = lambda job_id: None,
        attempts: int = _ATTEMPTS,
    ) -> bigquery.QueryJob:
        config = self._query_config(sql, values or {})
        if limit := self._settings.maximum_bytes_billed:
            config.maximum_bytes_billed = limit
            config.script_options = bigquery.ScriptOptions(statement_byte_budget=limit)
        # A transaction that waits in a queue would hold up every later one on its table.
        if self.is_backfill and step != "publish":
            config.priority = self._settings.backfill_priority.upper()

        def submit(**request: Any) -> bigquery.QueryJob:
            on_submit(request["job_id"])
            return self._connection.client.query(sql, config, job_retry=None, **request)

        return self._run(step, config, submit, attempts)

    def dry_run(self, sql: str, values: Values, location: str | None = None) -> int:
        """The bytes that the query would read. It raises if the query cannot run at all."""
        return self._planned(sql, values, location).total_bytes_processed or 0

    def result_columns(self, sql: str, values: Values) -> Schema:
        """Of a query, by a dry run."""
        fields = [field.to_api_repr() for field in self._planned(sql, values).schema or ()]
        return schema_of({"schema": {"fields": fields}})

    def _planned(self, sql: str, values: Values, location: str | None = None) -> bigquery.QueryJob:
        config = self._query_config(sql, values)
        config.dry_run, config.use_query_cache = True, False
        submit = partial(
            self._connection.client.query, location=location or self._connection.location
        )
        return self._connection.call(partial(submit, sql, config, job_retry=None))

    def load(self, source: Path | Sequence[str], kind: str, schema: Schema, into: TableId) -> int:
        """Appends a local file, or objects in a bucket, and returns the number of rows."""
        options = {
            "sourceFormat": kind,
            "schema": {"fields": schema_to_json(schema)},
            "createDisposition": "CREATE_NEVER",
            "writeDisposition": "WRITE_APPEND",
            "ignoreUnknownValues": False,
            "maxBadRecords": 0,
            **({"parquetOptions": {"enableListInference": True}} if kind == "PARQUET" else {}),
        }
        config = cast(
            bigquery.LoadJobConfig, bigquery.LoadJobConfig.from_api_repr({"load": options})
        )
        client, target = self._connection.client, reference(into)

        def submit(retry: Any, timeout: float, **request: Any) -> bigquery.LoadJob:
            request |= {"destination": target, "job_config": config}
            if not isinstance(source, Path):
                return client.load_table_from_uri(source, retry=retry, timeout=timeout, **request)
            with source.open("rb") as stream:
                size, timeout = source.stat().st_size, _UPLOAD_SECONDS
                return client.load_table_from_file(
                    stream, size=size, num_retries=0, timeout=timeout, **request
                )

        return self._run("load", config, submit).output_rows or 0

    def cancel(self, job_id: str) -> None:
        """Asks for it to stop. It may have ended already, or never have started."""
        cancel = partial(self._connection.client.cancel_job, location=self._connection.location)
        with suppress(TabflowError):
            self._connection.call(cancel, job_id)

    def facts(self) -> dict[str, str | int]:
        """The link is to the job that cost the most."""
        if not self._costs:
            return {}
        return {
            "bytes_billed": sum(billed for billed, _ in self._costs),
            "bigquery_jobs": len(self._costs),
            "bigquery_job": max(self._costs, key=lambda cost: cost[0])[1],
        }

    def _query_config(self, sql: str, values: Values) -> bigquery.QueryJobConfig:
        used = {name.lower() for name in re.findall(r"@`?(\w+)", sql)}
        parameters = [_parameter(*pair) for pair in values.items() if pair[0].lower() in used]
        config = bigquery.QueryJobConfig(use_legacy_sql=False, query_parameters=parameters)
        data = (self._connection.base or self._connection).settings
        if data.billing_project:
            # Where a query names a function as `dataset.name`, it means the data's project.
            home = bigquery.ConnectionProperty("dataset_project_id", data.project)
            config.connection_properties = [home]
        return config

    def _run(
        self,
        step: str,
        config: bigquery.QueryJobConfig | bigquery.LoadJobConfig,
        submit: Callable[..., Job],
        attempts: int = _ATTEMPTS,
    ) -> Job:
        config.labels = self._labels | {"tabflow_step": step}
        config.job_timeout_ms = max(1, int(self._settings.job_timeout.total_seconds() * 1000))
        waits, attempt = Backoff.of_seconds(1, 16).pauses(), 1
        while True:
            # A failed job keeps its id, so each attempt has its own.
            job = self._finished(f"tabflow_{step}_{uuid.uuid4().hex}", submit)
            billed = getattr(job, "total_bytes_billed", 0) or 0
            self._connection.note_bill(self._name, step, billed)
            with self._guard:
                self._costs.append((billed, self._link(job)))
            if not (error := job.error_result):
                return job
            reason = reason_of_job(error)
            if reason not in TRANSIENT_REASONS or attempt == attempts:
                raise failure(reason, error.get("message", reason), self._link(job))
            time.sleep(next(waits))
            attempt += 1

    def _finished(self, job_id: str, submit: Callable[..., Job]) -> Job:
        connection, location = self._connection, self._connection.location
        look: Callable[..., Any] = partial(connection.client.get_job, job_id, location=location)
        began, (least, most) = time.monotonic(), _POLL_SECONDS
        try:
            try:
                named = partial(submit, job_id=job_id, location=location)
                job = connection.call(named, expect=Conflict)
            except Conflict:
                # An earlier request got through, and only its reply was lost.
                job = self._once_it_shows(look)
            while job.state != "DONE":
                if (age := time.monotonic() - began) > self._settings.job_timeout.total_seconds():
                    self.cancel(job_id)
                    # One that never left the queue has cost nothing, and may start next time.
                    raise (TransientError if job.state == "PENDING" else Refusal)(
                        f"BigQuery's job {job_id} was cancelled after "
                        f"{format_duration(self._settings.job_timeout)}. {TIMEOUT_ADVICE} "
                        f"{self._link(job)}"
                    )
                time.sleep(min(max(age / 8, least), most))
                job = connection.call(look)
        except BaseException as error:
            # In a step, a Ctrl-C or a Terminate comes as Dagster's own kind of interrupt.
            if not isinstance(error, Exception):
                self.cancel(job_id)
            raise
        return job

    def _once_it_shows(self, look: Callable[..., Any]) -> Any:
        """BigQuery may not find a job just after it has said that the job exists."""
        for wait in islice(Backoff.of_seconds(0.25, 8).pauses(), _ATTEMPTS):
            with suppress(NotFound):
                return self._connection.call(look, expect=NotFound)
            time.sleep(wait)
        return self._connection.call(look)

    def _link(self, job: bigquery.QueryJob | bigquery.LoadJob) -> str:
        return (
            f"https://console.cloud.google.com/bigquery?project={job.project}"
            f"&j=bq:{job.location}:{job.job_id}&page=queryresults"
        )


def _parameter(
    name: str, value: date | datetime | str | list[str]
) -> bigquery.ScalarQueryParameter | bigquery.ArrayQueryParameter:
    if isinstance(value, list):
        return bigquery.ArrayQueryParameter(name, "STRING", value)
    if isinstance(value, str):
        return bigquery.ScalarQueryParameter(name, "STRING", value)
    kind = "TIMESTAMP" if isinstance(value, datetime) else "DATE"
    return bigquery.ScalarQueryParameter(name, kind, value)
