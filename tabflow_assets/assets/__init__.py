"""The kinds of asset. Each lives whole in one package, and knows nothing of the others."""

from collections.abc import Callable
from datetime import datetime

from tabflow_assets.assets.broken import BrokenAsset
from tabflow_assets.assets.datasource.asset import DatasourceAsset
from tabflow_assets.assets.export.asset import ExportAsset
from tabflow_assets.assets.extraction.asset import ExtractionAsset
from tabflow_assets.assets.table.asset import TableAsset
from tabflow_assets.core.project import Project
from tabflow_assets.engine.asset import AnyAsset
from tabflow_assets.engine.session import Session, wall_clock

KINDS: list[type[AnyAsset]] = [
    ExtractionAsset,
    TableAsset,
    ExportAsset,
    DatasourceAsset,
    BrokenAsset,
]
"""Each may depend on its own kind and on those before it."""


def open_session(project: Project, clock: Callable[[], datetime] = wall_clock) -> Session:
    return Session(project, KINDS, clock)
