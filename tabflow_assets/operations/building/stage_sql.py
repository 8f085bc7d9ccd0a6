"""Stages a SQL table's days, in as few queries as its SQL allows."""

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.errors import DataError, TabflowError
from tabflow_assets.model.table import SqlSource
from tabflow_assets.operations.building.personal_errors import withheld_text
from tabflow_assets.operations.building.staging import Staging
from tabflow_assets.operations.personal_values import PersonalValues


def stage_sql(staging: Staging, source: SqlSource) -> None:
    staging.decoded = False
    for days in source.batches(list(staging.records)):
        _stage_range(staging, days)
    failed = [day for day, error in staging.errors.items() if isinstance(error, DataError)]
    if not failed:
        return
    project = PersonalValues.of(staging.session).for_messages(staging.table.inputs)
    if said := withheld_text(project, source.text, source.functions.values()):
        withheld = DataError(f"{staging.table.file('.sql')}: {said}")
        staging.errors.update(dict.fromkeys(failed, withheld))


def _stage_range(staging: Staging, days: list[DayKey]) -> None:
    try:
        staging.stage.add_query([staging.records[day] for day in days])
    except TabflowError as error:
        if isinstance(error, DataError) and len(days) > 1:
            # Halving finds one bad day in a few queries, and lets the others publish.
            _stage_range(staging, days[: len(days) // 2])
            _stage_range(staging, days[len(days) // 2 :])
            return
        staging.errors.update(dict.fromkeys(days, error))
    staging.advance(len(days))
