"""A Python function of the user's as a source."""

import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from tabflow_assets.assets.extraction.sources.json_lines import to_json, write_lines
from tabflow_assets.assets.extraction.sources.source import Fetched, Redactor, secrets_in
from tabflow_assets.core.errors import (
    DataError,
    TabflowError,
    TransientError,
    UsageError,
    suggestion,
)
from tabflow_assets.core.extract import PythonFunction
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.table import Table

_BATCH_ROWS = 1000


class FunctionSource:
    def __init__(self, settings: PythonFunction, table: Table, folder: Path) -> None:
        self._settings = settings
        self._table = table
        self._path = folder / settings.file
        # Any argument may have come from a ${VAR}.
        self._redactor = Redactor(secrets_in(settings.arguments, "secret"))

    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        return write_lines(self._batches(day), target)

    def probe(self, day: PartitionKey) -> str:
        with self._running_users_code():
            inspect.signature(self._function).bind(day.value_or_none, **self._settings.arguments)
        return f"{self._settings.file} defines {self._settings.function}, which was not called."

    def _batches(self, day: PartitionKey) -> Iterator[list[str]]:
        batch: list[str] = []
        with self._running_users_code():
            for row in self._rows(self._function(day.value_or_none, **self._settings.arguments)):
                batch.append(self._line(row))
                if len(batch) == _BATCH_ROWS:
                    yield batch
                    batch = []
        yield batch

    def _line(self, row: Mapping[str, object]) -> str:
        try:
            return to_json(row)
        except TypeError as error:
            raise DataError(f"{self._settings.file}: {error}. Convert it first.") from None

    @contextmanager
    def _running_users_code(self) -> Iterator[None]:
        try:
            yield
        except TabflowError:
            raise
        except (Exception, SystemExit) as error:
            raise TransientError(self._explained(error)) from None

    @cached_property
    def _function(self) -> Callable[..., Any]:
        settings = self._settings
        try:
            code = self._path.read_bytes()
        except OSError as error:
            raise UsageError(f"{settings.file} cannot be read: {error.strerror}.") from None
        module = ModuleType(f"tabflow_extract_{self._table.name.replace('.', '_')}")
        module.__file__ = str(self._path)
        # Dataclasses look their module up by name.
        sys.modules[module.__name__] = module
        exec(compile(code, str(self._path), "exec"), vars(module))
        functions: dict[str, Callable[..., Any]] = {
            name: value for name, value in vars(module).items() if callable(value)
        }
        if settings.function not in functions:
            hint = suggestion(settings.function, functions)
            raise UsageError(f"{settings.file} does not define {settings.function}(day).{hint}")
        return functions[settings.function]

    def _rows(self, result: object) -> Iterator[Mapping[str, object]]:
        is_many = isinstance(result, Iterable) and not isinstance(result, Mapping | str | bytes)
        if _is_frame(result):
            result = [result]
        elif not is_many:
            raise self._wrong(result)
        for item in result:  # type: ignore[attr-defined]
            if isinstance(item, Mapping):
                yield _with_nulls(item)
            elif _is_frame(item):
                yield from _frame_rows(item)
            else:
                raise self._wrong(item)

    def _wrong(self, value: object) -> DataError:
        return DataError(
            f"{self._settings.file}: {self._settings.function} gave {type(value).__name__}. "
            "Return a list of dicts or a DataFrame, or yield dicts or DataFrames."
        )

    def _explained(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
        place = f"{self._settings.file}, line {lines[-1]}" if lines else self._settings.file
        # What the user's code raises may quote a row.
        said = "" if self._table.personal and lines else self._redactor.excerpt(error)
        return f"{place}: {type(error).__name__}{f': {said}' if said else ''}".rstrip(".") + "."


def _is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _with_nulls(value: Any) -> Any:
    """None for NaN, NaT and NA, which stand for it in dicts that came from a DataFrame."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {key: _with_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls(item) for item in value]
    if isinstance(value, Real):
        return None if math.isnan(value) else value
    pandas = sys.modules.get("pandas")
    return None if pandas and (value is pandas.NaT or value is pandas.NA) else value


def _frame_rows(frame: Any) -> Iterator[Mapping[str, object]]:
    if any(frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        raise DataError("The DataFrame has two columns of one name. Rename one.")
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS]
        yield from part.astype(object).where(part.notna(), None).to_dict("records")
