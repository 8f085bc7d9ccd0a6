"""Tables' IO managers, which are thin: both hand the work to the one write path."""

from dataclasses import dataclass

import dagster as dg

from tabflow_assets.core.partitions import FIRST_KEY, LAST_KEY, KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.engine.results import AssetResult
from tabflow_assets.engine.runner import Runner
from tabflow_assets.engine.session import Session
from tabflow_assets.orchestration.events import materializations
from tabflow_assets.orchestration.keys import name_of


@dataclass
class TableOutput:
    """What a table's asset hands its IO manager: the work, since rows stay in the engine."""

    runner: Runner
    name: str
    result: AssetResult | None = None


def write_table(context: dg.OutputContext, output: TableOutput) -> None:
    output.result = output.runner.run_step(output.name, context.run_id)
    for event in materializations(output.result):
        context.log_event(event)


def read_table(project: Project, context: dg.InputContext) -> object:
    """A DataFrame of the days that a user's own asset asks for."""
    from tabflow_assets.assets.table.python import read_frame

    days = None
    if context.has_asset_partitions:
        keys = list(map(PartitionKey.parse, context.asset_partition_keys))
        days = KeyRange(min(keys, default=LAST_KEY), max(keys, default=FIRST_KEY))
    with Session(project) as session:
        return read_frame(session, project.tables[name_of(context.asset_key)], days)


class LocalIOManager(dg.IOManager):
    def __init__(self, project: Project) -> None:
        self._project = project

    def handle_output(self, context: dg.OutputContext, obj: TableOutput) -> None:
        write_table(context, obj)

    def load_input(self, context: dg.InputContext) -> object:
        return read_table(self._project, context)
