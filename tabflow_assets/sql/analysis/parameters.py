"""Checks the parameters that a query uses, and those left over from another tool's templates."""

import re
from collections.abc import Iterator

from tabflow_assets.core.errors import Problem, suggestion
from tabflow_assets.core.schema import PARAMETER_TYPES
from tabflow_assets.core.table import Table
from tabflow_assets.sql.lexer import Kind, tokenize
from tabflow_assets.sql.script import Script, Statement

# Digdag's and the shell's, and then Airflow's and dbt's. Other double braces are common in data.
_PLACEHOLDER = re.compile(
    r"""\$\{\s*(?P<dollar>[A-Za-z_][^{}]*?)\s*\}
      | \{\{-?\s*(?P<braces>(?:
            (?:(?:next|prev|yesterday|tomorrow)_)?(?:ds|ts|execution_date)(?:_nodash\w*)?
          | logical_date | data_interval_\w+ | run_started_at | macros | params | (?:env_)?var
        )\b[^{}]*?)\s*-?\}\}""",
    re.VERBOSE,
)
_COMPACT_DAY = "FORMAT_DATE('%Y%m%d', @partition_date)"
_MEANT = {
    **dict.fromkeys(["session_date", "ds"], "@partition_date"),
    **dict.fromkeys(["session_date_compact", "ds_nodash"], _COMPACT_DAY),
    **dict.fromkeys(["last_session_date", "prev_ds", "yesterday_ds"], "@partition_date - 1"),
    **dict.fromkeys(["next_session_date", "next_ds", "tomorrow_ds"], "@partition_date + 1"),
    **dict.fromkeys(["session_time", "ts", "data_interval_start"], "@start_time"),
    **dict.fromkeys(["next_session_time", "data_interval_end"], "@end_time"),
}


def template_problems(table: Table, script: Script) -> Iterator[Problem]:
    """Placeholders inside strings, where they are valid SQL and match no row."""
    for statement in script.statements:
        tokens = tokenize(statement.placed_text)
        if statement is not script.query and any(token.key == "LANGUAGE" for token in tokens):
            continue  # JavaScript has ${...} of its own.
        for token in tokens:
            is_plain = token.kind is Kind.STRING and token.text[0] in "'\""
            if is_plain and (found := _PLACEHOLDER.search(token.text)):
                message = _template_message(table, found[0], found["dollar"] or found["braces"])
                yield Problem(statement.file or table.file(".sql"), token.line, message)


def _template_message(table: Table, placeholder: str, name: str) -> str:
    if meant := _MEANT.get(name):
        fix = f"Write `{meant}`, with no quotes around it"
    else:
        fix = "Write the value itself, or for the day `BETWEEN @start_date AND @end_date`"
    if not table.partitioning:
        fix += f" (a parameter needs `partition` in {table.file('.yaml')})"
    return (
        f"{placeholder} is left over from a template, and nothing fills it in. {fix}. "
        "If this very text is meant, make its string raw, as in r'...'."
    )


def parameter_problems(table: Table, query: Statement) -> Iterator[Problem]:
    file, partition = table.file(".sql"), table.partitioning
    used = [
        token
        for token in tokenize(query.placed_text)
        if (token.kind is Kind.PARAMETER and not token.text.startswith("@@")) or token.text == "?"
    ]
    for token in used:
        if token.text.strip("@`").lower() not in PARAMETER_TYPES:
            hint = suggestion(token.text, [f"@{name}" for name in PARAMETER_TYPES])
            yield Problem(file, token.line, f"There is no parameter {token.text}.{hint}")
        elif not partition:
            yield Problem(
                file,
                token.line,
                f"{token.text} has no value, since {table.name} is not partitioned. "
                f"Add `partition` to {table.file('.yaml')}, or take the parameter out.",
            )
    if partition and not used and partition.start != partition.end:
        yield Problem(
            file,
            query.line,
            f"{table.name} is built by {partition.every}, but its query returns the same rows "
            "whichever days are asked for. Add a filter like "
            f"`{partition.column} BETWEEN @start_date AND "
            f"@end_date`, or remove `partition` from {table.file('.yaml')}.",
        )
