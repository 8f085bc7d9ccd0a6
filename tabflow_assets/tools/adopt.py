"""Takes over tables that exist in BigQuery, and an environment that another state store wrote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tabflow_assets.core.errors import UsageError, suggestion
from tabflow_assets.engine.session import Session
from tabflow_assets.warehouse.bigquery.adoption import adopt_table, cautions, obstacles
from tabflow_assets.warehouse.bigquery.connection import in_parallel
from tabflow_assets.warehouse.bigquery.ownership import Ownership, require_distinct_places
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse


@dataclass(frozen=True)
class Adoption:
    """What there is to take over."""

    other_writer: str | None
    tables: Sequence[Ownership]
    warnings: Sequence[str]


def bigquery_warehouse(session: Session, command: str) -> BigQueryWarehouse:
    if not isinstance(session.warehouse, BigQueryWarehouse):
        raise UsageError(
            f'`tabflow {command}` is for BigQuery, and "{session.project.env_name}" '
            "has no `bigquery` section in tabflow.yaml. Choose one that has with --env."
        )
    return session.warehouse


def plan_adoption(session: Session, names: Sequence[str]) -> Adoption:
    """Writes nothing. By default it takes every table that exists and is not ours."""
    warehouse, declared = bigquery_warehouse(session, "adopt"), session.project.stored_tables
    require_distinct_places(session.project, warehouse.connection)
    for name in names:
        if name not in declared:
            hint = suggestion(name, declared)
            raise UsageError(f'This project has no table named "{name}".{hint}')
        if session.project.is_external(declared[name]):
            raise UsageError(
                f"{name} is `external`, so it is only read and needs no adopting. To have "
                f"Tabflow write it, change `external` to `table` in {declared[name].file('.yaml')}."
            )
    tables = [declared[name] for name in dict.fromkeys(names or declared)]
    ownerships = in_parallel(
        warehouse.ownership, [t for t in tables if not session.project.is_external(t)]
    )
    if names and (absent := [ownership for ownership in ownerships if not ownership.stored]):
        raise UsageError(
            f"{absent[0].place} does not exist in BigQuery, so there is nothing to adopt as "
            f"{absent[0].table.name}. Name it with `table:`, or let `tabflow run` create it."
        )
    foreign = [ownership for ownership in ownerships if ownership.stored and ownership.conflict]
    if faults := [fault for ownership in foreign for fault in obstacles(ownership)]:
        raise UsageError("\n".join([*faults, "Nothing was adopted."]))
    other = warehouse.writer.other()
    warnings = [caution for ownership in foreign for caution in cautions(ownership)]
    return Adoption(str(other) if other else None, foreign, warnings)


def adopt(session: Session, adoption: Adoption) -> Iterator[tuple[Ownership, int]]:
    """Yields each table as it becomes ours, with the number of days that now count as built."""
    warehouse = bigquery_warehouse(session, "adopt")
    if adoption.other_writer:
        warehouse.writer.take_over()
    for planned in adoption.tables:
        warehouse.writer.claim()
        with session.locks.writing(planned.table.name):
            ownership = warehouse.ownership(planned.table)
            if ownership.stored and ownership.conflict:
                days = adopt_table(warehouse, ownership, session.now())
                session.failures.clear(
                    ownership.table.name, ownership.table.partitioning.keys(session.now())
                )
                yield ownership, days
