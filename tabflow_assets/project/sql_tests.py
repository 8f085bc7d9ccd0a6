"""Reads the project's tests: one to a YAML file under `tests/`, with rows in YAML or CSV."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pydantic import Field

from tabflow_assets.core.errors import Problem, suggestion
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.settings import Day, Settings
from tabflow_assets.core.table import Table
from tabflow_assets.project.files import KeyPath, YamlFile
from tabflow_assets.project.settings_reader import SettingsReader

FOLDER = "tests"
MOST_ROWS = 1000
_ROW_FORMS = "a list of rows like {id: 1}, CSV lines after a |, or the path of a .csv file"


class SqlTestSettings(Settings):
    description: str = ""
    table: str = Field(description="The table whose query or code is tested.")
    day: Day | None = Field(None, description="The day to build, if it is partitioned.")
    given: dict[str, Any] = Field({}, description="The rows of each input. Others are empty.")
    expect: Any = Field(description="The rows that it must give, in any order.")


class WrittenRow(NamedTuple):
    line: int
    values: dict[str, Any]


@dataclass(frozen=True)
class WrittenRows:
    """Rows as a user wrote them, with names and values not yet checked."""

    file: str
    rows: list[WrittenRow] = field(default_factory=list)
    may_use_decimal_comma: bool = False


@dataclass(frozen=True)
class SqlTest:
    file: str
    description: str
    table: Table
    day: PartitionKey
    given: dict[str, WrittenRows]
    expect: WrittenRows

    @property
    def name(self) -> str:
        return self.file.removeprefix(f"{FOLDER}/").rpartition(".")[0]


def read_tests(project: Project) -> tuple[list[SqlTest], list[Problem]]:
    """The tests that could be read, and all that is wrong with them and with the others."""
    reader, tests = SettingsReader(project.folder), []
    for path in sorted((project.folder / FOLDER).rglob("*")):
        name = path.relative_to(project.folder)
        is_set_aside = any(part.startswith((".", "_")) for part in name.parts)
        if path.suffix.lower() in (".yaml", ".yml") and not is_set_aside:
            file = reader.yaml(name.as_posix())
            if file and (test := _read_test(reader, file, project)):
                tests.append(test)
    return tests, reader.problems


def _read_test(reader: SettingsReader, file: YamlFile, project: Project) -> SqlTest | None:
    # Rows are data, so ${...} in them is not filled from the environment.
    settings = reader.settings(SqlTestSettings, file, _outline(file.content))
    if settings is None:
        return None
    tested = {name: table for name, table in project.tables.items() if table.source}
    if (table := tested.get(settings.table)) is None:
        hint = suggestion(settings.table, tested)
        reader.report(file, ("table",), f'"{settings.table}" is not a SQL or .py table.{hint}')
        return None
    if table.partitioning and settings.day is None:
        reader.report(file, ("table",), f"{table.name} is partitioned. Add `day: 2026-01-31`.")
    if settings.day and not table.partitioning:
        reader.report(file, ("day",), f"{table.name} is not partitioned. Remove `day`.")
    given, readable = {}, [*table.upstream, *[table.name] * table.is_cumulative]
    for name, rows in (file.content.get("given") or {}).items():
        if name in readable:
            given[name] = _read_rows(reader, file, ("given", name), rows)
        else:
            message = f'{table.name} does not read "{name}".{suggestion(name, readable)}'
            reader.report(file, ("given", name), message)
    expect = _read_rows(reader, file, ("expect",), file.content["expect"])
    return SqlTest(
        file.name,
        settings.description,
        table,
        table.partitioning.key_of(settings.day),
        given,
        expect,
    )


def _outline(content: dict[str, Any]) -> dict[str, Any]:
    """The settings without their rows."""
    outline = dict(content)
    if isinstance(content.get("given"), dict):
        outline["given"] = dict.fromkeys(content["given"])
    if content.get("expect") is not None:
        outline["expect"] = []
    return outline


def _read_rows(reader: SettingsReader, file: YamlFile, at: KeyPath, given: Any) -> WrittenRows:
    written = WrittenRows(file.name)
    if isinstance(given, list) and all(isinstance(row, dict) for row in given):
        written.rows.extend(
            WrittenRow(file.lines.get((*at, i), 1), row) for i, row in enumerate(given)
        )
    elif isinstance(given, str) and "\n" in given:
        written = _read_csv(reader, file.name, given, file.lines.get(at, 0))
    elif isinstance(given, str) and given.lower().endswith((".csv", ".tsv")):
        written = _read_csv_file(reader, file, at, given)
    else:
        reader.report(file, at, f"{at[-1]} must be {_ROW_FORMS}. For no rows, write [].")
    if len(written.rows) > MOST_ROWS:
        reader.report(file, at, f"{at[-1]} has over {MOST_ROWS:,} rows, the limit in a test.")
        return WrittenRows(file.name)
    return written


def _read_csv_file(reader: SettingsReader, file: YamlFile, at: KeyPath, path: str) -> WrittenRows:
    if (reader.folder / path).is_file():
        return _read_csv(reader, path, reader.text(path) or "", 0)
    beside = PurePosixPath(file.name).parent / path
    hint = f" Write {beside}." if (reader.folder / beside).is_file() else ""
    reader.report(file, at, f"{path} does not exist. Paths start at the project's folder.{hint}")
    return WrittenRows(path)


def _read_csv(reader: SettingsReader, file: str, text: str, lines_above: int) -> WrittenRows:
    first_line = text.lstrip().partition("\n")[0]
    separator = max(",;\t|", key=first_line.count)
    written = WrittenRows(file, may_use_decimal_comma=separator == ";")
    lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = filter(None, lines)
        header = [name.strip() for name in next(rows, [])]
        if len(set(header)) < len(header):
            raise csv.Error("the header names a column twice")
        for cells in rows:
            if len(cells) != len(header):
                raise csv.Error(f"the header has {len(header)} cells, and this has {len(cells)}")
            values = {name: cell or None for name, cell in zip(header, cells, strict=True)}
            written.rows.append(WrittenRow(lines_above + lines.line_num, values))
    except csv.Error as error:
        message = f"{error}. Put quotes around a value that holds a separator."
        reader.problems.append(Problem(file, lines_above + lines.line_num, message))
    return written
