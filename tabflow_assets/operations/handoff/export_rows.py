"""Reads the rows that may leave, and writes each day's as one Parquet file."""

import base64
import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tabflow_assets.model.arrow import arrow_schema
from tabflow_assets.model.days import DayKey, DayRange
from tabflow_assets.model.export import Export
from tabflow_assets.model.manifest import ManifestFile
from tabflow_assets.model.schema import ColumnType
from tabflow_assets.model.table import Table
from tabflow_assets.operations.session import Session
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name

_UNORDERED = (ColumnType.RECORD, ColumnType.JSON, ColumnType.GEOGRAPHY)
_BLOCK_BYTES = 1024**2


def day_files(
    session: Session, export: Export, days: Sequence[DayKey], scratch: Path
) -> Iterator[tuple[DayKey, ManifestFile]]:
    """One query serves these consecutive days. Each day overwrites the file `scratch`."""
    table, schema = session.project.tables[export.settings.table], arrow_schema(export.schema)
    first, last = days[0], days[-1]
    span = DayRange(first, last) if first and last else None
    empty = dict.fromkeys(days)
    with session.warehouse.query(export_query(export, table, span)) as rows:
        for day, pieces in groupby(_by_day(rows.batches, schema), key=itemgetter(0)):
            del empty[day]
            yield day, _write(scratch, schema, map(itemgetter(1), pieces))
    for day in empty:
        yield day, _write(scratch, schema, ())


def same_rows(file: Path, delivered: BinaryIO) -> bool:
    """Whether two Parquet files have the same rows, in any order, in the columns that both have."""
    ours, theirs = pq.read_table(file), pq.read_table(pa.BufferReader(delivered.read()))
    shared = [name for name in ours.column_names if name in theirs.column_names]
    ours, theirs = ours.select(shared), theirs.select(shared)
    # A migration may have given the same figures another type. If they do not fit, they differ.
    with suppress(pa.ArrowException, ValueError):
        ours = ours.cast(theirs.schema)
    # By their text, since a NaN is not equal to itself and a list cannot be counted.
    counts = [Counter(map(repr, table.to_pylist())) for table in (ours, theirs)]
    return len(ours) == len(theirs) and counts[0] == counts[1]


def export_query(export: Export, table: Table, days: DayRange | None) -> str:
    """The warehouse does the filtering, so what is withheld is never even fetched."""
    day, conditions = day_of_row(table), [on_days(table, days or [None])]
    if group := export.settings.min_group:
        conditions.append(f"t.{quote_name(group.column)} >= {group.at_least}")
    values = [day, *(f"t.{quote_name(column.name)}" for column in export.schema)]
    # Sorted, so that equal rows give equal bytes, and their order tells nothing of other columns.
    sortable = [True, *(not c.repeated and c.type not in _UNORDERED for c in export.schema)]
    return (
        f"SELECT {', '.join(f'{value} AS _{n}' for n, value in enumerate(values))} "
        f"FROM {table.name} AS t WHERE {' AND '.join(conditions)} "
        f"ORDER BY {', '.join(f'_{n}' for n, can in enumerate(sortable) if can)}"
    )


def _by_day(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema
) -> Iterator[tuple[DayKey, pa.RecordBatch]]:
    for batch in batches:
        days, *columns = batch.columns
        rows = pa.RecordBatch.from_arrays(columns, names=schema.names).cast(schema)
        for day in pc.unique(days):
            yield day.as_py(), rows.filter(pc.equal(days, day)) if day.is_valid else rows


def _write(file: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> ManifestFile:
    rows = 0
    with pq.ParquetWriter(file, schema, compression="snappy") as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += batch.num_rows
    sha256, md5 = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            sha256.update(block)
            md5.update(block)
    return ManifestFile(
        name=f"part-{uuid.uuid4().hex}.parquet",
        size=file.stat().st_size,
        rows=rows,
        sha256=sha256.hexdigest(),
        md5=base64.b64encode(md5.digest()).decode(),
    )
