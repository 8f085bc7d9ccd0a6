"""Measures a day's rows in one pass: their digest, the spans of events, and repeats of a key."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.records import Measures, MeasuresBuilder, columns_at, in_digest_order
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column
from tabflow_assets.warehouse.local.reader import plain_errors, quoted

# DuckDB's hashes of the other types let some values collide. Numbers are hashed by their bits,
# and the rest as text.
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
_AS_BITS: dict[ColumnType, pa.DataType] = {
    ColumnType.NUMERIC: pa.binary(16),
    ColumnType.FLOAT64: pa.int64(),
}
# Equal values of these have equal hashes, as 0.0 and -0.0 have not.
_KEY_TYPES = {*_HASHED_AS_THEY_ARE, ColumnType.NUMERIC}
# Each takes 8 bytes. A larger day is left to a query, which can spill to disk.
_MOST_KEYS = 2_000_000
_ROWS_PER_QUERY = 100_000
_BYTES_PER_QUERY = 16 << 20
_per_thread = threading.local()


class Measurer:
    def __init__(
        self, schema: Schema, event_columns: Sequence[str], key: Sequence[str] = ()
    ) -> None:
        found = (find_column(schema, name) for name in key)
        columns = [c for c in found if c and c.type in _KEY_TYPES and not c.repeated]
        hashed_key = columns if len(columns) == len(key) else []
        self._tally = MeasuresBuilder(schema, event_columns)
        self._sql = _query(schema, event_columns, hashed_key)
        self._bits = {c.name: _AS_BITS[c.type] for c in schema if _is_hashed_by_bits(c)}
        self._key_hashes: list[NDArray[np.uint64]] | None = [] if hashed_key else None
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = 0

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the batch, so that it can stand in a stream."""
        names = batch.schema.names
        columns = [batch[n].view(self._bits[n]) if n in self._bits else batch[n] for n in names]
        self._held.append(pa.RecordBatch.from_arrays(columns, names))
        self._rows, self._bytes = self._rows + batch.num_rows, self._bytes + batch.nbytes
        if self._rows >= _ROWS_PER_QUERY or self._bytes >= _BYTES_PER_QUERY:
            self._flush()
        return batch

    def measures(self) -> Measures:
        self._flush()
        return self._tally.measures()

    def key_may_repeat(self) -> bool:
        """False only if every row's key was hashed, and no two hashes are equal."""
        self._flush()
        if self._key_hashes is None:
            return True
        hashes = np.concatenate([np.empty(0, np.uint64), *self._key_hashes])
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def _flush(self) -> None:
        if self._rows:
            rows = pa.RecordBatchReader.from_batches(self._held[0].schema, self._held)
            with plain_errors():
                # As a capsule, since for a table DuckDB would import pyarrow.dataset and pandas.
                relation = _engine().from_arrow(rows.__arrow_c_stream__())  # type: ignore[no-untyped-call]
                relation.create_view("day_rows")
                keys, *measures = _engine().sql(self._sql).to_arrow_table().columns
            for count, hashes, *extremes in zip(*(m.to_pylist() for m in measures), strict=True):
                self._tally.add(count, int(hashes), *extremes)
            self._keep(keys)
        self._held, self._rows, self._bytes = [], 0, 0

    def _keep(self, keys: "pa.ChunkedArray[Any]") -> None:
        if self._key_hashes is not None:
            chunks: list[Any] = keys.chunks
            self._key_hashes += [np.from_dlpack(own.flatten()).view(np.uint64) for own in chunks]
            if sum(map(len, self._key_hashes)) > _MOST_KEYS:
                self._key_hashes = None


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


def _query(schema: Schema, event_columns: Sequence[str], key: Sequence[Column]) -> str:
    keys = f"list(hash({', '.join(map(_hashable, key))}))" if key else "NULL"
    values = ", ".join(map(_hashable, in_digest_order(schema)))
    paths = (".".join(map(quoted, path.split("."))) for path in columns_at(schema, event_columns))
    seconds = [f"CAST(floor(epoch_ms(r.{path}) / 1000) AS BIGINT)" for path in paths]
    extremes = "".join(f", min({value}), max({value})" for value in seconds)
    days = ", ".join(f"floor({value} / 86400)" for value in seconds)
    # Hashed twice, since a sum would not notice values that change rows under a weak last step.
    return (
        f"SELECT {keys}, count(*), CAST(sum(hash(hash({values}))) AS VARCHAR){extremes} "
        f"FROM day_rows AS r GROUP BY {days or '()'}"
    )


def _is_hashed_by_bits(column: Column) -> bool:
    return column.type in _AS_BITS and not column.repeated


def _hashable(column: Column) -> str:
    value = f"r.{quoted(column.name)}"
    if (column.type in _HASHED_AS_THEY_ARE and not column.repeated) or _is_hashed_by_bits(column):
        return value
    return f"CAST({value} AS VARCHAR)"
