"""Reads the tables' shapes from a commit. Nothing else in it need be valid."""

import subprocess
from pathlib import Path

from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import Period
from tabflow_assets.core.table import LAYERS
from tabflow_assets.project.files import parse_yaml
from tabflow_assets.project.schema_file import parse_schema

_SCHEMA = ".schema.json"


def tables_at(folder: Path, ref: str) -> dict[str, StoredTable]:
    commit = _git(folder, ref, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    commit = commit.strip()
    listed = _git(folder, ref, "ls-tree", "-z", "--name-only", commit, *(f"{d}/" for d in LAYERS))
    files, tables = listed.split("\0"), {}
    for file in files:
        stem = file.removesuffix(_SCHEMA)
        if stem == file or not Path(file).name[0].isalpha():
            continue
        yaml = (
            _git(folder, ref, "show", f"{commit}:./{stem}.yaml") if f"{stem}.yaml" in files else ""
        )
        try:
            schema = parse_schema(file, _git(folder, ref, "show", f"{commit}:./{file}"))
            partition = parse_yaml(f"{stem}.yaml", yaml).content.get("partition")
        except InvalidProject as error:
            raise UsageError(f"At {ref}, {error}\nCompare with another commit.") from None
        column = partition.get("column") if isinstance(partition, dict) else None
        every = next((p for p in Period if column and partition.get("every") == p), Period.DAY)
        name = stem.replace("/", ".")
        tables[name] = StoredTable(name, schema, str(column) if column else None, every=every)
    return tables


def _git(folder: Path, ref: str, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except OSError:
        raise UsageError("--against needs git, which is not installed.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").split("\n")[0]
        raise UsageError(
            f'git cannot read "{ref}" in {folder}: {cause}. '
            "Name a branch or commit that this clone has; a shallow one may need `git fetch`."
        )
    return done.stdout.decode("utf-8-sig", errors="replace")
