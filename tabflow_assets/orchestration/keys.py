"""The names that Tabflow's things have in Dagster."""

import re

import dagster as dg

from tabflow_assets.core.errors import UsageError

RUN_RESOURCE = "tabflow_run"
IO_MANAGER = "tabflow_io_manager"
WAREHOUSE = "tabflow_warehouse"
TABLEAU = "tabflow_tableau"
REQUEST_TAG = "tabflow/request"
FORCE_TAG = "tabflow/force"
GOES_ON_TAG = "tabflow/goes_on"
"""Tells a step that the executor will run what follows it even if it fails. It is never stored."""

# For the whole process, which is one code location: its sensors and runs must all agree on it.
_prefix: list[str] = []


def prefix_keys(project_name: str) -> None:
    """Keeps this project's keys apart from those of the others in a workspace."""
    # Steps are named after keys, and Dagster allows only these characters there.
    domain = re.sub(r"[^A-Za-z0-9_]", lambda found: _spelled(found[0]), project_name)
    if _prefix and _prefix != [domain]:
        raise UsageError(
            f"This process already serves {_prefix[0]}. Give {domain} a code location of its own."
        )
    _prefix[:] = [domain]


def _spelled(character: str) -> str:
    return "_" if character.isascii() else f"u{ord(character):x}"


def asset_key(name: str) -> dg.AssetKey:
    """Exports are where projects meet, so their keys have no prefix."""
    path = name.split(".", 1)
    return dg.AssetKey(path if path[0] == "export" else [*_prefix, *path])


def name_of(key: dg.AssetKey) -> str:
    """Another project's key gives a name that this one does not have."""
    path = list(key.path)
    return ".".join(path[1:] if len(path) > 2 and path[:1] == _prefix else path)


def step_name(name: str) -> str:
    return asset_key(name).to_python_identifier()
