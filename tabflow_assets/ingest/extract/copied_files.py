"""Another storage root as a source. A day of several files lands as one zip, so it lands whole."""

import hashlib
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tabflow_assets.ingest.extract.source import Fetched
from tabflow_assets.model.days import DayKey
from tabflow_assets.model.extract import FileSource
from tabflow_assets.model.files import StoredFile
from tabflow_assets.model.records import LoadedFile
from tabflow_assets.planning.lake import distinct_files
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.roots import Storage

_CHUNK_BYTES = 1 << 20


class CopiedFiles:
    def __init__(
        self,
        settings: FileSource,
        storage: Storage,
        offered: Mapping[DayKey, Sequence[StoredFile]],
        counts_copies: bool = False,
    ) -> None:
        self._counts_copies = counts_copies
        self._settings = settings
        self._storage = storage
        self._offered = offered

    def fetch(self, day: DayKey, target: Path) -> Fetched:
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

    def probe(self, day: DayKey) -> str:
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
