"""The `extract` section of a lake table: where its files are fetched from, and how often."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tabflow_assets.core.load import Load, known_encoding
from tabflow_assets.core.partitions import PartitionKey, start_of
from tabflow_assets.core.settings import Duration, Names, Settings

if TYPE_CHECKING:
    from tabflow_assets.core.table import Table

# Other braces are left alone: APIs take JSON and GraphQL in their parameters.
PLACEHOLDER = re.compile(r"\{(date|end_date|next_date|start_time|end_time)(?::(%[^{}]*))?\}")

SQL_PARAMETERS = ("start_date", "end_date", "partition_date", "start_time", "end_time")
_SHARED_SQL = rf"--[^\n]*|/\*.*?\*/|(?<![@\w])@(?P<name>{'|'.join(SQL_PARAMETERS)})\b"
_SQL_TOKEN = {
    "postgresql": (
        r"""\b[Ee]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?P<tag>\$(?:[A-Za-z_]\w*)?\$).*?(?P=tag)|"""
        + _SHARED_SQL
    ),
    "mysql": r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|#[^\n]*|""" + _SHARED_SQL,
}
Fault = tuple[tuple[str, ...], str]

_DIALECTS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_JSON_LINES = (".jsonl.gz", ".jsonl", ".ndjson.gz", ".ndjson", ".json.gz", ".json")
_WILDCARD = re.compile(r"[*?]")
_HOW_TO_NAME_THE_DAY = {
    "http": "Put {date} in its url, params or body",
    "database": "Set day_column, or use @start_date and @end_date in its query",
    "files": "Put {date} in its `from`",
}


def fill_texts(value: Any, fill: Callable[[str], str]) -> Any:
    """A JSON value with each of its texts filled in."""
    if isinstance(value, dict):
        return {key: fill_texts(item, fill) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_texts(item, fill) for item in value]
    return fill(value) if isinstance(value, str) else value


def fill_day(value: Any, day: PartitionKey, zone: ZoneInfo) -> Any:
    """Fills the day's placeholders in every text of a JSON value."""
    return fill_texts(
        value, partial(PLACEHOLDER.sub, lambda found: _spelled(found[1], found[2], day, zone))
    )


def _spelled(name: str, layout: str | None, day: PartitionKey, zone: ZoneInfo) -> str:
    is_day = name.endswith("date")
    if name not in ("date", "start_time"):
        day = day.last_day if name == "end_date" else day.shifted(1)
    instant = start_of(day, zone)
    if layout is None:
        return str(day) if is_day else instant.strftime("%Y-%m-%dT%H:%M:%SZ")
    # The C library's %s would use this machine's zone.
    layout = layout.replace("%s", str(int(instant.timestamp())))
    return (instant.astimezone(zone) if is_day else instant).strftime(layout)


def fill_sql(sql: str, dialect: str, literal: Callable[[str], str]) -> str:
    """Replaces each parameter, outside quotes and comments, with the literal for its name."""
    return re.sub(
        _SQL_TOKEN[dialect],
        lambda found: literal(found["name"]) if found["name"] else found[0],
        sql,
        flags=re.DOTALL,
    )


