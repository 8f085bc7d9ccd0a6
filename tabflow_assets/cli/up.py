"""`tabflow up`."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import threading
import time
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tabflow_assets.cli import options
from tabflow_assets.core.errors import UsageError
from tabflow_assets.engine.session import UP_LOCK
from tabflow_assets.state.database import LockBusy

if TYPE_CHECKING:
    from tabflow_assets.core.project import Project
    from tabflow_assets.engine.session import Session

_SECONDS_BETWEEN_REPEATS = 600
_SECONDS_TO_STOP = 9
_LOCK_TRIES = 5


def log_to_terminal() -> None:
    # Dagster warns of each of its previews that we use.
    warnings.simplefilter("ignore")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(BriefErrors())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("tabflow_assets").setLevel(logging.INFO)


class BriefErrors(logging.Filter):
    """A fault recurs on every tick, and the UI has its traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._reported_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("tabflow_assets"):
            return True
        if record.levelno < logging.ERROR:
            return False
        text = record.getMessage()
        if record.exc_info:
            text += f"\n{record.exc_info[1]}"
        # Dagster's errors are chains, whose last unindented line is the first cause.
        lines = [line for line in text.splitlines() if line[:1].strip() and line != "Stack Trace:"]
        brief = " ".join(dict.fromkeys([*lines[:1], *lines[-1:]]))
        record.msg, record.args, record.exc_info, record.exc_text = brief, None, None, None
        recent = record.created - _SECONDS_BETWEEN_REPEATS
        self._reported_at = {
            reported: at for reported, at in self._reported_at.items() if at > recent
        }
        is_new = brief not in self._reported_at
        self._reported_at.setdefault(brief, record.created)
        return is_new


def command_up(
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="The UI's port.")] = 3000,
    host: Annotated[
        str, typer.Option("--host", help="The address to listen on. Off loopback, set ui_password.")
    ] = "127.0.0.1",
    behind_proxy: Annotated[
        bool,
        typer.Option(
            "--behind-auth-proxy",
            help="Need no password: only a proxy that signs people in can reach the port.",
        ),
    ] = False,
    project: options.ProjectOption = options.HERE,
    env: options.EnvOption = None,
) -> None:
    """Keep the project up to date as files arrive, and serve Dagster's UI. Ctrl-C stops it.

    \b
    Examples:
      tabflow up
      tabflow up --env prod --port 8080
    """
    from tabflow_assets.cli.run import alerting_if_invalid
    from tabflow_assets.orchestration.host.host import ProjectFiles

    stop = _stop_on_signals()
    # Noted before they are read, so that an edit in between is not missed.
    files = ProjectFiles(project.expanduser().resolve())
    with (
        alerting_if_invalid(),
        options.open_session(project, env, partial=True) as session,
        ExitStack() as held,
    ):
        options.mention_faults(session.project)
        address = _resolve(host)
        is_public = not ipaddress.ip_address(address).is_loopback
        require_sign_in = partial(_require_sign_in, host, is_public and not behind_proxy)
        require_sign_in(session.project)
        _be_the_only_one(session, held)
        server = held.enter_context(_listen(address, port))
        url = _url_of(server)
        log_to_terminal()
        from tabflow_assets.orchestration.host.host import Host, Listener

        names = {host, socket.gethostname()} if is_public else set()
        listener = Listener(server, url, names, require_sign_in)
        greeting = f"Tabflow is watching {session.project.name}. The UI is at {url}"
        Host(session, files, listener).serve(stop, lambda: typer.echo(greeting))


def _resolve(host: str) -> str:
    """The address that a name stands for, so that the one we judge is the one we listen on."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        found = socket.getaddrinfo(host or None, 0, family, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise UsageError(f'"{host}" is no address of this machine. Check --host.') from None
    return str(found[0][4][0])


def _require_sign_in(host: str, is_open: bool, project: "Project") -> None:
    if is_open and project.environment.ui_password is None:
        raise UsageError(
            f"With --host {host}, other machines could start runs and read their logs. Add "
            f'`ui_password: ${{TABFLOW_UI_PASSWORD}}` to the "{project.env_name}" environment in '
            "tabflow.yaml, and set that variable in .env. Or, if only a proxy that signs people in "
            "can reach the port, pass --behind-auth-proxy."
        )


def _be_the_only_one(session: "Session", held: ExitStack) -> None:
    # `status` takes the lock for an instant, to see whether we are running.
    for _ in range(_LOCK_TRIES):
        with suppress(LockBusy):
            held.enter_context(session.state.lock(UP_LOCK, wait=False))
            return
        time.sleep(0.1)
    raise UsageError(
        f'`tabflow up` is already running for the "{session.project.env_name}" environment '
        f"of {session.project.name}. Use that one, or stop it first."
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Choose another with --port.") from None
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UsageError(
            f"The UI cannot listen on {host}, port {port}: {cause}. Check --host and --port."
        ) from None


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        return f"http://{socket.gethostname()}:{port}"
    return f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        # From another thread, since the one that was interrupted may hold the event's lock.
        threading.Thread(target=stop_soon, daemon=True).start()

    def stop_soon() -> None:
        stop.set()
        # A look at a service that hangs must not keep us. Our processes end with this one.
        time.sleep(_SECONDS_TO_STOP)
        os._exit(0)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        # Under nohup, a closed terminal is no reason to stop.
        if number and not (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):
            signal.signal(number, on_signal)
    return stop
