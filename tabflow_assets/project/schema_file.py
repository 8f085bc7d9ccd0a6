"""Reads a schema file, in the form that `bq show --schema` prints."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tabflow_assets.core.errors import InvalidProject, Problem, suggestion
from tabflow_assets.core.schema import (
    TYPE_NAMES,
    ColumnMode,
    ColumnType,
    Schema,
    schema_from_json,
    schema_to_json,
)
from tabflow_assets.project.files import refusal

_KEYS = ("name", "type", "mode", "description", "fields", "maxLength", "precision", "scale")
_CARRIED_KEYS = ("policyTags",)
_UNSUPPORTED_KEYS = ("defaultValueExpression", "collation", "roundingMode", "rangeElementType")
_SIZED = {
    "maxLength": (ColumnType.STRING, ColumnType.BYTES),
    "precision": (ColumnType.NUMERIC, ColumnType.BIGNUMERIC),
    "scale": (ColumnType.NUMERIC, ColumnType.BIGNUMERIC),
}
_RESERVED_PREFIXES = ("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_TABFLOW")
_FORBIDDEN_IN_NAMES = re.compile(r"""[!"$()*,./;?@\[\\\]^`{}~\x00-\x1f]""")
_DEEPEST_RECORD = 15

_Fault = tuple[object, str]


def parse_schema(file: str, text: str) -> Schema:
    try:
        fields = json.loads(text)
    except json.JSONDecodeError as error:
        message = f"this is not JSON: {error.msg}. Check the commas, quotes and brackets."
        raise refusal(file, error.lineno, message) from None
    except RecursionError:
        raise refusal(file, None, "it nests too deeply to be a schema.") from None
    if faults := list(_field_list_faults(fields, fields, depth=1)):
        lines = _object_lines(text, fields)
        raise InvalidProject(Problem(file, lines.get(id(at), 1), why) for at, why in faults)
    return schema_from_json(fields)


def column_faults(schema: Schema) -> Iterator[str]:
    """What a file that listed these columns would be refused for."""
    fields = schema_to_json(schema)
    return (why for _, why in _field_list_faults(fields, fields, depth=1))


def _field_list_faults(fields: Any, owner: object, depth: int) -> Iterator[_Fault]:
    if not (isinstance(fields, list) and fields and all(isinstance(f, dict) for f in fields)):
        yield owner, 'a list of columns is needed, like [{"name": "day", "type": "DATE"}].'
        return
    if depth > _DEEPEST_RECORD:
        yield owner, f"BigQuery allows RECORDs {_DEEPEST_RECORD} levels deep at most."
        return
    seen = set()
    for field in fields:
        name = field.get("name")
        for fault in (*_name_faults(name), *_key_faults(field), *_type_faults(field)):
            yield field, f'column "{name}": {fault}' if name else fault
        if name and str(name).lower() in seen:
            yield field, f'column "{name}" is declared twice. Remove or rename one.'
        seen.add(str(name).lower())
        if TYPE_NAMES.get(str(field.get("type")).upper()) is ColumnType.RECORD:
            yield from _field_list_faults(field.get("fields"), field, depth + 1)


def _name_faults(name: object) -> Iterator[str]:
    if not isinstance(name, str) or not name.strip():
        yield 'a column has no "name". Add one.'
    elif found := _FORBIDDEN_IN_NAMES.search(name):
        yield f"BigQuery allows no {found[0]!r} in a name. Rename it, and map it in load.columns."
    elif name.upper().startswith(_RESERVED_PREFIXES) or len(name) > 300:
        yield "this name is reserved, or over 300 characters. Choose another."


def _key_faults(field: dict[str, Any]) -> Iterator[str]:
    for key in field:
        if key in _UNSUPPORTED_KEYS:
            yield f'"{key}" is not supported, since a laptop could not honour it. Remove it.'
        elif key not in _KEYS + _CARRIED_KEYS:
            yield f'"{key}" is not a known key.{suggestion(key, _KEYS)}'
    if not isinstance(field.get("description") or "", str):
        yield '"description" must be text.'
    tags = field.get("policyTags") or {}
    if not isinstance(tags, dict) or not isinstance(tags.get("names") or [], list):
        yield '"policyTags" must look like {"names": ["..."]}.'


def _type_faults(field: dict[str, Any]) -> Iterator[str]:
    written, mode = str(field.get("type") or ""), str(field.get("mode") or "NULLABLE")
    if mode.upper() not in ColumnMode.__members__:
        yield f'"{mode}" is not a mode.{suggestion(mode, ColumnMode.__members__)}'
    kind = TYPE_NAMES.get(written.upper())
    if kind is None:
        cause = f'"{written}" is not a supported type.' if written else 'it has no "type".'
        yield cause + suggestion(written, TYPE_NAMES)
        return
    if field.get("fields") and kind is not ColumnType.RECORD:
        yield f'only a RECORD has "fields", and this is {kind}.'
    for key, types in _SIZED.items():
        if field.get(key) is None:
            continue
        if kind not in types:
            yield f'"{key}" is for {" and ".join(types)} only. Remove it.'
        elif not re.fullmatch("[0-9]{1,18}", str(field[key])):
            yield f'"{key}" must be a whole number.'


def _object_lines(text: str, parsed: Any) -> dict[int, int]:
    """The line of each parsed object, by its id. They open in the order that we walk them."""
    braces = (m.start() for m in re.finditer(r'"(?:[^"\\]|\\.)*"|\{', text) if m[0] == "{")
    return {
        id(found): text.count("\n", 0, position) + 1
        for found, position in zip(_objects(parsed), braces, strict=False)
    }


def _objects(value: Any) -> Iterator[object]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _objects(item)
