"""Settings for a Tableau site, its datasources and its workbooks."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from tabflow_assets.core.settings import Duration, Names, Settings

ContentKind = Literal["datasource", "workbook"]

DEFAULT_POLL_INTERVAL = timedelta(seconds=15)
DEFAULT_RETRY_DELAY = timedelta(minutes=1)
_DAY = timedelta(days=1)
_ADDRESS = r"https?://(\w[\w.-]*|\[[0-9a-f:]+\])(:\d{1,5})?([/?#]\S*)?"


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("this must be longer than 0")
    return duration


def _filled(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().strip():
        raise ValueError("this is empty. If it comes from a variable, set that variable")
    return secret


def _web_address(url: str) -> str:
    if not re.match(r"https?://", url, re.IGNORECASE):
        raise ValueError("write an address that starts with https://")
    return url


def _not_blank(phrases: tuple[str, ...]) -> tuple[str, ...]:
    if not all(phrase.strip() for phrase in phrases):
        raise ValueError("an empty text would match every note. Remove it")
    return phrases


Phrases = Annotated[Names, AfterValidator(_not_blank)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Secret = Annotated[SecretStr, AfterValidator(_filled)]


class ConnectedApp(Settings):
    client_id: str = Field(description="The connected app's client ID.")
    secret_id: str = Field(description="The ID of one of its secrets.")
    secret_value: Secret = Field(description="That secret's value.")
    username: str = Field(description="The Tableau user that Tabflow acts as.")


class TableauSettings(Settings):
    server: str = Field(description="The server's address, such as https://tableau.example.com.")
    site: str = Field(
        "", description="The name after /site/ in its URLs. Leave it out for the default site."
    )
    token_name: str | None = Field(None, description="The name of a personal access token.")
    token_secret: Secret | None = Field(None, description="That token's secret.")
    connected_app: ConnectedApp | None = Field(None, description="Sign in by direct trust.")
    username: str | None = Field(None, description="Sign in with a password, as this user.")
    password: Secret | None = Field(None, description="That user's password.")
    ca_file: str | None = Field(None, description="A PEM file, for a server with a private CA.")
    max_concurrent: int = Field(
        4, ge=1, description="The most jobs at once, across all runs and processes."
    )
    poll_interval: PositiveDuration = Field(
        DEFAULT_POLL_INTERVAL, description="The usual pause between looks at a running job."
    )
    retry_delay: Duration = Field(
        DEFAULT_RETRY_DELAY,
        description="The first pause after a failure. It doubles up to 16 times its length.",
    )
    max_attempts: int = Field(
        5, ge=1, description="The most failed jobs for one datasource in one run."
    )
    timeout: PositiveDuration = Field(
        timedelta(hours=2),
        description="A job that takes longer, queueing included, is cancelled and has failed.",
    )
    max_starts_per_hour: int | None = Field(
        None, ge=1, description="Further starts wait. Failing datasources may use a third of them."
    )
    max_polls_per_day: int = Field(
        20_000,
        ge=100,
        description="The most looks at jobs in 24 hours. Pauses lengthen to stay within it.",
    )
    overload_notes: Phrases = Field(
        (), description="More words by which a failed job's note says that too many ran at once."
    )
    lasting_notes: Phrases = Field(
        (), description="More words by which a failed job's note says that a retry is useless."
    )
    quality_warnings: bool = Field(
        False, description="Warn a datasource's viewers in Tableau while it is failing or stale."
    )

    @field_validator("server")
    @classmethod
    def _plain_address(cls, server: str) -> str:
        # Tableau's client would default to http://, and send the secret in the clear.
        text = server.strip() if "://" in server else f"https://{server.strip()}"
        if "@" in text:
            raise ValueError("the address must not hold a user or a password")
        if not re.fullmatch(_ADDRESS, text, re.IGNORECASE):
            raise ValueError("write the address like https://tableau.example.com")
        address = urlsplit(text)
        if address.fragment or address.query:
            raise ValueError(
                f"this is the address of a page. Write {address.scheme}://{address.netloc}, "
                "and put the name that follows /site/ in `site`"
            )
        return address.geturl().rstrip("/")

    @model_validator(mode="after")
    def _one_way_to_sign_in(self) -> Self:
        for first, second in (("token_name", "token_secret"), ("username", "password")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"`{first}` and `{second}` go together. Add the missing one")
        if (
            sum(way is not None for way in (self.token_name, self.connected_app, self.username))
            != 1
        ):
            raise ValueError(
                "give exactly one way to sign in: `token_name` and `token_secret`, "
                "`connected_app`, or `username` and `password`"
            )
        return self


@dataclass(frozen=True)
class Hours:
    """A part of every day, by the wall clock. It may pass midnight, and its end is outside it."""

    opens: timedelta
    length: timedelta

    @classmethod
    def parse(cls, text: str) -> Self:
        clock = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"
        if not (parts := re.fullmatch(f"{clock}-{clock}", text)):
            raise ValueError(f'"{text}" is not a range of hours. Write it like "09:00-21:00"')
        opens, closes = (timedelta(hours=int(parts[n]), minutes=int(parts[n + 1])) for n in (1, 3))
        if opens == closes:
            raise ValueError(f'"{text}" holds no time. Leave `hours` out to allow the whole day')
        return cls(opens, (closes - opens) % _DAY or _DAY)

    def open_for(self, now: datetime, zone: ZoneInfo) -> timedelta | None:
        """How long ago these hours began, or None outside them."""
        local = now.astimezone(zone)
        clock = timedelta(hours=local.hour, minutes=local.minute, seconds=local.second)
        since = (clock - self.opens) % _DAY
        return since if since < self.length else None


class Verify(Settings):
    field: str = Field(description="A field of the extract, by its caption.")
    column: str = Field(description="The same column in the first table of `reads`.")
    sums: dict[str, str] = Field(
        {}, description="Fields, by caption, and the columns whose SUM they must equal."
    )


class DatasourceSettings(Settings):
    description: str = Field("", description="Shown in Dagster.")
    name: str | None = Field(None, min_length=1, description="Its name, as published.")
    id: str | None = Field(None, min_length=1, description="Its LUID. It overrides the name.")
    project: str | tuple[str, ...] = Field(
        (), description="Its project's name, or the path to it where names repeat."
    )
    kind: ContentKind = Field("datasource", description="A workbook has embedded extracts.")
    incremental: bool | None = Field(
        None, description="Whether refreshes append. By default, what Tableau shows or once showed."
    )
    full_every: PositiveDuration | None = Field(
        None, description="An incremental extract is refreshed in full this often, and when needed."
    )
    rereads: PositiveDuration | None = Field(
        None, description="The date range that Tableau is set to read again in each increment."
    )
    reads: Names = Field((), description="The tables whose changes make it due.")
    fresh_within: PositiveDuration | None = Field(
        None, description="It is never older than this, even with no change."
    )
    min_interval: Duration | None = Field(
        None, description="A change waits this long after the last refresh. A deadline does not."
    )
    hours: str | None = Field(
        None,
        description='Like "09:00-21:00" or "22:00-06:00", in the project\'s zone. Outside them '
        "only `tabflow refresh` starts a job.",
    )
    verify: Verify | None = Field(
        None, description="The extract's COUNT and MAX of a field, and its sums, must match."
    )

    @field_validator("project", mode="before")
    @classmethod
    def _name_or_path(cls, project: object) -> object:
        names = project if isinstance(project, list | tuple) else [project]
        if not all(isinstance(name, str | int | float) for name in names):
            raise ValueError("write a name, or a list of names like [Marketing, Daily]")
        return tuple(map(str, names)) if names is project else str(project)

    @field_validator("hours")
    @classmethod
    def _readable_hours(cls, hours: str | None) -> str | None:
        if hours is not None:
            Hours.parse(hours)
        return hours

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name is None and self.id is None:
            raise ValueError("add `name`, as it is published in Tableau, or its `id`")
        if self.verify and not self.reads:
            raise ValueError("`verify` compares with the first table in `reads`. Add `reads`")
        if self.verify and self.kind == "workbook":
            raise ValueError("Tableau cannot query a workbook's extracts. Remove `verify`")
        if self.incremental is False and (self.full_every or self.rereads):
            key = "full_every" if self.full_every else "rereads"
            raise ValueError(f"`{key}` is for incremental extracts. Remove it, or `incremental`")
        return self

    @property
    def says_incremental(self) -> bool | None:
        """None where the file leaves it to Tableau."""
        return True if self.full_every or self.rereads else self.incremental

    @property
    def allows_full(self) -> bool:
        """Whether an incremental extract may be replaced, and so lose what only it holds."""
        return self.incremental is False or self.full_every is not None

    @property
    def project_path(self) -> tuple[str, ...]:
        return (self.project,) if isinstance(self.project, str) else self.project


@dataclass(frozen=True)
class Datasource:
    name: str
    """`tableau.NAME`, from its file's name."""
    settings: DatasourceSettings

    @property
    def reads(self) -> tuple[str, ...]:
        return self.settings.reads

    @property
    def title(self) -> str:
        return titled(self.name, self.settings.name)

    def address(self, site: TableauSettings | None) -> str:
        """What it points at, and so what its history is about. With no site, on the simulator."""
        settings = self.settings
        where = [site.server.lower(), site.site] if site else []
        what = [settings.id] if settings.id else [*settings.project_path, settings.name]
        return json.dumps([where, settings.kind, what])

    @property
    def file(self) -> str:
        return f"datasources/{self.name.removeprefix('tableau.')}.yaml"


