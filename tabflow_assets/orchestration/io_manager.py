"""Tables' IO managers, which are thin: both hand the work to the one write path."""

from dataclasses import dataclass
from datetime import date

import dagster as dg

from tabflow_assets.core.partitions import DayRange
from tabflow_assets.core.project import Project
from tabflow_assets.operations.outcome import TableOutcome
from tabflow_assets.operations.run import Run
from tabflow_assets.operations.session import Session
from tabflow_assets.orchestration.assets.metadata import day_metadata
from tabflow_assets.orchestration.events import materialization
from tabflow_assets.orchestration.keys import name_of


@dataclass
class TableOutput:
    """What a table's asset hands its IO manager: the work, since rows stay in the engine."""

    run: Run
    name: str
    outcome: TableOutcome | None = None


def write_table(context: dg.OutputContext, output: TableOutput) -> None:
    outcome = output.outcome = output.run.build(output.name, context.run_id)
    for day, record in outcome.built.items():
        context.log_event(materialization(outcome.name, day, day_metadata(outcome, record)))


def read_table(project: Project, context: dg.InputContext) -> object:
    """A DataFrame of the days that a user's own asset asks for."""
    from tabflow_assets.assets.table.python import read_frame

    days = None
    if context.has_asset_partitions:
        keys = [date.fromisoformat(key) for key in context.asset_partition_keys]
        days = DayRange(min(keys, default=date.max), max(keys, default=date.min))
    with Session(project) as session:
        return read_frame(session, project.tables[name_of(context.asset_key)], days)


class LocalIOManager(dg.IOManager):
    def __init__(self, project: Project) -> None:
        self._project = project

    def handle_output(self, context: dg.OutputContext, obj: TableOutput) -> None:
        write_table(context, obj)

    def load_input(self, context: dg.InputContext) -> object:
        return read_table(self._project, context)
