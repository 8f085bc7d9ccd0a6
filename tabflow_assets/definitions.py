"""The module for a deployment to load: the project in TABFLOW_PROJECT, or in the current folder."""

import os
from pathlib import Path

from tabflow_assets import build_definitions
from tabflow_assets.core.errors import UsageError
from tabflow_assets.project.environment import PROJECT_FILE

_folder = Path(os.environ.get("TABFLOW_PROJECT") or Path.cwd()).expanduser()
if not (_folder / PROJECT_FILE).is_file():
    raise UsageError(
        f"There is no project to load, since {_folder} has no {PROJECT_FILE}. Set TABFLOW_PROJECT "
        "to a project's folder. `tabflow demo` writes an example into tabflow-demo."
    )
defs = build_definitions(_folder)
