"""The module that Dagster loads under `tabflow up`, in the code server and in each run's process.

It never reads the project's folder, so a faulty edit reaches no run.
"""

import logging
import multiprocessing
import os

import dagster as dg

from tabflow_assets.orchestration.definitions import automated_definitions
from tabflow_assets.orchestration.executor import threaded_executor
from tabflow_assets.orchestration.history.instance import connect
from tabflow_assets.orchestration.host.handover import take


def _definitions() -> dg.Definitions:
    given, to_up = take()
    # Users' code gets the folder and the variables of `up`, as it does those of `tabflow run`.
    os.chdir(given.current_folder)
    os.environ.pop("PYTHONSAFEPATH", None)
    os.environ.update(given.variables)
    instance = None
    if multiprocessing.parent_process() is None:
        # This is the code server, where the sensors run.
        instance = connect(given.instance)
        logging.getLogger("tabflow_assets").addHandler(to_up)
    return dg.Definitions.merge(
        automated_definitions(given.project, instance, given.ui_url, given.stored.are_usable),
        dg.Definitions(executor=threaded_executor(given.project, queued=True)),
    )


defs = _definitions()
