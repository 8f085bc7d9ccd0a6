"""Tableau's workbooks as the ends of Dagster's graph. Nothing runs for them."""

import re

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Workbook
from tabflow_assets.orchestration.keys import asset_key

# Dagster takes no other owner than a team or such an address.
_EMAIL = re.compile(r"[a-z0-9._%+-]+@[a-z0-9-]+(\.[a-z0-9-]+)*\.[a-z]{2,7}", re.IGNORECASE)


def workbook_specs(project: Project) -> list[dg.AssetSpec]:
    return [_spec(project, workbook) for workbook in project.workbooks.values()]


def _spec(project: Project, workbook: Workbook) -> dg.AssetSpec:
    settings = workbook.settings
    deps = [
        *filter(project.datasources.__contains__, settings.datasources),
        *filter(project.tables.__contains__, settings.reads),
    ]
    used = [f"{table}.{column}" for table, own in settings.columns.items() for column in own]
    metadata = {
        "published as": "/".join([*settings.project, settings.name]),
        "link": settings.url and dg.MetadataValue.url(settings.url),
        "owner": settings.owner,
        "columns used": ", ".join(used),
    }
    return dg.AssetSpec(
        asset_key(workbook.name),
        deps=map(asset_key, dict.fromkeys(deps)),
        description=settings.description or settings.name,
        group_name="workbooks",
        kinds={"tableau", "workbook"},
        owners=[settings.owner] if settings.owner and _EMAIL.fullmatch(settings.owner) else [],
        metadata={key: value for key, value in metadata.items() if value},
    )
