"""For a Dagster workspace that loads several projects, each as a code location."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tabflow_assets.orchestration.definitions import load_definitions

if TYPE_CHECKING:
    from os import PathLike

    from dagster import Definitions

__all__ = ["domain_definitions"]


def domain_definitions(project: str | PathLike[str], env: str | None = None) -> Definitions:
    """As `build_definitions`, but every key except an export's starts with the project's name.

    Call it once in a process: a code location serves one domain, with that domain's credentials.
    """
    return load_definitions(project, env, prefixed=True)
