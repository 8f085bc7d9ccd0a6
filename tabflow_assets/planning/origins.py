"""Tells one change to a frozen day's inputs from another, however often they are rebuilt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.records import Records, digest_of
from tabflow_assets.model.table import Table


@dataclass(frozen=True)
class Origins:
    tables: Mapping[str, Table]
    records: Mapping[str, Records]
    now: datetime
    _known: dict[tuple[str, DayKey], str] = field(default_factory=dict)

    def of_inputs(self, table: Table, day: DayKey) -> Iterator[str]:
        """Leaves out unpartitioned inputs, whose daily changes would repeat the news for ever."""
        for upstream in map(self.tables.__getitem__, table.inputs):
            window = (d for days in table.reach(day, upstream).awaited for d in days)
            yield from (self._of(upstream, d) for d in window if d in self.records[upstream.name])

    def _of(self, table: Table, day: DayKey) -> str:
        if (key := (table.name, day)) not in self._known:
            record = self.records[table.name][day]
            if record.files:
                parts = sorted({file.digest for file in record.files})
            elif table.source and not table.is_past_freeze(day, self.now):
                parts = list(self.of_inputs(table, day))
            else:
                parts = [record.version] if record.rows else []
            self._known[key] = digest_of([table.name, str(day), record.definition, *parts])
        return self._known[key]
