"""What a person can do about each cause. What only follows from another cause gets no advice."""

from collections.abc import Iterator, Sequence

from tabflow_assets.core.environment import DEFAULT_ENVIRONMENT
from tabflow_assets.core.partitions import DayKey, consecutive_ranges, describe_days
from tabflow_assets.core.status import Action, DayState, Verdict
from tabflow_assets.operations.monitoring.standing import Standing, days_by_state


class Advice:
    def __init__(self, standing: Standing, asked_about: str) -> None:
        self._asked_about = asked_about
        self._standing = standing
        self._facts = standing.found.facts

    def on(self, name: str) -> Iterator[str]:
        standing = self._standing
        if name in standing.datasources:
            if standing.datasources[name].state is DayState.FAILED:
                refresh = self._command("refresh", name)
                yield f"Mend what Tableau reports of {name}, then run {refresh}."
        elif name in standing.errors:
            yield f"Make the files of {name} reachable again: {self._command('doctor')} tries them."
        else:
            yield from self._on_failures(name)
            if name in standing.tables:
                yield from self._on_table(name, standing.found.plan.verdicts[name])

    def on_the_rest(self) -> list[str]:
        """Where nothing calls for more than a run."""
        if not self._standing.found.work.names:
            return []
        return [f"Run {self._command('run', self._asked_about)}, or leave it to `tabflow up`."]

    def _on_failures(self, name: str) -> Iterator[str]:
        standing = self._standing
        days = standing.tables.get(name) or standing.by_day[name]
        failed, failures = days_by_state(days)[DayState.FAILED], self._facts.failures.get(name, {})
        on_outage = [day for day in failed if day in failures and failures[day].outage]
        run = self._command("run", self._asked_about)
        if on_outage:
            yield f"Run {run} once the outage is over. `tabflow up` keeps trying by itself."
        on_data = set(failed).difference(on_outage)
        if export := standing.project.exports.get(name):
            # An export's only lasting failure is that a frozen day's figures would change.
            for span in consecutive_ranges(sorted(filter(None, on_data & failures.keys()))):
                flags = f"--from {span.first} --to {span.last} --reason TEXT"
                restate = self._command("restate", export.settings.table, flags)
                yield f"To replace the delivered figures, run {restate}."
            on_data -= failures.keys()
        if on_data:
            table = standing.project.tables.get(name)
            what = "the definition" if table is None else "the query or its inputs"
            if table and table.source is None:
                what = f"the files, or {table.file('.yaml')} and its schema,"
            yield f"Correct {what} for {_named(name, list(on_data))}, then run {run}."

    def _on_table(self, name: str, verdicts: Sequence[Verdict]) -> Iterator[str]:
        if outdated := [
            v.day
            for v in verdicts
            if v.state is DayState.OUTDATED and not (v.sources.vanished or v.sources.outdated_input)
        ]:
            run = self._command("run", name, "--outdated")
            yield f"To give {_named(name, outdated)} the new definition, run {run}."
        for days in consecutive_ranges(
            v.day for v in verdicts if v.day and v.action is Action.HOLD
        ):
            restate = self._command(
                "restate", name, f"--from {days.first} --to {days.last} --reason TEXT"
            )
            yield f"To let the frozen figures change, run {restate}."
        if self._standing.project.tables[name].source is None:
            yield from self._on_missing_files(
                name, [v for v in verdicts if v.state is DayState.WAITING]
            )

    def _on_missing_files(self, name: str, waiting: Sequence[Verdict]) -> Iterator[str]:
        project = self._standing.project
        settings, extraction = project.tables[name].settings, project.extraction_of(name)
        fetches = self._standing.extractions[extraction] if extraction else {}
        being_fetched = {day for day, one in fetches.items() if one.state is not DayState.WAITING}
        over = [v.day for v in waiting if v.sources.complete and v.day not in being_fetched]
        if waiting and project.is_external(project.tables[name]):
            lacking = describe_days(verdict.day for verdict in waiting)
            yield f"See to the tool that writes {settings.external}: it lacks {lacking}."
        elif over and (load := settings.load):
            marker = f", with the {load.wait_for} marker" if load.wait_for else ""
            where = self._facts.arrivals[name][over[0]].where if len(over) == 1 else load.path
            yield f"Deliver the files of {_named(name, over)} to {where}{marker}."

    def _command(self, *words: str) -> str:
        env = self._standing.project.env_name
        return f"`tabflow {' '.join(words)}{'' if env == DEFAULT_ENVIRONMENT else f' --env {env}'}`"


def _named(name: str, days: Sequence[DayKey]) -> str:
    return name if None in days else f"{name} {describe_days(days)}"
