"""Lands a fetched day with its receipt, and looks at what has landed and what a source offers.

The receipt is written after the file. If we are killed between the two, the old receipt names
other bytes and is ignored.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from tabflow_assets.assets.extraction.rules import ExtractionRules, ObservedExtraction
from tabflow_assets.assets.extraction.state import Extractions, Receipt
from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import Records
from tabflow_assets.core.table import Table
from tabflow_assets.engine.session import Session
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.deliveries import choose_latest
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.root import FileChanged, Root, Storage

_EMPTY_GZIP_BYTES = 20


class Notes:
    def __init__(self, root: Root) -> None:
        self._root = root
        # Wildcards never match a name that starts with an underscore, so nothing loads these.
        self._folder = f"{root.name}/_extracted/"

    def under(self, prefix: str) -> dict[str, StoredFile]:
        files = self._root.list(self._folder + prefix, lambda path: not path.endswith(".tmp"))
        return {file.path.removeprefix(self._folder): file for file in files}

    def read(self, file: StoredFile) -> str:
        with self._root.open(file) as stream:
            return stream.read().decode(errors="replace")

    def find(self, name: str) -> str | None:
        file = self.under(name).get(name)
        return None if file is None else self.read(file)

    def write(self, name: str, text: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "note")
            source.write_text(text, encoding="utf-8")
            self._root.put(source, self._folder + name)


@dataclass(frozen=True, slots=True)
class Landed:
    file: StoredFile | None
    """The one that extraction writes."""
    receipt: Receipt | None
    others: tuple[StoredFile, ...]


class Landing:
    def __init__(self, table: Table, storage: Storage, store: Extractions) -> None:
        load, extract = table.settings.load, table.settings.extract
        pattern = extract.landed_pattern(load) if load and extract else None
        if load is None or pattern is None:
            raise UsageError(f"{table.file('.yaml')} has no `extract` that fits its `load`.")
        self._name = table.name
        self._load = load.model_copy(update={"keep": "all"})
        self._pattern = PathPattern(pattern)
        self._storage = storage
        self._root = storage.root_of(pattern)
        self._store = store
        self.notes = Notes(self._root)

    def path(self, day: PartitionKey) -> str:
        return self._pattern.for_day(day)

    def look(self, days: Sequence[PartitionKey]) -> dict[PartitionKey, Landed]:
        arrivals = find_arrivals(self._storage, self._load, days)
        receipts = self._receipts([day for day in days if arrivals[day].files])
        landed = {}
        for day, arrival in arrivals.items():
            path, receipt = self.path(day), receipts.get(day)
            own = next((file for file in arrival.files if file.path == path), None)
            describes_it = own and receipt and receipt.file_digest == own.digest
            others = tuple(file for file in arrival.files if file is not own)
            landed[day] = Landed(own, receipt if describes_it else None, others)
        return landed

    def land(
        self, day: PartitionKey, fetched: Path, receipt: Receipt, before: Receipt | None
    ) -> bool:
        """Returns whether the day's file changed. With the same rows, it is left as it is."""
        digest = before.file_digest if before and before.content == receipt.content else ""
        changed = not digest
        if changed:
            path = self.path(day)
            self._root.put(fetched, path)
            stored = self._root.list(path, path.__eq__)
            if not stored:
                raise TransientError(f"{path} was written, but is not there. Run again.")
            digest = stored[0].digest
        self.notes.write(self._note(day), replace(receipt, file_digest=digest).to_json())
        return changed

    def _note(self, day: PartitionKey) -> str:
        return f"{self._name}/{day.label}.receipt"

    def _receipts(self, days: Sequence[PartitionKey]) -> dict[PartitionKey, Receipt | None]:
        if not days:
            return {}
        files = self.notes.under(f"{self._name}/")
        cache = self._store.receipts(self._name)
        cached, learned = cache.entries(), {}
        receipts: dict[PartitionKey, Receipt | None] = {}
        for day in days:
            if file := files.get(self._note(day)):
                digest, text = cached.get(day.label, ("", ""))
                if digest != file.digest:
                    try:
                        text = self.notes.read(file)
                    except FileChanged:  # Another run is landing this day.
                        continue
                    learned[day.label] = file.digest, text
                receipts[day] = Receipt.from_json(text)
        cache.put(learned)
        return receipts


class ExtractionSurvey:
    """Looks at what has landed for a table, and at what its source offers."""

    def __init__(self, session: Session, rules: ExtractionRules) -> None:
        self._session, self.rules, self.table = session, rules, rules.table
        self.store = Extractions(session.state)

    @cached_property
    def landing(self) -> Landing:
        return Landing(self.table, self._session.storage, self.store)

    def facts(
        self, days: Sequence[PartitionKey], *, ask_source: bool = True
    ) -> dict[PartitionKey, ObservedExtraction]:
        offered = self._offered(days) if ask_source else {}
        facts = {}
        for day, landed in self.landing.look(days).items():
            receipt, arrival = self._receipt(day, landed), offered.get(day) or Arrival("")
            foreign = landed.others[0].path if landed.others and not landed.file else None
            files, superseded = arrival.files, None
            if arrival.deliveries:
                copied = (receipt.sources, receipt.superseded) if receipt else ((), None)
                latest = choose_latest(arrival, *copied)
                files, superseded = latest.files, latest.superseded
            facts[day] = ObservedExtraction(
                receipt, foreign, files, superseded, bool(arrival.being_written)
            )
        return facts

    def _receipt(self, day: PartitionKey, landed: Landed) -> Receipt | None:
        """Where the receipt is lost, a file or a built day still shows that there was a fetch."""
        if landed.receipt:
            return landed.receipt
        if landed.file:
            rows = 0 if landed.file.size <= _EMPTY_GZIP_BYTES else None
            return self._inferred(day, landed.file.modified, rows)
        record = None if landed.others or day is WHOLE else self.records.get(day)
        if record and (record.files or record.rows or record.adopted):
            return Receipt(record.built_at, final=record.complete, rows=record.rows)
        return None

    def _inferred(self, day: PartitionKey, at: datetime, rows: int | None) -> Receipt:
        return Receipt(at, final=day is not WHOLE and self.table.is_over(day, at), rows=rows)

    @cached_property
    def records(self) -> Records:
        return self._session.catalog.records(self.table.name)

    def _offered(self, days: Sequence[PartitionKey]) -> dict[PartitionKey, Arrival]:
        source = self.rules.extract.files
        if source is None:
            return {}
        listed = days if source.names_day else [WHOLE]
        arrivals = find_arrivals(
            self._session.storage, source.as_load(), listed, self._session.now()
        )
        ready = {
            day: arrival
            for day, arrival in arrivals.items()
            if arrival.has_marker or not source.wait_for
        }
        return (
            ready if source.names_day else {day: found for found in ready.values() for day in days}
        )
