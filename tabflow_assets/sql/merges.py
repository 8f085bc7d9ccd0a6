"""The queries behind `latest` and `history`.

Each has a form that reads the whole feed, from which types, lineage and SQL tests follow, and one
that merges some days into what is stored. Both are made of the same parts, so they agree.
"""

from collections.abc import Collection, Iterable, Sequence

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import DELETED, FEED_DAY, Table, newest_changes_table
from tabflow_assets.core.table_settings import History, Latest
from tabflow_assets.sql.expressions import (
    column_list,
    date_literal,
    day_of_row,
    on_days,
    on_every_day,
)
from tabflow_assets.sql.quoting import quote_name, quote_text
from tabflow_assets.sql.table_names import on_one_line

_REPLACED = "_tabflow_replaced"
# A table's name or alias would hide a column of the same name.
ROW = "_tabflow_row"


def definition(merge: Latest | History) -> str:
    """The settings as SQL, for the fingerprint, which must outlast a change to these queries."""
    if isinstance(merge, History):
        parts = ["'history'", _names(sorted(merge.key)), "'track'", _names(sorted(merge.track))]
    else:
        order = _names(merge.order) or "NULL"
        parts = ["'latest'", _names(sorted(merge.key)), "'order'", order, _deleted(merge)]
    return f"SELECT {', '.join(parts)} FROM {merge.of}"


def whole_query(table: Table, feed: Table) -> str:
    """What the table holds, from all of its feed."""
    if table.settings.latest:
        changes = _changes(table, feed, on_every_day(feed))
        return latest_rows(table, f"({_newest(table, feed, changes, name_day=False)})")
    days = (
        f"(SELECT DISTINCT {day_of_row(feed, ROW)} AS day "
        f"FROM {feed.name} AS {ROW} WHERE {on_every_day(feed)})"
    )
    return _joined(table, feed, _spans(table, feed, days, on_every_day(feed)), name_day=False)


def latest_rows(table: Table, newest_changes: str) -> str:
    return f"SELECT {column_list(table.schema)} FROM {newest_changes} AS {ROW} WHERE NOT {DELETED}"


def newest_changes_query(
    table: Table,
    feed: Table,
    days: Collection[PartitionKey],
    replaced: Collection[PartitionKey] | None,
) -> str:
    """Each key's newest change among these days and, unless `replaced` is None, the stored ones.

    `replaced` has the days that were merged before. The query fails if one of them has lost a
    change that was the newest of its key, since the one before it could be in any day.
    """
    changes = _changes(table, feed, on_days(feed, days))
    if replaced is not None:
        stored = newest_changes_table(table, feed)
        changes += (
            f" UNION ALL SELECT {column_list(stored.schema)}, "
            f"{FEED_DAY} IN UNNEST({_dates(replaced)}) FROM {stored.name} AS {ROW}"
        )
    return _newest(table, feed, changes, name_day=True)


def history_query(
    table: Table, feed: Table, snapshots: Sequence[PartitionKey], since: PartitionKey | None
) -> str:
    """The history of these snapshots, in order. The stored one stands before `since`."""
    days = f"(SELECT day FROM UNNEST({_dates(snapshots)}) AS day)"
    spans = _spans(table, feed, days, on_days(feed, snapshots))
    if since is None:
        return _joined(table, feed, spans, name_day=True)
    history, cut = _history_of(table), date_literal(since)
    columns, stored = _names([*history.key, *history.track]), f"{table.name} AS {ROW}"
    end = date_literal(snapshots[0]) if snapshots else "CAST(NULL AS DATE)"
    spans += (
        f" UNION ALL SELECT {columns}, valid_from, {end} FROM {stored} "
        f"WHERE valid_from < {cut} AND (valid_to IS NULL OR valid_to >= {cut})"
    )
    closed = f"SELECT {columns}, valid_from, valid_to FROM {stored} WHERE valid_to < {cut}"
    return f"{_joined(table, feed, spans, name_day=True)} UNION ALL {closed}"


def _changes(table: Table, feed: Table, condition: str) -> str:
    columns = column_list(newest_changes_table(table, feed).schema[:-2])
    return (
        f"SELECT {columns}, IFNULL({_deleted(_latest_of(table))}, FALSE) AS {DELETED}, "
        f"{day_of_row(feed, ROW)} AS {FEED_DAY}, FALSE AS {_REPLACED} "
        f"FROM {feed.name} AS {ROW} WHERE {condition}"
    )


