"""Finds two files of a day that mostly repeat each other's rows, as a correction does.

Each file is known by a sample of its rows: those with the lowest hashes. Equal rows have equal
hashes, so two samples cut at the same hash overlap as their files do, in whatever order.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tabflow_assets.ingest.limits import BLOCK_BYTES, BLOCK_ROWS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_Hashes = NDArray[np.uint64]

_LARGEST_SAMPLE, _SMALLEST_SAMPLE = 4096, 16
# Samples shrink as files add up: the nth has at most this many rows, divided by n.
_SAMPLED_ROWS = 400_000
# A row pairs its file with this many others at most, or common rows would pair all with all.
_NEIGHBOURS = 8
# Fewer rows than this can be shared by chance.
_CONVINCING_ROWS = 10
_FEW_FILES = 4
_HIGHEST_HASH = np.uint64(2**64 - 1)
_connecting = threading.Lock()


class Overlap(NamedTuple):
    first: str
    second: str


@dataclass(slots=True)
class _Sample:
    name: str
    size: int
    hashes: _Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """Distinct and ascending."""
    counts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def limit(self) -> np.uint64:
        """Every row up to this hash is in the sample."""
        return np.uint64(self.hashes[-1]) if len(self.hashes) == self.size else _HIGHEST_HASH

    def add(self, hashes: _Hashes) -> None:
        hashes = hashes[hashes <= self.limit]
        merged, places = np.unique(np.concatenate([self.hashes, hashes]), return_inverse=True)
        counts = np.bincount(places[len(self.hashes) :], minlength=len(merged))
        counts[places[: len(self.hashes)]] += self.counts
        self.hashes, self.counts = merged[: self.size].copy(), counts[: self.size].copy()


class Overlaps:
    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._pending: list[tuple[_Sample, pa.RecordBatch]] = []
        self._pending_rows = self._pending_bytes = 0

    def begin(self, name: str) -> None:
        """The rows that are added from here on are this file's."""
        share = _SAMPLED_ROWS // (len(self._samples) + 1)
        self._samples.append(_Sample(name, max(_SMALLEST_SAMPLE, min(_LARGEST_SAMPLE, share))))

    def add(self, batch: pa.RecordBatch) -> None:
        self._pending.append((self._samples[-1], batch))
        self._pending_rows += len(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_rows >= 4 * BLOCK_ROWS or self._pending_bytes >= 4 * BLOCK_BYTES:
            self._hash_pending()

    def find(self) -> Overlap | None:
        if len(self._samples) < 2:
            return None
        self._hash_pending()
        samples, slight, casual = self._samples, [], 0
        pairs, common = self._pairs()
        for (first, second), together in sorted(pairs.items()):
            one, other = samples[first], samples[second]
            # One row in common can be most of a file only if that file has no other.
            is_ruled_out = together == 1 and len(one.hashes) + len(other.hashes) > 2
            shared = None if is_ruled_out else _repeated_rows(one, other)
            if shared is None:
                casual += 1
            elif len(shared) >= _CONVINCING_ROWS:
                return Overlap(one.name, other.name)
            elif not common.issuperset(shared.tolist()):
                slight.append(Overlap(one.name, other.name))
        # Among many small files that share rows here and there, some pair is bound to share most.
        is_chance = len(samples) > _FEW_FILES and casual > len(slight)
        return slight[0] if slight and not is_chance else None

    def _pairs(self) -> tuple[Counter[tuple[int, int]], set[int]]:
        """The files that have rows in common, with how many; and the rows that many files have."""
        hashes = np.concatenate([sample.hashes for sample in self._samples])
        sizes = [len(sample.hashes) for sample in self._samples]
        order = np.argsort(hashes, kind="stable")
        hashes, owners = hashes[order], np.repeat(np.arange(len(sizes)), sizes)[order]
        pairs = Counter[tuple[int, int]]()
        for step in range(1, _NEIGHBOURS + 1):
            same = hashes[step:] == hashes[:-step]
            codes = owners[:-step][same] * len(sizes) + owners[step:][same]
            for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
                pairs[divmod(int(code), len(sizes))] += int(count)
        return pairs, set(hashes[_NEIGHBOURS:][same].tolist())

    def _hash_pending(self) -> None:
        if not self._pending:
            return
        hashes, start = _row_hashes([batch for _, batch in self._pending]), 0
        for sample, batch in self._pending:
            sample.add(hashes[start : start + len(batch)])
            start += len(batch)
        self._pending, self._pending_rows, self._pending_bytes = [], 0, 0


def _repeated_rows(one: _Sample, other: _Sample) -> _Hashes | None:
    """The rows that both have, if these are most of both files, or one file is in the other."""
    limit = min(one.limit, other.limit)
    shared, here, there = np.intersect1d(
        one.hashes, other.hashes, assume_unique=True, return_indices=True
    )
    counts = [sample.counts[sample.hashes <= limit] for sample in (one, other)]
    fewer, more = sorted(int(own.sum()) for own in counts)
    repeated = int(np.minimum(one.counts[here], other.counts[there]).sum())
    if any(len(own) * 2 <= own.sum() for own in counts):
        # A file that repeats its own rows is bound to share some with any other.
        return shared if repeated * 10 > more * 9 else None
    # A later export of a running day holds an earlier one, however much has been added.
    is_within = repeated * 2 > fewer if repeated >= _CONVINCING_ROWS else repeated == fewer > 1
    return shared if is_within or repeated * 2 > more else None


def _row_hashes(batches: list[pa.RecordBatch]) -> _Hashes:
    with _connecting:
        cursor = _engine().cursor()
    with cursor:
        # As a bare stream, since DuckDB would import pandas to scan a table.
        stream = pa.Table.from_batches(batches).__arrow_c_stream__()  # type: ignore[no-untyped-call]
        rows = cursor.from_arrow(stream)
        hashes = rows.project("hash(*COLUMNS(*))").to_arrow_table().column(0)
    return np.concatenate([np.from_dlpack(chunk) for chunk in hashes.chunks])


@cache
def _engine() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config={"threads": 1})
