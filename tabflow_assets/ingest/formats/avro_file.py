"""Avro container files."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import fastavro

from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault, reporting_damage
from tabflow_assets.ingest.formats.source import Reading, SourceFile
from tabflow_assets.ingest.rows import RawRows, RowOrigin


def avro_batches(source: SourceFile) -> Iterator[list[Any]]:
    with reporting_damage("Avro file"):
        records = fastavro.reader(source.stream)
        while batch := list(islice(records, limits.BLOCK_ROWS // 10)):
            if not all(isinstance(record, dict) for record in batch):
                raise Fault("Its values are not records, with a field for each column.")
            yield batch


def read_avro(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    first_row = 1
    for batch in avro_batches(source):
        names = list(dict.fromkeys(name for record in batch for name in record))
        values = [[record.get(name) for record in batch] for name in names]
        positions = reading.match_columns(names, values.__getitem__)
        columns = {name: values[at] for name, at in positions.items()}
        yield RawRows(len(batch), columns, reading.spelling, partial(_origin, batch, first_row))
        first_row += len(batch)


def _origin(batch: list[Any], first_row: int, index: int) -> RowOrigin:
    return RowOrigin(first_row + index, json.dumps(batch[index], ensure_ascii=False, default=str))
