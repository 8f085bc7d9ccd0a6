"""The client of one environment, and the calls to it that start no job and cost nothing."""

import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import StrEnum
from functools import cached_property, partial
from typing import Any, TypeVar

from google.api_core.exceptions import (
    Conflict,
    GoogleAPICallError,
    NotFound,
    PreconditionFailed,
    from_http_response,
)
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud import bigquery

from tabflow_assets.core.bigquery import RECORDS_DATASET, BigQuerySettings, TableId
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import LAYERS, Table
from tabflow_assets.storage.google_credentials import google_credentials, sign_in_advice
from tabflow_assets.storage.google_service import GoogleService, message_of, reason_of
from tabflow_assets.warehouse.bigquery.failures import failure, reason_of_status
from tabflow_assets.warehouse.bigquery.memo import Memo

_GOOGLE = "https://bigquery.googleapis.com"
_LEDGER = "records-"
T = TypeVar("T")
Item = TypeVar("Item")
Resource = dict[str, Any]
"""A table as the REST reference describes it."""

_PARALLEL_REQUESTS = 8
_LISTED_AT_ONCE = 1000
_PATCH_ATTEMPTS = 3


class Role(StrEnum):
    """What a table, with its ledger, is to a migration."""

    INCOMING = "incoming"
    LIVE = "live"
    BACKUP = "backup"


class Marker(StrEnum):
    """An empty table that says which renaming is owed."""

    SWAP = "swap-"
    UNDO = "undo-"


def records_dataset(settings: BigQuerySettings) -> tuple[str, str]:
    """Its project and name."""
    return settings.project, settings.dataset(RECORDS_DATASET)


def beside(place: TableId, role: Role) -> TableId:
    """In the same dataset, since a rename cannot leave it."""
    return place if role is Role.LIVE else place._replace(name=f"{place.name}__tabflow_{role}")


def ledger_id(settings: BigQuerySettings, name: str, role: Role) -> TableId:
    suffix = "" if role is Role.LIVE else f"-{role}"
    return settings.internal_id(f"{_LEDGER}{_dashed(name)}{suffix}")


def marker_id(settings: BigQuerySettings, name: str, marker: Marker) -> TableId:
    return settings.internal_id(f"{marker}{_dashed(name)}")


def staging_prefix(name: str) -> str:
    return f"staging-{_dashed(name)}-"


def new_staging_id(settings: BigQuerySettings, name: str) -> TableId:
    return settings.internal_id(staging_prefix(name) + uuid.uuid4().hex[:12])


def names_with_ledgers(listed: Iterable[str]) -> list[str]:
    """From the records dataset's listing. Only a live ledger's name ends at `LAYER-NAME`."""
    ours = (name.removeprefix(_LEDGER) for name in listed if name.startswith(_LEDGER))
    return sorted(_dotted(name) for name in ours if name.count("-") == 1)


def names_with_markers(listed: Iterable[str]) -> list[str]:
    """From the records dataset's listing."""
    marked = {name.partition("-")[2] for name in listed if name.startswith(tuple(Marker))}
    return sorted(map(_dotted, marked))


def _dashed(name: str) -> str:
    return name.replace(".", "-")


def _dotted(name: str) -> str:
    return name.replace("-", ".")


