"""A stock deployment on loopback, in the shape of Dagster's Helm chart: three processes."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import requests
import yaml

from tabflow_assets_tests.servers.tools import free_port, wait_until

PROGRAMS = Path(sys.executable).parent


def _answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/server_info", timeout=60).ok


def _kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def stock_deployment(project, home, settings, target=("-m", "tabflow_assets.definitions")):
    """`settings` are those of dagster.yaml, and `target` is what the code server loads."""
    home.mkdir()
    (home / "dagster.yaml").write_text(yaml.safe_dump({"telemetry": {"enabled": False}} | settings))
    code_port, port, log = free_port(), free_port(), home / "log"
    server = {"location_name": "tabflow", "host": "127.0.0.1", "port": code_port}
    (home / "workspace.yaml").write_text(yaml.safe_dump({"load_from": [{"grpc_server": server}]}))
    variables = os.environ | {"DAGSTER_HOME": str(home), "TABFLOW_PROJECT": str(project)}
    deployment = SimpleNamespace(url=f"http://127.0.0.1:{port}", log=log, processes=[])

    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        options = {"cwd": home, "env": variables, "stdout": output, "stderr": output}

        def start(program, *arguments):
            command = [PROGRAMS / program, *map(str, arguments)]
            deployment.processes.append(
                subprocess.Popen(command, start_new_session=True, **options)
            )
            stack.callback(_kill, deployment.processes[-1])

        def wait_for(condition, what):
            def check():
                assert all(p.poll() is None for p in deployment.processes), log.read_text()
                return condition()

            wait_until(check, what)

        # One after another, or they would collide while they create the instance's tables.
        start("dagster", "code-server", "start", "-h", "127.0.0.1", "-p", code_port, *target)
        wait_for(lambda: "Started Dagster code proxy server" in log.read_text(), "the code server")
        start("dagster-webserver", "-h", "127.0.0.1", "-p", port, "-w", "workspace.yaml")
        start("dagster-daemon", "run", "-w", "workspace.yaml")
        wait_for(lambda: _answers(deployment.url), "the web server")
        yield deployment
