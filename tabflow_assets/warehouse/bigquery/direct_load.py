"""Decides which deliveries BigQuery may load straight from the bucket.

Only those that it reads as strictly as our readers do. Whatever is in doubt, and whatever its
load refuses, goes to those readers, whose errors name the file, the line and the column.
"""

import gzip
import json
import posixpath
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.core.arrow import element_type
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column, walk_columns
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import on_days, relaxed
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.storage.root import Storage
from tabflow_assets.warehouse.bigquery.results import TEXT_IN_ARROW

LARGE_DELIVERY_BYTES = 64 * 1024**2
_MOST_OBJECTS = 10_000
_LONGEST_FIRST_LINE = 1024**2
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
_SETTINGS_THAT_BIGQUERY_KEEPS = {"format", "keep", "timezone"}
# BigQuery would round a decimal that is too long, where we refuse it.
_ROUNDED_IN_JSON = {ColumnType.NUMERIC, ColumnType.BIGNUMERIC}
# Google warns that a JSON number beyond this may lose digits.
_LARGEST_SAFE_IN_JSON = 2**53 - 1
_LOSSLESS: dict[ColumnType, set[pa.DataType]] = {
    ColumnType.STRING: {pa.large_string()},
    ColumnType.INT64: {pa.int8(), pa.int16(), pa.int32()},
    ColumnType.TIMESTAMP: {pa.timestamp("ms", "UTC")},
}


@dataclass(frozen=True)
class DirectLoad:
    kind: str
    uris: list[str]
    schema: Schema
    """The declared columns that the files can hold."""


def direct_load(table: Table, files: Sequence[StoredFile], storage: Storage) -> DirectLoad | None:
    load, choice = table.settings.load, table.settings.bigquery.direct_load
    if load is None or choice == "never" or not 0 < len(files) <= _MOST_OBJECTS:
        return None
    if choice == "auto" and sum(file.size for file in files) < LARGE_DELIVERY_BYTES:
        return None
    if load.result_settings().keys() - _SETTINGS_THAT_BIGQUERY_KEEPS:
        return None
    uris = [storage.root_of(file.path).locate(file.path) for file in files]
    if not all(uri.startswith("gs://") and {"*", ","}.isdisjoint(uri) for uri in uris):
        return None
    names = [file.path.lower() for file in files]
    if load.format == "parquet" or (not load.format and all(n.endswith(".parquet") for n in names)):
        schema = _parquet_columns(table, files, storage)
        return DirectLoad("PARQUET", uris, schema) if schema else None
    is_json = all(name.removesuffix(".gz").endswith(_JSON_ENDINGS) for name in names)
    one_compression = len({name.endswith(".gz") for name in names}) == 1
    if (load.format == "json" or (not load.format and is_json)) and one_compression:
        schema = _json_columns(table, files[0], storage)
        return DirectLoad("NEWLINE_DELIMITED_JSON", uris, schema) if schema else None
    return None


def are_unchanged(files: Sequence[StoredFile], storage: Storage) -> bool:
    """A load cannot be pinned to a generation, so a replaced object is looked for afterwards."""
    listed = {file.path: file.generation for file in files}
    prefix = posixpath.commonpath(list(listed))
    now = storage.root_of(prefix).list(prefix, listed.__contains__)
    return {file.path: file.generation for file in now} == listed


