"""Runs a table's query or code on a test's rows. No stored table is read or written."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from rich.cells import cell_len

from tabflow_assets.core.errors import DataError, InvalidProject, Problem, UsageError, suggestion
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.conform import Conformer
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.spelling import Number, Spelling
from tabflow_assets.project.sql_tests import SqlTest, WrittenRows, read_tests
from tabflow_assets.sql.inline_rows import inline_rows
from tabflow_assets.sql.json_values import json_value
from tabflow_assets.sql.script import SqlError
from tabflow_assets.sql.views import expand_views

Row = dict[str, Any]
# Sums of floats differ in their last digits with the order in which rows are added.
_TOLERANCE = 1e-9
_MOST_SHOWN = 40


def row_diff(expected: Sequence[Row], returned: Sequence[Row], columns: Schema) -> str | None:
    """None if they agree on these columns. Rows are as Arrow's `to_pylist` gives them."""
    missing, extra = [], list(returned)
    for row in expected:
        match = next((other for other in extra if _agree(row, other, columns)), None)
        if match is None:
            missing.append(row)
        else:
            extra = [other for other in extra if other is not match]
    if not missing and not extra:
        return None
    counts = f"{len(expected) - len(missing)} as expected"
    summary = f"Rows: {counts}, {len(missing)} missing (-), {len(extra)} not expected (+)."
    return "\n".join([summary, *_table(_paired(missing, extra, columns), columns)])


def _agree(one: Row, other: Row, columns: Schema) -> bool:
    return all(_same(one[column.name], other[column.name], column) for column in columns)


def _same(one: Any, other: Any, column: Column) -> bool:
    if one is None or other is None:
        return one is other
    if isinstance(one, list):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(_same(a, b, column) for a, b in pairs)
    if column.type is ColumnType.RECORD:
        return _agree(one, other, column.fields)
    if column.type is ColumnType.FLOAT64:
        both_nan = math.isnan(one) and math.isnan(other)
        return both_nan or math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**2)
    return bool(json.loads(one) == json.loads(other) if column.type == "JSON" else one == other)


def _paired(missing: list[Row], extra: list[Row], columns: Schema) -> list[tuple[str, Row, str]]:
    """Each missing row, followed by the returned one that is most like it, with a note."""
    lines = []
    for row in missing[:_MOST_SHOWN]:
        lines.append(("-", row, ""))
        differences = [[c.name for c in columns if not _agree(row, o, (c,))] for o in extra]
        nearest = min(differences, key=len, default=None)
        if nearest and len(nearest) * 2 <= max(2, len(columns)):
            note = f"<- differs in {', '.join(nearest)}"
            lines.append(("+", extra.pop(differences.index(nearest)), note))
    rest = [("-", row, "") for row in missing[_MOST_SHOWN:]] + [("+", row, "") for row in extra]
    return lines + rest


