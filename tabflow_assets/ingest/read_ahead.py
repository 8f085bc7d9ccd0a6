"""Decodes a run's first days on a second core, while the first is still starting the run."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import pyarrow as pa

from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.delivery import Delivery
from tabflow_assets.ingest.formats.source import OpenFile
from tabflow_assets.ingest.limits import MB

_MOST_BYTES = 64 * MB


class _Begun(Delivery):
    @cached_property
    def _rest(self) -> Iterator[pa.RecordBatch]:
        return super().batches()

    @cached_property
    def _decoded(self) -> deque[pa.RecordBatch]:
        return deque()

    def decode_ahead(self) -> Iterator[int]:
        """Yields the size of each batch."""
        for batch in self._rest:
            self._decoded.append(batch)
            yield batch.nbytes

    def batches(self) -> Iterator[pa.RecordBatch]:
        while self._decoded:
            yield self._decoded.popleft()
        yield from self._rest


class ReadAhead:
    """Only ever saves time: a build that finds other files under its lock reads those."""

    def __init__(self, open_file: OpenFile) -> None:
        self._open_file = open_file
        self._begun: dict[tuple[str, DayKey, tuple[StoredFile, ...]], _Begun] = {}
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, table: Table, days: Mapping[DayKey, Sequence[StoredFile]]) -> None:
        self._thread = threading.Thread(target=self._decode, args=(table, days), daemon=True)
        self._thread.start()

    def delivery(self, table: Table, day: DayKey, files: Sequence[StoredFile]) -> Delivery:
        """It goes on from where reading ahead got to, if that read these very files."""
        self._stop()
        begun = self._begun.pop((table.name, day, tuple(files)), None)
        return begun or Delivery(table, day, files, self._open_file)

    def close(self) -> None:
        self._stop()
        self._begun.clear()

    def _stop(self) -> None:
        self._wanted.set()
        if self._thread:
            self._thread.join()

    def _decode(self, table: Table, days: Mapping[DayKey, Sequence[StoredFile]]) -> None:
        held = 0
        for day, files in days.items():
            if self._wanted.is_set():
                return
            key = table.name, day, tuple(files)
            begun = self._begun[key] = _Begun(table, day, files, self._open_file)
            try:
                for size in begun.decode_ahead():
                    held += size
                    if held > _MOST_BYTES or self._wanted.is_set():
                        return
            except Exception:
                # The build reads the day again, and reports the fault.
                del self._begun[key]
