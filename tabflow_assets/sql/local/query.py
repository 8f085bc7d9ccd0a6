"""A query that is ready for DuckDB."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tabflow_assets.core.schema import PARAMETER_TYPES, Schema
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.values import Value

PARAMETERS = {name: types.SCALARS[type] for name, type in PARAMETER_TYPES.items()}


@dataclass(frozen=True)
class LocalQuery:
    sql: str
    """It reads `lake.x` as the view `"lake"."x"`, and `@start_date` as `$start_date`."""
    schema: Schema | None
    """None only for an unchecked translation, whose types are unknown."""
    tables: frozenset[str]
    parameters: frozenset[str]
    warnings: tuple[str, ...] = ()
    values: Mapping[str, Value] = field(default_factory=dict, compare=False)
    """Each column, still knowing if it is a NULL or a literal, which can take another type."""
    hidden_columns: Mapping[types.SqlType, str] = field(default_factory=dict, compare=False)
    """The names that stand for a table's row though it has such a column, by the row's type."""
