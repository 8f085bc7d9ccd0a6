"""Settings that only BigQuery uses."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.settings import Duration, Names, Settings, WholeDays

RECORDS_DATASET = "tabflow"
LEAST_BILLED = 10 * 1024**2
"""For each table that a statement reads."""
_DATASET_KEYS = ("lake", "warehouse", "mart", RECORDS_DATASET)
_PROJECT = r"(?:[a-z0-9.-]+:)?[a-z0-9][a-z0-9_-]*"
_DATASET = r"[A-Za-z0-9_]{1,1024}"
_SIZE = r"(\d{1,19}(?:\.\d+)?)\s*(?:([KMGTP])I?)?B?"
_UNITS = ["", "K", "M", "G", "T", "P"]
# A day must not expire between the plan and the query that reads it.
_EXPIRY_MARGIN = timedelta(hours=1)


def parse_size(value: object) -> int:
    """As on BigQuery's bills and in its console, a GB is 1024 MB."""
    parts = re.fullmatch(_SIZE, str(value).strip().upper())
    size = int(float(parts[1]) * 1024 ** _UNITS.index(parts[2] or "")) if parts else 0
    if not 0 < size < 2**63:
        raise ValueError(f'"{value}" is not a size. Write it like 500MB, 200GB or 1TB')
    return size


def format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + f" {_UNITS[power]}B"


def expired_before(expiry: timedelta, now: datetime, unit: str = "DAY") -> datetime:
    """When the oldest partition that BigQuery keeps begins. It counts from their end in UTC.

    `unit` is the type of the table's time partitioning.
    """
    longest = timedelta(now.toordinal() - 2)
    time = now.astimezone(UTC) + _EXPIRY_MARGIN - min(expiry, longest)
    hour = time.hour if unit == "HOUR" else 0
    day = 1 if unit in ("MONTH", "YEAR") else time.day
    return datetime(time.year, 1 if unit == "YEAR" else time.month, day, hour, tzinfo=UTC)


class TableId(NamedTuple):
    """A table's place in BigQuery. A name that ends with * stands for daily shards."""

    project: str
    dataset: str
    name: str

    def __str__(self) -> str:
        return ".".join(self)

    @property
    def sql(self) -> str:
        return f"`{self}`"

    @classmethod
    def parse(cls, text: str, default_project: str) -> Self:
        parts = re.fullmatch(rf"(?:({_PROJECT})[.:])?({_DATASET})\.([\w -]+\*?)", text)
        if not parts:
            raise ValueError(
                f'"{text}" is not a BigQuery table. Write dataset.table or project.dataset.table'
            )
        return cls(parts[1] or default_project, parts[2], parts[3])


def _shaped(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f'"{text}" is not {what}')
        return text

    return AfterValidator(check)


def _table_name(text: str) -> str:
    TableId.parse(text, "")
    return text


def _known_datasets(datasets: dict[str, str]) -> dict[str, str]:
    for key in datasets:
        if key not in _DATASET_KEYS:
            hint = suggestion(key, _DATASET_KEYS)
            raise ValueError(f'"{key}" is neither a layer nor {RECORDS_DATASET}.{hint}')
    return datasets


def _valid_labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        pair = f"{key}={value}"
        if pair != pair.lower() or not re.fullmatch(r"[^\W\d_][\w-]{0,62}=[\w-]{0,63}", pair):
            raise ValueError(
                f'"{key}: {value}" is not a label. Use up to 63 lower-case letters, digits, '
                "_ and -, and start the key with a letter"
            )
        if key.startswith("tabflow"):
            raise ValueError(f'"{key}" is reserved: Tabflow sets the labels that start so')
    return labels


def _key_path(text: str) -> str:
    if text.lstrip().startswith("{"):
        raise ValueError("this takes the path of a key file, not the key itself")
    return text


Size = Annotated[int, BeforeValidator(parse_size), WithJsonSchema({"type": ["string", "integer"]})]
ProjectId = Annotated[str, _shaped(_PROJECT, "a project id. Write it like acme-data")]
DatasetName = Annotated[str, _shaped(_DATASET, "a dataset name. Use letters, digits and _")]
Labels = Annotated[dict[str, str], AfterValidator(_valid_labels)]
ExternalName = Annotated[str, AfterValidator(_table_name)]
OwnTableName = Annotated[ExternalName, _shaped(r"[^*]+", "one table. Only `external` takes a *")]


