"""Tabflow: files to BigQuery tables to verified Tableau refreshes, as Dagster assets."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from dagster import Definitions

    from tabflow_assets.orchestration.component import TabflowProject

__all__ = ["TabflowProject", "build_definitions"]


def build_definitions(project: str | PathLike[str], env: str | None = None) -> Definitions:
    """Return the Dagster definitions of the project in that folder, to merge with your own."""
    # Imported late, so that a command with nothing to do never pays for Dagster.
    from tabflow_assets.orchestration.definitions import load_definitions

    return load_definitions(project, env)


def __getattr__(name: str) -> object:
    """Gives the component, whose base class is Dagster's, only to those who ask for it."""
    if name != "TabflowProject":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tabflow_assets.orchestration.component import TabflowProject

    return TabflowProject


def __dir__() -> list[str]:
    """`dg` finds components by it."""
    return sorted({*globals(), *__all__})
