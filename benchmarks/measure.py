"""Times a command in a process of its own."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
TABFLOW = [sys.executable, "-m", "tabflow_assets"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s wall {self.cpu:6.2f} s CPU {self.peak_mb:4.0f} MB"


def measure(command: list[str], folder: Path, code: Path = ROOT) -> Cost:
    """`code` is the folder from which the command imports Tabflow."""
    # Users' Python keeps compiled modules, so the measured one must too.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    variables["PYTHONPATH"] = str(code)
    # Or whichever command syncs first would pay for the files that were just laid out for it.
    os.sync()
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
    per_mb = 1 << (20 if sys.platform == "darwin" else 10)
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mb)


def median(costs: list[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def check_out(revision: str, folder: Path) -> Path:
    """Unpacks and compiles the package as of that git revision, for `measure` to take as `code`."""
    archive = subprocess.run(
        ["git", "archive", revision, "tabflow_assets"], cwd=ROOT, stdout=subprocess.PIPE
    )
    if archive.returncode:
        sys.exit(f"{revision} is not a revision of this repository.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=1)
    return folder


def load_and_count(folder: Path, table: str, code: Path = ROOT) -> tuple[Cost, int]:
    """The cost of `tabflow run`, and the rows that the table then has."""
    cost = measure([*TABFLOW, "run"], folder, code)
    query = [*TABFLOW, "query", "--json", f"SELECT COUNT(*) AS n FROM {table}"]
    answer = subprocess.check_output(query, cwd=folder, env=os.environ | {"PYTHONPATH": str(code)})
    return cost, int(json.loads(answer)[0]["n"])
