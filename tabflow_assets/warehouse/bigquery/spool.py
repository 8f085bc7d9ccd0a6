"""Keeps decoded rows on disk until one load job takes them to BigQuery."""

import base64
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import (
    TransientError,
)
from tabflow_assets.core.schema import (
    ColumnType,
    Schema,
)
from tabflow_assets.sql.expressions import (
    relaxed,
)
from tabflow_assets.warehouse.bigquery.results import (
    TEXT_IN_ARROW,
)

_BYTES_PER_ROW_GROUP = 32 * 1024**2


def spooled_schema(schema: Schema) -> Schema:
    """Some types are loaded as text, which SQL then converts.

    BigQuery does not load Parquet's text as JSON or BIGNUMERIC, nor its emulator Parquet's bytes.
    """
    return relaxed(schema, [*TEXT_IN_ARROW, ColumnType.BYTES])


def _with_base64(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_base64(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_base64, value))
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


@contextmanager
def _on_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransientError(
            f"Rows cannot be kept in {folder} on their way to BigQuery: {error.strerror}. "
            "Free some space, or set TMPDIR."
        ) from None


class Spool:
    """Safe to share between threads. Each day has a file, so a day that fails leaves no rows."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder = folder
        self._schema = arrow_schema(spooled_schema(schema))
        self._guard = threading.Lock()
        self._waiting: list[Path] = []

    def write(self, batches: Iterable[pa.RecordBatch]) -> tuple[Path, int]:
        """Returns the day's file and its number of rows."""
        path, rows = self._folder / f"{uuid.uuid4().hex}.arrows", 0
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            _on_disk(self._folder),
            pa.ipc.new_stream(str(path), self._schema, options=options) as writer,
        ):
            for batch in batches:
                writer.write_batch(self._encoded(batch))
                rows += batch.num_rows
        return path, rows

    def _encoded(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            values if values.type == kind else pa.array(_with_base64(values.to_pylist()), kind)
            for values, kind in zip(batch.columns, self._schema.types, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self._schema)

    def keep(self, day: Path) -> int:
        """Adds it to those that wait, and returns their size in bytes."""
        with self._guard:
            self._waiting.append(day)
            return sum(path.stat().st_size for path in self._waiting)

    def take(self) -> list[Path]:
        with self._guard:
            taken, self._waiting = self._waiting, []
            return taken

    @contextmanager
    def as_parquet(self, days: list[Path]) -> Iterator[Path]:
        """One file of all these days. It and they are removed when the block ends."""
        path = self._folder / f"{uuid.uuid4().hex}.parquet"
        try:
            # Without this, a TIME lacks the annotation TIME_MICROS, by which BigQuery knows it.
            options: dict[str, Any] = {"write_time_adjusted_to_utc": True}
            with _on_disk(self._folder), pq.ParquetWriter(path, self._schema, **options) as writer:
                for group in _row_groups(days):
                    writer.write_table(pa.Table.from_batches(group, self._schema))
            yield path
        finally:
            for used in (path, *days):
                used.unlink(missing_ok=True)


def _row_groups(days: list[Path]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size = 0
    for day in days:
        with pa.OSFile(str(day), "rb") as source:
            for batch in pa.ipc.open_stream(source):
                group.append(batch)
                size += batch.nbytes
                if size >= _BYTES_PER_ROW_GROUP:
                    yield group
                    group, size = [], 0
    if group:
        yield group
