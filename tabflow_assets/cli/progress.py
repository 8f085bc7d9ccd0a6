"""Shows work as it happens, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from tabflow_assets.assets.datasource.state import RefreshEvent
from tabflow_assets.cli.output import guard_streams, unguarded
from tabflow_assets.operations.reporter import Reporter


class _Lines(Reporter):
    """For logs: only what a later summary cannot tell."""

    def refresh_event(self, event: RefreshEvent) -> None:
        if event.level == "warning":
            typer.echo(event.message, err=True)


@contextmanager
def show_progress() -> Iterator[Reporter]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console

    from tabflow_assets.cli.bars import Bars

    with Bars(Console(file=unguarded(sys.stderr), highlight=False)) as bars:
        # Rich has put streams of its own in place, until it stops.
        guard_streams()
        yield bars
