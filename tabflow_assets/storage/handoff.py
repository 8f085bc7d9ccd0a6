"""Looks into the folders of a hand-off, and judges a day that another domain has handed over."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.load import Load
from tabflow_assets.core.manifest import (
    LARGEST_MANIFEST,
    MANIFEST_NAME,
    ExportedDay,
    Handoff,
    ListedFile,
    Manifest,
    NewerManifest,
    UnreadableManifest,
)
from tabflow_assets.core.partitions import PartitionKey, Period, start_of
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema import Column, Schema, find_column
from tabflow_assets.core.status import InputStatus
from tabflow_assets.core.table import Table
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.root import FileChanged, Storage

EXPORT_AGAIN = "Ask its owner to export the day again, with `tabflow run --force`."
_MOST_LOOKS = 4
_READS_AT_ONCE = 8


def receive(table: Table, day: PartitionKey, found: ExportedDay) -> Handoff:
    manifest, where = found.manifest, found.manifest_path
    if found.unreadable:
        fix = "Upgrade Tabflow." if isinstance(found.unreadable, NewerManifest) else EXPORT_AGAIN
        return Handoff(where, fault=f"{where} {found.unreadable}. {fix}")
    if manifest is None:
        return Handoff(where)
    handoff = Handoff(where, exported_at=manifest.exported_at)
    if misfit := next(_misfits(table, day, manifest), None):
        return replace(handoff, fault=f"{where} {misfit}")
    present = [listed for listed in manifest.files if listed.name in found.files]
    if damage := found.damage:
        intact = not any(listed.difference(found.files[listed.name]) for listed in present)
        return replace(handoff, fault=f"{damage}. {EXPORT_AGAIN}", files_gone=intact)
    files = tuple(
        ListedFile(
            stored.path,
            stored.size,
            # A repair of either the file or its promise must count as a change.
            f"{stored.digest}:{listed.sha256[:16]}",
            manifest.exported_at,
            stored.generation,
            stored.md5,
            promise=listed,
            schema=manifest.columns,
        )
        for listed in present
        for stored in [found.files[listed.name]]
    )
    return replace(handoff, files=files)


def _misfits(table: Table, day: PartitionKey, manifest: Manifest) -> Iterator[str]:
    if manifest.key != day:
        theirs, ours = (str(key or "a whole table") for key in (manifest.day, day))
        yield f"is for {theirs}, not for {ours}. Check load.from, and what was copied there."
    elif manifest.every is not table.partitioning.every:
        yield f"does not fit: {period_mismatch(table, manifest.every)}"
    elif day and table.partitioning and manifest.timezone:
        zones = (ZoneInfo(manifest.timezone), table.partitioning.zone)
        if len({(start_of(day, zone), start_of(day.shifted(1), zone)) for zone in zones}) > 1:
            yield f"does not fit: {zone_mismatch(table, zones[0])}"
    for mismatch in schema_mismatches(table, manifest.columns):
        yield f"does not fit: {mismatch}"


def period_mismatch(table: Table, exported: Period) -> str:
    return (
        f"the export is partitioned by {exported}, and {table.name} by {table.partitioning.every}. "
        f"Set partition.every to {exported} in {table.file('.yaml')}."
    )


def zone_mismatch(table: Table, exported: ZoneInfo) -> str:
    assert table.partitioning
    return (
        f"the export's days are those of {exported.key}, and {table.name} has those of "
        f"{table.partitioning.zone.key}. Set partition.timezone to {exported.key} in "
        f"{table.file('.yaml')}."
    )


def schema_mismatches(table: Table, exported: Schema, *, strict: bool = False) -> Iterator[str]:
    """Unless `strict`, a NULLABLE column may be absent, as it is from days that predate it."""
    load, file = table.settings.load, table.schema_file
    assert load is not None
    renamed = {theirs.lower(): ours for theirs, ours in load.columns.items()}
    sent = tuple(replace(c, name=renamed.get(c.name.lower(), c.name)) for c in exported)
    filled = table.partitioning and find_column(table.schema, table.partitioning.column)
    for path, theirs, ours in _paired(sent, table.schema):
        if theirs and ours:
            yield (
                f'"{path}" is exported as {theirs.sql_type}, and {file} declares {ours.sql_type}. '
                "Declare the same type, and convert it in warehouse/."
            )
        elif theirs and load.unknown_columns == "fail":
            yield (
                f'"{path}" is exported, and {file} does not declare it. Add it as '
                f"{theirs.sql_type}, or set load.unknown_columns to warn."
            )
        elif ours and ours is not filled and (strict or ours.required):
            yield f'{file} declares "{path}", which is not exported. Remove it, or ask for it.'


def _paired(
    sent: Schema, declared: Schema, prefix: str = ""
) -> Iterator[tuple[str, Column | None, Column | None]]:
    """The columns that differ in type, or that only one side has."""
    for theirs in sent:
        ours = find_column(declared, theirs.name)
        if ours is None or (ours.type, ours.repeated) != (theirs.type, theirs.repeated):
            yield prefix + theirs.name, theirs, ours
        else:
            yield from _paired(theirs.fields, ours.fields, f"{prefix}{theirs.name}.")
    for column in declared:
        if find_column(sent, column.name) is None:
            yield prefix + column.name, None, column


def compare_handoff(handoff: Handoff, record: BuildRecord | None, complete: bool) -> InputStatus:
    """A later manifest replaces the day whole, so files that it drops are no loss."""
    sources = InputStatus(complete, handoff.files)
    loaded = record.files if record else ()
    loaded_at = max((datetime.fromisoformat(file.modified) for file in loaded), default=None)
    if handoff.exported_at is None and handoff.fault is None:
        sources.missing = f"no {MANIFEST_NAME} in {handoff.where.rpartition('/')[0]}/ yet"
        sources.vanished = f"{handoff.where} can no longer be found" if record else None
    elif handoff.files_gone and handoff.exported_at == loaded_at:
        sources.vanished = f"the files that {handoff.where} lists can no longer be found"
    elif handoff.fault:
        sources.change = sources.fault = handoff.fault
    elif loaded_at and handoff.exported_at and handoff.exported_at < loaded_at:
        sources.files = ()
        sources.change = sources.fault = (
            f"{handoff.where} was exported at {handoff.exported_at:%Y-%m-%d %H:%M:%S %Z}, so it is "
            f"older than the one already loaded, of {loaded_at:%Y-%m-%d %H:%M:%S %Z}. "
            f"{EXPORT_AGAIN}"
        )
    elif record is not None and not record.adopted:
        if [file.digest for file in loaded] != [file.digest for file in handoff.files]:
            sources.change = f"{handoff.where} lists a correction"
        else:
            sources.renamed = sources.loaded_files != loaded
            sources.delivery = record.delivery
    return sources


def look_in_folder(
    storage: Storage, state: StateStore, folder: str, days: Sequence[PartitionKey]
) -> dict[PartitionKey, ExportedDay]:
    """A correction removes the old files, so damage counts only if its manifest outlasts it."""
    found: dict[PartitionKey, ExportedDay] = {}
    for _ in range(_MOST_LOOKS):
        if not days:
            return found
        try:
            seen = _look(storage, state, folder, days)
        except FileChanged:
            continue
        days = [
            day
            for day, now in seen.items()
            if now.damage and (day not in found or found[day].manifest != now.manifest)
        ]
        found.update(seen)
    if days:
        raise TransientError(
            f"The manifests in {folder}/ keep changing. Run again once they are written."
        )
    return found


def _look(
    storage: Storage, state: StateStore, folder: str, days: Sequence[PartitionKey]
) -> dict[PartitionKey, ExportedDay]:
    # Manifests first: they are written last, so their files are then sure to be listed.
    manifests = _list(storage, f"{folder}/{MANIFEST_NAME}", days)
    parts = _list(storage, f"{folder}/*.parquet", days)
    texts = _read_all(
        storage, state, [file for found in manifests.values() for file in found.files]
    )
    seen = {}
    for day, found in manifests.items():
        own_folder = found.where.rpartition("/")[0]
        files = {file.path.rpartition("/")[2]: file for file in parts[day].files}
        try:
            manifest = Manifest.from_json(texts[found.files[0].path]) if found.files else None
            seen[day] = ExportedDay(own_folder, files, manifest)
        except UnreadableManifest as unreadable:
            seen[day] = ExportedDay(own_folder, files, unreadable=unreadable)
    return seen


def _list(
    storage: Storage, pattern: str, days: Sequence[PartitionKey]
) -> dict[PartitionKey, Arrival]:
    """Only the folder of a week's or a month's first day is its own."""
    load = Load.model_validate({"from": pattern})
    found = find_arrivals(storage, load, [day.first_day for day in days])
    return {day: found[day] for day in days}


def _read_all(storage: Storage, state: StateStore, files: Sequence[StoredFile]) -> dict[str, str]:
    if not files:
        return {}
    cache, paths = Cache(state, "manifests"), [file.path for file in files]
    known = cache.entries(min(paths), max(paths))
    if new := [file for file in files if known.get(file.path, ("", ""))[0] != _stamp(file)]:
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            texts = pool.map(lambda file: _read(storage, file), new)
            learned = {f.path: (_stamp(f), text) for f, text in zip(new, texts, strict=True)}
        cache.put(learned)
        known |= learned
    return {path: known[path][1] for path in paths}


def _read(storage: Storage, file: StoredFile) -> str:
    """Of one that is too long, a beginning that is no longer JSON."""
    with storage.open(file) as stream:
        text = stream.read(LARGEST_MANIFEST).decode("utf-8-sig", "replace")
    # Postgres cannot store a NUL, and JSON cannot hold either character.
    return text.replace("\0", "\1")


def _stamp(file: StoredFile) -> str:
    return f"{file.generation} {file.digest}"
