"""Writes one day's Parquet file."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.model.records import BuildRecord
from tabflow_assets.warehouse.local.folder import RECORD_KEY
from tabflow_assets.warehouse.local.integrity import BLANK_CHECKSUM, CHECKSUM_KEY, seal

_GROUP_ROWS = 120_000
_GROUP_BYTES = 32 << 20


def write_day(
    file: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    record_of_rows: Callable[[], BuildRecord],
) -> BuildRecord:
    """Returns the record as the footer holds it, with the rows counted."""
    rows = 0
    try:
        with file.open("w+b") as sink:
            with _writer(sink, schema) as writer:
                for group in _row_groups(batches):
                    writer.write_table(pa.Table.from_batches(group, schema))
                    rows += sum(batch.num_rows for batch in group)
                record = replace(record_of_rows(), rows=rows)
                writer.add_key_value_metadata(
                    {
                        RECORD_KEY.decode(): record.to_json(),
                        CHECKSUM_KEY.decode(): BLANK_CHECKSUM.decode(),
                    }
                )
            seal(sink)
            sink.flush()
            # Or a power cut could leave the new name on an empty file.
            os.fsync(sink.fileno())
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return record


def _writer(sink: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    """Half the cost of the defaults: texts get a small dictionary, and the rest min and max."""
    texts = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=texts,  # type: ignore[arg-type]
        dictionary_pagesize_limit=64 << 10,
        write_statistics=[name for name in schema.names if name not in texts],
    )


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if rows:
        yield group
