"""The SQL that turns a table's stored rows into its declared columns, on either warehouse."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.migration import StoredTable, settings_of
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema, find_column
from tabflow_assets.core.schema_changes import full_type, sources
from tabflow_assets.core.table import Table
from tabflow_assets.sql.checked_cast import as_text, checked_cast, exceeds_limits
from tabflow_assets.sql.expressions import STORED_ROW, key_of
from tabflow_assets.sql.quoting import quote_name, quote_type

# An alias that hides no column from users' expressions.


class Guard(NamedTuple):
    """Something that must hold of every stored row."""

    offence: str
    """SQL for a text that is NULL where it holds: the value, or nothing if that is not shown."""
    complaint: str
    fix: str


@dataclass
class _Value:
    sql: str
    guards: list[Guard] = field(default_factory=list)


class Conversion:
    def __init__(self, stored: StoredTable, table: Table) -> None:
        self._stored = stored
        self._table = table
        self._yaml = table.file(".yaml")
        self.obstacles: list[str] = []
        """Why the stored rows cannot give the new columns."""
        self._expressions: list[str] = []
        self._values = self._fields(STORED_ROW, stored.schema, table.schema, "")
        self.guards = [guard for value in self._values.values() for guard in value.guards]
        if table.partitioning:
            self._guard_days(table.partitioning.column)

    def rows_query(self) -> str:
        """Takes the parameters of a table's own query."""
        items = ", ".join(f"{v.sql} AS {quote_name(name)}" for name, v in self._values.items())
        on_days = f" AND {self._day} BETWEEN @start_date AND @end_date"
        return f"SELECT {items} {self._source}{on_days if self._table.partitioning else ''}"

    def survey_query(self) -> str:
        """By day: the rows, then each guard's count of offences and the least of them."""
        offences = "".join(f", {guard.offence} AS o{i}" for i, guard in enumerate(self.guards))
        measures = "".join(
            f", COUNT(o{i}) AS count{i}, MIN(o{i}) AS least{i}" for i in range(len(self.guards))
        )
        # Users' expressions are tried too, so that one that fails does so before any change.
        for i, expression in enumerate(self._expressions):
            offences += f", {expression} IS NULL AS e{i}"
            measures += f", COUNTIF(e{i}) AS tried{i}"
        return (
            f"SELECT day, COUNT(*) AS total{measures} "
            f"FROM (SELECT {self._day} AS day{offences} {self._source}) GROUP BY day ORDER BY day"
        )

    @property
    def _day(self) -> str:
        partition = self._table.partitioning
        if not partition:
            return "CAST(NULL AS DATE)"
        return key_of(self._values[partition.column].sql, partition)

    @property
    def _source(self) -> str:
        condition = "TRUE"
        if column := find_column(self._stored.schema, self._stored.partition_column or ""):
            # Every row, said so that a table that requires a partition filter accepts it.
            day = f"{STORED_ROW}.{quote_name(column.name)}"
            condition = f"({day} IS NULL OR {day} >= {column.type} '0001-01-01')"
        return f"FROM {self._table.name} AS {STORED_ROW} WHERE {condition}"

    def _guard_days(self, name: str) -> None:
        fix = f"Give those rows a day with columns.{name}.fill in {self._yaml}."
        complaint = f'column "{name}" partitions the table, but is NULL'
        self.guards.append(Guard(f"IF({self._day} IS NULL, '', NULL)", complaint, fix))

    def _fields(
        self, owner: str, stored: Schema, declared: Schema, prefix: str
    ) -> dict[str, _Value]:
        source_of = sources(stored, declared, self._table.settings.columns, prefix)
        dropped = [old.name for old in stored if old not in source_of.values()]
        for new in declared if dropped else ():
            self._doubt_rename(prefix + new.name, source_of[new.name], dropped)
        return {
            new.name: self._column(owner, source_of[new.name], new, prefix + new.name)
            for new in declared
        }

    def _doubt_rename(self, path: str, source: Column | None, dropped: list[str]) -> None:
        """A rename that cannot apply must not pass as the removal of the old column."""
        old = settings_of(self._table.settings.columns, path).renamed_from
        key = f"columns.{path}.renamed_from in {self._yaml}"
        if old and source is None:
            self.obstacles.append(
                f'{key} names "{old}", which is not stored.{suggestion(old, dropped)}'
            )
        elif old and old.lower() in map(str.lower, dropped):
            self.obstacles.append(
                f'"{old}" and "{path}" are both stored. To keep the values of "{old}", migrate '
                f'"{path}" away first. To drop them, remove {key}.'
            )

    def _column(self, owner: str, old: Column | None, new: Column, path: str) -> _Value:
        settings, partition = (
            settings_of(self._table.settings.columns, path),
            self._table.partitioning,
        )
        partitions = partition.column == path if partition else False
        if old is None:
            value = self._given(settings.fill, new, path) if settings.fill else _absent(new)
            if not settings.fill and (new.required or partitions):
                self.obstacles.append(
                    f'column "{path}" is new and cannot be NULL. Say what stored rows get, with '
                    f"columns.{path}.fill in {self._yaml}."
                )
        elif settings.convert and full_type(old) != full_type(new):
            value = self._given(settings.convert, new, path)
        else:
            value = self._reshaped(f"{owner}.{quote_name(old.name)}", old, new, path)
        if old and settings.fill and (partitions or (new.required and not old.required)):
            fill = self._given(settings.fill, new, path)
            value = _Value(f"IFNULL({value.sql}, {fill.sql})", value.guards + fill.guards)
        if new.required and not (old and old.required and not settings.convert):
            fix = f"Give those rows a value with columns.{path}.fill in {self._yaml}."
            complaint = f'column "{path}" is REQUIRED, but is NULL'
            value.guards.append(Guard(f"IF({value.sql} IS NULL, '', NULL)", complaint, fix))
        return value

    def _given(self, expression: str, new: Column, path: str) -> _Value:
        value = f"CAST(({expression}\n) AS {quote_type(new)})"
        self._expressions.append(value)
        return _Value(value, [] if new.repeated else self._limits(value, new, path))

    def _reshaped(self, value: str, old: Column, new: Column, path: str) -> _Value:
        if old.repeated and new.repeated:
            item, place = f"_item{path.count('.')}", f"_place{path.count('.')}"
            element, items = self._element(item, old, new, path), f"UNNEST({value}) AS {item}"
            array = (
                f"ARRAY(SELECT {element.sql} FROM {items} WITH OFFSET AS {place} ORDER BY {place})"
            )
            guards = [
                guard._replace(offence=f"(SELECT MIN({guard.offence}) FROM {items})")
                for guard in element.guards
            ]
            return _Value(value if element.sql == item else array, guards)
        if old.repeated:
            element = self._element(f"{value}[SAFE_OFFSET(0)]", old, new, path)
            fix = "Keep it REPEATED, or add a column with a `fill` that picks one."
            complaint = f'column "{path}" has room for one value, but holds several'
            element.guards.append(Guard(f"IF(ARRAY_LENGTH({value}) > 1, '', NULL)", complaint, fix))
            return element
        element = self._element(value, old, new, path)
        if new.repeated:
            element.sql = f"IF({value} IS NULL, {_absent(new).sql}, [{element.sql}])"
        return element

    def _element(self, value: str, old: Column, new: Column, path: str) -> _Value:
        if old.type is new.type is ColumnType.RECORD:
            return self._record(value, old, new, path)
        zone = self._table.naive_zone
        in_utc = zone is not None and zone.key in ("UTC", "Etc/UTC")
        fix = f"Say how to convert it, with columns.{path}.convert in {self._yaml}."
        if (cast := checked_cast(value, old.type, new.type, in_utc=in_utc)) is None:
            self.obstacles.append(
                f'column "{path}" has no cast from {old.type} to {new.type}. {fix}'
            )
            return _absent(replace(new, mode=ColumnMode.NULLABLE))
        guards = self._limits(cast.sql, new, path) if full_type(old) != full_type(new) else []
        if old.type is not new.type:
            shown = self._shown(value, old, path)
            offence = f"IF({value} IS NOT NULL AND ({cast.alters}), {shown}, NULL)"
            guards.append(
                Guard(offence, f'column "{path}" cannot become {new.type} unaltered', fix)
            )
        return _Value(cast.sql, guards)

    def _record(self, value: str, old: Column, new: Column, path: str) -> _Value:
        fields = self._fields(value, old.fields, new.fields, f"{path}.")
        guards = [
            guard._replace(offence=f"IF({value} IS NULL, NULL, {guard.offence})")
            for inner in fields.values()
            for guard in inner.guards
        ]
        as_stored = [(f.name, f"{value}.{quote_name(f.name)}") for f in old.fields]
        if [(name, inner.sql) for name, inner in fields.items()] == as_stored:
            return _Value(value, guards)
        items = ", ".join(f"{inner.sql} AS {quote_name(name)}" for name, inner in fields.items())
        return _Value(f"IF({value} IS NULL, NULL, STRUCT({items}))", guards)

    def _limits(self, value: str, new: Column, path: str) -> list[Guard]:
        if (condition := exceeds_limits(value, new)) is None:
            return []
        # A converted value may come from any column.
        shown = "''" if self._table.personal else as_text(value, new.type)
        fix = f"Leave more room, or cut it with columns.{path}.convert in {self._yaml}."
        complaint = f'column "{path}" does not fit {full_type(new)}'
        return [Guard(f"IF({condition}, {shown}, NULL)", complaint, fix)]

    def _shown(self, value: str, old: Column, path: str) -> str:
        personal = self._table.is_personal(path.partition(".")[0])
        return "''" if personal else as_text(value, old.type)


def _absent(column: Column) -> _Value:
    kind = quote_type(column)
    return _Value(f"{kind}[]" if column.repeated else f"CAST(NULL AS {kind})")
