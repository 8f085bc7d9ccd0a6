"""What `tabflow.yaml` holds."""

from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from tabflow_assets.model.bigquery import BigQuerySettings
from tabflow_assets.model.schedules import Automation
from tabflow_assets.model.settings import Settings
from tabflow_assets.model.tableau import TableauSettings

DEFAULT_ENVIRONMENT = "local"
_SHORTEST_PASSWORD = 8


def _long_enough(password: SecretStr) -> SecretStr:
    if len(password.get_secret_value().strip()) < _SHORTEST_PASSWORD:
        raise ValueError(f"it is too easy to guess. Give at least {_SHORTEST_PASSWORD} characters")
    return password


class AlertSettings(Settings):
    slack_webhook: SecretStr | None = Field(None, description="A Slack incoming webhook.")
    heartbeat: SecretStr | None = Field(None, description="A Healthchecks ping URL.")
    ui_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s<>|]+$",
        description="Where people reach the UI. By default, where `tabflow up` listens.",
    )


class Environment(Settings):
    description: str = ""
    storage: dict[str, str] = Field({}, description="Named roots: folders or buckets.")
    bigquery: BigQuerySettings | None = Field(None, description="By default, local tables.")
    state: SecretStr | None = Field(None, description="A Postgres URL. By default, SQLite.")
    extract: bool = Field(
        True, description="With false, lake tables load the files that are there and ask no source."
    )
    ui_password: Annotated[SecretStr, AfterValidator(_long_enough)] | None = Field(
        None, description="What the UI of `tabflow up` asks for."
    )
    tableau: TableauSettings | None = None
    automation: Automation = Field(default_factory=Automation)
    alerts: AlertSettings = Field(default_factory=AlertSettings)

    @property
    def simulates_tableau(self) -> bool:
        return self.tableau is None and self.bigquery is None

    @property
    def skips_tableau(self) -> bool:
        """Real tables must never seem refreshed because a simulator said so."""
        return self.tableau is None and self.bigquery is not None
