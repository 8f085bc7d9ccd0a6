"""Removes gzip, Zstandard and zip packing, and tells the format of what is inside."""

import io
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

from isal import igzip

from tabflow_assets.core.files import StoredFile
from tabflow_assets.ingest import limits
from tabflow_assets.ingest.faults import Fault, reporting_damage
from tabflow_assets.ingest.formats.source import Opener, OpenFile, SourceFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_COMPRESSIONS: dict[str, tuple[Any, Any]] = {
    "gzip": (b"\x1f\x8b", igzip.open),
    "Zstandard": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), zstd.open),
}
_BY_EXTENSION = {"tsv": "csv", "jsonl": "json", "ndjson": "json", "pq": "parquet", "xlsm": "xlsx"}
_BY_EXTENSION |= {name: name for name in ("csv", "json", "parquet", "xlsx", "avro", "ltsv")}
_FOREIGN = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"(?s)BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": "in bzip2, xz, 7z, RAR or tar",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|title|h1|table|error)[\s>]": (
        "an HTML or XML page, probably an error or a sign-in page saved in place of the data"
    ),
}
_HEAD_BYTES = 512
PEEK_BYTES = 64 * 1024


class _Unpacked(io.RawIOBase):
    """Words a decompressor's failures for users, and stops one that grows beyond the limit."""

    def __init__(self, stream: IO[bytes], kind: str, packed_size: Callable[[], int]) -> None:
        self._stream, self._kind, self._packed_size = stream, kind, packed_size
        self._size = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def readinto(self, buffer: Any) -> int:
        with reporting_damage(f"{self._kind} file"):
            data = self._stream.read(len(buffer))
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
    opener = partial(open_file, file)
    # A fault passes through the open file, which can then tell that it was still growing.
    with opener() as stream, closing(_sources(file.path, stream, opener, declared_format)) as found:
        yield found


def _sources(
    name: str, stream: IO[bytes], reopen: Opener, declared: str | None, depth: int = 0
) -> Generator[SourceFile, None, None]:
    if depth > (most := limits.MAX_ARCHIVE_DEPTH):
        raise Fault(f"It is packed more than {most} times, which is the limit.")
    head = peek(stream, _HEAD_BYTES)
    if kind := next((k for k, (magic, _) in _COMPRESSIONS.items() if head.startswith(magic)), None):
        again = partial(_reopen_compressed, reopen, kind)
        yield from _sources(name, _decompressed(stream, kind), again, declared, depth + 1)
    elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with _seekable(stream) as whole, _open_zip(whole) as archive:
            if "xl/workbook.xml" in archive.namelist():
                yield SourceFile(name, "xlsx", whole, reopen)
                return
            for member in (members := _members(archive)):
                path, opener = f"{name}/{member.filename}", partial(_open_member, archive, member)
                with opener() as inner:
                    for source in _sources(path, inner, opener, declared, depth + 1):
                        yield replace(source, has_siblings=source.has_siblings or len(members) > 1)
    elif head.startswith(b"PAR1"):
        with _seekable(stream) as whole:
            yield SourceFile(name, "parquet", whole, reopen)
    elif head:
        found = "avro" if head.startswith(b"Obj\x01") else _text_format(name, head, declared)
        yield SourceFile(name, found, stream, reopen)


def _text_format(name: str, head: bytes, declared: str | None) -> str:
    for signature, kind in _FOREIGN.items():
        if re.match(signature, head):
            fix = "Deliver CSV, JSON, Parquet, Avro or xlsx, plain or with gzip, Zstandard or zip."
            raise Fault(f"The file is {kind}.", fix)
    extension = re.sub(r"\.(gz|gzip|zstd?)$", "", name.lower()).rpartition(".")[2]
    named = declared or _BY_EXTENSION.get(extension)
    if named in ("parquet", "xlsx", "avro"):
        raise Fault(
            f"It should be in {named} format, but its content is not.",
            f"Deliver it again, or {'change' if declared else 'set'} load.format to what it holds.",
        )
    looks_like_json = re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*["}]|\])', head)
    return named or ("json" if looks_like_json else "csv")


def peek(stream: IO[bytes], size: int) -> bytes:
    """The first bytes, up to `PEEK_BYTES`, of a stream that has not been read from."""
    if isinstance(stream, io.BufferedReader) and not stream.seekable():
        return stream.peek(size)[:size]
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def _decompressed(packed: IO[bytes], kind: str) -> IO[bytes]:
    return io.BufferedReader(
        _Unpacked(_COMPRESSIONS[kind][1](packed), kind, packed.tell), PEEK_BYTES
    )


@contextmanager
def _reopen_compressed(reopen: Opener, kind: str) -> Iterator[IO[bytes]]:
    with reopen() as packed:
        yield _decompressed(packed, kind)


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
    with reporting_damage("zip or xlsx file"):
        archive = zipfile.ZipFile(stream)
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
    if member.flag_bits & 1 or member.compress_type not in (0, 8, 12, 14):
        cause = "The zip file has a password, or a compression method that is not supported."
        raise Fault(cause, "Deliver it as an ordinary zip file, or with gzip.")
    with reporting_damage("zip file"):
        stream = archive.open(member)
    with stream:
        yield io.BufferedReader(_Unpacked(stream, "zip", lambda: member.compress_size), PEEK_BYTES)
