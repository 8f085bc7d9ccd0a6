"""Stages a `.py` table's days, one call of its `build` for each."""

import os
import sys
import threading
import traceback
from dataclasses import replace
from types import ModuleType

import pandas as pd

from tabflow_assets.assets.table.sources import Staging
from tabflow_assets.core.errors import DataError, TabflowError, TransientError, as_failure
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.table import PythonSource, Table
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.frames import from_dataframe, to_dataframe

WITHHELD = "its text is withheld, since inputs are personal"


class PythonTable:
    def __init__(self, table: Table) -> None:
        assert isinstance(table.source, PythonSource)
        self._source = table.source
        self._file = table.file(".py")
        self._module_name = f"tabflow_table_{table.name.replace('.', '_')}"

    def build(
        self, inputs: dict[str, pd.DataFrame], day: PartitionKey, *, private: bool = False
    ) -> pd.DataFrame:
        """With `private`, an exception's text is withheld, since it may quote a personal value."""
        try:
            with _OUTPUT_TO_STDERR:
                frame = self._fresh_module().build(inputs, day.value_or_none)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f.lineno for f in frames if f.filename == str(self._source.path)]
            place = f"{self._file}, line {lines[-1]}" if lines else self._file
            detail = f" ({WITHHELD})" if private else f": {error}"
            raise DataError(f"{place}: {type(error).__name__}{detail}.") from None
        if not isinstance(frame, pd.DataFrame):
            kind = type(frame).__name__
            raise DataError(f"{self._file}: build returned {kind}. It must return a DataFrame.")
        return frame

    def _fresh_module(self) -> ModuleType:
        """New for each day, so that no global carries rows from one day to the next."""
        module = sys.modules[self._module_name] = ModuleType(self._module_name)
        module.__file__ = str(self._source.path)
        exec(compile(self._source.text, module.__file__, "exec"), vars(module))
        return module


class _OutputToStderr:
    """Keeps what a `build` has a program print out of `run --json`, until the last one ends."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._builds = self._stdout = 0

    def __enter__(self) -> None:
        with self._guard:
            if not self._builds:
                self._stdout = os.dup(1)
                os.dup2(2, 1)
            self._builds += 1

    def __exit__(self, *_: object) -> None:
        with self._guard:
            self._builds -= 1
            if not self._builds:
                os.dup2(self._stdout, 1)
                os.close(self._stdout)


_OUTPUT_TO_STDERR = _OutputToStderr()


def read_frame(session: Session, table: Table, days: KeyRange | None) -> pd.DataFrame:
    with session.catalog.read(table.name, days) as rows:
        return to_dataframe(rows.batches, rows.schema)


def stage_python(staging: Staging) -> None:
    session, table = staging.session, staging.table
    code = PythonTable(table)
    upstream = [session.project.tables[name] for name in table.inputs]
    stored = session.personal_values().for_messages(table.inputs).tables
    private = any(stored[name].personal for name in table.inputs)
    if private:
        # Its own `personal` is about the rows that it should return, not those of a slip.
        table = replace(table, personal=frozenset(column.name for column in table.schema))
    dimensions = {t.name: read_frame(session, t, None) for t in upstream if not t.partitioning}
    for day, record in staging.records.items():
        try:
            # Copied, so that one day's edits to a frame cannot reach the next day.
            inputs = {
                source.name: dimensions[source.name].copy()
                if source.name in dimensions
                else read_frame(session, source, table.days_read(day, source))
                for source in upstream
            }
            frame = code.build(inputs, day, private=private)
            staging.stage.add_rows(record, from_dataframe(frame, table, day))
        except Exception as error:
            may_quote = private and not isinstance(error, TabflowError | OSError)
            withheld = TransientError(f"unexpected {type(error).__name__} ({WITHHELD}).")
            staging.errors[day] = withheld if may_quote else as_failure(error)
        staging.advance()
