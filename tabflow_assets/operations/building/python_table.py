"""Runs a user's `.py` table, and explains its failures by line."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import pandas as pd

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.errors import DataError
from tabflow_assets.model.table import PythonSource, Table

WITHHELD = "its text is withheld, since inputs are personal"


class PythonTable:
    def __init__(self, table: Table) -> None:
        assert isinstance(table.source, PythonSource)
        self._source = table.source
        self._file = table.file(".py")
        self._module_name = f"tabflow_table_{table.name.replace('.', '_')}"

    def build(
        self, inputs: dict[str, pd.DataFrame], day: DayKey, *, private: bool = False
    ) -> pd.DataFrame:
        """With `private`, an exception's text is withheld, since it may quote a personal value."""
        try:
            with _output_to_stderr():
                frame = self._fresh_module().build(inputs, day)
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


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What a program that it starts prints must not get into `run --json` either."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
