"""Estimates the bytes that a build would be billed for: its query, its checks and its publish."""

from collections.abc import Callable, Sequence
from functools import partial

from tabflow_assets.assets.table.checks import range_query
from tabflow_assets.core.partitions import KeyRange, PartitionKey, consecutive_batches
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.session import Session

# Beyond this many queries, the cost of the rest is taken to be like that of the newest.
_MOST_ESTIMATES = 10


def build_bytes(
    session: Session, table: Table, keys: Sequence[PartitionKey], size_of_files: Callable[[], int]
) -> int | None:
    """None where that is free, or the query cannot be planned yet."""
    if table.is_view:
        return None
    if table.settings.merge:
        from tabflow_assets.assets.table.merge import as_next_merged

        table = as_next_merged(session, table)
    warehouse, source = session.warehouse, table.source
    read: int | None = 0
    if isinstance(source, SqlSource):
        per_day = bool(source.per_day_reason)
        read = _of_all_runs(keys, lambda days: warehouse.estimate_bytes(table, days), per_day)
    if read is None:
        return None
    writing = warehouse.estimate_writing(table, keys, lambda: read if source else size_of_files())
    if writing is None:
        return None
    size, billed = writing
    for sql in table.settings.checks.custom.values():
        per_day = len(keys) > 1 and range_query(session.project, table, sql) is None
        others = _of_all_runs(keys, partial(warehouse.estimate_check, table, sql), per_day)
        billed += size + (others or 0)
    return read + billed


def _of_all_runs(
    keys: Sequence[PartitionKey], estimate: Callable[[KeyRange], int | None], per_day: bool
) -> int | None:
    sampled, total = consecutive_batches(keys, 1 if per_day else None)[-_MOST_ESTIMATES:], 0
    for batch in sampled:
        if (size := estimate(KeyRange(batch[0], batch[-1]))) is None:
            return None
        total += size
    return total * len(keys) // sum(map(len, sampled))
