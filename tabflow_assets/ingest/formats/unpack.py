"""Removes gzip and zip packing, which is told by content and never by name."""

import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from isal import igzip, isal_zlib

from tabflow_assets.core.files import StoredFile
from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.detect import text_format
from tabflow_assets.ingest.formats.source import Opener, OpenFile, SourceFile

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06"), b"PAR1"
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    igzip.BadGzipFile,
    isal_zlib.error,
    zlib.error,
    zipfile.BadZipFile,
)
_HEAD_BYTES = 512
PEEK_BYTES = 64 * 1024
_INCOMPLETE = "Deliver it again, whole. If it was still being written, set load.wait_for."


class _Unpacked(io.RawIOBase):
    """Words a decompressor's failures for users, and stops one that grows beyond the limit."""

    def __init__(
        self, stream: IO[bytes] | io.BufferedIOBase, kind: str, packed_size: Callable[[], int]
    ) -> None:
        self._stream = stream
        self._kind = kind
        self._packed_size = packed_size
        self._size = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except _DAMAGE:
            raise Fault(f"The {self._kind} file is cut off or damaged.", _INCOMPLETE) from None
        self._size += len(data)
        _check_expansion(self._size, self._packed_size())
        buffer[: len(data)] = data
        return len(data)


def _check_expansion(size: int, packed_size: int) -> None:
    if size > max(limits.ALWAYS_UNPACKED_BYTES, packed_size * limits.MAX_EXPANSION):
        raise too_large(f"{limits.MAX_EXPANSION} times its size")


def too_large(limit: str) -> Fault:
    return Fault(
        f"It unpacks to more than {limit}, which is the limit.",
        "If it really holds that much data, deliver it as plain CSV or in smaller files.",
    )


@contextmanager
def open_sources(
    file: StoredFile, open_file: OpenFile, declared_format: str | None
) -> Iterator[Iterator[SourceFile]]:
    """Each can be read only until the next is asked for. An empty file gives none."""
    opener, unpacker = partial(open_file, file), _Unpacker(declared_format)
    # A fault passes through the open file, which can then tell that it was still growing.
    with opener() as stream, closing(unpacker.sources(file.path, stream, opener, 0)) as found:
        yield found


@dataclass(frozen=True)
class _Unpacker:
    declared_format: str | None

    def sources(
        self, name: str, stream: IO[bytes], reopen: Opener, depth: int
    ) -> Generator[SourceFile, None, None]:
        if depth > (most := limits.MAX_ARCHIVE_DEPTH):
            raise Fault(f"It is packed more than {most} times, which is the limit.")
        head = peek(stream, _HEAD_BYTES)
        if head.startswith(_GZIP):
            yield from self.sources(name, _gunzip(stream), partial(_reopen_gzip, reopen), depth + 1)
        elif head.startswith(_ZIP):
            with _seekable(stream) as whole, _open_zip(whole) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    yield SourceFile(name, "xlsx", whole, reopen)
                else:
                    yield from self._archived(name, archive, depth + 1)
        elif head.startswith(_PARQUET):
            with _seekable(stream) as whole:
                yield SourceFile(name, "parquet", whole, reopen)
        elif head:
            yield SourceFile(name, text_format(name, head, self.declared_format), stream, reopen)

    def _archived(self, name: str, archive: zipfile.ZipFile, depth: int) -> Iterator[SourceFile]:
        members = _members(archive)
        for member in members:
            opener = partial(_open_member, archive, member)
            with opener() as stream:
                for source in self.sources(f"{name}/{member.filename}", stream, opener, depth):
                    yield replace(source, has_siblings=True) if len(members) > 1 else source


def peek(stream: IO[bytes], size: int) -> bytes:
    """The first bytes, up to `PEEK_BYTES`, of a stream that has not been read from."""
    if isinstance(stream, io.BufferedReader) and not stream.seekable():
        return stream.peek(size)[:size]
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def _gunzip(packed: IO[bytes]) -> IO[bytes]:
    stream = igzip.IGzipFile(fileobj=packed, mode="rb")  # type: ignore[no-untyped-call]
    return io.BufferedReader(_Unpacked(stream, "gzip", packed.tell), PEEK_BYTES)


@contextmanager
def _reopen_gzip(reopen: Opener) -> Iterator[IO[bytes]]:
    with reopen() as packed:
        yield _gunzip(packed)


@contextmanager
def _seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    if stream.seekable():
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy, limits.BLOCK_BYTES)
        copy.seek(0)
        yield copy


def _open_zip(stream: IO[bytes]) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(stream)
    except (*_DAMAGE, ValueError, NotImplementedError):
        raise Fault("The zip or xlsx file is cut off or damaged.", _INCOMPLETE) from None
    members = archive.infolist()
    _check_expansion(sum(m.file_size for m in members), sum(m.compress_size for m in members))
    return archive


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = archive.infolist()
    if len(members) > limits.MAX_ARCHIVE_MEMBERS:
        raise too_large(f"{limits.MAX_ARCHIVE_MEMBERS:,} files")
    if {"mimetype", "[Content_Types].xml"} & set(archive.namelist()):
        raise Fault(
            "It is an office document, but not an xlsx workbook.", "Save it as xlsx or CSV."
        )
    return [each for each in members if not each.is_dir() and not _is_clutter(each.filename)]


def _is_clutter(path: str) -> bool:
    """What operating systems, Office, editors and Spark add to a folder of their own accord."""
    hidden = r"(^|/)(__MACOSX/|_SUCCESS$|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$)"
    return bool(re.search(hidden, path)) or path.endswith((".bak", ".BAK", "~"))


@contextmanager
def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[io.BufferedReader]:
    try:
        stream = archive.open(member)
    except RuntimeError:
        raise Fault(
            "The zip file has a password, or a compression method that is not supported.",
            "Deliver it as an ordinary zip file, or with gzip.",
        ) from None
    except (*_DAMAGE, ValueError, OSError):
        raise Fault("The zip file is cut off or damaged.", _INCOMPLETE) from None
    with stream:
        yield io.BufferedReader(_Unpacked(stream, "zip", lambda: member.compress_size), PEEK_BYTES)
