"""Dagster's web UI, as a thread of `tabflow up`."""

import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import uvicorn
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster_webserver.webserver import DagsterWebserver

from tabflow_assets.model.environment import Environment
from tabflow_assets.orchestration.service.guard import guarded

_SECONDS_TO_STOP = 2


@contextmanager
def serving_ui(
    workspace: WorkspaceProcessContext,
    listener: socket.socket,
    environment: Callable[[], Environment],
    public_names: Collection[str] = (),
) -> Iterator[threading.Thread]:
    app = guarded(DagsterWebserver(workspace).create_asgi_app(), environment, public_names)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web-server", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        thread.join(_SECONDS_TO_STOP)
