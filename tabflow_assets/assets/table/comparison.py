"""Compares a table's new rows with its stored ones, in the engine. `diff` and `restate` show it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal, localcontext
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from tabflow_assets.core.errors import UsageError, suggestion
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import UNPARTITIONED, WHOLE, PartitionKey, Periodic
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import NUMBER_TYPES, Column, ColumnType, find_column, walk_columns
from tabflow_assets.core.schema_changes import keeps_its_days, sources
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import day_of_row, on_days, on_every_day
from tabflow_assets.sql.json_values import json_value
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.interface import STORED_DAYS, Rows

MOST_VALUES = 1000
_MOST_EXAMPLES = 5
_UTC = ZoneInfo("UTC")
_NOT_GROUPED = (ColumnType.RECORD, ColumnType.JSON, ColumnType.GEOGRAPHY)

Number = Decimal | float | None
Query = Callable[[str], AbstractContextManager[Rows]]
"""Runs SQL in which the table's name stands for its new rows, and `STORED_DAYS` for its old."""


class Sum(NamedTuple):
    before: Number
    after: Number


@dataclass(frozen=True)
class Figures:
    before: int = 0
    after: int = 0
    added: int = 0
    """Whole rows, so one that changed is both added and removed."""
    removed: int = 0
    sums: Mapping[str, Sum] = field(default_factory=dict)
    """Of each numeric column that may be shown."""

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed)

    def to_json(self) -> dict[str, object]:
        rows = {key: getattr(self, key) for key in ("before", "after", "added", "removed")}
        sums = {
            name: {"before": _json_number(own.before), "after": _json_number(own.after)}
            for name, own in self.sums.items()
        }
        return {"rows": rows, "sums": sums}


class Digits(str):
    """A number that JSON holds as text, since a double could not keep it."""


class Example(NamedTuple):
    """A row that was added, removed or changed, with its values as JSON has them."""

    key: Mapping[str, object]
    before: Mapping[str, object] | None
    after: Mapping[str, object] | None


class ColumnChanges(NamedTuple):
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    retyped: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    columns: ColumnChanges = field(default_factory=ColumnChanges)
    days: Mapping[PartitionKey, Figures] = field(default_factory=dict)
    by_column: str | None = None
    by: Sequence[tuple[object, Figures]] = ()
    """For each of that column's values; those with the most changed rows first."""
    examples: Sequence[Example] = ()
    notes: Sequence[str] = ()

    @property
    def total(self) -> Figures:
        days = list(self.days.values())
        sums = {
            name: Sum(*(_added(day.sums[name][side] for day in days) for side in (0, 1)))
            for name in (days[0].sums if days else ())
        }
        counts = zip(*((d.before, d.after, d.added, d.removed) for d in days), strict=True)
        before, after, added, removed = list(map(sum, counts)) or [0] * 4
        return Figures(before, after, added, removed, sums)

    @property
    def differs(self) -> bool:
        return any(self.columns) or any(day.differs for day in self.days.values())

    def to_json(self) -> dict[str, object]:
        return {
            "columns": {kind: list(names) for kind, names in self.columns._asdict().items()},
            **self.total.to_json(),
            "by": [{"value": value, **figures.to_json()} for value, figures in self.by],
            "changed_days": [day.label for day, own in self.days.items() if own.differs],
            "examples": [example._asdict() for example in self.examples],
        }


def _added(numbers: Iterable[Any]) -> Number:
    with localcontext(Context(prec=100, traps=[])):
        known = [number for number in numbers if number is not None]
        return _number(sum(known)) if known else None


def _number(value: Any) -> Number:
    # Floats are added in no fixed order, which would show as a change in their last digits.
    if isinstance(value, float):
        return float(f"{value:.13g}")
    return None if value is None else Decimal(value)


def _json_number(value: Number) -> object:
    if isinstance(value, Decimal) and value == value.to_integral_value():
        return int(value)
    return None if value is None else json_value(float(value), Column("", ColumnType.FLOAT64))


def require_by_column(project: Project, names: Collection[str], by: str | None) -> None:
    """Raises `UsageError` unless some of these tables can be compared by that column."""
    tables = [project.tables[name] for name in names]
    if by is None or not tables:
        return
    having = [table for table in tables if find_column(table.schema, by)]
    if not having:
        hint = suggestion(by, {column.name for table in tables for column in table.schema})
        raise UsageError(f'--by: no table that is compared has a column "{by}".{hint}')
    if all(table.is_personal(by) for table in having):
        raise UsageError(f'--by: "{by}" is personal, so its values are never shown. Name another.')


def column_changes(table: Table, stored: StoredTable | None) -> ColumnChanges:
    """By name, as readers meet them, so a renamed column is removed and added."""
    if stored is None:
        return ColumnChanges([column.name for column in table.schema])
    found = [(new, find_column(stored.schema, new.name)) for new in table.schema]
    return ColumnChanges(
        [new.name for new, old in found if old is None],
        [old.name for old in stored.schema if not find_column(table.schema, old.name)],
        [new.name for new, old in found if old and _shape(old) != _shape(new)],
    )


