"""What all stored files share: an atomic write, and JSON that carries its format's version."""

import json
import os
import re
import shutil
import sys
import uuid
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from tabflow_assets.core.errors import UsageError

DRAFT_PREFIX = ".tabflow-"
# Without our name, it is taken for a draft of ours only in a folder that we write to.
_DRAFT = re.compile(r"\.(tabflow-)?[0-9a-f]{32}\.tmp")


def check_format(version: int, newest: int, what: str) -> None:
    if version > newest:
        raise UsageError(f"A newer Tabflow wrote {what} (format {version}). Upgrade Tabflow.")


def read_versioned(text: str | bytes, newest: int, what: str) -> dict[str, Any]:
    """A JSON object whose `format` is at most `newest`. `what` names it in the refusal."""
    stored: dict[str, Any] = json.loads(text)
    check_format(stored["format"], newest, what)
    return stored


def write_atomically(target: Path, content: str | Path) -> None:
    """Writes a text, or a copy of a file, so that not even a power cut leaves a part of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    while True:
        draft = target.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}.tmp")
        source = content.open("rb") if isinstance(content, Path) else BytesIO(content.encode())
        try:
            with source, draft.open("wb") as writer:
                with suppress(OSError):  # Where locks do not work, no draft is ever removed.
                    _lock(writer)
                shutil.copyfileobj(source, writer)
                writer.flush()
                os.fsync(writer.fileno())
            # While it was not locked, the draft may have been taken for an abandoned one.
            with suppress(FileNotFoundError):
                draft.replace(target)
                return
        finally:
            with suppress(OSError):
                draft.unlink()


def remove_if_abandoned(draft: Path) -> None:
    """A draft's lock dies with its writer, so one that can be locked was left by a kill."""
    if _DRAFT.fullmatch(draft.name):
        with suppress(OSError):
            with draft.open("r+b") as stream:
                _lock(stream)
            draft.unlink()


def _lock(stream: BinaryIO) -> None:
    # Windows needs none, since it does not remove a file that is open.
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
