"""`tabflow cost`."""

from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import print_aligned, print_json, style, warn
from tabflow_assets.core.bigquery import format_size
from tabflow_assets.core.errors import UsageError, count
from tabflow_assets.core.settings import parse_duration


def command_cost(
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far to look back.")] = "30d",
    as_json: options.JsonOption = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Show what BigQuery billed for each table and step, and how to spend less.

    \b
    Examples:
      tabflow cost --env prod
      tabflow cost --env prod --since 7d --json
    """
    from tabflow_assets.tools.cost import cost_report

    try:
        span = parse_duration(since)
    except ValueError as error:
        raise UsageError(f"--since: {error}.") from None
    with options.open_session(project, env) as session:
        report, is_local = cost_report(session, span), session.project.environment.bigquery is None
    if as_json:
        print_json(report.to_json())
        return

    def amount(billed: int) -> str:
        return f"{format_size(billed):>9}  {f'${report.price(billed):,.2f}':>9}"

    if is_local:
        typer.echo("This environment's tables are local, so nothing is billed.")
    else:
        rows = [
            (
                name or "(no table)",
                [
                    amount(sum(each.bytes for each in steps)),
                    *(f"{amount(s.bytes)}  {s.step}, {count(s.jobs, 'job')}" for s in steps),
                ],
            )
            for name, steps in report.by_table.items()
        ]
        typer.echo(f"Billed since {report.first_day}, at ${report.price_per_tib:g} a TiB:")
        print_aligned([*rows, ("total", [amount(report.total)])])
    for warning in report.warnings:
        warn(warning)
    if report.advice:
        typer.echo(style("\nTo spend less:", bold=True))
        print_aligned([(advice.table, [advice.message]) for advice in report.advice])
