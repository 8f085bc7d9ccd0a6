"""A throw-away warehouse that defers to a real one, in which a change is tried."""

from abc import abstractmethod
from contextlib import AbstractContextManager

from tabflow_assets.core.table import Table
from tabflow_assets.warehouse.interface import Rows, Warehouse


class Scratch(Warehouse):
    @abstractmethod
    def share(self, table: Table) -> None:
        """Starts the table with the base's days and records. No row is copied.

        Each day is the base's until it is built here. No stored column may have another type.
        """

    @abstractmethod
    def query_against(self, stored: Table, sql: str) -> AbstractContextManager[Rows]:
        """As `query`, where `STORED_DAYS` stands for the base's rows of that table."""

    def create(self) -> None:
        """Precedes the first build. Raises `UsageError` if there can be no scratch space."""

    def remove(self) -> None:
        """Removes all that is kept outside the project's `home`."""
