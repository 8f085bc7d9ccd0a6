"""Tells whether a day's Parquet file is as it was written.

The footer holds a CRC-32 of every other byte of the file. Parquet's own page checksums would leave
out the page headers, the statistics and the record, and checking them means decoding every page.
"""

import zlib
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

CHECKSUM_KEY = b"tabflow.crc32"
BLANK_CHECKSUM = b"00000000"

_CHUNK_BYTES = 1 << 20
_TRAILER_BYTES = 8


def seal(file: BinaryIO) -> None:
    """Fills in the blank checksum of a finished file."""
    place = _place_of_checksum(file)
    checksum = _checksum(file, skipping=place)
    file.seek(place)
    file.write(checksum.encode())


def checksum_of(path: Path, *, sealed: bool) -> str:
    """Of the file as it is now. For one that is sealed and whole, this is what its footer says."""
    with path.open("rb") as file:
        return _checksum(file, skipping=_place_of_checksum(file) if sealed else None)


def decodes_soundly(path: Path, rows: int) -> bool:
    """For a file with no checksum: whether it gives that many rows, within their statistics."""
    with pq.ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            values, group = file.read_row_group(index), file.metadata.row_group(index)
            values.validate(full=True)
            rows -= values.num_rows
            for chunk in map(group.column, range(group.num_columns)):
                stated, name = chunk.statistics, chunk.path_in_schema
                if stated is None or not stated.has_min_max or name not in values.column_names:
                    continue
                # A float's statistics leave out NaN, so they need not match.
                if not pa.types.is_floating(values[name].type):
                    found = pc.min(values[name]).as_py(), pc.max(values[name]).as_py()
                    if found != (stated.min, stated.max):
                        return False
    return rows == 0


def _place_of_checksum(file: BinaryIO) -> int:
    file.seek(-_TRAILER_BYTES, 2)
    length = int.from_bytes(file.read(4), "little")
    start = file.seek(-_TRAILER_BYTES - length, 2)
    # In Thrift's compact form, the key is followed by the value's field header and its length.
    lead = CHECKSUM_KEY + bytes([0x18, len(BLANK_CHECKSUM)])
    return start + file.read(length).rindex(lead) + len(lead)


def _checksum(file: BinaryIO, skipping: int | None) -> str:
    file.seek(0)
    crc, left = 0, skipping or 0
    while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
        crc, left = zlib.crc32(chunk, crc), left - len(chunk)
    if skipping is not None:
        file.seek(len(BLANK_CHECKSUM), 1)
    while chunk := file.read(_CHUNK_BYTES):
        crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"
