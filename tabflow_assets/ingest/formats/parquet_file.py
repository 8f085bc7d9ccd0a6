"""Parquet files."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import Array, fixed_width, pc, python_values

_PANDAS_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        raise Fault(
            "The Parquet file is cut off or damaged.",
            "Deliver it again, whole. If it was still being written, set load.wait_for.",
        ) from None


def _open(source: SourceFile, int96_unit: Literal["us", "ns"] = "us") -> pq.ParquetFile:
    with _reporting_damage():
        return pq.ParquetFile(
            source.stream,
            buffer_size=limits.MB,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )


def parquet_batches(source: SourceFile) -> Iterator[pa.RecordBatch]:
    return _batches(_open(source))


def _batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    with _reporting_damage():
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
    file, first_row = _open(source), 1
    # Hive's timestamps lose their nanoseconds in one unit and their far years in the other.
    stored_as = {file.schema.column(at).physical_type for at in range(len(file.schema))}
    in_nanoseconds = _batches(_open(source, "ns")) if "INT96" in stored_as else None
    for batch in _batches(file):
        samples = partial(_samples, batch)
        positions = reading.names.match(batch.schema.names, samples, reading.spelling)
        reading.require_columns(positions)
        if not positions:
            raise Fault(f"The file has no column of {reading.table.name}.")
        if in_nanoseconds:
            _refuse_nanoseconds(batch, next(in_nanoseconds), positions, first_row)
        columns = {name: batch.column(position) for name, position in positions.items()}
        yield RawRows(len(batch), columns, reading.spelling, partial(_origin, batch, first_row))
        first_row += len(batch)


def _refuse_nanoseconds(
    batch: pa.RecordBatch, finer: pa.RecordBatch, positions: Mapping[str, int], first_row: int
) -> None:
    for name, position in positions.items():
        read, exact = batch.column(position), finer.column(position)
        if _is_cut(read, exact):
            index = next(i for i in range(len(read)) if _is_cut(read[i : i + 1], exact[i : i + 1]))
            raise Fault(
                "The time has digits finer than a microsecond, which would be lost.",
                "Deliver it in whole microseconds.",
                line=first_row + index,
                column=name,
            )


def _is_cut(read: Array, exact: Array) -> bool:
    if read.type == exact.type:
        return False
    if pa.types.is_struct(read.type):
        return any(map(_is_cut, read.flatten(), exact.flatten()))
    if read.type.num_fields:
        return _is_cut(*(a.cast(pa.list_(a.type.field(0))).flatten() for a in (read, exact)))
    # Beyond the year 2262 both sides overflow alike.
    widened = pc.multiply(read.view(pa.int64()), fixed_width([1000], pa.int64())[0])
    return bool(pc.not_equal(widened, exact.view(pa.int64())).true_count)


def _samples(batch: pa.RecordBatch, position: int) -> list[object]:
    return python_values(batch.column(position)[:100])


def _origin(batch: pa.RecordBatch, first_row: int, index: int) -> RowOrigin:
    values = [python_values(column[index : index + 1])[0] for column in batch.columns]
    row = dict(zip(batch.schema.names, values, strict=True))
    return RowOrigin(first_row + index, json.dumps(row, ensure_ascii=False, default=str))
