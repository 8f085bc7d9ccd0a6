"""Temporary folders that outlive no process for long, even one that is killed."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder, removed afterwards. Those that killed processes left are removed first."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    folder = parent / uuid.uuid4().hex
    with _owned(folder, wait=True):
        folder.mkdir()
        yield folder


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob("*/"):
        with suppress(Timeout), _owned(folder, wait=False):
            pass


@contextmanager
def _owned(folder: Path, *, wait: bool) -> Iterator[None]:
    """Holds the folder's lock, and removes the folder at the end."""
    lock_file = folder.with_suffix(".lock")
    with FileLock(lock_file, blocking=wait, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                lock_file.unlink()