def doubts_query(
    table: Table, load: DirectLoad, day: PartitionKey, files: Sequence[StoredFile], loaded: str
) -> str | None:
    """A query whose one value, `suspect`, says whether the readers must take the day.

    They must if a row is of another day, if an integer may have been rounded, or if two of the
    files may repeat each other, since a loaded row does not say which file it is from.
    """
    doubts = []
    if table.day_column and find_column(load.schema, table.day_column):
        doubts.append(f"COUNTIF(NOT {on_days(table, [day])}) > 0")
    if load.kind != "PARQUET" and (is_huge := _has_huge_integer("loaded_row", load.schema)):
        doubts.append(f"COUNTIF({is_huge}) > 0")
    sizes = [file.size for file in files if file.size]
    if len(sizes) > 1 and not (table.settings.load and table.settings.load.counts_copies):
        # Half of the smallest file's rows would do. The rest allows for files that pack unevenly.
        share = min(sizes) / sum(sizes) / 8
        repeats = "COUNT(*) - COUNT(DISTINCT FARM_FINGERPRINT(TO_JSON_STRING(loaded_row)))"
        doubts.append(f"{repeats} > COUNT(*) * {share:.12f}")
    return (
        f"SELECT {' OR '.join(doubts)} AS suspect FROM {loaded} AS loaded_row" if doubts else None
    )


def _has_huge_integer(row: str, fields: Schema, depth: int = 0) -> str:
    """SQL that is true of a row with one at any depth. Empty if it has no INT64."""
    tests = []
    for column in fields:
        whole = f"{row}.{quote_name(column.name)}"
        value = f"_item{depth}" if column.repeated else whole
        if column.type is ColumnType.INT64:
            test = f"{value} NOT BETWEEN -{_LARGEST_SAFE_IN_JSON} AND {_LARGEST_SAFE_IN_JSON}"
        else:
            test = _has_huge_integer(value, column.fields, depth + 1)
        if test and column.repeated:
            test = f"EXISTS(SELECT 1 FROM UNNEST({whole}) AS {value} WHERE {test})"
        tests.append(test)
    return " OR ".join(filter(None, tests))


def _json_columns(table: Table, first: StoredFile, storage: Storage) -> Schema | None:
    if any(column.type in _ROUNDED_IN_JSON for _, column in walk_columns(table.schema)):
        return None
    try:
        with storage.open(first) as stream:
            lines = gzip.GzipFile(fileobj=stream) if first.path.lower().endswith(".gz") else stream
            row = json.loads(lines.readline(_LONGEST_FIRST_LINE).decode())
    except (OSError, EOFError, ValueError, RecursionError, zlib.error):
        return None
    if not isinstance(row, dict) or not all(find_column(table.schema, key) for key in row):
        return None
    # BigQuery takes a time with no offset for UTC. Elsewhere, it is kept as text to be checked.
    in_utc = table.naive_zone is not None and table.naive_zone.key == "UTC"
    if not in_utc and table.partitioning and table.partitioning.type is ColumnType.TIMESTAMP:
        return None
    return relaxed(table.schema, () if in_utc else [ColumnType.TIMESTAMP])


def _parquet_columns(table: Table, files: Sequence[StoredFile], storage: Storage) -> Schema | None:
    schemas = []
    try:
        for file in files:
            with storage.open(file) as stream:
                schemas.append(pq.read_schema(stream))
    except (OSError, pa.ArrowException):
        return None
    if not all(schema.equals(schemas[0]) for schema in schemas):
        return None
    return _held_exactly(list(schemas[0]), relaxed(table.schema))


def _held_exactly(fields: "Sequence[pa.Field[pa.DataType]]", declared: Schema) -> Schema | None:
    """The declared columns of these fields, if each has its column's name and needs no cast."""
    by_name = {column.name: column for column in declared}
    columns = [_exact(field.type, by_name.pop(field.name, None)) for field in fields]
    return tuple(filter(None, columns)) if all(columns) else None


def _exact(kind: pa.DataType, column: Column | None) -> Column | None:
    if column is None or column.type in TEXT_IN_ARROW:
        return None
    if column.repeated:
        if not isinstance(kind, pa.ListType):
            return None
        kind = kind.value_type
    if column.fields and isinstance(kind, pa.StructType):
        fields = _held_exactly(list(kind), column.fields)
        return replace(column, fields=fields) if fields else None
    exact = kind == element_type(column) or kind in _LOSSLESS.get(column.type, ())
    return column if exact and column.precision is None else None
