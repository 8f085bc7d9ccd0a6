"""Tabflow: files to BigQuery tables to verified Tableau refreshes, as Dagster assets."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from dagster import Definitions

    from tabflow_assets.orchestration.component import TabflowProject
    from tabflow_assets.orchestration.resources import TableauResource, WarehouseResource

_MODULES = {
    "TabflowProject": "component",
    "TableauResource": "resources",
    "WarehouseResource": "resources",
}
__all__ = ["TabflowProject", "TableauResource", "WarehouseResource", "build_definitions"]


def build_definitions(project: str | PathLike[str], env: str | None = None) -> Definitions:
    """Return the Dagster definitions of the project in that folder, to merge with your own."""
    # Imported late, so that a command with nothing to do never pays for Dagster.
    from tabflow_assets.orchestration.definitions import load_definitions

    return load_definitions(project, env)


def __getattr__(name: str) -> object:
    """Gives the classes whose bases are Dagster's only to those who ask for them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.orchestration.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """`dg` finds components by it."""
    return sorted({*globals(), *__all__})
