"""Stages a `.py` table's days, one call of its `build` for each."""

from dataclasses import replace

import pandas as pd

from tabflow_assets.ingest.frames import from_dataframe, to_dataframe
from tabflow_assets.model.days import DayRange
from tabflow_assets.model.errors import Outage, TabflowError, as_failure
from tabflow_assets.model.table import Table
from tabflow_assets.operations.building.python_table import WITHHELD, PythonTable
from tabflow_assets.operations.building.staging import Staging
from tabflow_assets.operations.personal_values import PersonalValues
from tabflow_assets.operations.session import Session


def read_frame(session: Session, table: Table, days: DayRange | None) -> pd.DataFrame:
    with session.warehouse.read(table, days) as rows:
        return to_dataframe(rows.batches, rows.schema)


def stage_python(staging: Staging) -> None:
    session, table = staging.session, staging.table
    code = PythonTable(table)
    upstream = [session.project.tables[name] for name in table.inputs]
    stored = PersonalValues.of(session).for_messages(table.inputs).tables
    private = any(stored[name].personal for name in table.inputs)
    if private:
        # Its own `personal` is about the rows that it should return, not those of a slip.
        table = replace(table, personal=frozenset(column.name for column in table.schema))
    dimensions = {t.name: read_frame(session, t, None) for t in upstream if t.partition is None}
    for day, record in staging.records.items():
        try:
            # Copied, so that one day's edits to a frame cannot reach the next day.
            inputs = {
                source.name: dimensions[source.name].copy()
                if source.name in dimensions
                else read_frame(session, source, table.days_read(day, source))
                for source in upstream
            }
            frame = code.build(inputs, day, private=private)
            staging.stage.add_rows(record, from_dataframe(frame, table, day))
        except Exception as error:
            may_quote = private and not isinstance(error, TabflowError | OSError)
            withheld = Outage(f"unexpected {type(error).__name__} ({WITHHELD}).")
            staging.errors[day] = withheld if may_quote else as_failure(error)
        staging.advance()