def in_parallel(work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        return list(pool.map(work, items))


def reference(place: TableId) -> bigquery.TableReference:
    return bigquery.DatasetReference(place.project, place.dataset).table(place.name)


class Connection:
    """Safe to share between threads. Nothing is contacted until it is needed."""

    def __init__(self, project: Project, note_bill: Callable[[str, str, int], None]) -> None:
        """`note_bill` is told the table, the step and the bytes billed of each job."""
        self.note_bill = note_bill
        self.base: Connection | None = None
        """That of the environment that this one defers to."""
        self.rows_elsewhere: Callable[[Table], str | None] = lambda table: None
        """SQL for the rows of a table, if the base has some or all of them."""
        assert project.environment.bigquery is not None
        self.settings: BigQuerySettings = project.environment.bigquery
        self.memo = Memo()
        self._project = project
        self._guard, self._creating_dataset = threading.Lock(), threading.Lock()
        self._client: bigquery.Client | None = None
        self._datasets_seen: set[tuple[str, str]] = set()
        if endpoint := self.settings.endpoint:
            where, advice = f" at {endpoint}", "Start it, or correct bigquery.endpoint."
        else:
            where, advice = "", "Check the network, and HTTPS_PROXY if you need a proxy."
        self._service = GoogleService(f"BigQuery{where}", advice, sign_in_advice(self.settings))

    @property
    def client(self) -> bigquery.Client:
        with self._guard:
            self._client = self._client or self._connect()
            return self._client

    def _connect(self) -> bigquery.Client:
        endpoint = self.settings.endpoint
        options = {"api_endpoint": endpoint.rstrip("/")} if endpoint else None
        return bigquery.Client(self.settings.job_project, self._credentials, client_options=options)

    @cached_property
    def _credentials(self) -> Credentials:
        if self.settings.endpoint:
            return AnonymousCredentials()
        return google_credentials(self.settings, self._project.folder)

    def get(self, path: str, **parameters: str) -> Resource:
        """A resource of the REST API that the client has no method for."""
        url = f"{(self.settings.endpoint or _GOOGLE).rstrip('/')}/bigquery/v2/{path}"

        def fetch(retry: None, timeout: float) -> Resource:
            with AuthorizedSession(self._credentials) as session:
                response = session.get(url, params=parameters, timeout=timeout)
            if not response.ok:
                raise from_http_response(response)
            return dict(response.json())

        return self.call(fetch)

    def call(
        self, method: Callable[..., T], *arguments: object, expect: type[Exception] | None = None
    ) -> T:
        """Calls a client's method under our retries. Only the expected refusal comes as it is."""
        try:
            return self._service.call(lambda time: method(*arguments, retry=None, timeout=time))
        except GoogleAPICallError as error:
            if expect and isinstance(error, expect):
                raise
            reason = reason_of(error) or reason_of_status(error.code)
            raise failure(reason, message_of(error)) from None

    def place_of(self, table: Table) -> TableId:
        return self.settings.place_of(table.name, table.settings.external or table.settings.table)

    @cached_property
    def location(self) -> str:
        """Where jobs run and new datasets go: as set, or else where the project's datasets are."""
        if self.settings.location:
            return self.settings.location
        if self.base:
            return self.base.location
        own = [
            (self.settings.project, self.settings.dataset(k)) for k in (RECORDS_DATASET, *LAYERS)
        ]
        named = [self.place_of(table)[:2] for table in self._project.tables.values()]
        existing = filter(None, (self.dataset(*name) for name in dict.fromkeys(own + named)))
        return next((dataset.location for dataset in existing), None) or "US"

    def dataset(self, project: str, name: str) -> bigquery.Dataset | None:
        dataset = bigquery.DatasetReference(project, name)
        with suppress(NotFound):
            return self.call(self.client.get_dataset, dataset, expect=NotFound)
        return None

    def create_dataset_for(self, place: TableId) -> None:
        # Tables that build at once often need the same one.
        with self._creating_dataset:
            # Looked for first, since an account that may write in it may not be able to create it.
            if place[:2] not in self._datasets_seen and self.dataset(*place[:2]) is None:
                dataset = bigquery.Dataset(bigquery.DatasetReference(*place[:2]))
                dataset.location = self.location
                with suppress(Conflict):
                    self.call(self.client.create_dataset, dataset, expect=Conflict)
            self._datasets_seen.add(place[:2])

    def delete_dataset(self, project: str, name: str, *, with_tables: bool = False) -> None:
        dataset = bigquery.DatasetReference(project, name)
        self.call(partial(self.client.delete_dataset, dataset, with_tables, not_found_ok=True))
        self._datasets_seen.discard((project, name))

    def table(self, place: TableId) -> Resource | None:
        return self.memo.read(place, partial(self._fetch_table, place))

    def _fetch_table(self, place: TableId) -> Resource | None:
        with suppress(NotFound):
            return self.call(self.client.get_table, reference(place), expect=NotFound).to_api_repr()
        return None

    def tables_in(self, project: str, dataset: str) -> dict[str, Resource]:
        """By name. A listed table lacks its schema, its size and when it was changed."""

        def listed(**request: Any) -> dict[str, Resource]:
            within = bigquery.DatasetReference(project, dataset)
            items = self.client.list_tables(within, page_size=_LISTED_AT_ONCE, **request)
            return {item.table_id: item.to_api_repr() for item in items}

        with suppress(NotFound):
            return self.call(listed, expect=NotFound)
        return {}

    def internal_tables(self) -> dict[str, Resource]:
        return self.tables_in(*records_dataset(self.settings))

    def create_table(self, place: TableId, resource: Resource) -> bool:
        """Creates it with no expiry but the resource's own, whatever its dataset's default is.

        False if it exists already, as it may when the reply to our own request was lost.
        """
        self.create_dataset_for(place)
        try:
            with self.memo.changing(place):
                made = self.call(self.client.create_table, _table(place, resource), expect=Conflict)
        except Conflict:
            self.patch_table(place, partial(_without_inherited_expiry, resource))
            return False
        if _without_inherited_expiry(resource, made.to_api_repr()):
            self.patch_table(place, partial(_without_inherited_expiry, resource))
        return True

    def patch_table(self, place: TableId, changes_to: Callable[[Resource], Resource]) -> None:
        """Applies the changes, if any, unless someone changed the table since we read it."""
        for attempts_left in reversed(range(_PATCH_ATTEMPTS)):
            stored = self._fetch_table(place)
            if stored is None or not (changes := changes_to(stored)):
                return
            table = _table(place, changes | {"etag": stored.get("etag")})
            expect = PreconditionFailed if attempts_left else None
            with suppress(PreconditionFailed), self.memo.changing(place):
                self.call(self.client.update_table, table, list(changes), expect=expect)
                return

    def keep_for_ever(self, place: TableId) -> None:
        """Lifts the expiry that a dataset's default gives to each new table."""
        self.patch_table(place, partial(_without_inherited_expiry, {}))

    def delete_table(self, place: TableId) -> None:
        with self.memo.changing(place):
            self.call(partial(self.client.delete_table, reference(place), not_found_ok=True))

    def text_rows(self, place: TableId, columns: Sequence[str]) -> list[tuple[Any, ...]] | None:
        """These STRING columns of a small table, read without a query. None if it is absent."""
        fields = [bigquery.SchemaField(column, "STRING") for column in columns]

        def listed(**request: Any) -> list[tuple[Any, ...]]:
            return [
                row.values() for row in self.client.list_rows(reference(place), fields, **request)
            ]

        with suppress(NotFound):
            return self.call(listed, expect=NotFound)
        return None


def _without_inherited_expiry(asked: Resource, stored: Resource) -> Resource:
    """The patch that lifts each expiry of the stored table that was not asked for."""
    changes: Resource = {}
    if stored.get("expirationTime") and not asked.get("expirationTime"):
        changes["expirationTime"] = None
    partitioning = stored.get("timePartitioning", {})
    if partitioning.get("expirationMs") and not asked.get("timePartitioning", {}).get(
        "expirationMs"
    ):
        changes["timePartitioning"] = partitioning | {"expirationMs": None}
    return changes


def _table(place: TableId, resource: Resource) -> bigquery.Table:
    named = {"tableReference": reference(place).to_api_repr()}
    return bigquery.Table.from_api_repr(resource | named)
