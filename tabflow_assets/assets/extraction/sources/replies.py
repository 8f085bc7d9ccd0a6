"""What a JSON reply says: its records, whether it failed, and whether more pages follow."""

import re
from collections.abc import Iterator
from typing import Any

from tabflow_assets.assets.extraction.sources.json_lines import to_json
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.extract import ReplyTest

# Keys are compared in lower case, without punctuation.
_POINTER = re.compile(
    r"(odata)?next(page|records)?(token|cursor|link|url|uri|href|offset|marker)?"
    r"|continuation(token)?"
)
_GOES_ON = re.compile(r"has(more|next)(pages?|results)?|more(results|records)?|istruncated")
_ENDS = re.compile(r"done|islast(page)?|endofstream")
_PAGE_NUMBER = re.compile(r"(current)?page(number)?")
_PAGE_COUNT = re.compile(r"totalpages?|pagecount|lastpage")
_PAGE_PLACE = re.compile(r"offset|startat|skip|limit|perpage|pagesize|maxresults")
_RECORD_COUNT = re.compile(r"total(count|records|results|items|entries|elements|rows|number)?")
_DEEPEST_ENVELOPE = 4
_GOOD_CODES = ("0", "200", "ok", "success")


def value_at(value: Any, path: str) -> Any:
    """Follows keys and list positions, as in `data.-1.id`. None if there is nothing there."""
    return next(values_at(value, path), None)


def values_at(value: Any, path: str) -> Iterator[Any]:
    """All that is at a path, in which `*` stands for each item of a list or an object."""
    step, _, rest = path.partition(".")
    if value is None:
        return
    if path in ("", "."):
        yield value
    elif isinstance(value, dict) and path in value:  # A key may hold dots: @odata.nextLink.
        yield from values_at(value[path], "")
    elif step == "*" and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_at(item, rest)
    elif isinstance(value, dict):
        yield from values_at(value.get(step), rest)
    elif isinstance(value, list) and _is_position(step) and -len(value) <= int(step) < len(value):
        yield from values_at(value[int(step)], rest)


def _is_position(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


def holds(test: ReplyTest, reply: Any) -> bool:
    """Values are compared as text, so 17 is "17"."""
    found = values_at(reply, test.path)
    return any((each if isinstance(each, str) else to_json(each)) in test.values for each in found)


def records_at(reply: Any, path: str) -> list[Any] | None:
    """The items of every list at the path. None if the reply has no list there."""
    steps = path.split(".")
    found = list(values_at(reply, path))
    each = ".".join("*" if _is_position(step) else step for step in steps)
    is_one_of_many = each != path and len(list(values_at(reply, each))) > len(found)
    if is_one_of_many and isinstance(value_at(reply, each.partition("*")[0].rstrip(".")), list):
        raise DataError(f'"{path}" is one of several lists in the reply. Set records: "{each}".')
    if steps[-1] == "*":
        found = [item if isinstance(item, list) else [item] for item in found]
    if "*" in steps and value_at(reply, path.partition("*")[0].rstrip(".")) in ([], {}):
        return []
    if not found or not all(isinstance(item, list) for item in found):
        return None
    return [record for item in found for record in item]


def complaint_in(reply: Any, path: str, has_records: bool) -> Any:
    """The part of a reply with status 200 that reports a failure in one of the usual ways."""
    # A streamed reply is a list of batches, any of which may be the error that ended it.
    for part in reply if isinstance(reply, list) and path.startswith("*.") else [reply]:
        if not isinstance(part, dict):
            continue
        # GraphQL reports these even beside partial data.
        said = part.get("errors") or part.get("error")
        if said and isinstance(said, dict | list | str) and said != "0":
            return said
        if (
            any(part.get(key) is False for key in ("ok", "success"))
            or str(part.get("status")).lower() in ("error", "fail", "failed", "failure")
            or not (has_records or str(part.get("code", 0)).lower() in _GOOD_CODES)
        ):
            return {key: item for key, item in part.items() if not isinstance(item, dict | list)}
    return None


def sign_of_more(reply: Any, path: str, pointers: bool = True) -> str | None:
    """The path of something beside the records that says that another page follows."""
    rows = path.removesuffix("*").rstrip(".") if path.endswith("*") else None
    fields = list(_envelope(reply, "", rows))
    flags = {
        where: item == bool(_GOES_ON.fullmatch(key))
        for where, key, item in fields
        if isinstance(item, bool) and (_GOES_ON.fullmatch(key) or _ENDS.fullmatch(key))
    }
    if flags:  # Many APIs that have such a flag give a cursor on their last page too.
        return next((where for where, more in flags.items() if more), None)
    numbers = [(w, key, int(n)) for w, key, n in fields if isinstance(n, str) and n.isdecimal()]
    page = next((number for _, key, number in numbers if _PAGE_NUMBER.fullmatch(key)), None)
    for where, key, count in numbers:
        if _PAGE_COUNT.fullmatch(key) and page is not None and max(page, 1) < count and pointers:
            return where
    for where, key, item in fields:
        if pointers and _POINTER.fullmatch(key) and item and item not in ("0", "-1"):
            return where
    return None


def count_beyond(reply: Any, records: int) -> str | None:
    """The path of a count of more records than these, that stands beside a page's size or start."""
    fields = list(_envelope(reply, "", None))
    parents = {where.rpartition(".")[0] for where, key, _ in fields if _PAGE_PLACE.fullmatch(key)}
    for where, key, item in fields:
        is_count = _RECORD_COUNT.fullmatch(key) and isinstance(item, str) and item.isdecimal()
        if is_count and where.rpartition(".")[0] in parents and int(item) > records > 0:
            return where
    return None


def _envelope(value: Any, prefix: str, rows: str | None) -> Iterator[tuple[str, str, Any]]:
    """Each field outside the records: its path, its plain key and its value."""
    if not isinstance(value, dict) or prefix.count(".") >= _DEEPEST_ENVELOPE:
        return
    if prefix.rstrip(".") != rows:
        for key, item in value.items():
            yield prefix + key, re.sub(r"[\W_]", "", key).lower(), item
            yield from _envelope(item, f"{prefix}{key}.", rows)