class WorkbookSettings(Settings):
    name: str = Field(min_length=1, description="Its name, as published.")
    id: str | None = Field(None, description="Its LUID, by which `import tableau` knows it.")
    project: Names = Field((), description="The path to its project.")
    description: str = Field("", description="Shown in Dagster.")
    owner: str | None = Field(None, description="An email address, or a user's name.")
    url: Annotated[str, AfterValidator(_web_address)] | None = Field(
        None, description="Its page in Tableau."
    )
    datasources: Names = Field((), description="Those that it shows, like tableau.sales.")
    reads: Names = Field((), description="The tables that it reads through none of those.")
    columns: dict[str, Names] = Field(
        {}, description="By table, the columns that it uses. Of other tables it may use any."
    )


@dataclass(frozen=True)
class Workbook:
    """A workbook that shows the project's data. Tabflow only names it, and never changes it."""

    name: str
    """`workbook.NAME`, from its file's name."""
    settings: WorkbookSettings
    tables: frozenset[str] = frozenset()
    """Those that it reads, directly or through a datasource."""

    @property
    def title(self) -> str:
        return titled(self.name, self.settings.name)

    @property
    def file(self) -> str:
        return f"workbooks/{self.name.removeprefix('workbook.')}.yaml"

    def may_use(self, table: str, columns: Collection[str]) -> bool:
        """Whether it uses, or is not known not to use, one of these columns, in lower case."""
        used = self.settings.columns.get(table)
        return table in self.tables and (used is None or any(c.lower() in columns for c in used))


def titled(name: str, published: str | None) -> str:
    """A name in the project, with the name in Tableau beside it where that differs."""
    if published in (None, name.partition(".")[2]):
        return name
    return f"{name} {json.dumps(published, ensure_ascii=False)}"
