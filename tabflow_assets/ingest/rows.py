"""Rows as a format gives them, before their values are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.values.arrays import Array
from tabflow_assets.ingest.values.spelling import Spelling


class RowOrigin(NamedTuple):
    line: int
    text: str
    record: int | None = None
    """Its number, where one line may hold many."""


@dataclass(frozen=True)
class RawRows:
    size: int
    columns: Mapping[str, Array | list[object]]
    """By declared name. A column that the file lacks is absent."""
    spelling: Spelling
    origin: Callable[[int], RowOrigin]
    """Asked only about bad rows, so it may be slow."""
    faults: Mapping[int, Fault] = field(default_factory=dict)
    """Rows that are already known to be bad, by index."""
