"""What a fault in the project's files keeps from running. It stays in the graph, and says why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.project import Broken, Project
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.status import Caveat, State
from tabflow_assets.core.table import LAYERS
from tabflow_assets.engine.asset import (
    Action,
    AnyAsset,
    Asset,
    Command,
    PartitionPlan,
    PlanContext,
    Presentation,
    Step,
)
from tabflow_assets.engine.results import PartitionResult, Summary
from tabflow_assets.engine.session import Session


class BrokenAsset(Asset[None, PartitionPlan]):
    """Failed if the fault is its own, else waiting. What is stored of it is not even read."""

    section = "tables"
    is_broken = True

    def __init__(self, name: str, broken: Broken, deps: Sequence[str]) -> None:
        self.name, self.deps, self._broken = name, deps, broken

    @classmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        for name, broken in project.broken.items():
            if kind := _BY_PREFIX.get(name.partition(".")[0]):
                yield kind(name, broken, [dep for dep in broken.reads if dep in earlier])

    @property
    def compares(self) -> Sequence[str]:
        return ()

    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, None]:
        return {}

    def plan(self, context: PlanContext[None]) -> list[PartitionPlan]:
        if self._broken.is_faulty:
            state, causes = State.FAILED, frozenset([self.name])
            reason = "\n".join(map(str, self._broken.problems))
        else:
            held = (context.caveats.get(dep, {}).get(WHOLE) for dep in self.deps)
            state, causes = State.WAITING, frozenset[str]().union(*(c.causes for c in held if c))
            files = dict.fromkeys(problem.file for problem in self._broken.problems)
            reason = f"a fault in {', '.join(files)} stops what it reads"
        caveat = Caveat(state, causes, failed=True)
        return [PartitionPlan(k, state, Action.NONE, reason, caveat=caveat) for k in context.keys]

    def execute(self, step: Step, plans: Sequence[PartitionPlan]) -> Iterator[PartitionResult]:
        return iter(())

    def presentation(self) -> Presentation:
        faults = "\n\n".join(map(str, self._broken.problems))
        return Presentation("broken", f"It cannot run until this is corrected:\n\n{faults}")

    def advice(
        self,
        plans: Sequence[PartitionPlan],
        failures: Mapping[PartitionKey, Failure],
        command: Command,
        asked_about: str,
    ) -> Iterator[str]:
        if self._broken.is_faulty:
            files = dict.fromkeys(problem.file for problem in self._broken.problems)
            yield f"Correct {', '.join(files)}, then run {command('run', asked_about)}."


class BrokenExtraction(BrokenAsset):
    section = "extractions"


class BrokenExport(BrokenAsset):
    section = "exports"


class BrokenDatasource(BrokenAsset):
    section = "datasources"

    def summary(self, plans: Sequence[PartitionPlan], now: datetime) -> Summary:
        (plan,) = plans
        status = "failed" if plan.state is State.FAILED else "skipped"
        json = {"state": plan.state, "reason": plan.reason, "status": status, "attempts": 0}
        return Summary(plan.state, plan.reason.partition("\n")[0], json, (plan.reason,))


_BY_PREFIX: dict[str, type[BrokenAsset]] = {
    **dict.fromkeys(LAYERS, BrokenAsset),
    "extract": BrokenExtraction,
    "export": BrokenExport,
    "tableau": BrokenDatasource,
}
