"""The manifest of one exported day: all that the two sides of a hand-off know of each other."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.partitions import PartitionKey, Period
from tabflow_assets.core.schema import Schema, schema_from_json
from tabflow_assets.core.settings import ZoneName

MANIFEST_NAME = "_manifest.json"
MANIFEST_FORMAT = 1
LARGEST_MANIFEST = 1024**2


class UnreadableManifest(Exception):
    """Its text continues a sentence whose subject is the manifest."""


class NewerManifest(UnreadableManifest):
    pass


class _Part(BaseModel):
    """Unknown keys are passed over, so that a later Tabflow can add some within one format."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class ManifestFile(_Part):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.=-]*\.parquet$")
    size: int = Field(ge=0)
    rows: int = Field(ge=0)
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    md5: str | None = None
    """In base64, as Cloud Storage lists it, so that a listing alone can show damage."""

    def difference(self, stored: StoredFile | None) -> str | None:
        """How the stored file is not this one, as far as its listing tells."""
        if stored is None:
            return "is missing"
        if stored.size != self.size:
            return f"has {stored.size} bytes, where its manifest says {self.size}"
        method, _, digest = stored.digest.partition(":")
        other_sha256 = method == "sha256" and not self.sha256.startswith(digest)
        other_md5 = stored.md5 and self.md5 and stored.md5 != self.md5
        return WRONG_CHECKSUM if other_sha256 or other_md5 else None


WRONG_CHECKSUM = "does not have the checksum that its manifest gives"


class Manifest(_Part):
    format: int = Field(ge=1)
    project: str
    environment: str
    export: str
    day: date | None
    every: Period = Field(Period.DAY, exclude_if=lambda every: every is Period.DAY)
    """`day` is the first of this week or month."""
    timezone: ZoneName | None
    exported_at: AwareDatetime
    """Later than that of the manifest that it replaced, whatever the clock said."""
    source_version: str
    definition: str
    restatements: list[str] = []
    """A digest of each restatement of the day that its rows have taken in."""
    fields: list[dict[str, Any]] = Field(alias="schema", min_length=1)
    files: list[ManifestFile] = Field(min_length=1)

    @property
    def key(self) -> PartitionKey:
        return PartitionKey.of(self.day)

    @cached_property
    def columns(self) -> Schema:
        return schema_from_json(self.fields)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({file.name for file in self.files}) < len(self.files):
            raise ValueError("it lists a file twice")
        if (self.day is None) != (self.timezone is None):
            raise ValueError("its day and its time zone go together")
        try:
            named = all(isinstance(column.name, str) for column in self.columns)
        except (KeyError, TypeError, AttributeError, ValueError):
            named = False
        if not named:
            raise ValueError("its schema cannot be read")
        return self

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError):
            raise UnreadableManifest("is damaged: it is not JSON") from None
        version = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > MANIFEST_FORMAT:
            raise NewerManifest(f"has format {version}, which takes a newer Tabflow")
        try:
            return cls.model_validate(stored)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        if error["loc"][::2] == ("files", "name"):
            raise UnreadableManifest("lists something other than a Parquet file in its own folder")
        place = ".".join(map(str, error["loc"]))
        cause = f'"{place}" is missing or wrong' if place else error["msg"].partition(", ")[2]
        raise UnreadableManifest(f"is damaged: {cause}")


@dataclass(frozen=True, slots=True)
class ExportedDay:
    """What one day's folder holds."""

    folder: str
    files: dict[str, StoredFile]
    """Its Parquet files, by name."""
    manifest: Manifest | None = None
    unreadable: UnreadableManifest | None = None

    @property
    def manifest_path(self) -> str:
        return f"{self.folder}/{MANIFEST_NAME}"

    @property
    def damage(self) -> str | None:
        """How the files fall short of the manifest."""
        for listed in self.manifest.files if self.manifest else ():
            if difference := listed.difference(self.files.get(listed.name)):
                return f"{self.folder}/{listed.name} {difference}"
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedFile(StoredFile):
    """A file with what its manifest promises. It counts as modified when it was exported."""

    promise: ManifestFile
    schema: Schema


@dataclass(frozen=True, slots=True)
class Handoff(Arrival):
    """What another domain has handed over for one day."""

    exported_at: datetime | None = None
    files_gone: bool = False
    """Whether its only fault is that listed files are missing."""
