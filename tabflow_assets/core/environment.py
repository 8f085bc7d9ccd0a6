"""An environment's settings, and the project's schedules."""

import re
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.settings import Duration, Names, Settings, WholeDays
from tabflow_assets.core.tableau import TableauSettings

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_CRON_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day of the month", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 7, _WEEKDAYS),
)
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_CRON_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9][0-9]?))?", re.ASCII)
DEFAULT_ENVIRONMENT = "local"
_SHORTEST_PASSWORD = 8


def _cron(text: str) -> str:
    fields = text.lower().split()
    if len(fields) != len(_CRON_FIELDS):
        raise ValueError(
            f'"{text}" is not a cron expression. Give the minute, hour, day of the month, month '
            'and day of the week, in quotes, like "30 5 * * mon"'
        )
    _, _, days, months, _ = (
        _cron_values(field, *rule) for field, rule in zip(fields, _CRON_FIELDS, strict=True)
    )
    if min(days) > max(_LONGEST_MONTHS[month - 1] for month in months):
        raise ValueError(f'"{text}" names a date that never comes. Correct its day or month')
    return " ".join(fields)


def _cron_values(field: str, what: str, low: int, high: int, names: tuple[str, ...]) -> set[int]:
    numbers = {spelling: n for n in range(low, high + 1) for spelling in (str(n), f"{n:02}")}
    numbers |= {name: low + index for index, name in enumerate(names)}
    values: set[int] = set()
    for term in field.split(","):
        found = _CRON_TERM.fullmatch(term)
        first, last, step = found.groups() if found else ("?", None, None)
        start = numbers.get(first) if first else low
        end = numbers.get(last) if last else (high if step or not first else start)
        if start is None or end is None or end < start:
            raise ValueError(
                f'"{term}" is no {what}. Write *, a number from {low} to {high}, '
                "a range like 1-5, a step like */2, or a list of those"
            )
        values.update(range(start, end + 1, int(step or 1)))
    return values


class Schedule(Settings):
    description: str = ""
    cron: Annotated[str, AfterValidator(_cron)] = Field(description="In the project's time zone.")
    run: Names = Field((), description="Tables, datasources or exports; by default all.")
    lookback: WholeDays | None = Field(
        None, description="Only today and this many days before it; by default every day."
    )
    force: bool = Field(False, description="Rebuild what `run` names even if it is current.")

    def faults(self, name: str, runnable: Collection[str]) -> Iterator[tuple[str | None, str]]:
        """Each with the key that it is about, or None where that is the schedule's name."""
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            yield None, "a schedule's name is a letter, then letters, digits and _."
        for named in self.run:
            if named not in runnable:
                hint = suggestion(named, runnable)
                yield "run", f'this project has nothing named "{named}".{hint}'
        if self.force and not self.run:
            yield "force", "force would rebuild the whole project. Name what to rebuild in `run`."


class Automation(Settings):
    look_every: Duration = Field(
        timedelta(seconds=5), description="How often to look for files; at most every 5s."
    )
    max_builds: int = Field(4, ge=1, description="Runs that build at once, backfills aside.")
    keep_runs: Duration = Field(
        timedelta(days=30), description="How long `tabflow up` keeps a finished run's log."
    )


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
