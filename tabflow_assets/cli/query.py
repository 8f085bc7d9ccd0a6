"""`tabflow query`."""

import csv
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from itertools import islice
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace
from typing import IO, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import json_text, printable, unguarded, warn
from tabflow_assets.core.errors import count
from tabflow_assets.core.schema import NUMBER_TYPES
from tabflow_assets.core.table import SqlSource
from tabflow_assets.sql.json_values import json_value
from tabflow_assets.tools.query import never_built, parameters_for, table_of, with_broken_tables
from tabflow_assets.warehouse.interface import Rows

_MOST_TABLE_ROWS = 1000
# Spreadsheets pass over leading space, and in East Asia take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠]")


def print_json_rows(rows: Rows) -> None:
    names = [column.name for column in rows.schema]
    with _whole_or_nothing() as output:
        separator = "\n"
        output.write("[")
        for values in _values(rows):
            row = dict(zip(names, values, strict=True))
            output.write(separator + json_text(row))
            separator = ",\n"
        output.write("\n]\n")


def print_csv(rows: Rows, *, raw: bool = False) -> None:
    # Numbers that JSON cannot hold exactly come as strings too.
    holds_text = [column.type not in NUMBER_TYPES for column in rows.schema]

    def cell(value: object, is_text: bool = True) -> str:
        return _inert(value) if is_text and not raw and isinstance(value, str) else _text(value, "")

    with _whole_or_nothing() as output:
        # Python 3.11 quotes a carriage return only if the line end has one, so that is cut later.
        lines = SimpleNamespace(write=lambda line: output.write(line.removesuffix("\r\n") + "\n"))
        writer = csv.writer(lines, lineterminator="\r\n")
        writer.writerow(cell(column.name) for column in rows.schema)
        writer.writerows(map(cell, values, holds_text) for values in _values(rows))


def print_table(rows: Rows, *, raw: bool = False) -> None:
    from rich.cells import cell_len

    values, shown, stdout = _values(rows), str if raw else _on_one_line, unguarded(sys.stdout)
    cells = [[shown(_text(v, "NULL")) for v in row] for row in islice(values, _MOST_TABLE_ROWS)]
    hidden = sum(1 for _ in values)
    header = [shown(column.name) for column in rows.schema]
    widths = [max(map(cell_len, column)) for column in zip(header, *cells, strict=True)]
    for row in (header, ["-" * width for width in widths], *cells):
        padded = [
            (gap + cell) if column.type in NUMBER_TYPES else (cell + gap)
            for cell, width, column in zip(row, widths, rows.schema, strict=True)
            for gap in [" " * (width - cell_len(cell))]
        ]
        print("  ".join(padded).rstrip(" "), file=stdout)
    if hidden:
        print(f"... and {count(hidden, 'more row')}, which --format csv writes.")


def _values(rows: Rows) -> Iterator[list[object]]:
    for batch in rows.batches:
        columns = [
            [json_value(value, column) for value in array.to_pylist()]
            for array, column in zip(batch.columns, rows.schema, strict=True)
        ]
        yield from map(list, zip(*columns, strict=True))


def _text(value: object, null: str) -> str:
    if value is None:
        return null
    return value if isinstance(value, str) else json_text(value)


def _inert(text: str) -> str:
    """The text in a form that neither a spreadsheet nor a terminal acts on."""
    return ("'" if _FORMULA.match(text) else "") + printable(text)


def _on_one_line(text: str) -> str:
    return printable(text.replace("\t", "\\t").replace("\n", "\\n"))


@contextmanager
def _whole_or_nothing() -> Iterator[IO[str]]:
    """A query that fails part-way must not leave what looks like a shorter result."""
    with SpooledTemporaryFile(8 << 20, "w+", encoding="utf-8", newline="") as spool:
        yield spool
        spool.seek(0)
        stdout = unguarded(sys.stdout)
        getattr(stdout, "reconfigure", dict)(encoding="utf-8")
        shutil.copyfileobj(spool, stdout)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def command_query(
    sql: Annotated[
        str,
        typer.Argument(
            help="One BigQuery query, - to read it, or a table's name to try its query."
        ),
    ],
    first: options.FromOption = None,
    last: options.ToOption = None,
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
      tabflow query mart.dau --from 2026-03-01 --to 2026-03-07
      tabflow query --format csv - < report.sql > report.csv
    """
    text = sys.stdin.read() if sql == "-" else sql
    with options.open_session(project, env, partial=True) as session:
        options.mention_faults(session.project)
        table = table_of(session.project, text)
        if table and isinstance(table.source, SqlSource):
            text = table.source.text
        for name in never_built(session, text):
            warn(f"{name} was never built, so it is empty. `tabflow run {name}` builds it.")
        parameters = parameters_for(session.project, text, table, first, last)
        warehouse = with_broken_tables(session, text).warehouse
        run = partial(warehouse.query_as, table) if table else warehouse.query
        with run(text, parameters) as rows:
            if as_json or output is Format.JSON:
                print_json_rows(rows)
            else:
                (print_csv if output is Format.CSV else print_table)(rows, raw=raw)
