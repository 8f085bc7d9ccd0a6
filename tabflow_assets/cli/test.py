"""`tabflow test`."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.terminal import style
from tabflow_assets.model.errors import InvalidCall

if TYPE_CHECKING:
    from tabflow_assets.operations.testing.sql_tests import SqlTestResult

_DIFF_COLOURS = {"-": "red", "+": "green"}


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Tests, their files or tables; by default all."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Run the tests in tests/: given rows, expected rows.

    \b
    Examples:
      tabflow test
      tabflow test mart.dau
      tabflow test --env prod --junit results.xml
    """
    from tabflow_assets.cli.junit import junit_xml
    from tabflow_assets.operations.testing.sql_tests import prepare_tests, run_test

    verdicts = []
    with options.open_session(project, env) as session:
        tests = prepare_tests(session.project, names or ())
        # Emptied first, so that a bad path stops us now and an outage leaves no stale results.
        _write(junit, b"")
        for test in tests:
            verdicts.append(run_test(session, test))
            _show(verdicts[-1])
        _write(junit, junit_xml(session.project.name, verdicts))
    failed = sum(not verdict.passed for verdict in verdicts)
    if not verdicts:
        typer.echo("There are no tests. One is a file tests/NAME.yaml: table, day, given, expect.")
        return
    typer.echo(f"{len(verdicts) - failed} passed, {failed} failed.")
    raise typer.Exit(1 if failed else 0)


def _show(verdict: "SqlTestResult") -> None:
    test = verdict.test
    word = style("ok    ", "green") if verdict.passed else style("FAILED", "red")
    typer.echo(f"{word}  {test.file}  ({test.table.name}{f', {test.day}' if test.day else ''})")
    if not verdict.passed:
        diff = (verdict.diff or "").splitlines()
        lines = [style(line, _DIFF_COLOURS.get(line[:1])) for line in diff]
        details = filter(None, [test.description.strip(), verdict.error, *lines])
        typer.echo(indent("\n".join(details), " " * 8) + "\n")


def _write(path: Path | None, content: bytes) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InvalidCall(f"--junit: {path} cannot be written: {error.strerror}.") from None
