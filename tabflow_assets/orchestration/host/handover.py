"""Hands the last valid project from `tabflow up` to the code server and to each run.

It goes through a local socket and never onto a disk, since a project holds secrets.
"""

import logging
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.host.watchdog import StoredFiles
from tabflow_assets.orchestration.private import InstanceRef

_ADDRESS, _KEY = "TABFLOW_UP_ADDRESS", "TABFLOW_UP_KEY"
_WAITING_AT_ONCE = 64


@dataclass(frozen=True)
class Handover:
    project: Project
    instance: InstanceRef
    stored: StoredFiles
    ui_url: str
    current_folder: Path
    variables: dict[str, str]


def offer(current: Callable[[], Handover]) -> dict[str, str]:
    """Serves it until the process ends. Returns the variables with which others can `take` it."""
    key = secrets.token_hex()
    listener = Listener(backlog=_WAITING_AT_ONCE, authkey=key.encode())

    def serve(connection: Connection) -> None:
        with suppress(EOFError, OSError), connection:
            connection.send(current())
            while record := connection.recv():
                logging.getLogger(record.name).handle(record)

    def accept() -> None:
        while True:
            # One that is killed as it connects must not keep the next one out.
            with suppress(EOFError, OSError, AuthenticationError):
                threading.Thread(target=serve, args=[listener.accept()], daemon=True).start()

    threading.Thread(target=accept, name="handover", daemon=True).start()
    return {_ADDRESS: str(listener.address), _KEY: key}


def take() -> tuple[Handover, logging.Handler]:
    """Also returns a handler whose records `up` prints."""
    connection = Client(os.environ[_ADDRESS], authkey=os.environ[_KEY].encode())
    to_up = SimpleNamespace(put_nowait=connection.send)
    return connection.recv(), QueueHandler(cast(Any, to_up))
