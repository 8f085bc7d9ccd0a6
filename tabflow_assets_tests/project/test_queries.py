import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from tabflow_assets.core.table import Input, SqlSource, Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.project.queries import QueryReader
from tabflow_assets_tests.sql.analysis.tables import INPUTS, TOKYO, by_day, columns

SQL = """SELECT DATE(ts, 'Asia/Tokyo') AS day, f(n) AS n, 1 AS extra FROM lake.log
WHERE utc_day BETWEEN @start_date - 3 AND @end_date AND ts >= @start_time AND ts < @end_time
  AND id IN (SELECT id FROM lake.log)"""
FUNCTIONS = {"functions/f.sql": "CREATE FUNCTION f(x INT64) AS (x)"}
TABLE = Table(
    "mart.t",
    columns("day DATE, n INT64"),
    TableSettings(),
    by_day("day", TOKYO),
    SqlSource(SQL, FUNCTIONS),
    {"lake.log": Input()},
)


def read(folder, table=TABLE, upstream=INPUTS, functions=FUNCTIONS):
    reader = QueryReader(folder, functions)
    found = reader.outline("mart/t.sql", SQL), reader.check(table, upstream)
    assert reader.function_problems() == ()
    reader.save()
    return found


def cache_file(folder):
    (file,) = (folder / ".tabflow" / "cache").iterdir()
    return file


def test_a_second_reading_gives_the_same_and_writes_nothing(tmp_path):
    outline, findings = read(tmp_path)
    written = cache_file(tmp_path).stat().st_ino
    assert all([findings.problems, findings.warnings, findings.guarded_text, outline.tables])
    assert len(findings.reads["lake.log"]) == 2
    assert read(tmp_path) == (outline, findings)
    assert cache_file(tmp_path).stat().st_ino == written


def test_a_second_reading_imports_no_parser(tmp_path):
    read(tmp_path)
    code = f"""
import pathlib, sys
from {__name__} import read
read(pathlib.Path(sys.argv[1]))
assert not {{"sqlglot", "duckdb"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


@pytest.mark.parametrize(
    "change",
    [
        {"table": replace(TABLE, schema=columns("day DATE, n INT64, extra INT64"))},
        {"table": replace(TABLE, partitioning=by_day("day", "UTC"))},
        {"table": replace(TABLE, inputs={"lake.log": Input(timedelta(3), declared=True)})},
        {"upstream": {"lake.log": replace(INPUTS["lake.log"], schema=columns("utc_day DATE"))}},
        {"functions": {"functions/f.sql": "CREATE FUNCTION f(x INT64) AS (1)"}},
    ],
)
def test_whatever_the_findings_depend_on_is_part_of_their_key(tmp_path, change):
    before = read(tmp_path)
    assert before != read(tmp_path, **change) == read(tmp_path / "fresh", **change)


def test_entries_that_were_not_asked_for_are_dropped(tmp_path):
    read(tmp_path)
    reader = QueryReader(tmp_path, FUNCTIONS)
    reader.outline("mart/other.sql", "SELECT 1")
    reader.save()
    assert "lake.log" not in cache_file(tmp_path).read_text()


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:99], lambda text: "[]", lambda text: text.replace('"columns"', '"x"')],
)
def test_a_damaged_cache_is_harmless(tmp_path, damage):
    before, file = read(tmp_path), cache_file(tmp_path)
    file.write_text(damage(file.read_text()))
    assert read(tmp_path) == before


def test_a_cache_that_cannot_be_written_is_harmless(tmp_path):
    (tmp_path / ".tabflow").write_text("not a folder")
    assert read(tmp_path) == read(tmp_path / "writable")


def test_a_broken_function_file_is_reported_even_if_nothing_uses_it(tmp_path):
    (problem,) = QueryReader(tmp_path, {"functions/f.sql": "\nSELECT 1"}).function_problems()
    assert (problem.file, problem.line) == ("functions/f.sql", 2)
