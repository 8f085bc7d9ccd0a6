"""Observes the files of a table whose rows carry their day. Only a new file is decoded."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

from tabflow_assets.core.errors import TransientError, as_failure
from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.table import Table
from tabflow_assets.core.version import VERSION
from tabflow_assets.engine.session import Session
from tabflow_assets.state.cache import Cache
from tabflow_assets.storage.many_days import FileDays, ManyDayArrival
from tabflow_assets.storage.root import FileChanged


def split_folder(session: Session, name: str) -> Path:
    """Where decoded rows wait for the build."""
    return session.project.home / "split" / name


def discard_split_rows(session: Session, name: str) -> None:
    shutil.rmtree(split_folder(session, name), ignore_errors=True)


def decoding_stamp(table: Table) -> str:
    """Changes with all that decides what a file gives, or what is said of a bad one."""
    settings = table.schema, table.settings.load, table.settings.columns, table.partitioning
    return digest_of([VERSION, repr(settings), str(table.naive_zone), *sorted(table.personal)])


class ManyDayFiles:
    """Remembers what each of one table's files holds, from one look to the next."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._known: dict[str, tuple[str, FileDays]] = {}

    def with_days(self, session: Session, arrival: Arrival) -> ManyDayArrival:
        files = arrival.every_file
        definition = decoding_stamp(self._table)
        stamps = {file.path: f"{definition} {file.digest} {file.md5}" for file in files}
        known = {path: e for path, e in self._known.items() if e[0] == stamps.get(path)}
        if new := [file for file in files if file.path not in known]:
            known |= self._learn(session, new, stamps)
        self._known = known
        unread = next((file.path for file in files if file.path not in known), None)
        days = {path: known[path][1] if path in known else FileDays({}) for path in stamps}
        listing = {each.name: getattr(arrival, each.name) for each in fields(arrival)}
        return ManyDayArrival(**listing, days=days, unread=unread)

    def days(self) -> dict[str, list[PartitionKey]]:
        """By path, the days with rows in each file, as of the last look."""
        return {path: list(found.contents) for path, (_, found) in self._known.items()}

    def _learn(
        self, session: Session, files: list[StoredFile], stamps: dict[str, str]
    ) -> dict[str, tuple[str, FileDays]]:
        """Leaves out a file that changes while it is being decoded."""
        cache, learned = Cache(session.state, f"days of files {self._table.name}"), {}
        entries = cache.entries()
        cache.forget(entries.keys() - stamps.keys())
        for file in files:
            stamp, text = entries.get(file.path, ("", ""))
            if stamp != stamps[file.path]:
                try:
                    stamp, text = stamps[file.path], self._decoded(session, file)
                except FileChanged:
                    continue
                cache.put({file.path: (stamp, text)})
            contents, fault = json.loads(text)
            days = {PartitionKey.parse(day): content for day, content in contents.items()}
            learned[file.path] = stamp, FileDays(days, fault)
        return learned

    def _decoded(self, session: Session, file: StoredFile) -> str:
        # Only now, since a run with no new file never pays for Arrow.
        from tabflow_assets.assets.table.splitting import Splitter

        try:
            found = Splitter(session, self._table).days_of(file)
        except FileChanged:
            raise
        except Exception as error:
            raise TransientError(f"{file.path} cannot be read: {as_failure(error)}") from None
        return json.dumps([{day.label: own for day, own in found.contents.items()}, found.fault])
