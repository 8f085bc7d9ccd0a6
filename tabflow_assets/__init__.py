"""Tabflow: files to BigQuery tables to verified Tableau refreshes, as Dagster assets."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from dagster import Definitions

__all__ = ["build_definitions"]


def build_definitions(project: str | PathLike[str], env: str | None = None) -> Definitions:
    """Return the Dagster definitions of the project in that folder, to merge with your own."""
    # Imported late, so that a command with nothing to do never pays for Dagster.
    from tabflow_assets.orchestration.definitions import load_definitions

    return load_definitions(project, env)
