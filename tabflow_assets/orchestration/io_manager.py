"""Publishes the partitions that a table's asset has staged and checked, and loads tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import FIRST_KEY, LAST_KEY, KeyRange, PartitionKey, named
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import PartitionPlan
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.results import Staged
from tabflow_assets.engine.session import Session
from tabflow_assets.orchestration.keys import name_of
from tabflow_assets.orchestration.resources import as_step_failure
from tabflow_assets.sql.expressions import on_days, on_every_day
from tabflow_assets.sql.quoting import quote_name

if TYPE_CHECKING:
    import pandas as pd

ALLOW_MISSING = "allow_missing_partitions"
"""Metadata of an `AssetIn`, under the name that Dagster's own IO managers give it."""
_NOT_THERE = (State.FAILED, State.WAITING, State.EXPIRED)


@dataclass(frozen=True)
class StagedTable:
    """A table's output: batches of partitions that have passed their checks, in the warehouse.

    The first is staged already. A backfill has more, each staged once the one before is published.
    """

    batches: Iterator[Staged]


def publish(context: dg.OutputContext, table: StagedTable) -> None:
    for batch in table.batches:
        batch.publish()
        if batch.is_published and batch.keys:
            context.log.debug(f"Published {named(name_of(context.asset_key), batch.keys)}.")


def load_table(project: Project, context: dg.InputContext) -> "pd.DataFrame":
    """The partitions that a user's own asset asks for. It raises unless they are built."""
    from tabflow_assets.ingest.frames import to_dataframe

    name, options = name_of(context.asset_key), context.definition_metadata
    asked = context.asset_partition_keys if context.has_asset_partitions else None
    with as_step_failure(), open_session(project) as session:
        table, keys = project.tables[name], None
        if table.partitioning and asked is not None and not _reads_all(context):
            own = [table.partitioning.key_of(PartitionKey.parse(label).value) for label in asked]
            keys = KeyRange(min(own, default=LAST_KEY), max(own, default=FIRST_KEY))
        if not options.get(ALLOW_MISSING) and (keys is None or asked):
            _require_built(session, name, keys)
        if columns := options.get("columns"):
            reading = session.warehouse.query(_selecting(project, name, columns, keys))
        else:
            reading = session.catalog.read(name, keys)
        with reading as rows:
            return to_dataframe(rows.batches, rows.schema)


def _reads_all(context: dg.InputContext) -> bool:
    """Whether the reader has no partitions of its own, and so takes whatever there is."""
    if len(context.asset_partition_keys) < context.asset_partitions_def.get_num_partitions():
        return False
    try:
        reader = dg.OpExecutionContext.get()
    except dg.DagsterInvariantViolationError:
        return False  # `load_asset_value` has no step, and names its partition itself.
    return not reader.has_assets_def or reader.assets_def.partitions_def is None


def _require_built(session: Session, name: str, keys: KeyRange | None) -> None:
    """As for Tabflow's own readers, a partition that failed or waits counts as not built."""
    first, last = (keys.first, keys.last) if keys else (None, None)
    request = Request((name,), first, last, mode=Mode.AUTOMATIC)
    plan = observe_and_plan(session, select(session, request), request, foresee=False)
    if name in plan.state.unobservable:
        raise UsageError(plan.state.errors[name])
    plans, records = plan.assets[name].partitions, plan.state.records[name]
    built = {p.key for p in plans if p.is_built(records) and p.state not in _NOT_THERE}
    lacking = {plan.key: plan for plan in plans if plan.key not in built}
    if keys is None and built:
        # The whole table is what has come so far, and has not expired.
        newest = max(built)
        lacking = {k: p for k, p in lacking.items() if _is_gap(p, newest, records)}
    unbegun = [key for key in keys or () if key not in built and key not in lacking]
    if lacking or unbegun or not built:
        why = lacking[max(lacking)].reason if lacking else "it has not begun"
        raise UsageError(
            f"{named(name, [*lacking, *unbegun])} is not built, so it cannot be loaded: {why}\n"
            f"`tabflow why {name}` says what to do. To load what is stored in any case, give the "
            f'`AssetIn` metadata={{"{ALLOW_MISSING}": True}}.'
        )


def _is_gap(plan: PartitionPlan, newest: PartitionKey, records: Records) -> bool:
    has_failed = plan.caveat is not None and plan.caveat.failed
    is_due = plan.key < newest or plan.key in records
    return plan.state is not State.EXPIRED and (has_failed or is_due)


def _selecting(project: Project, name: str, columns: Sequence[str], keys: KeyRange | None) -> str:
    table = project.tables[name]
    known = [column.name for column in table.schema]
    if unknown := [column for column in columns if column not in known]:
        raise UsageError(f"{name} has no column {unknown[0]}. It has {', '.join(known)}.")
    condition = on_every_day(table) if keys is None else on_days(table, keys)
    listed = ", ".join(f"t.{quote_name(column)}" for column in columns)
    return f"SELECT {listed} FROM {name} AS t WHERE {condition}"


class LocalIOManager(dg.ConfigurableIOManager):
    """Publishes each partition of a local table by one rename, and loads tables as DataFrames."""

    tabflow: dg.ResourceDependency[Project]

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        if not isinstance(obj, StagedTable):
            raise dg.Failure("To store a DataFrame as a Tabflow table, define it in a .py file.")
        publish(context, obj)

    def load_input(self, context: dg.InputContext) -> object:
        return load_table(self.tabflow, context)