def _table(lines: list[tuple[str, Row, str]], columns: Schema) -> list[str]:
    cells = [[" ", *(column.name for column in columns), ""]]
    for mark, row, note in lines[:_MOST_SHOWN]:
        cells.append([mark, *(_shown(row[column.name], column) for column in columns), note])
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = [
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
    hidden = len(lines) - _MOST_SHOWN
    return [*padded, f"... and {hidden} more."] if hidden > 0 else padded


def _shown(value: Any, column: Column) -> str:
    """Text is quoted, so that spaces and the word NULL can be seen for what they are."""
    if value is None:
        return "NULL"
    plain = json_value(value, column)
    if isinstance(plain, str) and column.type not in (ColumnType.STRING, ColumnType.JSON):
        return plain
    text = json.dumps(plain, ensure_ascii=False)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclass(frozen=True)
class SampleRows:
    batch: pa.RecordBatch
    """With every column of the table."""
    named: Schema
    """The columns that at least one row mentions."""
    problems: list[Problem]


def typed_rows(written: WrittenRows, table: Table, day: PartitionKey) -> SampleRows:
    """A column left out is NULL, even a REQUIRED one, but the partition column is `day`."""
    table = replace(table, schema=_optional(table.schema))
    problems = list(_name_problems(written, table))
    names = Names(table, None, _ignore)
    rows = [
        {c.name: _exact(value) for name, value in row.values.items() if (c := names.find(name))}
        for row in written.rows
    ]
    named = tuple(column for column in table.schema if any(column.name in row for row in rows))
    if table.partitioning:
        utc = "Z" if table.partitioning.type is ColumnType.TIMESTAMP else ""
        midnight = "" if table.partitioning.type is ColumnType.DATE else f" 00:00:00{utc}"
        rows = [
            {table.partitioning.column: f"{day}{midnight}" if day else None} | row for row in rows
        ]
    mark = None if written.may_use_decimal_comma else "."
    batch, faults = _conform(rows, table, WHOLE, Spelling(zone=table.naive_zone, decimal_mark=mark))
    for index, fault in faults:
        fix = " Add Z, or an offset like +09:00." if "no UTC offset" in fault.cause else ""
        problems.append(Problem(written.file, written.rows[index].line, fault.reason + fix))
    return SampleRows(batch, named, problems)


def stored_rows(rows: Sequence[dict[str, Any]], table: Table, day: PartitionKey) -> pa.RecordBatch:
    """A query's rows in the table's types. Raises `DataError` where a build would refuse one."""
    names = Names(table, None, _ignore)
    rows = [{c.name: value for n, value in row.items() if (c := names.find(n))} for row in rows]
    batch, faults = _conform(rows, table, day, Spelling())
    for _, fault in faults:
        raise DataError(f"{table.file('.sql')} returns a row that cannot be stored, {fault.reason}")
    return batch


def _conform(
    rows: Sequence[dict[str, Any]], table: Table, day: PartitionKey, spelling: Spelling
) -> tuple[pa.RecordBatch, list[tuple[int, Fault]]]:
    columns = {column.name: [row.get(column.name) for row in rows] for column in table.schema}
    raw = RawRows(len(rows), columns, spelling, lambda index: RowOrigin(index, ""))
    # The values are made up and stand in the test's own file, so none needs hiding.
    table = replace(table, personal=frozenset())
    return Conformer(table, day, Names(table, None, _ignore), _ignore).conform(raw)


def _name_problems(written: WrittenRows, table: Table) -> Iterator[Problem]:
    names, reported = Names(table, None, _ignore), set()
    for line, values in written.rows:
        columns = [names.find(name) for name in values]
        for name, column in zip(values, columns, strict=True):
            if name in reported or (column and columns.count(column) == 1):
                continue
            reported.add(name)
            hint = suggestion(name, [column.name for column in table.schema])
            fault = "is given twice." if column else f"is not a column of {table.name}.{hint}"
            yield Problem(written.file, line, f'"{name}" {fault}')


def _optional(schema: Schema) -> Schema:
    return tuple(
        replace(c, mode=ColumnMode.NULLABLE if c.required else c.mode, fields=_optional(c.fields))
        for c in schema
    )


def _exact(value: Any) -> Any:
    """YAML's numbers as they were written, so that 0.1 can be a NUMERIC or a STRING."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return Number(value) if type(value) in (int, float) else value


def _ignore(warning: str) -> None:
    """These warnings are advice on a lake table's `load` settings."""


@dataclass(frozen=True)
class ReadyTest:
    test: SqlTest
    given: dict[str, SampleRows]
    """For every input, given or not."""
    expected: SampleRows


@dataclass(frozen=True)
class SqlTestResult:
    test: SqlTest
    seconds: float
    diff: str | None = None
    error: str | None = None
    """Why it gave no rows to compare."""

    @property
    def passed(self) -> bool:
        return not (self.diff or self.error)


def prepare_tests(
    project: Project, names: Sequence[str] = (), graph: AssetGraph | None = None
) -> list[ReadyTest]:
    """The tests with these names, files, folders or tables; by default all.

    Raises `InvalidProject` with every fault in any test, so that none runs.
    """
    tests, problems = read_tests(project)
    ready = [_typed(test, project) for test in tests]
    for each in ready:
        problems += [p for rows in (*each.given.values(), each.expected) for p in rows.problems]
    if problems:
        raise InvalidProject(sorted(set(problems), key=lambda p: (p.file, p.line or 0, p.message)))
    names = graph.expand(names, among={test.table.name for test in tests}) if graph else names
    wanted = {name.removeprefix("./").rstrip("/") for name in names}
    for name in sorted(wanted.difference(*map(_selectors, tests))):
        choices = {choice for test in tests for choice in (test.name, test.table.name)}
        raise UsageError(
            f'"{name}" is not a test, nor a table with one.{suggestion(name, choices)}'
        )
    return [each for each in ready if not wanted or wanted & _selectors(each.test)]


def run_test(session: Session, ready: ReadyTest) -> SqlTestResult:
    """Only an outage is raised, since it says nothing about the test."""
    test, source, started = ready.test, ready.test.table.source, time.monotonic()
    diff = error = None
    try:
        if isinstance(source, SqlSource):
            batches = _run_sql(session, ready, source)
        else:
            batches = _run_python(session.project, ready)
        returned = [row for batch in batches for row in batch.to_pylist()]
        expected = ready.expected
        diff = row_diff(expected.batch.to_pylist(), returned, expected.named or test.table.schema)
    except SqlError as fault:
        error = str(SqlError(fault.message, fault.line, fault.file or test.table.file(".sql")))
    except (DataError, UsageError) as fault:
        error = str(fault)
    return SqlTestResult(test, time.monotonic() - started, diff, error)


def _selectors(test: SqlTest) -> set[str]:
    paths = [test.name.split("/"), test.file.split("/")]
    leading = {"/".join(parts[: count + 1]) for parts in paths for count in range(len(parts))}
    return {test.table.name, *leading}


def _typed(test: SqlTest, project: Project) -> ReadyTest:
    none, table = WrittenRows(test.file), test.table
    given = {
        name: typed_rows(test.given.get(name, none), project.tables[name], test.day)
        for name in {*table.inputs, *test.given, *[table.name] * table.is_cumulative}
    }
    return ReadyTest(test, given, typed_rows(test.expect, test.table, test.day))


def _run_sql(session: Session, ready: ReadyTest, source: SqlSource) -> Iterable[pa.RecordBatch]:
    table, day = ready.test.table, ready.test.day
    rows = {
        name: (session.project.tables[name].schema, given.batch.to_pylist())
        for name, given in ready.given.items()
    }
    text = source.text
    if not rows.keys().isdisjoint(table.views):
        others = {name: session.project.tables[name] for name in table.views if name not in rows}
        text = expand_views(source.written, others)
    sql = inline_rows(text, source.functions, rows)
    parameters = (
        table.partitioning.parameters(KeyRange(day, day)) if table.partitioning and day else {}
    )
    with session.warehouse.query_as(table, sql, parameters) as result:
        return [stored_rows(result.as_dicts(), table, day)]


def _run_python(project: Project, ready: ReadyTest) -> Iterable[pa.RecordBatch]:
    # Imported here, since pandas is slow to load and most tests are of SQL.
    from tabflow_assets.assets.table.python import PythonTable
    from tabflow_assets.ingest.frames import from_dataframe, to_dataframe

    table, day, frames = ready.test.table, ready.test.day, {}
    for name, given in ready.given.items():
        upstream, batch = project.tables[name], given.batch
        if upstream.partitioning and (days := table.days_read(day, upstream)):
            own_days = batch.column(upstream.partitioning.column).to_pylist()
            is_read = [PartitionKey.of(own) in days for own in own_days]
            batch = batch.filter(pa.array(is_read, pa.bool_()))
        frames[name] = to_dataframe([batch], upstream.schema)
    return from_dataframe(PythonTable(table).build(frames, day), table, day)
