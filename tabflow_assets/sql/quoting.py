"""Makes users' names and texts safe to put in BigQuery SQL."""

import re

from tabflow_assets.core.schema import Column


def quote_name(name: str) -> str:
    return f"`{_escaped(name)}`"


def quote_text(text: str) -> str:
    return f"'{_escaped(text)}'"


def quote_type(column: Column) -> str:
    """Unlike `Column.sql_type`, it is safe for a field named like a keyword."""
    fields = ", ".join(f"{quote_name(field.name)} {quote_type(field)}" for field in column.fields)
    single = f"STRUCT<{fields}>" if column.fields else str(column.type)
    return f"ARRAY<{single}>" if column.repeated else single


def _escaped(text: str) -> str:
    text = re.sub(r"[\\'`]", r"\\\g<0>", text)
    return re.sub(r"[\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", text)
