"""Drafts `load.from` and `partition` from where the sample files lie."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from tabflow_assets.core.schema import Column, ColumnType, Mode, find_column
from tabflow_assets.ingest.infer.draft import Draft

_DAY = re.compile(r"(?<!\d)(20\d\d)([-/_]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?!\d)")


def draft_settings(draft: Draft, paths: Sequence[str]) -> dict[str, Any]:
    """The table's YAML. Where the paths name days, the draft also gains its partition column."""
    days = [found for path in paths if (found := _DAY.search(path))]
    if len(days) < len(paths):
        return {"load": {"from": _pattern(paths), **draft.load}}
    gap = days[0][2]
    token = "{date}" if gap == "-" else f"{{date:%Y{gap}%m{gap}%d}}"
    pattern = _pattern([_DAY.sub("\0", path) for path in paths]).replace("\0", token)
    start = min("-".join(day.group(1, 3, 4)) for day in days)
    partition = {"column": _partition_column(draft), "start": start}
    return {"load": {"from": pattern, **draft.load}, "partition": partition}


def _partition_column(draft: Draft) -> str:
    for column in draft.schema:
        if column.sql_type == ColumnType.DATE and column.name.lower() in ("day", "date", "dt"):
            draft.notes.append(f'"{column.name}" must agree with the day in each path.')
            return column.name
    name = "file_day" if find_column(draft.schema, "day") else "day"
    added = Column(name, ColumnType.DATE, Mode.REQUIRED, description="The day in the file's path")
    draft.schema = (added, *draft.schema)
    draft.notes.append(
        f'"{name}" is filled from each path. If the rows already state that day, partition by '
        "their column instead, and it will be checked."
    )
    return name


def _pattern(paths: Sequence[str]) -> str:
    """The paths' common form, with * for each folder or name that varies."""
    split = [path.split("/") for path in paths]
    *folders, _ = (parts[0] if len(set(parts)) == 1 else "*" for parts in zip(*split, strict=False))
    if len(set(map(len, split))) > 1:
        folders.append("**")
    names = {parts[-1] for parts in split}
    endings = {"".join(PurePosixPath(name).suffixes[-2:]) for name in names}
    ending = endings.pop() if len(endings) == 1 else ""
    if all("\0" in name for name in names):
        name = names.pop() if len(names) == 1 else f"*\0*{ending}"
    elif len(names) == 1 and "\0" not in paths[0]:
        name = names.pop()
    else:
        name = f"*{ending}"
    return "/".join([*folders, name])
