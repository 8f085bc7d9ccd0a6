"""How one file writes its values."""

from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from tabflow_assets.core.load import Load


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

    @classmethod
    def declared(cls, load: Load, zone: ZoneInfo | None) -> "Spelling":
        return cls(frozenset(load.null_values), load.date_format, zone, load.decimal_mark or ".")
