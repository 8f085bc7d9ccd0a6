"""A project with its assets and connections, each made when first needed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar, cast

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.engine.asset import AnyAsset
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore
from tabflow_assets.state.failures import Failures
from tabflow_assets.state.notifications import Notifications
from tabflow_assets.state.sqlite import SqliteState
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets.storage.pattern import PROJECT_ROOT
from tabflow_assets.storage.root import Root, Storage
from tabflow_assets.warehouse.catalog import Catalog
from tabflow_assets.warehouse.deferral import defer
from tabflow_assets.warehouse.interface import Eraser, Migrator, Warehouse

if TYPE_CHECKING:
    from tabflow_assets.warehouse.bigquery.migrator import BigQueryMigrator
    from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

UP_LOCK = "up"
_REQUESTS_AT_ONCE = 8
_Result = TypeVar("_Result")


def wall_clock() -> datetime:
    return datetime.now(UTC)


class Session:
    def __init__(
        self,
        project: Project,
        kinds: Sequence[type[AnyAsset]] = (),
        clock: Callable[[], datetime] = wall_clock,
    ) -> None:
        self.project = project
        self.now = clock
        self._kinds = kinds
        self._graph: tuple[Project, AssetGraph] | None = None

    def with_project(self, project: Project) -> "Session":
        """Another that shares this one's state and clock. Only this one is to be closed."""
        other = Session(project, self._kinds, self.now)
        other.state = self.state
        return other

    @property
    def graph(self) -> AssetGraph:
        if self._graph is None or self._graph[0] is not self.project:
            self._graph = self.project, AssetGraph(self.project, self._kinds)
        return self._graph[1]

    def keep_stored_partitions(self, names: Iterable[str]) -> bool:
        """Widens these assets to their stored partitions. Returns whether any had to be."""
        graph, names = self.graph, list(names)
        found = zip(names, self.each(lambda name: graph[name].widened(self), names), strict=True)
        if widened := {name: partitioning for name, partitioning in found if partitioning}:
            self.project = self.project.with_partitionings(widened)
        return bool(widened)

    def each(self, read: Callable[[str], _Result], names: Sequence[str]) -> list[_Result]:
        """What the function gives for each name. Where that means requests, several go at once."""
        environment = self.project.environment
        is_remote = environment.bigquery or any("://" in at for at in environment.storage.values())
        if not is_remote or len(names) < 2:
            return list(map(read, names))
        # Made here, since threads would each make their own.
        _ = self.catalog, self.storage
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(read, names))

    @cached_property
    def state(self) -> StateStore:
        _create_home(self.project)
        if (url := self.project.environment.state) is not None:
            from tabflow_assets.state.postgres import PostgresState

            return PostgresState(url.get_secret_value(), self.project.name, self.project.env_name)
        return SqliteState(self.project.home / "state.db")

    @cached_property
    def failures(self) -> Failures:
        return Failures(self.state)

    @cached_property
    def notifications(self) -> Notifications:
        return Notifications(self.state)

    @cached_property
    def locks(self) -> "WriteLocks":
        return WriteLocks(self.state)

    @cached_property
    def storage(self) -> Storage:
        locations = {**self.project.environment.storage, PROJECT_ROOT: "."}
        return Storage(locations, self._connect_root)

    @cached_property
    def warehouse(self) -> Warehouse:
        project, state, base, deferral = self.project, self.state, self.project.base, None
        if project.environment.bigquery is not None:
            from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse

            if base:
                theirs = BigQueryWarehouse(base, state, self.storage, self.now)
                deferral = defer(project, theirs, self.storage, self.now())
            return BigQueryWarehouse(project, state, self.storage, self.now, deferral)
        from tabflow_assets.warehouse.local.warehouse import ForeignWarehouse, LocalWarehouse

        if base:
            deferral = defer(project, ForeignWarehouse(base, state), self.storage, self.now())
        return LocalWarehouse(project, state, deferral)

    def migrator(self) -> Migrator:
        if self.project.environment.bigquery is None:
            from tabflow_assets.warehouse.local.warehouse import LocalMigrator

            return LocalMigrator(self.project, self.state, self.warehouse.deferral)
        from tabflow_assets.warehouse.bigquery.migrator import BigQueryMigrator

        warehouse = cast("BigQueryWarehouse", self.warehouse)
        return BigQueryMigrator(self.project, warehouse, self.storage)

    @contextmanager
    def eraser(self) -> Iterator[Eraser]:
        if self.project.environment.bigquery is None:
            from tabflow_assets.warehouse.local.eraser import LocalEraser

            yield LocalEraser(self.project, self.state)
            return
        from tabflow_assets.warehouse.bigquery.eraser import BigQueryEraser

        warehouse = cast("BigQueryWarehouse", self.warehouse)
        warehouse.writer.require()
        with ExitStack() as cleanup:
            yield BigQueryEraser(warehouse, cast("BigQueryMigrator", self.migrator()), cleanup)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.project, self.warehouse, self.state)

    def personal_values(self, planned: Mapping[str, Records] | None = None) -> PersonalValues:
        """`planned` has records that stand in for the stored ones."""
        given = planned or {}
        return PersonalValues(
            self.project, lambda name: given[name] if name in given else self.catalog.records(name)
        )

    def _connect_root(self, name: str, location: str) -> Root:
        if location.startswith("gs://"):
            from tabflow_assets.storage.gcs import GcsRoot

            return GcsRoot(name, location, self.project.environment.bigquery, self.project.folder)
        if location.startswith("s3://"):
            from tabflow_assets.storage.s3 import S3Root

            return S3Root(name, location)
        return LocalRoot(name, self.project.resolve(location), Cache(self.state, "digests"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "state" in vars(self):
            self.state.close()


class WriteLocks:
    """One lock for each asset. Whoever waits for it holds a second, so that the holder can tell."""

    def __init__(self, state: StateStore) -> None:
        self._state = state

    @contextmanager
    def writing(self, *names: str) -> Iterator[None]:
        with ExitStack() as held:
            # Always in one order, so that two holders cannot wait for each other.
            for name in sorted(set(names)):
                with self._state.lock(f"next:{name}"):
                    held.enter_context(self._state.lock(f"table:{name}"))
            yield

    def is_awaited(self, name: str) -> bool:
        return self._state.is_locked(f"next:{name}")

    def require_held(self, name: str) -> None:
        """Raises `TransientError` if the lock was lost, as one on a server can be."""
        self._state.require_held(f"table:{name}")


def _create_home(project: Project) -> None:
    try:
        project.home.mkdir(parents=True, exist_ok=True)
        ignore = project.home.parent / ".gitignore"
        if not ignore.exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise UsageError(
            f"{project.home} cannot be created: {error.strerror}. "
            "Tabflow keeps its state there, so make the project's folder writable."
        ) from None