class BigQuerySettings(Settings):
    """The `bigquery` section of an environment."""

    project: ProjectId = Field(description="The Google Cloud project that holds the tables.")
    billing_project: ProjectId | None = Field(
        None, description="The project that runs the jobs and pays for them. By default, `project`."
    )
    location: Annotated[str, _shaped(r"[A-Za-z0-9-]+", "a location, like EU")] | None = Field(
        None,
        description="Where jobs run and new datasets go. By default, that of the datasets, or US.",
    )
    datasets: Annotated[dict[str, DatasetName], AfterValidator(_known_datasets)] = Field(
        {},
        description="Other names for the datasets lake, warehouse, mart and tabflow, as in {mart:"
        " reports}.",
    )
    single_dataset: DatasetName | None = Field(
        None, description="One dataset for everything, in which mart.sales is mart__sales."
    )
    maximum_bytes_billed: Size | None = Field(
        None, description="A query that would bill more fails, at no charge. A GB is 1024 MB."
    )
    daily_rebuild_budget: Size = Field(
        100 << 30, description="What automation and a plain run may bill in a day for rebuilds."
    )
    price_per_tib: float = Field(
        6.25, ge=0, description="The price in dollars that `tabflow cost` uses."
    )
    job_timeout: Duration = Field(
        timedelta(hours=2), gt=timedelta(0), description="A job that runs longer is cancelled."
    )
    backfill_priority: Literal["batch", "interactive"] = Field(
        "batch", description="The priority of queries that build more than 31 days at once."
    )
    credentials: Annotated[str, AfterValidator(_key_path)] | None = Field(
        None,
        description="A service account's key file. By default, Application Default Credentials.",
    )
    impersonate: Annotated[str, _shaped(r"[\w.+-]+@[\w.-]+", "an account's address")] | None = (
        Field(None, description="A service account to act as.")
    )
    endpoint: Annotated[str, _shaped(r"https?://[^\s@]+", "a URL like http://host:9050")] | None = (
        Field(
            None,
            description="An emulator's URL. For buckets, set the variable STORAGE_EMULATOR_HOST.",
        )
    )

    @model_validator(mode="after")
    def _records_stand_apart(self) -> Self:
        if self.single_dataset:
            if self.datasets:
                raise ValueError("give single_dataset or datasets, not both")
        elif self.dataset(RECORDS_DATASET) in map(self.dataset, _DATASET_KEYS[:-1]):
            raise ValueError("build records and staging need a dataset that no layer uses")
        return self

    @property
    def job_project(self) -> str:
        return self.billing_project or self.project

    @property
    def limits(self) -> str:
        """Changes with each setting that could mend a refusal."""
        account = self.credentials, self.impersonate, self.job_project
        return repr((self.maximum_bytes_billed, self.job_timeout, *account))

    def dataset(self, key: str) -> str:
        return self.single_dataset or self.datasets.get(key, key)

    @property
    def own_datasets(self) -> set[tuple[str, str]]:
        """Those of the layers and the records, each with its project."""
        return {(self.project, self.dataset(key)) for key in _DATASET_KEYS}

    def place_of(self, name: str, chosen: str | None = None) -> TableId:
        """Of `LAYER.NAME`, unless its settings chose one. Other tables stay with the records."""
        if chosen:
            return TableId.parse(chosen, self.project)
        layer, _, rest = name.partition(".")
        if layer in _DATASET_KEYS[:-1] and not self.single_dataset:
            return TableId(self.project, self.dataset(layer), rest)
        return self.internal_id(f"{layer}__{rest.replace('.', '__')}")

    def internal_id(self, name: str) -> TableId:
        return TableId(self.project, self.dataset(RECORDS_DATASET), name)


class TableOptions(Settings):
    """The `bigquery` section of a table. A key that is absent leaves the stored option alone."""

    cluster_by: Names | None = Field(
        None, max_length=4, description="Up to four columns to cluster by. [] removes clustering."
    )
    expire_after: WholeDays | None = Field(
        None, description="BigQuery deletes a day this long after it ended. 0d means never."
    )
    allow_expired_inputs: bool = Field(
        False, description="Whether it is rebuilt although some of the days that it reads are gone."
    )
    scan_every: Duration | None = Field(
        None, description="The least time between automation's scans of an external table's rows."
    )
    require_partition_filter: bool | None = Field(
        None, description="Whether a query must filter on the partition column."
    )
    labels: Labels = Field({}, description="For the table, and for the jobs that build it.")
    direct_load: Literal["auto", "always", "never"] = Field(
        "auto", description="Whether BigQuery loads JSON Lines and Parquet from the bucket itself."
    )
