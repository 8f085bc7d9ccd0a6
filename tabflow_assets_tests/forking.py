"""Runs the command in a process of its own, forked from one that has done the slow imports."""

import atexit
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tabflow_assets.cli.app import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "pytest",
        "pandas",
        "tableauserverclient",
        "tabflow_assets.assets",
        "tabflow_assets.orchestration.execute",
        "tabflow_assets.orchestration.history.instance",
        "tabflow_assets.sql.analysis.check",
        "tabflow_assets.warehouse.local.warehouse",
    ]
)


def run_forked(folder, arguments, prepare=None, variables=None):
    """As `subprocess.run` of `tabflow ARGUMENTS`. The new process calls `prepare` first."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        details = (
            folder,
            list(map(str, arguments)),
            os.environ | (variables or {}),
            outputs,
            prepare,
        )
        process = _FORKS.Process(target=_command, args=details)
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        texts = [output.read_text("utf-8") for output in outputs]
    return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _command(folder, arguments, variables, outputs, prepare):
    gc.freeze()
    for descriptor, output in enumerate(outputs, 1):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["tabflow", *arguments]
    if prepare:
        prepare()
    try:
        main()
    finally:
        # A forked process would skip them.
        atexit._run_exitfuncs()
