"""Takes the measures of a day's rows as they pass."""

import threading
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.model.arrow import arrow_schema
from tabflow_assets.model.measures import Tally, columns_at, in_digest_order
from tabflow_assets.model.records import Measures
from tabflow_assets.model.schema import Column, ColumnType, Schema
from tabflow_assets.warehouse.local.snapshot import plain_errors, quoted

# DuckDB's hashes of the other types let some values collide, so those are hashed as text.
_HASHED_AS_THEY_ARE = {
    ColumnType.STRING,
    ColumnType.BYTES,
    ColumnType.INT64,
    ColumnType.BOOL,
    ColumnType.DATE,
    ColumnType.DATETIME,
    ColumnType.TIME,
    ColumnType.TIMESTAMP,
}
_ROWS_PER_QUERY = 100_000
_BYTES_PER_QUERY = 16 << 20
_per_thread = threading.local()


class Measurer:
    def __init__(self, schema: Schema, event_columns: Sequence[str]) -> None:
        self._tally = Tally(schema, event_columns)
        self._sql = _query(schema, event_columns)
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the batch, so that it can stand in a stream."""
        self._held.append(batch)
        self._rows, self._bytes = self._rows + batch.num_rows, self._bytes + batch.nbytes
        if self._rows >= _ROWS_PER_QUERY or self._bytes >= _BYTES_PER_QUERY:
            self._flush()
        return batch

    def measures(self) -> Measures:
        self._flush()
        return self._tally.measures()

    def _flush(self) -> None:
        if self._rows:
            rows = pa.RecordBatchReader.from_batches(self._held[0].schema, self._held)
            with plain_errors():
                # As a capsule, since for a table DuckDB would import pyarrow.dataset and pandas.
                relation = _engine().from_arrow(rows.__arrow_c_stream__())  # type: ignore[no-untyped-call]
                relation.create_view("day_rows")
                for group in _engine().execute(self._sql).fetchall():
                    self._tally.add(*group)
        self._held, self._rows, self._bytes = [], 0, 0


def measure_file(file: Path, schema: Schema, event_columns: Sequence[str]) -> Measures:
    """Of a stored day, which may lack columns that were added since."""
    measurer, declared = Measurer(schema, event_columns), arrow_schema(schema)
    with plain_errors(), pq.ParquetFile(file) as stored:
        for batch in stored.iter_batches():
            found = {name.lower(): batch[name] for name in batch.schema.names}
            columns = [
                found[f.name.lower()].cast(f.type)
                if f.name.lower() in found
                else pa.nulls(batch.num_rows, f.type)
                for f in declared
            ]
            measurer.add(pa.RecordBatch.from_arrays(columns, names=declared.names))
    return measurer.measures()


def _engine() -> duckdb.DuckDBPyConnection:
    if not hasattr(_per_thread, "engine"):
        _per_thread.engine = duckdb.connect(config={"threads": 1})
    engine: duckdb.DuckDBPyConnection = _per_thread.engine
    return engine


def _query(schema: Schema, event_columns: Sequence[str]) -> str:
    values = ", ".join(map(_hashable, in_digest_order(schema)))
    paths = (".".join(map(quoted, path.split("."))) for path in columns_at(schema, event_columns))
    seconds = [f"CAST(floor(epoch_ms(r.{path}) / 1000) AS BIGINT)" for path in paths]
    extremes = "".join(f", min({value}), max({value})" for value in seconds)
    days = ", ".join(f"floor({value} / 86400)" for value in seconds)
    # Hashed twice, since a sum would not notice values that change rows under a weak last step.
    return (
        f"SELECT count(*), sum(hash(hash({values}))){extremes} FROM day_rows AS r "
        f"GROUP BY {days or '()'}"
    )


def _hashable(column: Column) -> str:
    value = f"r.{quoted(column.name)}"
    if column.type in _HASHED_AS_THEY_ARE and not column.repeated:
        return value
    return f"CAST({value} AS VARCHAR)"
