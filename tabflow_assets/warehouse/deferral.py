"""Which tables an environment builds itself, and which it reads from the one that it defers to."""

import threading
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.table import Table, newest_changes_name, rejected_name
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.pattern import PROJECT_ROOT
from tabflow_assets.storage.root import Storage
from tabflow_assets.warehouse.interface import Warehouse

_BETWEEN_LOOKS = timedelta(minutes=1)


class Deferral:
    """Only ever reads `base`. Safe to share between threads."""

    def __init__(
        self, project: Project, base: Warehouse, find_own: Callable[[], Collection[str]]
    ) -> None:
        """`project` is in the base environment. `find_own` is asked when first needed."""
        self.project, self.base, self._find_own = project, base, find_own
        self._guard = threading.Lock()
        self._deferred: frozenset[str] | None = None
        self._reconsidered_at: datetime | None = None

    def reconsider(self, now: datetime) -> None:
        """For a process that outlives the base's deployments. Never call it in mid-build."""
        with self._guard:
            if self._reconsidered_at is None or abs(now - self._reconsidered_at) >= _BETWEEN_LOOKS:
                self._deferred, self._reconsidered_at = None, now

    def defers(self, name: str) -> bool:
        with self._guard:
            if self._deferred is None:
                own = [kept for name in self._find_own() for kept in kept_with(name)]
                self._deferred = frozenset(self.project.stored_tables).difference(own)
            return name in self._deferred

    def in_base(self, table: Table) -> Table:
        """The table with the settings that say where the base environment keeps it."""
        return self.project.stored_tables[table.name]

    def records(self, table: Table) -> Records:
        return self.base.records([self.in_base(table)])[table.name]


def kept_with(name: str) -> list[str]:
    """The table's name, and that of the one that may hold its rejected rows or newest changes."""
    return [name, rejected_name(name) if name.startswith("lake.") else newest_changes_name(name)]


def differs(table: Table, stored: Records, storage: Storage, now: datetime) -> bool:
    """Whether the last build had another definition or other seeds, or there was none.

    Older days tell nothing, since a freeze or their cost may keep them outdated for good.
    """
    last = max(stored.values(), key=lambda record: (record.built_at, record.day), default=None)
    if last is None or last.definition != table.fingerprint:
        return True
    load = table.settings.load
    if not (load and load.path.startswith(f"{PROJECT_ROOT}/")):
        return False
    keys = [WHOLE] if table.has_many_day_files else list(table.partitioning.keys(now))
    arrivals = find_arrivals(storage, load, keys, now).values()
    loaded = {file.digest for record in stored.values() for file in record.files}
    return {file.digest for arrival in arrivals for file in arrival.files} != loaded


def defer(project: Project, base: Warehouse, storage: Storage, now: datetime) -> Deferral:
    """For an environment with `defer_to`: it builds what differs or it extracts, and readers."""
    theirs = project.base
    assert theirs is not None

    def find_own() -> list[str]:
        written = list(theirs.written_tables.values())
        stored = base.records(written)
        changed = (
            table.name
            for table in written
            if table.settings.extract or differs(table, stored[table.name], storage, now)
        )
        return project.with_readers(changed)

    return Deferral(theirs, base, find_own)
