"""`tabflow query`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import warn
from tabflow_assets.cli.rows import print_csv, print_json_rows, print_table
from tabflow_assets.operations.query import never_built


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def command(
    sql: Annotated[str, typer.Argument(help="One BigQuery query, or - to read standard input.")],
    output: Annotated[
        Format, typer.Option("--format", help="How to write the rows.")
    ] = Format.TABLE,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    raw: Annotated[
        bool,
        typer.Option("--raw", help="Write exact values, even formulas and control characters."),
    ] = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Run a read-only BigQuery query on the environment's tables.

    \b
    Examples:
      tabflow query "SELECT * FROM mart.dau ORDER BY day DESC LIMIT 7"
      tabflow query --format csv - < report.sql > report.csv
    """
    text = sys.stdin.read() if sql == "-" else sql
    with options.open_session(project, env) as session:
        for name in never_built(session, text):
            warn(f"{name} was never built, so it is empty. `tabflow run {name}` builds it.")
        with session.warehouse.query(text) as rows:
            if as_json or output is Format.JSON:
                print_json_rows(rows)
            else:
                (print_csv if output is Format.CSV else print_table)(rows, raw=raw)
