"""Runs each small project in a folder, and compares lake.t with its expected.json.

file_projects.py FOLDER
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from tabflow_assets_tests.sandbox import Sandbox


def comparable(value):
    """With keys in order, and times however they are spelt."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in sorted(value.items())}
    if isinstance(value, str) and "T" in value:
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return value


def rows_of(rows, decimals):
    exact = (
        {
            key: Decimal(str(v)).normalize() if key in decimals and v is not None else v
            for key, v in row.items()
        }
        for row in rows
    )
    return sorted(repr(comparable(row)) for row in exact)


def fault_of(project):
    schema = json.loads((project / "lake/t.schema.json").read_text("utf-8"))
    decimals = {column["name"] for column in schema if "NUMERIC" in column["type"]}
    with tempfile.TemporaryDirectory() as scratch:
        box = Sandbox(Path(scratch))
        box.now = datetime.now(UTC)
        shutil.copytree(project, box.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        for folder in [box.folder, *box.folder.glob("**/")]:
            folder.chmod(0o755)
        report = box.run()
        names = [column["name"] for column in schema]
        try:
            found = [dict(zip(names, row, strict=True)) for row in box.rows("lake.t")]
        except Exception as error:
            return f"{error}\n{report}"
    expected = json.loads((project / "expected.json").read_text("utf-8"))
    is_right = rows_of(found, decimals) == rows_of(expected, decimals)
    return None if is_right else f"gives {found}, not {expected}\n{report}"


if __name__ == "__main__":
    projects = sorted(file.parent for file in Path(sys.argv[1]).glob("*/expected.json"))
    faults = {project.name: fault for project in projects if (fault := fault_of(project))}
    for name, fault in faults.items():
        print(f"{name}: {fault}")
    print(f"{len(projects) - len(faults)} of {len(projects)} file projects give their rows")
    sys.exit(bool(faults) or not projects)
