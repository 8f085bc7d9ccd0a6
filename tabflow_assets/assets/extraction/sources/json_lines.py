"""Writes rows as JSON Lines, with every number exactly as its source gave it."""

import base64
import gzip
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from hashlib import blake2b
from json.encoder import encode_basestring
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from tabflow_assets.assets.extraction.sources.source import Fetched
from tabflow_assets.ingest.values.json_text import unique_keys
from tabflow_assets.ingest.values.spelling import Number


def parse_exactly(text: bytes | str) -> Any:
    """Raises RepeatedKey, as reading a delivered file would."""
    return json.loads(
        text,
        object_pairs_hook=unique_keys,
        parse_float=Number,
        parse_int=Number,
        parse_constant=str,
    )


def parse_if_json(text: bytes | str) -> Any:
    """None for anything else."""
    try:
        return parse_exactly(text)
    except (ValueError, RecursionError):
        return None


def to_json(value: object) -> str:
    """Raises TypeError for a value that has no plain spelling."""
    if isinstance(value, str):
        return value if isinstance(value, Number) else encode_basestring(value)
    if isinstance(value, Mapping):
        pairs = (f"{encode_basestring(str(key))}:{to_json(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(to_json, value)) + "]"
    return _scalar(value)


def _scalar(value: object) -> str:
    if value is None or isinstance(value, int):
        return json.dumps(value)
    if isinstance(value, float):
        return json.dumps(value) if math.isfinite(value) else f'"{json.dumps(value)}"'
    if isinstance(value, Decimal):
        return format(value, "f") if value.is_finite() else f'"{value}"'
    if isinstance(value, date | time):
        return f'"{value.isoformat()}"'
    if isinstance(value, bytes | bytearray | memoryview):
        return f'"{base64.b64encode(value).decode()}"'
    if isinstance(value, UUID):
        return f'"{value}"'
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return to_json(value.tolist())
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def write_lines(batches: Iterable[Iterable[str]], target: Path) -> Fetched:
    """Each text is one JSON object. The file is compressed if its name says so."""
    rows = checksum = 0
    with _opened(target) as stream:
        for batch in batches:
            # Half a surrogate pair becomes \udXXX, which is how JSON spells it.
            lines = [line.encode(errors="backslashreplace") for line in batch]
            # A sum, because sources do not promise an order, and a new order is no change.
            checksum += sum(int.from_bytes(blake2b(x, digest_size=16).digest()) for x in lines)
            rows += len(lines)
            stream.write(b"\n".join([*lines, b""]))
    return Fetched(f"rows:{checksum:x}", rows)


@contextmanager
def _opened(target: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with target.open("wb") as plain:
        if target.suffix.lower() != ".gz":
            yield plain
            return
        # With no name and no time in its header, equal rows give equal bytes.
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=plain, mtime=0) as compressed:
            yield compressed
