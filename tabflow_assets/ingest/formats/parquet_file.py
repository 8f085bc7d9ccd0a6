"""Parquet files."""

import json
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import reporting_damage
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import python_values

_PANDAS_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


def parquet_batches(source: SourceFile) -> Iterator[pa.RecordBatch]:
    with reporting_damage("Parquet file"):
        file = pq.ParquetFile(
            source.stream,
            buffer_size=limits.MB,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        widest = max(
            (group.total_byte_size // max(1, group.num_rows) for group in groups), default=0
        )
        rows = max(1, min(limits.BLOCK_ROWS, limits.BLOCK_BYTES // max(1, widest)))
        kept = [
            at
            for at, name in enumerate(file.schema_arrow.names)
            if not _PANDAS_ROW_NUMBERS.fullmatch(name)
        ]
        for batch in file.iter_batches(rows, use_threads=False):
            batch.validate(full=True)
            yield batch.select(kept)


def read_parquet(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    first_row = 1
    for batch in parquet_batches(source):
        positions = reading.match_columns(batch.schema.names, partial(_samples, batch))
        columns = {name: batch.column(position) for name, position in positions.items()}
        yield RawRows(len(batch), columns, reading.spelling, partial(_origin, batch, first_row))
        first_row += len(batch)


def _samples(batch: pa.RecordBatch, position: int) -> list[object]:
    return python_values(batch.column(position)[:100])


def _origin(batch: pa.RecordBatch, first_row: int, index: int) -> RowOrigin:
    values = [python_values(column[index : index + 1])[0] for column in batch.columns]
    row = dict(zip(batch.schema.names, values, strict=True))
    return RowOrigin(first_row + index, json.dumps(row, ensure_ascii=False, default=str))
