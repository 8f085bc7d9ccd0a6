"""`tabflow test`."""

import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated
from xml.etree import ElementTree

import typer

from tabflow_assets.cli import options
from tabflow_assets.cli.output import style
from tabflow_assets.core.errors import UsageError
from tabflow_assets.tools.sql_tests import SqlTestResult

if TYPE_CHECKING:
    from tabflow_assets.tools.sql_tests import SqlTestResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DIFF_COLOURS = {"-": "red", "+": "green"}


def junit_xml(suite_name: str, verdicts: Sequence[SqlTestResult]) -> bytes:
    totals = {
        "name": _legal(suite_name),
        "tests": str(len(verdicts)),
        "failures": str(sum(verdict.diff is not None for verdict in verdicts)),
        "errors": str(sum(verdict.error is not None for verdict in verdicts)),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for verdict in verdicts:
        test = verdict.test
        names = {"classname": test.table.name, "name": _legal(test.name), "file": _legal(test.file)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{verdict.seconds:.3f}")
        if text := _legal(verdict.diff or verdict.error or ""):
            kind = "failure" if verdict.diff else "error"
            ElementTree.SubElement(case, kind, message=text.partition("\n")[0]).text = text
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def command_test(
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
    from tabflow_assets.tools.sql_tests import prepare_tests, run_test

    verdicts = []
    with options.open_session(project, env) as session:
        tests = prepare_tests(session.project, names or (), session.graph)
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
        raise UsageError(f"--junit: {path} cannot be written: {error.strerror}.") from None
