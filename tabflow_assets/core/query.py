"""What is known of a table's query without running it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.reads import Read
from tabflow_assets.core.schema import Schema


class TableReference(NamedTuple):
    name: str
    """As written, without backticks. It may name no declared table."""
    line: int
    file: str | None = None
    """Set where the name stands in a shared function's file."""


@dataclass(frozen=True)
class QueryOutline:
    """What the text alone tells."""

    tables: tuple[TableReference, ...] = ()
    fingerprint: str = ""
    """Blind to comments, layout and keyword case. It covers the functions used."""
    function_files: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class QueryColumns:
    """What a query returns, or why that cannot be told."""

    schema: Schema | None = None
    problems: tuple[Problem, ...] = ()


class Origin(NamedTuple):
    """An input column that a result column is computed from."""

    table: str
    column: str
    carries: bool
    """False where its values are only counted, or only sort rows into groups."""


@dataclass(frozen=True)
class Lineage:
    """Columns are spelled as in their schema files. A nested field counts as its column."""

    columns: Mapping[str, tuple[Origin, ...]] = field(default_factory=dict)
    reads: tuple[tuple[str, str], ...] = ()
    """Each table and column that the query reads anywhere, filters and joins too."""
    copies: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    """By dotted path, each table and path whose values it may take unchanged. In lower case."""


@dataclass(frozen=True)
class QueryFindings:
    """What the text tells once the schemas and settings are known."""

    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    local_refusal: Problem | None = None
    """Why it runs on BigQuery only."""
    per_day_reason: str | None = None
    """Why it must run once for each day; None if one run can serve a range."""
    guarded_text: str | None = None
    """The text to run in place of the file's, where a range needs an added filter to give
    exactly the rows of its single days. It has the same lines."""
    reads: Mapping[str, tuple[Read, ...]] = field(default_factory=dict)
    clock_zones: tuple[str, ...] = ()
    """These are as in `SqlSource`."""
    lineage: Lineage = field(default_factory=Lineage)
