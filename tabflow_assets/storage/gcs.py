"""A Cloud Storage bucket, or a folder in one, as a storage root."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from google.api_core.exceptions import GoogleAPICallError, NotFound
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption

from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.storage.google_credentials import google_credentials, sign_in_advice
from tabflow_assets.storage.google_service import GoogleService, message_of
from tabflow_assets.storage.root import FileChanged, Root

READ_ROLE = "roles/storage.objectViewer"
WRITE_ROLE = "roles/storage.objectAdmin"
_LISTED_FIELDS = "items(name,size,crc32c,md5Hash,generation,timeCreated),nextPageToken"
PAGE_SIZE = 1000
READ_BYTES = 8 * 1024**2
_AFTER_ALL_TEXT = "\U0010ffff"
# With room for a clock that is a little off.
_LONGEST_LISTING = timedelta(minutes=10)
_UPLOAD_CHUNK_BYTES = 16 * 1024**2


class GcsRoot(Root):
    def __init__(
        self, name: str, location: str, bigquery: BigQuerySettings | None, folder: Path
    ) -> None:
        super().__init__(name)
        bucket, _, inside = location.removeprefix("gs://").partition("/")
        self._prefix = f"{inside.strip('/')}/".lstrip("/")
        if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
            endpoint = emulator.rstrip("/") if "://" in emulator else f"http://{emulator}"
            client = Client(None, AnonymousCredentials(), client_options={"api_endpoint": endpoint})
            where, advice = f" at {endpoint}", "Start the emulator, or unset STORAGE_EMULATOR_HOST."
        else:
            client = Client(None, google_credentials(bigquery, folder))
            where, advice = "", "Check the network, and HTTPS_PROXY if you need a proxy."
        self._checksummed: dict[str, StoredFile] = {}
        self._bucket = client.bucket(bucket)
        self._service = GoogleService(f"Cloud Storage{where}", advice, sign_in_advice(bigquery))

    def locate(self, path: str) -> str:
        return f"gs://{self._bucket.name}/{self._object_name(path)}"

    def list(self, prefix: str, wanted: Callable[[str], bool]) -> list[StoredFile]:
        files, token = list[StoredFile](), None
        with self._explained(prefix, "listed", READ_ROLE):
            while True:
                blobs, token = self._page(prefix, page_token=token)
                files += self._files(blobs, wanted)
                if not token:
                    return sorted(files, key=lambda file: file.path)

    def list_each(
        self, prefixes: Sequence[str], wanted: Callable[[str], bool]
    ) -> Sequence[StoredFile]:
        """Each request is charged for, so one serves if all from the first to the last fits it."""
        if len(prefixes) > 1:
            first, *_, last = prefixes
            shared = os.path.commonprefix(prefixes)  # noqa: RUF071
            start, end = self._object_name(first), self._object_name(last) + _AFTER_ALL_TEXT
            with self._explained(shared, "listed", READ_ROLE):
                blobs, token = self._page(shared, start_offset=start, end_offset=end)
                if not token:
                    own = tuple(prefixes)
                    files = self._files(blobs, lambda path: path.startswith(own) and wanted(path))
                    return sorted(files, key=lambda file: file.path)
        return super().list_each(prefixes, wanted)

    def may_be_new(self, file: StoredFile, now: datetime) -> bool:
        return now - file.modified < _LONGEST_LISTING

    def _files(self, blobs: Sequence[Blob], wanted: Callable[[str], bool]) -> Iterator[StoredFile]:
        for blob in blobs:
            path = f"{self.name}/{blob.name.removeprefix(self._prefix)}"
            # The console makes a folder by writing an object whose name ends with a slash.
            if not path.endswith("/") and wanted(path):
                yield _stored_file(path, blob) if blob.crc32c else self._fetched(path, blob)

    def _fetched(self, path: str, blob: Blob) -> StoredFile:
        """A listing leaves out the checksums of an object under a customer-managed key."""
        known = self._checksummed.get(path)
        if known is None or known.generation != str(blob.generation):
            with suppress(NotFound):
                self._service.call(lambda timeout: blob.reload(timeout=timeout, retry=None))
            known = self._checksummed[path] = _stored_file(path, blob)
        return known

    def _page(self, prefix: str, **where: str | None) -> tuple[Sequence[Blob], str | None]:
        def ask(timeout: float) -> tuple[Sequence[Blob], str | None]:
            listing = self._bucket.list_blobs(
                prefix=self._object_name(prefix),
                page_size=PAGE_SIZE,
                fields=_LISTED_FIELDS,
                timeout=timeout,
                retry=None,
                **where,
            )
            return tuple(next(listing.pages)), listing.next_page_token

        return self._service.call(ask)

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[BinaryIO]:
        ranges = _RangeReader(file.size, partial(self._read, file))
        with io.BufferedReader(ranges, min(READ_BYTES, file.size + 1)) as stream:
            yield stream

    def _read(self, file: StoredFile, start: int, length: int) -> bytes:
        name, generation = self._object_name(file.path), int(file.generation)

        def download(timeout: float) -> bytes:
            # Raw, or an object with Content-Encoding: gzip would come whole and unpacked.
            content: bytes = self._bucket.blob(name, generation=generation).download_as_bytes(
                start=start,
                end=start + length - 1,
                raw_download=True,
                checksum=None,
                timeout=timeout,
                retry=None,
            )
            if len(content) != length:
                raise ConnectionError("The download was cut short.")
            return content

        with self._explained(file.path, "read", READ_ROLE):
            try:
                return self._service.call(download)
            except NotFound:
                raise FileChanged(file.path) from None

    def put(self, source: Path, path: str) -> None:
        def upload(timeout: float) -> None:
            blob = self._bucket.blob(self._object_name(path), chunk_size=_UPLOAD_CHUNK_BYTES)
            try:
                blob.upload_from_filename(source, checksum="crc32c", timeout=timeout, retry=None)
            except DataCorruption:
                raise ConnectionError("The upload was damaged on its way.") from None

        with self._explained(path, "written", WRITE_ROLE):
            self._service.call(upload)

    def delete(self, path: str) -> None:
        blob = self._bucket.blob(self._object_name(path))
        with self._explained(path, "removed", WRITE_ROLE), suppress(NotFound):
            self._service.call(lambda timeout: blob.delete(timeout=timeout, retry=None))

    def lacking(self, permissions: Sequence[str]) -> set[str] | None:
        """Those that we do not have on the bucket; None if the server will not say."""
        ask = partial(self._bucket.test_iam_permissions, permissions, retry=None)
        try:
            return set(permissions) - set(self._service.call(lambda timeout: ask(timeout=timeout)))
        except GoogleAPICallError:
            return None

    def _object_name(self, path: str) -> str:
        return self._prefix + self.relative(path)

    @contextmanager
    def _explained(self, path: str, action: str, role: str) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as error:
            bucket = f"gs://{self._bucket.name}"
            advice = {
                403: f" The account needs {role} on {bucket}.",
                404: f" Check that {bucket} exists, and storage.{self.name} in tabflow.yaml.",
            }.get(error.code or 0, "")
            raise TransientError(
                f"{self.locate(path)} cannot be {action}: {message_of(error)}.{advice}"
            ) from None


def _stored_file(path: str, blob: Blob) -> StoredFile:
    # Not `updated`, which also moves when only the metadata or the storage class changes.
    digest = f"crc32c:{blob.size}:{blob.crc32c}"
    if blob.crc32c is None:
        # Its size alone would make it a copy of any other object of that size.
        digest = f"generation:{blob.generation}:{blob.name}"
    return StoredFile(
        path, blob.size or 0, digest, blob.time_created, str(blob.generation), blob.md5_hash
    )


class _RangeReader(io.RawIOBase):
    """A seekable stream over a function that fetches `length` bytes from `start`."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self._next, READ_BYTES), b""))

    def _next(self, most: int) -> bytes:
        length = min(most, READ_BYTES, self._size - self._position)
        content = self._fetch(self._position, length) if length > 0 else b""
        self._position += len(content)
        return content
