"""A project with its connections, each opened when first needed."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Self

from tabflow_assets.core.errors import InvalidCall
from tabflow_assets.core.project import Project
from tabflow_assets.state.database import StateDatabase
from tabflow_assets.state.digests import FileDigests
from tabflow_assets.state.failures import Failures
from tabflow_assets.state.sqlite import SqliteState
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets.storage.root import Root, Storage
from tabflow_assets.warehouse.interface import Warehouse

if TYPE_CHECKING:
    from tabflow_assets.ingest.read_ahead import ReadAhead


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Session:
    def __init__(self, project: Project, clock: Callable[[], datetime] = wall_clock) -> None:
        self.project = project
        self.now = clock

    def with_project(self, project: Project) -> "Session":
        """Another that shares this one's state and clock. Only this one is to be closed."""
        other = Session(project, self.now)
        other.state = self.state
        return other

    @cached_property
    def state(self) -> StateDatabase:
        _create_home(self.project)
        if (url := self.project.environment.state) is not None:
            from tabflow_assets.state.postgres import PostgresState

            return PostgresState(url.get_secret_value(), self.project.name, self.project.env_name)
        return SqliteState(self.project.home / "state.db")

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.state)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.project.environment.storage, self._connect_root)

    @cached_property
    def read_ahead(self) -> "ReadAhead":
        from tabflow_assets.ingest.read_ahead import ReadAhead

        return ReadAhead(self.storage.open)

    @cached_property
    def warehouse(self) -> Warehouse:
        if self.project.environment.bigquery is not None:
            from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

            return BigQueryWarehouse(self.project, self.state, self.storage, self.now)
        from tabflow_assets.warehouse.local.warehouse import LocalWarehouse

        return LocalWarehouse(self.project, self.state)

    def _connect_root(self, name: str, location: str) -> Root:
        if location.startswith("gs://"):
            from tabflow_assets.storage.gcs import GcsRoot

            return GcsRoot(name, location, self.project.environment.bigquery, self.project.folder)
        if location.startswith("s3://"):
            from tabflow_assets.storage.s3 import S3Root

            return S3Root(name, location)
        return LocalRoot(name, self.project.resolve(location), FileDigests(self.state))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if "read_ahead" in vars(self):
            self.read_ahead.close()
        if "state" in vars(self):
            self.state.close()


def _create_home(project: Project) -> None:
    try:
        project.home.mkdir(parents=True, exist_ok=True)
        ignore = project.home.parent / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise InvalidCall(
            f"{project.home} cannot be created: {error.strerror}. "
            "Tabflow keeps its state there, so make the project's folder writable."
        ) from None
