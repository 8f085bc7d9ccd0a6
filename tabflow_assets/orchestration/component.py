"""A project as a Dagster component, for `dg` and `defs.yaml`."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from tabflow_assets.core.errors import UsageError
from tabflow_assets.orchestration.definitions import load_definitions
from tabflow_assets.project.environment import PROJECT_FILE


class TabflowProject(dg.Component, dg.Model, dg.Resolvable):
    """A Tabflow project's tables, exports and datasources, with their sensors and schedules.

    ```yaml
    type: tabflow_assets.TabflowProject
    attributes:
      project: "{{ context.project_root }}/analytics"
      env: prod
    ```
    """

    project: str = Field(
        description="The folder that holds tabflow.yaml. A relative path starts beside this file.",
        examples=["{{ context.project_root }}/analytics"],
    )
    env: str | None = Field(
        default=None, description="One of its environments. By default TABFLOW_ENV, or else local."
    )

    @classmethod
    def get_spec(cls) -> dg.ComponentTypeSpec:
        return dg.ComponentTypeSpec(tags=["bigquery", "tableau"])

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = Path(self.project).expanduser()
        if not folder.is_absolute():
            here = context.path if context.path.is_dir() else context.path.parent
            folder = (here / folder).resolve()
        if not (folder / PROJECT_FILE).is_file():
            raise UsageError(
                f"{folder} has no {PROJECT_FILE}. Set the component's `project` to the folder of "
                "a Tabflow project. A relative path starts in the component's own folder."
            )
        return load_definitions(folder, self.env)
