"""Finds the sample files that `schema infer` is given, on this machine or in a storage root."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.formats.source import OpenFile
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.loader import load_project
from tabflow_assets.storage.pattern import PathPattern


@contextmanager
def find_samples(
    path: str, project: Path, env: str | None
) -> Iterator[tuple[list[StoredFile], OpenFile]]:
    if found := _local_files(path, Path()) or _local_files(path, project):
        # Named from the project on, a path usually starts with its storage root's name.
        places = {_label(file, project): file for file in found}
        now = datetime.now(UTC)
        files = [StoredFile(label, file.stat().st_size, "", now) for label, file in places.items()]
        yield files, lambda file: _open(places[file.path])
        return
    if (project / PROJECT_FILE).is_file():
        with Session(load_project(project, env)) as session:
            if path.partition("/")[0] in session.project.environment.storage:
                try:
                    patterns = (
                        PathPattern(path.rstrip("/") + "/**/*"),
                        PathPattern(path.rstrip("/")),
                    )
                except ValueError as error:
                    raise UsageError(f"{error}.") from None
                root = session.storage.root_of(path)
                if files := [f for p in patterns for f in root.list(p.prefix(), p.matches)]:
                    yield files, session.storage.open
                    return
    raise UsageError(
        f"No file matches {path}. Give a file, a folder or a pattern such as landing/ads/*.csv, "
        "on this machine or starting with the name of a storage root."
    )


def _local_files(path: str, base: Path) -> list[Path]:
    pattern = re.sub(r"\{date(:[^}]*)?\}", lambda day: "/".join("*" * len(day[0].split("/"))), path)
    # Path.glob takes no absolute pattern.
    matches = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    files = set()
    for match in [base / path] if (base / path).exists() else [base / m for m in matches]:
        inside = match.rglob("*") if match.is_dir() else [match]
        files |= {f for f in inside if f.is_file() and (f == base / path or f.name[0] not in "._~")}
    return sorted(files)


def _label(file: Path, project: Path) -> str:
    relative = Path(os.path.relpath(file, project))
    return (file if ".." in relative.parts else relative).as_posix()


def _open(file: Path) -> BinaryIO:
    try:
        return file.open("rb")
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
