"""The code location of `tabflow up`: a project that has been read and found valid.

Dagster loads `defs` from here, and never the folder, so a faulty edit reaches no run.
"""

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin

ORIGIN = InProcessCodeLocationOrigin(
    LoadableTargetOrigin(module_name=__name__, attribute="defs"), location_name="tabflow"
)

defs = dg.Definitions()


def serve(definitions: dg.Definitions) -> None:
    """Raises, and changes nothing, if they do not resolve."""
    global defs
    # Each step is a few calls on a shared session; a process for each would cost seconds.
    resolved = dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))
    resolved.get_repository_def()
    defs = resolved
    ReconstructableJob.get_repository_definition.cache_clear()
    ReconstructableJob.get_definition.cache_clear()