def _web_address(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("this is not a web address. Write it like https://api.example.com/v1/ads")
    if parts.username is not None:
        raise ValueError(
            "move the name and password out of the address, to `username` and `password`"
        )
    return url


WebAddress = Annotated[SecretStr, AfterValidator(_web_address)]


class OAuth(Settings):
    token_url: WebAddress = Field(description="Where access tokens are issued.")
    client_id: str = Field(description="The application's id.")
    client_secret: SecretStr | None = Field(None, description="The application's secret.")
    refresh_token: SecretStr | None = Field(
        None, description="Without one, the client credentials grant is used."
    )
    scope: str | None = Field(None, description="Scopes, separated by spaces.")
    client_auth: Literal["body", "basic"] = Field(
        "body", description="How the id and the secret are sent."
    )


class Paging(Settings):
    by: Literal["link", "cursor", "page", "offset", "none"] = Field(
        description="What picks a page. With none, the first reply is taken as whole."
    )
    next: str | None = Field(None, description="The path to the next link or cursor.")
    param: str | None = Field(
        None,
        description="The parameter for the cursor, page or offset; with `body`, a path in that, "
        "unless `params` lists it.",
    )
    first: int | None = Field(
        None, ge=0, description="The first page or offset. By default, page 1 or offset 0."
    )
    more: str | None = Field(
        None, description="The path to a true or false that says whether more pages follow."
    )
    total: str | None = Field(
        None, description="The path to a count of all records, which the pages must add up to."
    )

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        needed, unused = {
            "link": ((), ("param", "first")),
            "cursor": (("next", "param"), ("first",)),
            "none": ((), ("next", "param", "first", "more")),
        }.get(self.by, (("param",), ("next",)))
        for key in needed:
            if not getattr(self, key):
                raise ValueError(f"paging by {self.by} needs `{key}`")
        for key in unused:
            if getattr(self, key) is not None:
                raise ValueError(f"paging by {self.by} does not use `{key}`. Remove it")
        return self


class ReplyTest(Settings):
    path: str = Field(description="Where a reply holds the value, like error.code.")
    equals: str | None = Field(None, description="The value.")
    one_of: Names = Field((), alias="in", description="Several values, in place of `equals`.")

    @field_validator("equals", "one_of", mode="before")
    @classmethod
    def _spelled_as_json(cls, given: object) -> object:
        if isinstance(given, list):
            return [cls._spelled_as_json(item) for item in given]
        return json.dumps(given) if isinstance(given, bool) else given

    @model_validator(mode="after")
    def _names_values(self) -> Self:
        if (self.equals is None) == (not self.one_of):
            raise ValueError("set either `equals` or `in`")
        return self

    @property
    def values(self) -> tuple[str, ...]:
        return self.one_of if self.equals is None else (self.equals,)


class HttpSource(Settings):
    url: WebAddress = Field(description="It may hold {date}, as may params, headers and body.")
    for_each: dict[str, Names] = Field(
        {},
        repr=False,
        description="Repeats the request, as in {account: [a, b]} for {account}. A column of that"
        " name gets the value.",
    )
    params: dict[str, Any] = Field(
        {}, repr=False, description="The query's parameters. A list repeats one."
    )
    headers: dict[str, SecretStr] = Field({}, description="Sent with each request.")
    body: dict[str, Any] | None = Field(None, repr=False, description="Sent as JSON, by POST.")
    token: SecretStr | None = Field(None, description="A bearer token.")
    username: SecretStr | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="For basic authentication.")
    oauth: OAuth | None = Field(None, description="Gets and renews a bearer token.")
    records: str | None = Field(
        None, description="The path to a reply's list, like data.rows, *.results or a lone dot."
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] = Field(
        "utf-8", description="For a reply with `records` and no byte-order mark."
    )
    success: ReplyTest | None = Field(
        None, description="What every reply must hold, such as {path: code, equals: 0}."
    )
    retry_if: ReplyTest | None = Field(
        None, description="What a throttled reply holds, whatever its status."
    )
    if_no_records: Literal["fail", "empty"] = Field(
        "fail", description="Use empty for an API that leaves out an empty list."
    )
    paging: Paging | None = Field(None, description="By default, Link headers are followed.")
    max_requests_per_minute: float | None = Field(
        None, gt=0, description="Spaces this table's requests. By default, there is no limit."
    )
    timeout: Duration = Field(
        timedelta(minutes=2), description="The longest wait for a reply to go on."
    )
    max_attempts: int | None = Field(
        None, ge=1, description="Tries for each request. By default 5, or 8 while it is throttled."
    )
    retry_delay: Duration = Field(
        timedelta(seconds=1), description="The first pause. It doubles, up to a minute."
    )

    @field_validator("params", "headers", "body", mode="before")
    @classmethod
    def _has_quoted_placeholders(cls, section: object, info: ValidationInfo) -> object:
        # To YAML, a bare {date} is a mapping with one empty key.
        for key in re.findall(r'\{"([^"]*)": null\}', json.dumps(section, default=str)):
            if PLACEHOLDER.fullmatch(f"{{{key}}}") or key in info.data.get("for_each", ()):
                raise ValueError(f'put {{{key}}} in quotes, as "{{{key}}}"')
        return section

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        ways = [key for key in ("token", "username", "oauth") if getattr(self, key) is not None]
        if len(ways) > 1:
            raise ValueError(f"`{ways[0]}` and `{ways[1]}` are two ways to sign in. Keep one")
        if self.password is not None and self.username is None:
            raise ValueError("`password` needs `username`")
        if self.paging and self.records is None:
            raise ValueError("`paging` needs `records`: where a reply holds its list, or `.`")
        if not self.timeout:
            raise ValueError("`timeout` must be longer than 0s")
        return self

    @model_validator(mode="after")
    def _repeats_different_requests(self) -> Self:
        if self.for_each and self.records is None:
            raise ValueError("`for_each` needs `records`: where a reply holds its list, or `.`")
        for name, values in self.for_each.items():
            if not name.isidentifier() or PLACEHOLDER.fullmatch(f"{{{name}}}"):
                raise ValueError(f'"{name}" cannot name a placeholder. Use a word like account')
            if f"{{{name}}}" not in self._request_text:
                raise ValueError(
                    f"every {name} would get the same rows. Put {{{name}}} in the url, params, "
                    "headers or body"
                )
            if not values or len(set(values)) < len(values):
                raise ValueError(f"for_each.{name} must list one value or more, each of them once")
        return self

    @property
    def names_day(self) -> bool:
        return bool(PLACEHOLDER.search(self._request_text))

    @property
    def _request_text(self) -> str:
        texts = [secret.get_secret_value() for secret in (self.url, *self.headers.values())]
        return json.dumps([texts, self.params, self.body], default=str, ensure_ascii=False)


