"""`tabflow run` and `refresh`, and how any command carries out a request."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from itertools import groupby
from typing import Annotated

import typer

from tabflow_assets.assets.datasource.state import RefreshSlots
from tabflow_assets.cli import options
from tabflow_assets.cli.output import (
    days_phrase,
    print_aligned,
    print_json,
    print_messages,
    print_summary,
    warn,
)
from tabflow_assets.cli.progress import show_progress
from tabflow_assets.core.bigquery import format_size
from tabflow_assets.core.errors import InvalidProject, TabflowError, UsageError, count, suggestion
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import Work
from tabflow_assets.engine.results import AssetResult, RunReport
from tabflow_assets.engine.runner import DryRun, Runner, bring_up_to_date, open_runner
from tabflow_assets.engine.runner import dry_run as foresee
from tabflow_assets.engine.session import Session

_MOST_REASONS = 8


def perform(session: Session, request: Request) -> RunReport:
    # What a .py table prints must not get into the JSON.
    with (
        _warning_of_jobs_left(session),
        show_progress() as reporter,
        redirect_stdout(sys.stderr),
        open_runner(session, request, reporter) as runner,
    ):
        alerts = session.project.environment.alerts
        if not (alerts.slack_webhook or alerts.heartbeat):
            return bring_up_to_date(runner, _execute)
        from tabflow_assets.monitoring.alerts import SlaTimer, run_ended, run_invalid, run_refused

        runner.reporters.listeners.append(SlaTimer(session))
        try:
            report = bring_up_to_date(runner, _execute)
        except TabflowError as error:
            if _is_unattended():
                run_refused(session, request, error)
            raise
    run_ended(session, request, report)
    if report.met_a_fault and _is_unattended():
        run_invalid(session, InvalidProject(session.project.problems))
    return report


@contextmanager
def alerting_if_invalid() -> Iterator[None]:
    try:
        yield
    except InvalidProject as error:
        if error.project and error.project.environment.alerts.slack_webhook and _is_unattended():
            from tabflow_assets.monitoring.alerts import run_invalid

            with Session(error.project) as session:
                run_invalid(session, error)
        raise


def conclude(report: RunReport, *, as_json: bool) -> None:
    """Exits with 2 if a fault in the project stopped some work, or else with 1 if some failed."""
    if as_json:
        print_json(report.to_json())
    else:
        print_summary(report)
    print_messages(report)
    if report.errors or report.met_a_fault:
        raise typer.Exit(2 if report.met_a_fault else 1)


@contextmanager
def _warning_of_jobs_left(session: Session) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if session.project.environment.tableau:
            slots = RefreshSlots(session.state).all()
            if left := [slot for slot in slots if slot.running and slot.sent_at]:
                jobs = count(len(left), "refresh job")
                warn(f"{jobs} may still be running in Tableau. The next run follows up.")
        raise


def _is_unattended() -> bool:
    """At a terminal, a run that cannot begin is read there, and is often only a typo."""
    return not sys.stderr.isatty()


def _execute(runner: Runner, work: Work) -> None:
    # Imported only now: a run with nothing to do never pays for Dagster.
    gc.disable()
    try:
        from tabflow_assets.orchestration.execute import execute
    finally:
        # Its modules live for ever, so the collector need never scan them.
        gc.freeze()
        gc.enable()
    execute(runner, work)


def show_plan(session: Session, request: Request, *, as_json: bool) -> None:
    with open_runner(session, request) as runner:
        foreseen = foresee(runner)
    if as_json:
        print_json(foreseen.to_json())
    else:
        _print(foreseen)
    print_messages(foreseen.report)
    if foreseen.report.met_a_fault:
        raise typer.Exit(2)


def _print(foreseen: DryRun) -> None:
    rows = []
    for name, result in foreseen.report.results.items():
        if name in foreseen.reasons:
            word = f"would {result.verbs[0]}" if result.reasons else "not due"
            rows.append((name, [f"{word}: {foreseen.reasons[name]}"]))
        else:
            rows.append((name, list(_lines(result, foreseen.bytes.get(name))) or ["up to date"]))
    print_aligned(rows)
    if foreseen.bytes:
        typer.echo(f"About {format_size(sum(foreseen.bytes.values()))} would be billed.")
    typer.echo("This was a dry run: nothing was changed.")


def _lines(result: AssetResult, size: int | None) -> Iterator[str]:
    runs = [[day for day, _ in run] for _, run in groupby(result.reasons.items(), lambda i: i[1])]
    for days in runs[:_MOST_REASONS]:
        yield f"would {result.verbs[0]} {days_phrase(days)}: {result.reasons[days[0]]}"
    if rest := [day for days in runs[_MOST_REASONS:] for day in days]:
        yield f"would {result.verbs[0]} {days_phrase(rest)}; --json gives each reason"
    if size is not None:
        yield f"would read {format_size(size)} ({size:,} bytes)"
    groups = {"would fail": result.failed, "waiting": result.waiting, "frozen": result.frozen}
    for words, reasons in groups.items():
        if reasons:
            yield f"{words} {days_phrase(list(reasons))}: {next(iter(reasons.values()))}"


def command_run(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Tables, datasources or exports; by default all."),
    ] = None,
    first: options.FromOption = None,
    last: options.ToOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Rebuild the named things even if they are current.")
    ] = False,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="On BigQuery, rebuild days whose definition changed.")
    ] = False,
    accept_loss: Annotated[
        bool,
        typer.Option(
            "--accept-loss",
            help="Go ahead although rows are lost, as when files are gone or inputs have expired.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be built and why, and stop.")
    ] = False,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Bring tables and datasources up to date, with all that they need.

    \b
    Examples:
      tabflow run
      tabflow run mart.dau --from 2026-01-01 --to 2026-01-31
      tabflow run warehouse.sessions+ 'mart.*'
      tabflow run --env prod --dry-run
    """
    request = Request(
        tuple(names or ()), first, last, force=force, outdated=outdated, accept_loss=accept_loss
    )
    alerting = nullcontext() if dry_run else alerting_if_invalid()
    with alerting, options.open_session(project, env, partial=True) as session:
        if dry_run:
            show_plan(session, request, as_json=as_json)
        else:
            conclude(perform(session, request), as_json=as_json)


def command_refresh(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Datasources; by default all."),
    ] = None,
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Refresh datasources now, due or not, and verify the result.

    \b
    Examples:
      tabflow refresh
      tabflow refresh ad_report --env prod
    """
    with options.open_session(project, env, partial=True) as session:
        known = [name for name, asset in session.graph.items() if asset.section == "datasources"]
        names = list(session.graph.expand(names or (), among=known))
        wanted = [name if name in known else f"tableau.{name}" for name in names or known]
        for given, name in zip(names or (), wanted, strict=False):
            if name not in known:
                hint = suggestion(f"tableau.{given.removeprefix('tableau.')}", known)
                raise UsageError(f'This project has no datasource named "{given}".{hint}')
        if not wanted:
            raise UsageError(
                "This project has no datasource. Add one in datasources/, "
                "or run `tabflow import tableau`."
            )
        conclude(perform(session, Request(tuple(wanted), mode=Mode.REFRESH)), as_json=as_json)
