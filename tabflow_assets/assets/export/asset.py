"""An export as an asset: it hands a table's complete days over to another domain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from tabflow_assets.assets.export.rules import ExportPlan, ExportPlanner
from tabflow_assets.core.export import Export
from tabflow_assets.core.manifest import ExportedDay
from tabflow_assets.core.partitions import (
    WHOLE,
    PartitionKey,
    consecutive_ranges,
    describe_keys,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import AnyAsset, Asset, Command, PlanContext, Presentation, Step
from tabflow_assets.engine.results import Notice, PartitionResult
from tabflow_assets.engine.session import Session
from tabflow_assets.storage.handoff import look_in_folder


class ExportAsset(Asset[ExportedDay, ExportPlan]):
    section = "exports"
    verbs = ("export", "exported")

    def __init__(self, project: Project, export: Export) -> None:
        self.project, self.export, self.lists = project, export, [export.folder]
        self.table = project.tables[export.settings.table]
        self.name, self.deps, self.partitioning = (
            export.name,
            [self.table.name],
            self.table.partitioning,
        )

    @classmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        return (cls(project, export) for export in project.exports.values())

    @cached_property
    def compares(self) -> Sequence[str]:
        """Personal values and provisional days can come from any table upstream."""
        return [table.name for table in self.project.upstream_of(self.deps)]

    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, ExportedDay]:
        look = partial(look_in_folder, session.storage, session.state, self.export.folder)
        found, now = look(keys), session.now()
        if not any(self.project.tables[name].personal for name in self.compares):
            return found
        may_send = any(
            self.partitioning.has_ended(key, now)
            and not (day.manifest and day.manifest.definition == self.export.fingerprint)
            for key, day in found.items()
        )
        # Whether a column may leave can depend on whether it has left on other days.
        if may_send and (others := [k for k in self.partitioning.keys(now) if k not in found]):
            return {**look(others), **found}
        return found

    def plan(self, context: PlanContext[ExportedDay]) -> list[ExportPlan]:
        planner = ExportPlanner(self.project, self.export, context)
        return [planner.decide(key) for key in context.keys]

    def execute(self, step: Step, plans: Sequence[ExportPlan]) -> Iterator[PartitionResult]:
        if due := [plan for plan in plans if plan.is_tried]:
            from tabflow_assets.assets.export.writer import ExportWriter

            yield from ExportWriter(step, self.export).write(due)

    def warnings(self, plans: Sequence[ExportPlan], request: Request) -> Iterable[Notice]:
        held: dict[str, list[PartitionKey]] = {}
        for plan in (plan for plan in plans if plan.needs_a_person):
            held.setdefault(plan.reason, []).append(plan.key)
        for reason, keys in held.items():
            subject = describe_keys(keys) if any(keys) else "It"
            yield Notice(WHOLE, f"{subject} cannot leave: {reason}.")

    def has_recovered(self, plan: ExportPlan, *, saw_everything: bool) -> bool:
        return True

    def advice(
        self,
        plans: Sequence[ExportPlan],
        failures: Mapping[PartitionKey, Failure],
        command: Command,
        asked_about: str,
    ) -> Iterator[str]:
        # Its only lasting failure is that a frozen day's figures would change.
        lasting = {key for key, failure in failures.items() if not failure.outage}
        frozen = [plan.key for plan in plans if plan.state is State.FAILED and plan.key in lasting]
        for days in consecutive_ranges(frozen):
            flags = f"--from {days.first} --to {days.last} --reason TEXT"
            restate = command("restate", self.table.name, flags)
            yield f"To replace the delivered figures, run {restate}."
        others = [plan for plan in plans if plan.key not in lasting]
        yield from super().advice(others, failures, command, asked_about)

    def presentation(self) -> Presentation:
        export, group = self.export, self.export.settings.min_group
        metadata = {"to": export.settings.to}
        if group:
            metadata["withheld unless"] = f"{group.column} >= {group.at_least}"
        return Presentation(
            group="export",
            description=export.settings.description,
            kinds=["parquet"],
            metadata=metadata,
            code_version=export.fingerprint,
            schema=export.schema,
            lineage={column.name: [(self.table.name, column.name)] for column in export.schema},
        )
