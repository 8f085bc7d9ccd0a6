"""`tabflow restate`."""

import getpass
import socket
from collections.abc import Iterable, Iterator
from decimal import Context, Decimal, localcontext
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import confirm, days_phrase, warn
from tabflow_assets.cli.progress import show_progress
from tabflow_assets.cli.run import conclude, perform
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Request

if TYPE_CHECKING:
    from tabflow_assets.assets.table.restate import Figures, Preview

_MOST_DAYS_SHOWN = 31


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
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Load a day although some of its files are gone.")
    ] = False,
    yes: options.YesOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Rebuild frozen days, after showing their row counts and sums before and after.

    Downstream tables and datasources follow. Those that are frozen themselves stay.

    \b
    Example:
      tabflow restate mart.revenue --from 2026-03-01 --to 2026-03-31 --reason "Late refunds"
    """
    from tabflow_assets.assets.table.restate import Restating

    if not reason.strip():
        raise UsageError("--reason is empty. Say why the figures change: it is kept with them.")
    with options.open_session(project, env) as session:
        note = Restatement(session.now().isoformat(timespec="seconds"), _user(), reason.strip())
        request = Request((name,), first, last, accept_loss=accept_loss, restatement=note)
        restating = Restating(session, request)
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
            preview = restating.preview(reporter)
        for line in _comparison(preview):
            typer.echo(line)
        for warning in (*warnings, *preview.warnings):
            warn(warning)
        confirm(f"Restate {days_phrase(list(preview.after))} of {name}?", yes=yes)
        report = perform(session, request)
        if report.results[name].done and (follow_up := restating.follow_up()):
            report = report.followed_by(perform(session, follow_up))
        conclude(report, as_json=False)


def _user() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        # A container's user may have no name.
        return socket.gethostname()


def _comparison(preview: "Preview") -> Iterator[str]:
    days = list(preview.after)
    shown = days if len(days) <= _MOST_DAYS_SHOWN else []
    groups = [(str(day), preview.before[day], preview.after[day]) for day in shown]
    if len(days) > 1:
        groups.append(("in all", _total(preview.before.values()), _total(preview.after.values())))
    rows = [("day", "", "before", "after", "")]
    for title, before, after in groups:
        for index, label in enumerate({**after, **before}):
            old, new = _number(before.get(label)), _number(after.get(label))
            rows.append(("" if index else title, label, old, new, "" if old == new else "changed"))
    w = [max(len(row[index]) for row in rows) for index in range(4)]
    for day, label, old, new, mark in rows:
        yield f"{day:{w[0]}}  {label:{w[1]}}  {old:>{w[2]}}  {new:>{w[3]}}  {mark}".rstrip()


def _total(days: "Iterable[Figures]") -> "Figures":
    total: dict[str, Decimal] = {}
    with localcontext(Context(prec=100, traps=[])):
        for figures in days:
            for label, value in figures.items():
                if value is not None:
                    total[label] = total.get(label, Decimal(0)) + Decimal(_number(value))
    return total


def _number(value: object) -> str:
    if value is None:
        return "-"
    # Floats are added in no fixed order, which would show as a change in their last digits.
    text = format(Decimal(f"{value:.12g}" if isinstance(value, float) else str(value)), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text
