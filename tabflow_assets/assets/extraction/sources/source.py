"""What every kind of source offers."""

import hashlib
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, quote_plus

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.extract import FileSource
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import LoadedFile
from tabflow_assets.storage.deliveries import distinct_files
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.root import Storage

_SECRET_NAME = re.compile(
    r"token|key(?!word)|secret|pass|\bsig|auth(?!ors?\b)|credential|cookie", re.IGNORECASE
)
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)[\w.+/=~-]{20,}")
_SHORTEST_SECRET = 4
_LONGEST_EXCERPT = 400
_CHUNK_BYTES = 1 << 20


class SourceDown(TransientError):
    """The source cannot be reached or refuses us, so other days need not be tried."""


@dataclass(frozen=True)
class Fetched:
    content: str
    """Equal for equal rows, in any order."""
    rows: int | None = None
    """None where a file was fetched and not looked into."""
    sources: tuple[LoadedFile, ...] = ()
    """The files that were copied."""


class Source(Protocol):
    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        """Writes all of the day to one local file, or raises a `TabflowError`."""

    def probe(self, day: PartitionKey) -> str:
        """Does as little as shows that a fetch could work, and says what it found."""


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    """The texts, in nested settings, whose key or shape suggests a secret."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name)
    elif value is not None and (is_secret_name(name) or _LIKE_A_TOKEN.fullmatch(str(value))):
        yield str(value)


class Redactor:
    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        self._spellings: set[str] = set()
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str | None) -> None:
        if secret and len(secret) >= _SHORTEST_SECRET:
            escaped = secret.replace("/", "\\/")
            self._spellings |= {
                secret,
                escaped,
                quote(secret),
                quote(secret, ""),
                quote_plus(secret),
            }

    def finds_secret_in(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)

    def excerpt(self, text: object) -> str:
        """One short line that is safe to show."""
        shown = str(text)
        for spelling in sorted(self._spellings, key=len, reverse=True):
            shown = shown.replace(spelling, "***")
        shown = "".join(filter(str.isprintable, " ".join(shown.split())))
        return shown if len(shown) <= _LONGEST_EXCERPT else shown[:_LONGEST_EXCERPT] + "..."


class CopiedFiles:
    def __init__(
        self,
        settings: FileSource,
        storage: Storage,
        offered: Mapping[PartitionKey, Sequence[StoredFile]],
        counts_copies: bool = False,
    ) -> None:
        self._counts_copies = counts_copies
        self._settings = settings
        self._storage = storage
        self._offered = offered

    def fetch(self, day: PartitionKey, target: Path) -> Fetched:
        files, pattern = self._offered[day], PathPattern(self._settings.path)
        distinct = files if self._counts_copies else distinct_files(files)[0]
        if self._settings.is_one_file:
            with self._storage.open(files[0]) as stream, target.open("wb") as copy:
                shutil.copyfileobj(stream, copy, _CHUNK_BYTES)
        else:
            self._pack(distinct, pattern.prefix(day).rpartition("/")[0] + "/", target)
        content = hashlib.sha256(
            "\n".join(sorted(f"{f.digest} {f.md5}" for f in distinct)).encode()
        )
        rows = None if any(file.size for file in files) else 0
        sources = tuple(LoadedFile(f.path, f.digest, f.modified.isoformat(), f.md5) for f in files)
        return Fetched(f"files:{content.hexdigest()}", rows, sources)

    def probe(self, day: PartitionKey) -> str:
        files = self._offered[day]
        for file in files[:1]:
            with self._storage.open(file) as stream:
                stream.read(1)
        return f"Files ready at {PathPattern(self._settings.path).for_day(day)}: {len(files)}."

    def _pack(self, files: Sequence[StoredFile], folder: str, target: Path) -> None:
        # Stored as they are and with no time, so that equal files give equal bytes.
        with zipfile.ZipFile(target, "w") as archive:
            for file in files:
                # An object's key may hold "..", which must not steer whoever unpacks this.
                steps = file.path.removeprefix(folder).split("/")
                member = zipfile.ZipInfo("/".join(s if s.strip(".") else "dots" for s in steps))
                member.file_size, member.external_attr = file.size, 0o644 << 16
                with self._storage.open(file) as stream, archive.open(member, "w") as copy:
                    shutil.copyfileobj(stream, copy, _CHUNK_BYTES)
