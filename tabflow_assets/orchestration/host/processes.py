"""Dagster's stock code server and daemon, as processes that `tabflow up` supervises."""

import logging
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import yaml

from tabflow_assets.core.errors import TransientError
from tabflow_assets.orchestration.host import child

LOCATION = "tabflow"
_MODULE = "tabflow_assets.orchestration.host.location"
# Dagster's default of 60 would cut short a schedule's look at a large project.
_SECONDS_FOR_A_CALL = 1800
# By its default of 30, a code server would take a machine that slept for a parent that died.
_SECONDS_WITHOUT_A_HEARTBEAT = 30 * 24 * 3600
_ERROR = re.compile(r"^[-+:\d ]+ - (dagster[\w.]*) - ERROR - ", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MOST_BYTES_AT_ONCE = 1 << 16


class Process:
    """One of Dagster's commands. It has a group of its own, which a Ctrl-C does not reach."""

    def __init__(
        self, name: str, command: list[str], folder: Path, variables: Mapping[str, str]
    ) -> None:
        self._name, self._last_line = name, ""
        self._process = subprocess.Popen(
            [sys.executable, "-m", child.__name__, *command, "--log-level", "error"],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0 if os.name == "posix" else None,
        )
        self._reader = threading.Thread(target=self._read, name=name, daemon=True)
        self._reader.start()

    def require_alive(self) -> None:
        if (code := self._process.poll()) is not None:
            self.kill()
            self._reader.join(1)
            said = f" ({self._last_line.rstrip('.')})" if code > 0 and self._last_line else ""
            raise TransientError(
                f"Dagster's {self._name} has stopped{said}. Start `tabflow up` again."
            )

    def kill(self) -> None:
        """Safe at any moment, since whatever Dagster and Tabflow store is written atomically."""
        assert self._process.stdin is not None
        if not self._process.stdin.closed:
            child.kill_group(self._process.pid)
            self._process.wait()
            self._process.stdin.close()

    def _read(self) -> None:
        """Passes on the errors that Dagster logs. Those of a run come in the run's own line."""
        assert self._process.stdout is not None
        with self._process.stdout as output:
            # Each error is one write, with its traceback, so a read does not end inside one.
            while written := os.read(output.fileno(), _MOST_BYTES_AT_ONCE):
                text = _COLOUR.sub("", written.decode(errors="replace")).strip()
                self._last_line = text.rpartition("\n")[2] or self._last_line
                parts = _ERROR.split(text)
                for name, error in zip(parts[1::2], parts[2::2], strict=True):
                    if name != "dagster":
                        logging.getLogger(name).error("%s", error)


class Deployment:
    """Starts the two processes. `folder` is empty, and only this user can enter it.

    They start there, since Dagster would let a `.env` in the current folder override any variable.
    """

    def __init__(self, folder: Path, dagster_home: Path, variables: Mapping[str, str]) -> None:
        self._folder = folder
        self.workspace_file = folder / "workspace.yaml"
        self._address: dict[str, str | int] = (
            {"socket": str(folder / "code")} if os.name == "posix" else {"port": _free_port()}
        )
        location = {"grpc_server": {"location_name": LOCATION, **self._address}}
        self.workspace_file.write_text(yaml.safe_dump({"load_from": [location]}))
        # Dagster drops the first of them, which it takes for its script's folder.
        paths = [str(folder), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        self._variables = {
            # Dagster takes options from these, and they may be meant for another deployment.
            **{k: v for k, v in os.environ.items() if not k.startswith("DAGSTER_")},
            **variables,
            "DAGSTER_HOME": str(dagster_home),
            "DAGSTER_GRPC_TIMEOUT_SECONDS": str(_SECONDS_FOR_A_CALL),
            # The daemon would upload what other instances left in ~/.dagster, whatever ours says.
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in paths),
            # A user's file in the current folder must not stand in for a library.
            "PYTHONSAFEPATH": "1",
            "PYTHONWARNINGS": "ignore",
        }

    def start_code_server(self) -> Process:
        ((option, value),) = self._address.items()
        command = ["dagster", "code-server", "start", f"--{option}", str(value)]
        command += ["--module-name", _MODULE, "--attribute", "defs", "--location-name", LOCATION]
        command += ["--startup-timeout", str(_SECONDS_FOR_A_CALL)]
        command += ["--heartbeat-ttl", str(_SECONDS_WITHOUT_A_HEARTBEAT)]
        return Process("code server", command, self._folder, self._variables)

    def is_listening(self) -> bool:
        """The code server listens once it has loaded the definitions, or has failed to."""
        if "socket" in self._address:
            return Path(str(self._address["socket"])).exists()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._address["port"])) == 0

    def start_daemon(self) -> Process:
        command = ["dagster-daemon", "run", "--workspace", str(self.workspace_file)]
        return Process("daemon", command, self._folder, self._variables)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
