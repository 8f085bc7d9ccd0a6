"""Reads each table's SQL, and remembers the findings so that the next run need not parse it."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.query import (
    Lineage,
    Origin,
    QueryColumns,
    QueryFindings,
    QueryOutline,
    TableReference,
)
from tabflow_assets.core.reads import Read, from_json, to_json
from tabflow_assets.core.schema import schema_from_json, schema_to_json
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.core.version import VERSION

_FORMAT = 2
_Result = TypeVar("_Result", QueryOutline, QueryColumns, QueryFindings)
CACHE_FILE = ".tabflow/cache/queries.json"


class QueryReader:
    """`functions` holds the text of each shared function file, by its path in the project."""

    def __init__(self, folder: Path, functions: Mapping[str, str]) -> None:
        self._path = folder / CACHE_FILE
        self._functions = functions
        self._stamp = _digest(_FORMAT, _code_stamp(), sorted(functions.items()))
        self._stored = self._load()
        self._used: dict[str, Any] = {}
        self._table_keys: dict[int, tuple[Table, str]] = {}

    def function_problems(self) -> tuple[Problem, ...]:
        """Faults in the shared files, whether or not any query uses them."""

        def find() -> QueryFindings:
            from tabflow_assets.sql.analysis.check import check_functions

            return QueryFindings(problems=check_functions(self._functions))

        return self._cached("functions", find, _findings).problems if self._functions else ()

    def outline(self, file: str, text: str) -> QueryOutline:
        def find() -> QueryOutline:
            from tabflow_assets.sql.analysis.outline import outline_query

            return outline_query(file, text, self._functions)

        return self._cached(_digest(file, text), find, _outline)

    def columns(self, table: Table, upstream: Mapping[str, Table]) -> QueryColumns:
        """What its query returns. The table's own schema is not looked at."""
        assert isinstance(table.source, SqlSource)
        text = table.source.text
        inputs = {name: upstream[name] for name in sorted(table.inputs)}

        def find() -> QueryColumns:
            from tabflow_assets.sql.analysis.columns import infer_columns

            return infer_columns(table, text, self._functions, inputs)

        tables = [self._table_key(each) for each in (table, *inputs.values())]
        return self._cached(_digest("columns", text, tables), find, _columns)

    def check(self, table: Table, upstream: Mapping[str, Table]) -> QueryFindings:
        """`upstream` holds at least the table's inputs."""
        assert isinstance(table.source, SqlSource)
        text = table.source.text
        inputs = {name: upstream[name] for name in sorted(table.inputs)}

        def find() -> QueryFindings:
            from tabflow_assets.sql.analysis.check import check_query

            return check_query(table, text, self._functions, inputs)

        tables = [self._table_key(each) for each in (table, *inputs.values())]
        key = _digest(text, tables, table.inputs, table.settings.allow_unchecked_sql)
        return self._cached(key, find, _findings)

    def save(self) -> None:
        """Keeps what this reader was asked for, and nothing else. Failing to is harmless."""
        if self._used == self._stored:
            return
        with suppress(OSError):
            write_atomically(self._path, json.dumps({"stamp": self._stamp, "entries": self._used}))
            self._stored = dict(self._used)

    def _load(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            cache = json.loads(self._path.read_bytes())
            if cache["stamp"] == self._stamp:
                return dict(cache["entries"])
        return {}

    def _cached(
        self, key: str, find: Callable[[], _Result], decode: Callable[[Any], _Result]
    ) -> _Result:
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            result = decode(self._stored[key])
            self._used[key] = self._stored[key]
            return result
        result = find()
        self._used[key] = _encoded(result)
        return result

    def _table_key(self, table: Table) -> str:
        # The table is held so that its id cannot pass to another.
        if id(table) not in self._table_keys:
            key = _digest(table.schema_file, table.schema, table.partitioning)
            self._table_keys[id(table)] = table, key
        return self._table_keys[id(table)][1]


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _code_stamp() -> object:
    """Changes with the code that makes the findings, which is located here but not imported."""
    sqlglot = find_spec("sqlglot")
    package = Path(__file__).parents[1]
    files = [*sorted((package / "sql").rglob("*.py")), package / "core" / "reads.py"]
    if sqlglot and sqlglot.origin:
        files.append(Path(sqlglot.origin))
    stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
    # Time zones are compared up to a horizon that moves with the year.
    return VERSION, stats, datetime.now(UTC).year


def _encoded(result: QueryOutline | QueryColumns | QueryFindings) -> dict[str, Any]:
    if isinstance(result, QueryColumns):
        schema = result.schema and schema_to_json(result.schema)
        return {"schema": schema, "problems": list(map(asdict, result.problems))}
    if isinstance(result, QueryOutline):
        return asdict(result)
    reads = {
        name: [{f.name: to_json(getattr(read, f.name)) for f in fields(read)} for read in found]
        for name, found in result.reads.items()
    }
    return asdict(replace(result, reads={})) | {"reads": reads}


def _read(stored: Any) -> Read:
    return Read(**{name: from_json(value) for name, value in stored.items()})


def _problems(stored: Any) -> tuple[Problem, ...]:
    return tuple(Problem(**problem) for problem in stored)


def _outline(stored: Any) -> QueryOutline:
    return QueryOutline(
        tables=tuple(TableReference(*reference) for reference in stored["tables"]),
        fingerprint=stored["fingerprint"],
        function_files=tuple(stored["function_files"]),
        problems=_problems(stored["problems"]),
    )


def _columns(stored: Any) -> QueryColumns:
    schema = stored["schema"] and schema_from_json(stored["schema"])
    return QueryColumns(schema, _problems(stored["problems"]))


def _findings(stored: Any) -> QueryFindings:
    lineage = stored["lineage"]
    return QueryFindings(
        problems=_problems(stored["problems"]),
        warnings=_problems(stored["warnings"]),
        local_refusal=stored["local_refusal"] and Problem(**stored["local_refusal"]),
        per_day_reason=stored["per_day_reason"],
        guarded_text=stored["guarded_text"],
        reads={name: tuple(map(_read, found)) for name, found in stored["reads"].items()},
        clock_zones=tuple(stored["clock_zones"]),
        lineage=Lineage(
            {name: tuple(Origin(*o) for o in found) for name, found in lineage["columns"].items()},
            tuple((table, column) for table, column in lineage["reads"]),
            {path: tuple(map(tuple, found)) for path, found in lineage["copies"].items()},
        ),
    )
