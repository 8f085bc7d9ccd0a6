"""Tells which rows of a batch are those of erased people.

A digest of every value would take longer than loading it. So a short hash of each is looked up
first, and only the few values that pass are digested. That hash is part of the list's format.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tabflow_assets.core.erasure import (
    NUMBER,
    SPELLINGS,
    TEXT,
    Erased,
    People,
    as_number,
    salted_digest,
)

_HINT_BITS = 20
_WORDS_OF_A_TEXT = 4
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def people_of(salt: str, values: Iterable[str]) -> People:
    """Each value counts as the text that it is, and as the number that it spells, if any."""
    texts = list(dict.fromkeys(values))
    numbers = list(dict.fromkeys(filter(None, map(as_number, texts))))
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)])
    wrapped = [int(number.partition(".")[0]) % 2**64 for number in numbers]
    spelled = {
        TEXT: (texts, _text_hints(salt, b"".join(encoded), offsets)),
        NUMBER: (numbers, _number_hints(salt, np.array(wrapped, np.uint64))),
    }
    return People(
        salt,
        {
            spelling: {
                salted_digest(salt, spelling, text): hint
                for text, hint in zip(own, hints.tolist(), strict=True)
            }
            for spelling, (own, hints) in spelled.items()
        },
    )


def matches(erased: Erased, batch: pa.RecordBatch) -> NDArray[np.bool_]:
    """Whether each row is to go. A column that the batch lacks matches nobody."""
    found = np.zeros(batch.num_rows, np.bool_)
    for column in erased if batch.num_rows else ():
        if (values := _values_at(batch, column.path)) is None:
            continue
        spelling, people = SPELLINGS[column.type], column.people
        places = _candidates(people, spelling, values)
        if len(places):
            taken = values.take(_array(pa.int64(), len(places), places)).to_pylist()
            theirs = {v for v in set(taken) if v is not None and people.has(spelling, _spelled(v))}
            if theirs:
                found[places[[value in theirs for value in taken]]] = True
    return found


def sifted(erased: Erased, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One batch for each, without those rows."""
    for batch in batches:
        if erased and (found := matches(erased, batch)).any():
            kept = np.packbits(~found, bitorder="little")
            yield batch.filter(_array(pa.bool_(), len(found), kept))
        else:
            yield batch


def _array(kind: pa.DataType, size: int, values: Any) -> Any:
    """From a NumPy array's bytes, since for the array itself Arrow would import pandas."""
    return pa.Array.from_buffers(kind, size, [None, pa.py_buffer(values)])


def _values_at(batch: pa.RecordBatch, path: str) -> Any:
    values: Any = None
    fields = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in path.lower().split("."):
        if values is not None:
            fields = dict(zip((f.name for f in values.type), values.flatten(), strict=True))
        if (values := next((v for n, v in fields.items() if n.lower() == name), None)) is None:
            return None
    return values


def _spelled(value: object) -> str:
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.hex()
    return str(value) if isinstance(value, int) else as_number(f"{value:f}") or ""


def _candidates(people: People, spelling: str, values: Any) -> NDArray[np.int64]:
    """The places of the values that may be theirs."""
    size, start = len(values), values.offset
    if not people.digests.get(spelling):
        return np.empty(0, np.int64)
    if values.type == pa.int64():
        numbers = np.frombuffer(values.buffers()[1], np.uint64, size, 8 * start)
        hints = _number_hints(people.salt, numbers)
    elif values.type == pa.string():
        _, ends, data = values.buffers()
        offsets = np.frombuffer(ends, np.int32, size + 1, 4 * start).astype(np.int64)
        text = bytes(memoryview(data or b"")[offsets[0] : offsets[-1]])
        hints = _text_hints(people.salt, text, offsets - offsets[0])
    else:
        return np.arange(size, dtype=np.int64)
    return np.flatnonzero(_hint_table(people, spelling).take(hints)).astype(np.int64)


@lru_cache(16)
def _hint_table(people: People, spelling: str) -> NDArray[np.bool_]:
    table = np.zeros(1 << _HINT_BITS, np.bool_)
    table[list(people.digests[spelling].values())] = True
    return table


def _factors(salt: str) -> Sequence[np.uint64]:
    words = np.frombuffer(hashlib.sha512(salt.encode()).digest(), "<u8")
    return list(words | np.uint64(1))


def _number_hints(salt: str, numbers: NDArray[np.uint64]) -> NDArray[np.int64]:
    *_, first, second = _factors(salt)
    mixed = numbers * first
    mixed ^= mixed >> np.uint64(32)
    mixed *= second
    return (mixed >> np.uint64(64 - _HINT_BITS)).view(np.int64)


def _text_hints(salt: str, data: bytes, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of each text's length, and four runs of eight bytes that are spread evenly over it."""
    words = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    starts, lengths = offsets[:-1], np.diff(offsets)
    own_bytes, slack = _FIRST_BYTES.take(np.minimum(lengths, 8)), np.maximum(lengths - 8, 0)
    total = lengths.astype(np.uint64)
    for index, factor in enumerate(_factors(salt)[:_WORDS_OF_A_TEXT]):
        word = words[starts + slack * index // (_WORDS_OF_A_TEXT - 1)] & own_bytes
        total += word * factor
    return _number_hints(salt, total)