def _shape(column: Column) -> tuple[object, ...]:
    fields = sorted((field.name.lower(), _shape(field)) for field in column.fields)
    return column.type, column.repeated, fields


def as_stored(table: Table, stored: StoredTable) -> Table:
    """The table with the name, the columns and the partitioning that it is stored with."""
    schema = tuple(
        # BigQuery keeps a RECORD's fields in the order that they came in, which is no change.
        new if (new := find_column(table.schema, old.name)) and _shape(new) == _shape(old) else old
        for old in stored.schema
    )
    column, own = find_column(schema, stored.partition_column or ""), table.partitioning
    if column is None:
        return replace(table, name=stored.name, schema=schema, partitioning=UNPARTITIONED)
    zone, start = (own.zone, own.start) if own else (_UTC, WHOLE)
    partitioning = Periodic(column.name, zone, start, every=stored.every, type=column.type)
    return replace(table, name=stored.name, schema=schema, partitioning=partitioning)


def compare(
    query: Query,
    table: Table,
    stored: StoredTable | None,
    days: Sequence[PartitionKey],
    by: str | None = None,
) -> Comparison:
    """Shows no value of the table's `personal`, nor of what the stored records note as that.

    Rows are matched on the columns that both sides have. If the partitioning changed, the two
    are compared whole.
    """
    columns = column_changes(table, stored)
    if not days:
        return Comparison(columns)
    sides = _Sides(query, table, stored, days)
    notes = [
        f"Its stored rows of {day} count as none, since {record.damage}."
        for day in days
        if stored and (record := stored.records.get(day)) and record.damage
    ]
    result = Comparison(columns, sides.by_day(), notes=notes)
    if column := find_column(table.schema, by or ""):
        if column in sides.hidden:
            notes.append(f'It is not shown by "{column.name}", which may hold personal values.')
        else:
            result = replace(result, by_column=column.name, by=sides.by_value(column))
    if len(result.by) == MOST_VALUES:
        notes.append(f"Only the {MOST_VALUES} values with the most changed rows are listed.")
    return replace(result, examples=sides.examples()) if stored and result.total.differs else result