def _newest(table: Table, feed: Table, changes: str, *, name_day: bool) -> str:
    latest, schema = _latest_of(table), newest_changes_table(table, feed).schema
    by_key = f"PARTITION BY {_names(latest.key)}"
    ordered_by = latest.order or (feed.day_column or "",)
    order = "".join(f"{quote_name(name)} DESC, " for name in ordered_by)
    newest_first = f"({by_key} ORDER BY {order}{FEED_DAY} DESC, {_REPLACED})"
    # Only rows that tie for first place are spelled out, to tell copies from rivals.
    text = (
        f"IF(COUNT(*) OVER {newest_first} = 1 OR {DELETED}, '', "
        f"TO_JSON_STRING(STRUCT({column_list(schema[:-2])})))"
    )
    firsts = (
        f"SELECT *, {text} AS _tabflow_text FROM ({changes}) WHERE TRUE "
        f"QUALIFY RANK() OVER {newest_first} = 1"
    )
    tie = _error(
        f"{feed.name} has different rows with the same ({', '.join([*latest.key, *ordered_by])})",
        FEED_DAY if name_day else None,
        "so neither is the newest. Remove one, or add a column to latest.order",
    )
    by_text = f"({by_key} ORDER BY _tabflow_text)"
    return (
        f"SELECT {column_list(schema)} FROM ({firsts}) WHERE TRUE QUALIFY CASE "
        f"WHEN {_REPLACED} THEN ERROR('A change that was the newest of its key is gone') "
        f"WHEN RANK() OVER {by_text} > 1 THEN {tie} ELSE ROW_NUMBER() OVER {by_text} = 1 END"
    )


def _spans(table: Table, feed: Table, days: str, condition: str) -> str:
    """Each row of a snapshot, as valid until the next snapshot."""
    history = _history_of(table)
    columns = ", ".join(f"s.{quote_name(name)}" for name in (*history.key, *history.track))
    rows = (
        f"SELECT {_names([*history.key, *history.track])}, {day_of_row(feed, ROW)} AS {FEED_DAY} "
        f"FROM {feed.name} AS {ROW} WHERE {condition}"
    )
    steps = f"SELECT day, LEAD(day) OVER (ORDER BY day) AS next_day FROM {days}"
    return (
        f"SELECT {columns}, d.day AS valid_from, d.next_day AS valid_to "
        f"FROM ({rows}) AS s JOIN ({steps}) AS d ON d.day = s.{FEED_DAY}"
    )


def _joined(table: Table, feed: Table, spans: str, *, name_day: bool) -> str:
    """Makes one row of a key's spans that touch and have the same values."""
    history = _history_of(table)
    key = _names(history.key)
    in_time = f"(PARTITION BY {key} ORDER BY valid_from)"
    values = (_comparable(feed.column(name)) for name in history.track)
    differs = " OR ".join(f"{v} IS DISTINCT FROM LAG({v}) OVER {in_time}" for v in values)
    twice = _error(
        f"{feed.name} has different rows with the same ({', '.join(history.key)})",
        "valid_from" if name_day else None,
        "and a snapshot can have only one. Remove one, or add a column to history.key",
    )
    begins = (
        f"IF(LAG(valid_from) OVER {in_time} = valid_from, IF({differs}, {twice}, FALSE), "
        f"LAG(valid_to) OVER {in_time} IS DISTINCT FROM valid_from OR {differs})"
    )
    numbered = (
        f"SELECT *, COUNTIF(_tabflow_begins) OVER {in_time} AS _tabflow_run "
        f"FROM (SELECT *, {begins} AS _tabflow_begins FROM ({spans}))"
    )
    tracked = ", ".join(f"ANY_VALUE({ROW}.{n}) AS {n}" for n in map(quote_name, history.track))
    return (
        f"SELECT {key}, {tracked}, MIN({ROW}.valid_from) AS valid_from, "
        f"IF(COUNT({ROW}.valid_to) < COUNT(*), NULL, MAX({ROW}.valid_to)) AS valid_to "
        f"FROM ({numbered}) AS {ROW} GROUP BY {key}, _tabflow_run"
    )


def _comparable(column: Column) -> str:
    name = quote_name(column.name)
    if column.type is ColumnType.GEOGRAPHY and not column.repeated:
        return f"ST_ASTEXT({name})"
    is_plain = not (column.repeated or column.type in (ColumnType.RECORD, ColumnType.JSON))
    return name if is_plain else f"TO_JSON_STRING({name})"


def _error(cause: str, day: str | None, rest: str) -> str:
    if day is None:
        return f"ERROR({quote_text(f'{cause} in one day, {rest}')})"
    parts = quote_text(f"{cause} on "), f"CAST({day} AS STRING)", quote_text(f", {rest}")
    return f"ERROR(CONCAT({', '.join(parts)}))"


def _deleted(latest: Latest) -> str:
    return f"({on_one_line(f'{latest.deleted}{chr(10)}')})" if latest.deleted else "FALSE"


def _dates(days: Iterable[PartitionKey]) -> str:
    return f"ARRAY<DATE>[{', '.join(map(date_literal, days))}]"


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_name, names))


def _latest_of(table: Table) -> Latest:
    assert table.settings.latest
    return table.settings.latest


def _history_of(table: Table) -> History:
    assert table.settings.history
    return table.settings.history
