"""Writes schemas/*.json, for editors, from the settings classes: python scripts/json_schemas.py"""

import json
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema

from tabflow_assets.core.environment import Environment
from tabflow_assets.core.export import ExportSettings
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.core.tableau import DatasourceSettings, WorkbookSettings
from tabflow_assets.project.environment import ProjectSettings

FOLDER = Path(__file__).resolve().parents[1] / "schemas"


class ProjectFile(ProjectSettings):
    environments: dict[str, Environment | None] = Field({}, description="`local` is the default.")


class ForEditors(GenerateJsonSchema):
    """Leaves out titles, and defaults, which would show durations in a form that we refuse."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])


MODELS: dict[str, type[BaseModel]] = {
    "tabflow": ProjectFile,
    "table": TableSettings,
    "datasource": DatasourceSettings,
    "workbook": WorkbookSettings,
    "export": ExportSettings,
}


def schema_texts() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.json": json.dumps(
            model.model_json_schema(schema_generator=ForEditors), indent=1, ensure_ascii=False
        )
        + "\n"
        for name, model in MODELS.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, text in schema_texts().items():
        file.write_text(text, encoding="utf-8")
