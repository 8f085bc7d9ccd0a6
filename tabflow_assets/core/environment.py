"""An environment's settings, and the project's schedules."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, SecretStr

from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.selectors import matched_by
from tabflow_assets.core.settings import Duration, Names, Settings, WholeDays
from tabflow_assets.core.tableau import TableauSettings

# Plain cron only: cronsim knows extensions, such as L and #, that Dagster may not share.
_CRON_TERM = re.compile(r"(\*|(\d\d?|[a-z]{3})(-(\d\d?|[a-z]{3}))?)(/[1-9]\d?)?")
DEFAULT_ENVIRONMENT = "local"
_SHORTEST_PASSWORD = 8
_BETWEEN_LISTINGS = timedelta(seconds=50)


def _cron(text: str) -> str:
    fields = text.lower().split()
    if len(fields) != 5 or not all(map(_CRON_TERM.fullmatch, ",".join(fields).split(","))):
        raise ValueError(
            f'"{text}" is not a cron expression. Give the minute, hour, day of the month, month '
            'and day of the week, in quotes, like "30 5 * * mon"'
        )
    try:
        # On any day of the week, a date that never comes is refused too.
        for weekdays in (fields[4], "*"):
            CronSim(" ".join([*fields[:4], weekdays]), datetime.now(UTC))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ").replace("-of-", " of the ")
        raise ValueError(
            f'the {field} in "{text}" never comes. Give one that exists, or a rising range like 1-5'
        ) from None
    return " ".join(fields)


class Schedule(Settings):
    description: str = ""
    cron: Annotated[str, AfterValidator(_cron)] = Field(
        description="Minute, hour, day, month and weekday, in the project's time zone."
    )
    run: Names = Field(
        (), description="What to bring up to date, with all that it needs. By default, everything."
    )
    lookback: WholeDays | None = Field(
        None, description="Only today and this many days before it; by default every day."
    )
    force: bool = Field(False, description="Rebuild what `run` names even if it is current.")

    def faults(self, name: str, runnable: Collection[str]) -> Iterator[tuple[str | None, str]]:
        """Each with the key that it is about, or None where that is the schedule's name."""
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            yield None, "a schedule's name is a letter, then letters, digits and _."
        for named in self.run:
            if not matched_by(named, runnable):
                hint = suggestion(named, runnable)
                yield "run", f'this project has nothing named "{named}".{hint}'
        if self.force and not self.run:
            yield "force", "force would rebuild the whole project. Name what to rebuild in `run`."


class Automation(Settings):
    look_every: Duration = Field(
        timedelta(seconds=5), description="How often to look for files. The least is 5s."
    )
    list_every: Duration | None = Field(
        None, description="How often buckets are listed: 50s, or look_every if that is set."
    )
    max_builds: int = Field(
        4,
        ge=1,
        description="Tables that build at once, backfills aside. Restart `up` after raising it.",
    )
    keep_runs: Duration = Field(
        timedelta(days=30), description="How long `tabflow up` keeps a finished run's log."
    )

    @property
    def between_listings(self) -> timedelta:
        """Buckets charge for each listing, so by default not every look makes one."""
        if self.list_every is not None:
            return self.list_every
        return self.look_every if "look_every" in self.model_fields_set else _BETWEEN_LISTINGS


def _long_enough(password: SecretStr) -> SecretStr:
    if len(password.get_secret_value().strip()) < _SHORTEST_PASSWORD:
        raise ValueError(f"it is too easy to guess. Give at least {_SHORTEST_PASSWORD} characters")
    return password


class AlertSettings(Settings):
    slack_webhook: SecretStr | None = Field(
        None, description="The URL of a Slack incoming webhook."
    )
    heartbeat: SecretStr | None = Field(
        None, description="The ping URL of a check at Healthchecks.io, or at a compatible server."
    )
    ui_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s<>|]+$",
        description="The address at which people reach the UI. By default, where `up` listens.",
    )


class Environment(Settings):
    description: str = ""
    defer_to: str | None = Field(
        None, description="Another environment, from which unchanged tables are read."
    )
    storage: dict[str, str] = Field(
        {}, description="Named roots: folders, gs:// or s3://. A path starts with one of the names."
    )
    bigquery: BigQuerySettings | None = Field(
        None, description="Without it, tables are in the local warehouse."
    )
    state: SecretStr | None = Field(
        None, description="A Postgres URL, to share the state between machines. By default, SQLite."
    )
    extract: bool = Field(
        True, description="With false, lake tables load the files that are there and ask no source."
    )
    ui_password: Annotated[SecretStr, AfterValidator(_long_enough)] | None = Field(
        None, description="The password for the UI of `tabflow up`, of at least 8 characters."
    )
    tableau: TableauSettings | None = None
    automation: Automation = Field(default_factory=Automation)
    alerts: AlertSettings = Field(default_factory=AlertSettings)

    def is_in_bucket(self, path: str) -> bool:
        return "://" in self.storage.get(path.partition("/")[0], "")

    @property
    def simulates_tableau(self) -> bool:
        return self.tableau is None and not self.skips_tableau

    @property
    def skips_tableau(self) -> bool:
        """Real tables must never seem refreshed because a simulator said so."""
        return self.tableau is None and bool(self.bigquery or self.defer_to)