class DatabaseSource(Settings):
    url: SecretStr = Field(description="postgresql://USER:PASSWORD@HOST/DATABASE, or mysql://...")
    table: str | None = Field(
        None, description="The table to read. Only declared columns leave the database."
    )
    day_column: str | None = Field(
        None, description="With `table`, the date or time column that gives a row's day."
    )
    query: str | None = Field(
        None, description="One SELECT in the database's own SQL, in place of `table`."
    )
    timeout: Duration = Field(timedelta(hours=1), description="The longest wait for rows.")

    @field_validator("url")
    @classmethod
    def _is_database_url(cls, url: SecretStr) -> SecretStr:
        scheme, _, rest = url.get_secret_value().partition("://")
        if scheme not in _DIALECTS:
            raise ValueError("this must start with postgresql://, mysql:// or mariadb://")
        # A driver would take the password's tail for the host, and show it in its error.
        if re.search(r"[@/?#].*@", rest):
            raise ValueError("in the password, write @ as %40, / as %2F, ? as %3F and # as %23")
        return url

    @model_validator(mode="after")
    def _reads_one_thing(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("set either `table` or `query`")
        if self.query and self.day_column:
            raise ValueError(
                "`day_column` goes with `table`. In a query, use @start_date and @end_date"
            )
        if not self.timeout:
            raise ValueError("`timeout` must be longer than 0s")
        return self

    @property
    def dialect(self) -> str:
        return _DIALECTS[self.url.get_secret_value().partition("://")[0]]

    @property
    def names_day(self) -> bool:
        if self.query is None:
            return self.day_column is not None
        return fill_sql(self.query, self.dialect, lambda _: "") != self.query


class FileSource(Settings):
    path: str = Field(alias="from", description="A storage root, then a pattern.")
    wait_for: str | None = Field(None, description="A marker that the day's folder must hold.")
    keep: Literal["all", "latest"] = Field(
        "all", description="With latest, only the newest file or folder counts."
    )

    @property
    def names_day(self) -> bool:
        return "{date" in self.path

    @property
    def spans_folders(self) -> bool:
        return bool(_WILDCARD.search(self.path.rpartition("/")[0]))

    @property
    def is_one_file(self) -> bool:
        """Whether a day is one file, copied as it is. Several land as one zip."""
        name = self.path.rpartition("/")[2]
        if self.spans_folders:
            return False
        return not _WILDCARD.search(name) or (self.keep == "latest" and bool(_ending(name)))

    def as_load(self) -> Load:
        return Load.model_validate(
            {"from": self.path, "wait_for": self.wait_for, "keep": self.keep}
        )


class PythonFunction(Settings):
    file: str = Field(description="A .py file in the project.")
    function: str = Field("extract", description="It takes the day, or None, and gives rows.")
    arguments: dict[str, Any] = Field({}, repr=False, description="Passed by name after the day.")


class Extract(Settings):
    http: HttpSource | None = Field(None, description="A REST API.")
    database: DatabaseSource | None = Field(None, description="PostgreSQL, MySQL or MariaDB.")
    files: FileSource | None = Field(None, description="Files in another storage root, such as S3.")
    python: PythonFunction | None = Field(None, description="A function of your own.")
    snapshot: bool = Field(
        False, description="The source has only its present state, so only today can be fetched."
    )
    refetch: Duration = Field(
        timedelta(0), description="The source restates a day for this long after its end."
    )
    complete_only: bool = Field(
        False, description="Fetch no day before it has ended and load.complete_after has passed."
    )
    every: Duration | None = Field(
        None, description="How often automation fetches: 1h, or 1d for a whole table or snapshot."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(s is not None for s in (self.http, self.database, self.files, self.python)) != 1:
            raise ValueError("set exactly one of http, database, files and python")
        if self.every is not None and self.every < timedelta(seconds=1):
            raise ValueError("`every` must be at least 1s")
        return self

    @property
    def kind(self) -> str:
        return next(key for key in ("http", "database", "files", "python") if getattr(self, key))

    def landed_pattern(self, load: Load) -> str | None:
        """`load.from` with its wildcards filled: each day's one file. None if no name fits."""
        pattern, endings = load.path.replace("**/", ""), self._endings(load)
        stem = re.sub(r"(\.[A-Za-z0-9*]+)+$|(?<!/)\*$", "", pattern)
        if pattern.lower().endswith(endings) or not (endings or pattern.endswith("*")):
            names = [pattern]
        else:
            glob = pattern.replace("[", "[[]")
            names = [stem + ending for ending in endings if fnmatchcase(stem + ending, glob)]
        return names[0].replace("*", "extract").replace("?", "0") if names else None

    def _endings(self, load: Load) -> tuple[str, ...]:
        """What the landed file's name may end with, the best first; if empty, anything."""
        if self.files and not self.files.is_one_file:
            return (".zip",)
        if self.files:
            return tuple(filter(None, [_ending(self.files.path)]))
        if self.http and self.http.records is None:
            return (f".{load.format}",) if load.format and load.path.endswith("*") else ()
        return _JSON_LINES

    def faults(self, table: "Table") -> Iterator[Fault]:
        """Settings that do not fit the table, each with its keys from the top of the file."""
        load = table.settings.load
        if load is None:
            yield ("extract",), "extract needs load.from, which says where its files land"
            return
        yield from self._day_faults(table)
        yield from self._landing_faults(load)
        for key in ("refetch", "complete_only"):
            if getattr(self, key) and (self.snapshot or not table.partitioning):
                yield ("extract", key), f"{key} is for a source that is read by day. Remove it"
        if self.refetch and self.files:
            yield ("extract", "refetch"), "files are copied again whenever they change. Remove it"

    def _day_faults(self, table: "Table") -> Iterator[Fault]:
        source = self.http or self.database or self.files
        here = ("extract", self.kind)
        if not table.partitioning:
            if self.snapshot:
                yield (
                    ("extract", "snapshot"),
                    "daily snapshots need `partition`. Add it, or remove this to keep the latest",
                )
            if source and source.names_day:
                yield here, "this source names a day, but the table has no `partition`"
        elif source and source.names_day and self.snapshot:
            yield (
                ("extract", "snapshot"),
                "the source is read by day, so this is no snapshot. Remove it",
            )
        elif source and not source.names_day and not self.snapshot:
            yield (
                here,
                f"every day would get the same rows. {_HOW_TO_NAME_THE_DAY[self.kind]}, "
                "or set extract.snapshot: true to keep each day's present state",
            )

    def _landing_faults(self, load: Load) -> Iterator[Fault]:
        for key in ("wait_for", "handoff"):
            if getattr(load, key):
                yield (
                    ("load", key),
                    f"an extraction lands whole, so load.{key} has no use. Remove it",
                )
        endings = self._endings(load)
        if self.landed_pattern(load) is None:
            yield (
                ("load", "from"),
                f"each day lands as one {endings[0]} file. End load.from with that, or with /*"
                if endings
                else "the file lands as it came. End load.from with its extension, like *.csv",
            )
        if endings is _JSON_LINES and load.format not in (None, "json"):
            yield ("load", "format"), "this source lands JSON Lines. Remove load.format"
        if self.files and self.files.path == load.path:
            yield ("extract", "files", "from"), "this is load.from itself. Remove `extract`"


def _ending(path: str) -> str:
    """The extension, with a compression's: `.csv.gz`."""
    suffixes = [suffix.lower() for suffix in PurePosixPath(path).suffixes]
    ending = "".join(suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:])
    return ending if re.fullmatch(r"(\.[a-z0-9]+)+", ending) else ".gz" * ending.endswith(".gz")


def extraction_name(table: str) -> str:
    """`extract.NAME`, for `lake.NAME`."""
    return f"extract.{table.partition('.')[2]}"
