"""Tables as pandas DataFrames and back, for `.py` tables."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import Column, ColumnType, Schema
from tabflow_assets.core.table import Table
from tabflow_assets.ingest import limits
from tabflow_assets.ingest.conform import Conformer
from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import Array
from tabflow_assets.ingest.values.spelling import Spelling

_NULLABLE_DTYPES: dict[Any, Any] = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_SPELLING = Spelling()


def to_dataframe(batches: Iterable[pa.RecordBatch], schema: Schema) -> pd.DataFrame:
    """A column's dtype follows from the schema alone, never from whether a day has NULLs."""
    target = arrow_schema(schema)
    table = pa.Table.from_batches([b.select(target.names).cast(target) for b in batches], target)
    return pd.DataFrame({c.name: _series(table.column(c.name), c) for c in schema})


def _series(values: Array, column: Column) -> Any:
    if column.repeated or column.type in (ColumnType.RECORD, ColumnType.BIGNUMERIC):
        # Arrow's own conversion would turn nested integers with NULLs into floats.
        return pd.Series([_with_decimals(v, column) for v in values.to_pylist()], dtype=object)
    return values.to_pandas(types_mapper=_NULLABLE_DTYPES.get, date_as_object=True)


def _with_decimals(value: Any, column: Column) -> object:
    if isinstance(value, list):
        return [_with_decimals(item, column) for item in value]
    if isinstance(value, dict):
        return {field.name: _with_decimals(value[field.name], field) for field in column.fields}
    return Decimal(value) if value is not None and column.type is ColumnType.BIGNUMERIC else value


def from_dataframe(
    frame: pd.DataFrame, table: Table, day: PartitionKey
) -> Iterator[pa.RecordBatch]:
    """Raises DataError for the first value that the schema cannot hold as it is."""
    file = table.file(".py")
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{file}: build() must return a DataFrame, not {type(frame).__name__}.")
    if frame.columns.empty and frame.index.empty:
        return
    names = Names(table, None, _ignore)
    conformer = Conformer(table, day, names, _ignore)
    try:
        frame = _with_index_as_columns(frame, names)
        positions = _match_columns(frame, table, names)
        for start in range(0, len(frame), limits.BLOCK_ROWS):
            part = frame.iloc[start : start + limits.BLOCK_ROWS]
            columns = {name: _raw_column(part.iloc[:, at]) for name, at in positions.items()}
            raw = RawRows(len(part), columns, _SPELLING, lambda index: RowOrigin(index + 1, ""))
            batch, faults = conformer.conform(raw)
            for index, fault in faults:
                fault.line = start + raw.origin(index).line
                raise fault
            yield batch
    except Fault as fault:
        raise fault.as_error(file, "returned row") from None


def _ignore(warning: str) -> None:
    """The warnings of decoding are advice on `load`, which a `.py` table does not have."""


def _with_index_as_columns(frame: pd.DataFrame, names: Names) -> pd.DataFrame:
    """groupby() leaves its keys in the index."""
    levels = [n for n in frame.index.names if n not in frame.columns and names.find(str(n or ""))]
    return frame.reset_index(levels) if levels else frame


def _match_columns(frame: pd.DataFrame, table: Table, names: Names) -> dict[str, int]:
    def samples(position: int) -> list[object]:
        return [_plain(value) for value in frame.iloc[:100, position]]

    positions = names.match([str(label) for label in frame.columns], samples, _SPELLING)
    filled_in = table.partitioning.column.lower() if table.partitioning else None
    missing = [
        c.name for c in table.schema if c.name not in positions and c.name.lower() != filled_in
    ]
    if missing:
        raise Fault(
            f"The DataFrame lacks {', '.join(map(quoted, missing))}, which {table.name} declares.",
            f"Return every column, with None for no value, or change {table.schema_file}.",
        )
    return positions


def _raw_column(series: "pd.Series[Any]") -> Array | list[object]:
    # From mixed objects Arrow would infer one type, and bend the rest to it.
    if series.dtype != object or pd.api.types.infer_dtype(series) == "string":
        try:
            values = pa.array(series, from_pandas=True)
        except (pa.ArrowException, UnicodeError):
            pass
        else:
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            if not isinstance(values.type, pa.BaseExtensionType) and not pa.types.is_duration(
                values.type
            ):
                return values
    return [_plain(value) for value in series]


def _plain(value: Any) -> object:
    """Python's own types in place of numpy's and pandas', and None for each kind of missing."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if pd.isna(value) is True or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, pd.Timestamp):
        return value.isoformat() if value.nanosecond else value.to_pydatetime()
    return value.item() if isinstance(value, np.generic) else value
