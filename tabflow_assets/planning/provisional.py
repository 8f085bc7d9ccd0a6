"""Finds the provisional days that an unpartitioned table holds, though it has no days itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.records import Records
from tabflow_assets.model.table import Table


@dataclass(frozen=True)
class ProvisionalInputs:
    tables: Mapping[str, Table]
    records: Mapping[str, Records]
    now: datetime

    def of(self, table: Table) -> Iterator[tuple[str, DayKey]]:
        """The days with rows that it reads, itself or through other unpartitioned tables."""
        for upstream in map(self.tables.__getitem__, table.inputs):
            if upstream.partition is None:
                yield from self.of(upstream)
                continue
            for day, record in self.records[upstream.name].items():
                if record.rows and not self._is_complete(upstream, day):
                    yield upstream.name, day

    def _is_complete(self, table: Table, day: DayKey) -> bool:
        """Also where the run that is being planned has yet to note that in the record."""
        if (record := self.records[table.name].get(day)) is None:
            return False
        return record.complete or (
            not record.lacks
            and table.is_over(day, self.now)
            and all(self._is_complete(*read) for read in self._days_read(table, day))
        )

    def _days_read(self, table: Table, day: DayKey) -> Iterator[tuple[Table, DayKey]]:
        for name, reading in table.inputs.items():
            upstream, stored = self.tables[name], self.records[name]
            if upstream.partition and (window := table.days_read(day, upstream)):
                days = window.clipped(upstream.partition.start, upstream.partition.end)
                yield from ((upstream, d) for d in days if d in stored or not reading.optional)
