"""An S3 bucket, or one on a server that speaks S3, as a storage root."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import parse_qsl

from tabflow_assets.core.errors import TransientError, UsageError, require_extra, suggestion
from tabflow_assets.core.files import StoredFile
from tabflow_assets.storage.root import FileChanged, Root

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_OPTIONS = ("endpoint", "profile", "region")
_READ_ATTEMPTS = 4
# An ETag depends on the size of the parts, so changing this makes equal bytes look new.
_PART_BYTES = 16 << 20
_ADVICE = {
    "NoSuchBucket": "Check the bucket's name in tabflow.yaml.",
    "AccessDenied": "Grant s3:ListBucket and s3:GetObject, and s3:PutObject where Tabflow writes.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
    "InvalidObjectState": "Restore the object from its archive class.",
}


class S3Root(Root):
    """At `s3://BUCKET/FOLDER`, perhaps with `?endpoint=URL&profile=NAME&region=NAME`."""

    def __init__(self, name: str, location: str) -> None:
        super().__init__(name)
        address, _, query = location.removeprefix("s3://").partition("?")
        self._bucket, _, folder = address.partition("/")
        self._folder = f"{folder.strip('/')}/" if folder.strip("/") else ""
        self._options = dict(parse_qsl(query))
        if not self._bucket or "@" in self._bucket or ":" in self._bucket:
            raise UsageError(
                f'The storage root "{name}" must look like s3://BUCKET/FOLDER. '
                "Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        for option in self._options.keys() - _OPTIONS:
            raise UsageError(
                f'The storage root "{name}" has an unknown option "{option}".'
                + suggestion(option, _OPTIONS)
            )
        self._guard = threading.Lock()
        self._connected: S3Client | None = None

    def locate(self, path: str) -> str:
        return f"s3://{self._bucket}/{self._key(path)}"

    def list(self, prefix: str, wanted: Callable[[str], bool]) -> list[StoredFile]:
        files = []
        with self._calling(prefix, "listed") as client:
            pages = client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._key(prefix)):
                for item in page.get("Contents", ()):
                    path = f"{self.name}/{item['Key'].removeprefix(self._folder)}"
                    if not path.endswith("/") and wanted(path):
                        digest = "etag:" + item["ETag"].strip('"')
                        modified = item["LastModified"]
                        files.append(StoredFile(path, item["Size"], digest, modified, item["ETag"]))
        return sorted(files, key=lambda file: file.path)

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[BinaryIO]:
        def read_from(position: int) -> Any:
            with self._calling(file.path, "read") as client:
                return client.get_object(
                    Bucket=self._bucket,
                    Key=self._key(file.path),
                    IfMatch=file.generation,
                    Range=f"bytes={position}-",
                )["Body"]

        with io.BufferedReader(_Download(file, read_from), 1 << 20) as stream:
            yield stream

    def put(self, source: Path, path: str) -> None:
        with self._calling(path, "written") as client:
            from boto3.s3.transfer import TransferConfig

            parts = TransferConfig(_PART_BYTES, max_concurrency=4, multipart_chunksize=_PART_BYTES)
            with source.open("rb") as stream:
                client.upload_fileobj(stream, self._bucket, self._key(path), Config=parts)

    def delete(self, path: str) -> None:
        with self._calling(path, "removed") as client:
            client.delete_object(Bucket=self._bucket, Key=self._key(path))

    def _key(self, path: str) -> str:
        return self._folder + self.relative(path)

    @contextmanager
    def _calling(self, path: str, verb: str) -> Iterator["S3Client"]:
        require_extra("boto3", "s3", f'The storage root "{self.name}"')
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        failed = f"{path} ({self.locate(path)}) cannot be {verb}"
        try:
            yield self._client()
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "an unknown error")
            if verb == "read" and code in ("PreconditionFailed", "NoSuchKey", "InvalidRange"):
                raise FileChanged(path) from None
            raise TransientError(
                f"{failed}: S3 answered {code}. {_ADVICE.get(code, '')}".strip()
            ) from None
        except NoCredentialsError:
            raise TransientError(
                f"{failed}: there are no AWS credentials. "
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            ) from None
        except BotoCoreError as error:
            raise TransientError(f"{failed}: {error}") from None

    def _client(self) -> "S3Client":
        import boto3
        from botocore.config import Config

        with self._guard:
            if self._connected is None:
                session = boto3.Session(
                    profile_name=self._options.get("profile"),
                    region_name=self._options.get("region"),
                )
                try:
                    self._connected = session.client(
                        "s3",
                        endpoint_url=self._options.get("endpoint"),
                        config=Config(connect_timeout=10, retries={"mode": "standard"}),
                    )
                except ValueError:
                    raise UsageError(
                        f'The endpoint of the storage root "{self.name}" is not a URL.'
                    ) from None
            return self._connected


class _Download(io.RawIOBase):
    """One version of an object. After a seek or a dropped connection it asks for the rest."""

    def __init__(self, file: StoredFile, read_from: Callable[[int], Any]) -> None:
        self._file = file
        self._read_from = read_from
        self._position = 0
        self._body: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._position, self._file.size)[whence]
        if target < 0:
            raise OSError("A position before the start of the file")
        if target != self._position:
            self._hang_up()
            self._position = target
        return target

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size or not len(buffer):
            return 0
        for _ in range(_READ_ATTEMPTS):
            self._body = self._body or self._read_from(self._position)
            if chunk := self._next_chunk(len(buffer)):
                buffer[: len(chunk)] = chunk
                self._position += len(chunk)
                return len(chunk)
            self._hang_up()
        raise TransientError(
            f"{self._file.path} cannot be read: the connection to S3 kept dropping."
        )

    def _next_chunk(self, size: int) -> bytes | None:
        from botocore.exceptions import BotoCoreError
        from urllib3.exceptions import HTTPError

        try:
            return bytes(self._body.read(size))
        except (BotoCoreError, HTTPError, OSError):
            return None

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None
