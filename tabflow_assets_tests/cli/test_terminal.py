"""Text from data stays text: in a spreadsheet, and on a terminal."""

import csv
import io
import json
import os
import pty
import re
from contextlib import suppress

from rich.console import Console

from tabflow_assets.cli.bars import Bars

FORMULAS = ["=1+1", "+1", "-1+2", "@SUM(1)", " =1", "\t=1", "\n=1", "＝1"]
PLAIN = ["a=1", "it's", "two\r\nlines", "", "[red]x[/red]"]
CONTROLS = {"\x1b[31mred": r"\x1b[31mred", "a\x9b\x7f": r"a\x9b\x7f", "a\rb": r"a\rb"}
TEXTS = [*FORMULAS, *PLAIN, *CONTROLS]
LITERALS = ", ".join(map(ascii, TEXTS))
SELECT_TEXTS = f"SELECT s AS `=s`, 1 AS n FROM UNNEST([{LITERALS}]) s WITH OFFSET o ORDER BY o"


def query(sandbox, *arguments):
    """The output, with its line ends as they were written."""
    process = sandbox.start("query", *arguments, encoding=None)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.decode()


def first_cells(text):
    return [row[0] for row in csv.reader(io.StringIO(text, newline=""))]


def on_a_terminal(sandbox, *arguments):
    screen, keyboard = pty.openpty()
    process = sandbox.start(*arguments, stdout=keyboard, stderr=keyboard, env={"TERM": "xterm"})
    os.close(keyboard)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    process.wait()
    return shown.decode()


def test_csv_holds_no_formula_and_no_control_character(sandbox):
    assert first_cells(query(sandbox, SELECT_TEXTS, "--format", "csv")) == [
        "'=s",
        *(f"'{text}" for text in FORMULAS),
        *PLAIN,
        *CONTROLS.values(),
    ]


def test_csv_leaves_numbers_and_dates_alone_and_not_text_of_other_types(sandbox):
    sql = """SELECT -1, -1.5, NUMERIC '-0.1', -9007199254740993, DATE '2026-03-01', JSON '-2',
        JSON '"=1"', FROM_BASE64('+AAA')"""

    assert query(sandbox, sql, "--format", "csv").splitlines()[1] == (
        "-1,-1.5,-0.1,-9007199254740993,2026-03-01,-2,'=1,'+AAA"
    )


def test_raw_and_json_give_the_exact_values(sandbox):
    assert first_cells(query(sandbox, SELECT_TEXTS, "--format", "csv", "--raw")) == ["=s", *TEXTS]
    assert "\x1b[31mred" in query(sandbox, SELECT_TEXTS, "--raw")
    as_json = query(sandbox, SELECT_TEXTS, "--json")
    assert [row["=s"] for row in json.loads(as_json)] == TEXTS
    assert as_json.replace("\n", "").isprintable()


def test_a_table_keeps_each_row_on_one_line(sandbox):
    lines = query(sandbox, SELECT_TEXTS).removesuffix("\n").split("\n")

    assert len(lines) == len(TEXTS) + 2
    assert all(line.isprintable() for line in lines)


def test_a_files_name_cannot_drive_the_terminal_and_our_own_colours_still_show(sandbox):
    sandbox.table("lake.p", "n INT64", load={"from": "landing/p/*.csv"})
    sandbox.deliver("p/\x1b]0;title\x07\x1b[8m\x9b.csv", "n\nmany\n")
    spelled_out = r"\x1b]0;title\x07\x1b[8m\x9b.csv"

    for arguments in (["run"], ["status"], ["why", "lake.p"]):
        shown = on_a_terminal(sandbox, *arguments)
        assert spelled_out in shown
        assert not re.search("\x1b]|\x07|\x1b\\[8m|\x9b", shown)
        assert "\x1b[31mfailed\x1b[0m" in shown
    piped = sandbox.cli("status").stdout
    assert spelled_out in piped
    assert re.search(r"lake\.p +failed\n", piped)
    assert "\x1b[8m\x9b.csv" in sandbox.cli_json("status")["attention"][0]["message"]


def test_the_error_that_ends_a_command_is_guarded_too(sandbox):
    result = sandbox.cli("query", r"SELECT ERROR(CONCAT('\x1b', '[2J'))", exit_code=1)

    assert r"\x1b[2J" in result.stderr
    assert "\x1b" not in result.stderr


def test_progress_shows_a_servers_words_as_they_are():
    bars = Bars(Console(file=io.StringIO(), width=120))
    words = "tableau.sales: [bold]a[/bold] :smile: \x1b[2J"

    bars.job_event("tableau.sales", words, is_warning=True)
    bars.job_event("tableau.sales", words, is_warning=False)
    bars.console.print(bars.get_renderable())

    assert bars.console.file.getvalue().count(r"[bold]a[/bold] :smile: \x1b[2J") == 2
