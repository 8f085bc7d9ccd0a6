"""`tabflow restate`."""

from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.diff import ByOption, comparison_lines
from tabflow_assets.cli.output import confirm, days_phrase, warn
from tabflow_assets.cli.progress import show_progress
from tabflow_assets.cli.run import conclude, perform
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Request


def command_restate(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A partitioned table.")],
    first: Annotated[
        PartitionKey,
        typer.Option(
            "--from", parser=options.parse_day_option, metavar="DAY", help="The first day."
        ),
    ],
    last: Annotated[
        PartitionKey,
        typer.Option("--to", parser=options.parse_day_option, metavar="DAY", help="The last day."),
    ],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with each day, for `why`.")],
    by: ByOption = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Load a day although some of its files are gone.")
    ] = False,
    yes: options.YesOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Rebuild frozen days, after showing how their figures would move.

    Downstream tables and datasources follow. Those that are frozen themselves stay.

    \b
    Example:
      tabflow restate mart.revenue --from 2026-03-01 --to 2026-03-31 --reason "Late refunds"
    """
    from tabflow_assets.assets.table.comparison import require_by_column
    from tabflow_assets.assets.table.restate import Restating

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the figures change: it is kept with them.")
    with options.open_session(project, env) as session:
        note = Restatement(
            session.now().isoformat(timespec="seconds"), options.user_name(), reason.strip()
        )
        request = Request((name,), first, last, accept_loss=accept_loss, restatement=note)
        restating = Restating(session, request)
        require_by_column(session.project, session.graph.expand([name]), by)
        runs, warnings = restating.inputs_behind()
        if runs:
            behind = ", ".join(run.names[0] for run in runs)
            question = (
                f"The new figures cannot be shown until `tabflow run` has brought {behind} "
                "up to date. Do that now?"
            )
            confirm(question, yes=yes)
        for run in runs:
            conclude(perform(session, run), as_json=False)
        with show_progress() as reporter:
            preview = restating.preview(reporter, by)
        for line in comparison_lines(preview.comparison):
            typer.echo(line)
        for warning in (*warnings, *preview.warnings):
            warn(warning)
        confirm(f"Restate {days_phrase(list(preview.comparison.days))} of {name}?", yes=yes)
        report = perform(session, request)
        if report.results[name].done and (follow_up := restating.follow_up()):
            report = report.followed_by(perform(session, follow_up))
        conclude(report, as_json=False)
