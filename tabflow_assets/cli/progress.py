"""Shows work as it happens, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from tabflow_assets.cli.output import guard_streams, unguarded
from tabflow_assets.engine.results import Reporter


class _Lines(Reporter):
    """For logs: only what a later summary cannot tell."""

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        if is_warning:
            typer.echo(message, err=True)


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