class _Sides:
    """Groups the rows of both sides by all that they hold, and counts each side's in each group."""

    def __init__(
        self, query: Query, table: Table, stored: StoredTable | None, days: Sequence[PartitionKey]
    ) -> None:
        self._query, self._table = query, table
        self._stored = as_stored(table, stored) if stored else None
        self._days = days if stored is None or keeps_its_days(stored, table) else None
        old = self._stored.schema if self._stored else ()
        self._source = sources(old, table.schema, table.settings.columns)
        self._matched = [column for column in table.schema if self._source[column.name]]
        marks = {m for r in stored.records.values() for m in r.personal or ()} if stored else set()
        noted = {name for mark in marks for name in (*mark.columns, *mark.suspects)}
        self.hidden = [
            column
            for column in table.schema
            if table.is_personal(column.name)
            or (self._source[column.name] or column).name.lower() in noted
            or any(inner.policy_tags for _, inner in walk_columns((column,)))
        ]
        self._summed = [c for c in table.schema if _is_number(c) and c not in self.hidden]

    def by_day(self) -> dict[PartitionKey, Figures]:
        nothing = Figures(sums={column.name: Sum(None, None) for column in self._summed})
        found = dict.fromkeys(self._days or [WHOLE], nothing)
        with self._query(self._figures_by("_day", self._matched)) as rows:
            for day, *values in map(dict.values, rows.as_dicts()):
                found[PartitionKey.of(day)] = self._figures(values)  # type: ignore[arg-type]
        return found

    def by_value(self, column: Column) -> list[tuple[object, Figures]]:
        grouped = list(dict.fromkeys([*self._matched, column]))
        sql = self._figures_by(self._alias(column), grouped)
        order = f"ORDER BY _added + _removed DESC, {self._alias(column)} LIMIT {MOST_VALUES}"
        with self._query(f"SELECT * FROM ({sql}) {order}") as rows:
            return [
                (_shown(value, rows.schema[0]), self._figures(values))
                for value, *values in map(dict.values, rows.as_dicts())
            ]

    def examples(self) -> list[Example]:
        if not (shown := [column for column in self._matched if column not in self.hidden]):
            return []
        key = self._key()
        differing = f"SELECT * FROM ({self._grouped(self._matched)}) WHERE _old != _new"
        order = ", ".join(["_day", *map(self._alias, key or self._matched)])
        limit = f"LIMIT {2 * _MOST_EXAMPLES}"
        # Numbered by the engine, since the key's values may be personal, and must stay there.
        if key:
            number = f"DENSE_RANK() OVER (ORDER BY {order})"
            differing = f"{differing} ORDER BY {order} {limit}"
        else:
            number = f"ROW_NUMBER() OVER (PARTITION BY _day, _new > _old ORDER BY {order})"
        sql = (
            f"SELECT {number} AS _number, _new > _old AS _is_new, "
            f"{', '.join(map(self._alias, shown))} FROM ({differing}) "
            f"ORDER BY _day, _number, _is_new {limit}"
        )
        with self._query(sql) as rows:
            names, types = [column.name for column in shown], rows.schema[2:]
            found = [
                (
                    n if key else at,
                    is_new,
                    dict(zip(names, map(_shown, own, types), strict=True)),
                )
                for at, (n, is_new, *own) in enumerate(map(dict.values, rows.as_dicts()))
            ]
        examples = []
        for _, group in islice(groupby(found, itemgetter(0)), _MOST_EXAMPLES if key else None):
            pair = {is_new: values for _, is_new, values in group}
            either = pair.get(True) or pair[False]
            named = {column.name: either[column.name] for column in key if column in shown}
            examples.append(Example(named, pair.get(False), pair.get(True)))
        return examples

    def _key(self) -> list[Column]:
        """The columns that tell a row from the others, if both sides have them."""
        settings = self._table.settings
        names = settings.checks.unique or settings.checks.unique_ever
        if not names and settings.merge:
            names = (*settings.merge.key, *(["valid_from"] if settings.history else []))
        if not names:
            return []
        own = self._table.partitioning
        day = [own.column] if own and own.is_one_value else []
        key = dict.fromkeys(find_column(self._table.schema, name) for name in (*day, *names))
        return list(filter(None, key)) if all(c in self._matched for c in key) else []

    def _figures(self, values: Sequence[Any]) -> Figures:
        before, after, added, removed, *sums = values
        pairs = zip(self._summed, sums[::2], sums[1::2], strict=True)
        own = {column.name: Sum(_number(old), _number(new)) for column, old, new in pairs}
        return Figures(before, after, added, removed, own)

    def _figures_by(self, alias: str, columns: Sequence[Column]) -> str:
        return (
            f"SELECT {alias}, SUM(_old) AS _before, SUM(_new) AS _after, "
            "SUM(GREATEST(_new - _old, 0)) AS _added, SUM(GREATEST(_old - _new, 0)) AS _removed"
            f"{self._sums()} FROM ({self._grouped(columns, sums=True)}) GROUP BY {alias}"
        )

    def _sums(self) -> str:
        terms = (f"{side}{self._alias(c)}" for c in self._summed for side in ("_old", "_new"))
        return "".join(f", SUM({term}) AS {term}" for term in terms)

    def _grouped(self, columns: Sequence[Column], *, sums: bool = False) -> str:
        sides = [self._side(self._table, columns, self._summed * sums, is_new=True)]
        if self._stored:
            sides.append(self._side(self._stored, columns, self._summed * sums, is_new=False))
        keys = ", ".join(["_day", *map(self._alias, columns)])
        return (
            f"SELECT {keys}, SUM(_old) AS _old, SUM(_new) AS _new{self._sums() * sums} "
            f"FROM ({' UNION ALL '.join(sides)}) GROUP BY {keys}"
        )

    def _side(
        self, side: Table, columns: Sequence[Column], summed: Sequence[Column], *, is_new: bool
    ) -> str:
        day = day_of_row(side) if self._days else "CAST(NULL AS DATE)"
        values = [f"{day} AS _day", f"{int(not is_new)} AS _old", f"{int(is_new)} AS _new"]
        for new in columns:
            old = self._source[new.name]
            own, other = (new, old) if is_new else (old, new)
            values.append(f"{_comparable(own, other)} AS {self._alias(new)}")
        for new in summed:
            old = self._source[new.name]
            values.append(f"{_term(old, is_read=not is_new)} AS _old{self._alias(new)}")
            values.append(f"{_term(new, is_read=is_new)} AS _new{self._alias(new)}")
        where = on_days(side, self._days) if self._days else on_every_day(side)
        name = side.name if is_new else STORED_DAYS
        return f"SELECT {', '.join(values)} FROM {name} AS t WHERE {where}"

    def _alias(self, column: Column) -> str:
        return f"_c{self._table.schema.index(column)}"


def _shown(value: object, column: Column) -> object:
    written = json_value(value, column)
    return Digits(written) if isinstance(written, str) and _is_number(column) else written


def _is_number(column: Column) -> bool:
    return column.type in NUMBER_TYPES and not column.repeated


def _term(column: Column | None, *, is_read: bool) -> str:
    """What one side adds to the sum of a column."""
    if column is None or not _is_number(column):
        return "CAST(NULL AS NUMERIC)"
    # A sum of INT64 can overflow.
    kind = ColumnType.NUMERIC if column.type is ColumnType.INT64 else column.type
    return f"CAST({f't.{quote_name(column.name)}' if is_read else 'NULL'} AS {kind})"


def _comparable(own: Column | None, other: Column | None) -> str:
    """One side's value, in a type that can be grouped and that the other side's has too."""
    both = list(filter(None, (own, other)))
    as_json = any(column.repeated or column.type in _NOT_GROUPED for column in both)
    if own is None:
        return f"CAST(NULL AS {ColumnType.STRING if as_json else both[0].type})"
    value, types = f"t.{quote_name(own.name)}", {column.type for column in both}
    if as_json or (len(types) > 1 and ColumnType.BYTES in types):
        return f"TO_JSON_STRING({value})"
    return f"CAST({value} AS STRING)" if len(types) > 1 else value
