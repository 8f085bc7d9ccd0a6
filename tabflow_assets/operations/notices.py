"""Warnings that follow from a plan."""

from collections.abc import Iterator, Sequence

from tabflow_assets.core.partitions import describe_days
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, DayState, Verdict
from tabflow_assets.core.table import Table
from tabflow_assets.operations.outcome import Notice
from tabflow_assets.storage.deliveries import distinct_files


def notices_of(table: Table, verdicts: Sequence[Verdict], request: Request) -> Iterator[Notice]:
    for verdict in verdicts:
        counts_copies = table.settings.load and table.settings.load.counts_copies
        if (verdict.action is Action.BUILD or verdict.sources.renamed) and not counts_copies:
            yield from _repeated_files(verdict)
        if verdict.sources.vanished and request.forces(table.name, verdict.day):
            yield Notice(verdict.day, f"It was not rebuilt: {verdict.reason}.")
    left = [v for v in verdicts if v.state is DayState.OUTDATED and v.action is not Action.BUILD]
    if days := [
        verdict.day
        for verdict in left
        if not (verdict.sources.vanished or verdict.sources.outdated_input)
    ]:
        message = (
            f"{describe_days(days)}: outdated, since the definition changed. "
            "Run with --outdated to rebuild."
        )
        yield Notice(None, message)


def data_warnings(verdicts: Sequence[Verdict]) -> Iterator[Notice]:
    """Those about the data itself, which alerts and `status` pass on."""
    for verdict in verdicts:
        if verdict.sources.warning:
            yield Notice(verdict.day, verdict.sources.warning)
        if verdict.action is Action.BUILD or verdict.sources.renamed:
            yield from _repeated_files(verdict)


def _repeated_files(verdict: Verdict) -> Iterator[Notice]:
    first, repeats = distinct_files(verdict.sources.files)
    for repeat in repeats:
        if repeat.size:
            twin = next(file for file in first if file.digest == repeat.digest)
            message = (
                f"{repeat.path} has the same bytes as {twin.path}, so they count once. "
                "To count both, set load.duplicates to keep."
            )
            yield Notice(verdict.day, message)
