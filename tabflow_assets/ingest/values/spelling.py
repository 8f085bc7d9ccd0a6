"""How one file writes its values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

from tabflow_assets.core.load import Load
from tabflow_assets.core.schema import Column


class Number(str):
    """A number that its format marks as one, kept as written so that no digit is lost."""

    __slots__ = ()


@dataclass(frozen=True)
class Spelling:
    null_values: frozenset[str] = frozenset()
    date_format: str | None = None
    zone: ZoneInfo | None = None
    """Of timestamps that carry no offset."""
    decimal_mark: str | None = "."
    """None where each number may use either mark."""
    find_decimal_mark: Callable[[], str | None] = lambda: None
    """Asked only about a number that reads both ways, since it costs a pass over the file."""
    is_json: bool = False
    """Whether text is a JSON string, as opposed to text that may hold a JSON document."""
    is_mark_assumed: bool = False
    """Whether `decimal_mark` is a default, which cannot say if the INT64 25.000 is 25."""
    column_nulls: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def declared(cls, load: Load, zone: ZoneInfo | None) -> "Spelling":
        nulls, mark = load.null_values, load.decimal_mark
        spelling = cls(frozenset(), load.date_format, zone, mark or ".", is_mark_assumed=not mark)
        if isinstance(nulls, tuple):
            return replace(spelling, null_values=frozenset(nulls))
        return replace(spelling, column_nulls={name.lower(): own for name, own in nulls.items()})

    def of(self, column: Column) -> "Spelling":
        own = self.column_nulls.get(column.name.lower())
        return replace(self, null_values=self.null_values.union(own)) if own else self
