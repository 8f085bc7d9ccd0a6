"""`schema infer` for a lake table: finds samples, drafts their pattern, and proves the draft."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from tabflow_assets.core.errors import DataError, InvalidProject, UsageError, count
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import UNPARTITIONED, WHOLE, PartitionKey, Periodic
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.delivery import Delivery
from tabflow_assets.ingest.infer import MOST_FILES, Draft, draft_columns
from tabflow_assets.ingest.values.arrays import pc
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.loader import load_project
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets.storage.pattern import PROJECT_ROOT, PathPattern
from tabflow_assets.storage.root import Root

_DAY = re.compile(r"(?<!\d)(20\d\d)([-/_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?=\d{6}\D|\D|$)")
_ENDING = re.compile(r"(\.[A-Za-z]{2,7})?(\.(gz|zst|zip))?$", re.IGNORECASE)
_DAY_NAMES = {"day", "date", "dt", "ds", "日付", "日", "datum", "tag", "fecha"}
_DAY_NAMES |= {"report_date", "date_start", "reporting_starts", "segments_date", "stat_date"}
_UTC = ZoneInfo("UTC")
_Span = tuple[date, date]


@dataclass(frozen=True)
class Samples:
    root: Root
    given: str
    """What was asked for, as `load.from` would spell it."""
    files: list[StoredFile]
    is_outside: bool
    """Whether neither a storage root nor the project holds them."""


@contextmanager
def find_samples(path: str, folder: Path, env: str | None) -> Iterator[Samples]:
    """The path may be on this machine, from here or from the project, or in a storage root."""
    project, invalid = None, None
    try:
        project = load_project(folder, env) if (folder / PROJECT_FILE).is_file() else None
    except InvalidProject as error:
        project, invalid = error.project, error
    locations = project.environment.storage if project else {}
    local = {
        name: project.resolve(at) for name, at in locations.items() if project and "://" not in at
    }
    places = [Path(path), folder / path]
    name, _, rest = path.partition("/")
    for place in places + ([local[name] / rest] if name in local else []):
        if (samples := _local_samples(place, {**local, PROJECT_ROOT: folder})).files:
            yield samples
            return
    if project and name in locations.keys() - local.keys():
        with Session(project) as session:
            root, given = session.storage.root_of(path), path.rstrip("/")
            if files := _matching(root, given):
                yield Samples(root, given, files, is_outside=False)
                return
    raise invalid or UsageError(
        f"No file matches {path}. Give a file, a folder or a pattern such as landing/ads/*.csv, "
        "on this machine or starting with the name of a storage root."
    )


def _local_samples(place: Path, roots: dict[str, Path]) -> Samples:
    place = place.parent.resolve() / place.name if place.is_file() else place.resolve()
    name = next((name for name, at in roots.items() if place.is_relative_to(at.resolve())), None)
    base = roots[name].resolve() if name else next(p for p in place.parents if p.is_dir())
    root = LocalRoot(name or PROJECT_ROOT, base)
    given = "/".join([root.name, *place.relative_to(base).parts])
    return Samples(root, given, _matching(root, given), is_outside=name is None)


def _matching(root: Root, given: str) -> list[StoredFile]:
    if "/" in given and (itself := root.list(given, given.__eq__)):
        return itself
    try:
        patterns = [PathPattern(text) for text in (f"{given}/**/*", given) if "/" in text]
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    return [file for each in patterns for file in root.list(each.prefix(), each.matches)]


def draft_table(name: str, samples: Samples, encoding: str | None) -> tuple[Draft, dict[str, Any]]:
    """The draft, and the table's YAML. The draft's last note says whether the samples load."""
    files = _spread(samples.files)
    draft = draft_columns(files, samples.root.open, encoding)
    paths = [file.path for file in samples.files]
    settings: dict[str, Any] = {"load": {"from": _undated_pattern(samples, encoding), **draft.load}}
    column = next((c for c in draft.schema if _names_the_day(c)), None)
    spans = _Trial(name, draft, settings).spans(files, samples.root, column) if column else []
    # A table of days that is kept with the project, such as of holidays, is read whole.
    is_seed = samples.root.name == PROJECT_ROOT and paths == [samples.given]
    if column and not is_seed and any(first < last for first, last in spans):
        _lay_out_many_days(settings, column, spans, draft)
    elif all(map(_day_in, paths)):
        days = [_day_in(path) for path in paths]
        settings["load"]["from"] = _dated_pattern(paths, samples.given)
        agrees = all(span[0] == _day_in(f.path) for f, span in zip(files, spans, strict=False))
        own = _partition_column(draft, column if agrees else None)
        settings["partition"] = {"column": own, "start": min(filter(None, days))}
    if len(files) < len(paths):
        draft.notes.append(f"{len(files)} of the {len(paths)} files were read, evenly spread.")
    draft.notes += _Trial(name, draft, settings).verdict(files, samples)
    return draft, settings


def _spread(files: list[StoredFile]) -> list[StoredFile]:
    most = min(len(files), MOST_FILES)
    return [files[n * (len(files) - 1) // max(1, most - 1)] for n in range(most)]


def _day_in(path: str) -> date | None:
    with suppress(ValueError):
        if found := _DAY.search(path):
            return date(int(found[1]), int(found[3]), int(found[4]))
    return None


def _names_the_day(column: Column) -> bool:
    names = {column.name.lower(), (column.description or "").lower()}
    return column.sql_type == ColumnType.DATE and bool(names & _DAY_NAMES)


def _lay_out_many_days(
    settings: dict[str, Any], column: Column, spans: Sequence[_Span], draft: Draft
) -> None:
    # Files of the very same days are parts of one export, such as one for each account.
    are_parts = any(one == other for one, other in combinations(spans, 2))
    settings["load"]["keep"] = "all" if are_parts else "latest"
    settings["partition"] = {"column": column.name, "start": min(spans)[0]}
    draft.notes.append(
        f'A file holds many days, so each row goes to the day in "{column.name}". Check load.keep: '
        "with latest each day comes from the newest file that spans it; with all, files add up."
    )


def _partition_column(draft: Draft, own: Column | None) -> str:
    if own:
        draft.notes.append(f'"{own.name}" must agree with the day in each path.')
        return own.name
    name = "file_day" if find_column(draft.schema, "day") else "day"
    added = Column(
        name, ColumnType.DATE, ColumnMode.REQUIRED, description="The day in the file's path"
    )
    draft.schema = (added, *draft.schema)
    draft.notes.append(
        f'"{name}" is filled from each path. If the rows already state that day, partition by '
        "their column instead, and it will be checked."
    )
    return name


def _folders(paths: Sequence[str], given: str) -> str:
    """What the paths' folders have in common, with * for each that varies or is numbered."""
    split, named = [path.split("/")[:-1] for path in paths], given.split("/")
    folders = []
    for depth, parts in enumerate(zip(*split, strict=False)):
        is_named = parts[0] in named[depth : depth + 1] and not _DAY.search(parts[0])
        folder = parts[0] if is_named else _without_numbers(parts[0])
        is_common = len({*parts}) == 1 or {*map(_without_numbers, parts)} == {folder}
        folders.append(folder if is_common else "*\0*" if all("\0" in p for p in parts) else "*")
    return "/".join(folders + ["**"] * (len(set(map(len, split))) > 1))


def _without_numbers(name: str) -> str:
    return re.sub(r"[0-9{}]+(?:[-_.:T][0-9]+)*", "*", name)


def _ending(names: Sequence[str]) -> str:
    endings = {found[0].lower() for name in names if (found := _ENDING.search(name))}
    return endings.pop() if len(endings) == 1 else ""


def _undated_pattern(samples: Samples, encoding: str | None) -> str:
    """As wide as it can be without taking in files that have other columns."""
    paths, asked = [file.path for file in samples.files], samples.given.rpartition("/")[2]
    folders, names = _folders(paths, samples.given), [path.rpartition("/")[2] for path in paths]
    ending = _ending(names)
    if re.search(r"[*?{]", asked) and _ENDING.sub("", asked) != asked and paths != [samples.given]:
        return f"{folders}/{re.sub(r'[{].*[}]', '*', asked)}"
    if paths != [samples.given]:
        is_whole_folder = paths[0].startswith(f"{samples.given}/")
        start = "" if is_whole_folder else re.split(r"[*?{]", asked)[0]
        return f"{folders}/{start if all(n.startswith(start) for n in names) else ''}*{ending}"
    stem = _ENDING.sub("", asked)
    # A file that is kept with the project is edited, and not followed by others.
    if samples.root.name == PROJECT_ROOT and not re.search(r"[\d{}]", stem):
        return f"{folders}/{asked}"
    starts = [re.split(r"[\W\d_]", stem)[0], re.split(r"[\d{}]", stem)[0], stem]
    for start in [""] * ("/" in folders) + [start for start in starts if start]:
        text = f"{folders}/{re.sub('[{}]', '?', start)}*{ending}"
        if samples.is_outside or _are_alike(_matching(samples.root, text), samples, encoding):
            return text
    return f"{folders}/{re.sub('[{}]', '?', asked)}"


def _are_alike(files: list[StoredFile], samples: Samples, encoding: str | None) -> bool:
    if files == samples.files:
        return True
    try:
        drafts = [
            draft_columns([f], samples.root.open, encoding) for f in samples.files + _spread(files)
        ]
    except DataError:
        return False
    return len({frozenset(column.name for column in draft.schema) for draft in drafts}) == 1


def _dated_pattern(paths: Sequence[str], given: str) -> str:
    """The first date of a path names its day. Any later one is as free as any other number."""
    gap = next(filter(None, map(_DAY.search, paths)))[2]
    marked = [_DAY.sub("\0", path, count=1) for path in paths]
    names = [path.rpartition("/")[2] for path in marked]
    forms, ending = {*map(_without_numbers, names)}, _ending(names)
    name = f"*{ending}"
    if all("\0" in each for each in names):
        name = forms.pop() if len(forms) == 1 else f"*\0*{ending}"
    elif (asked := given.rpartition("/")[2]) and re.search(r"[*?].*\.\w+$", asked):
        name = asked
    token = "{date}" if gap == "-" else f"{{date:%Y{gap}%m{gap}%d}}"
    folders = _folders(marked, given)
    return f"{folders}/{name}".replace("\0", token)


@dataclass
class _Trial:
    """Loads files through a draft's very pattern and settings, and stores nothing."""

    name: str
    draft: Draft
    settings: dict[str, Any]

    def _table(self) -> Table:
        settings = TableSettings.model_validate(self.settings)
        own = settings.partition
        days = Periodic(own.column, _UTC, PartitionKey.of(own.start)) if own and own.start else None
        return Table(self.name, self.draft.schema, settings, days or UNPARTITIONED, naive_zone=_UTC)

    def spans(self, files: Sequence[StoredFile], root: Root, column: Column) -> list[_Span]:
        """Each file's first and last day; none if a file does not load, or a row has no day."""
        spans = []
        for file in files:
            try:
                batches = Delivery(self._table(), WHOLE, [file], root.open).batches()
                days = {day for b in batches for day in pc.unique(b[column.name]).to_pylist()}
            except DataError:
                return []
            if None in days:
                return []
            spans += [(min(days), max(days))] if days else []
        return spans

    def verdict(self, files: Sequence[StoredFile], samples: Samples) -> list[str]:
        table, pattern = self._table(), PathPattern(self.settings["load"]["from"])
        if missed := [file.path for file in samples.files if not pattern.matches(file.path)]:
            return [f"The samples do not load with this draft yet: load.from misses {missed[0]}."]
        by_day: dict[tuple[PartitionKey, str], list[StoredFile]] = defaultdict(list)
        for file in files:
            by_day[pattern.day_of(file.path)[1], file.path * table.has_many_day_files].append(file)
        deliveries = [
            Delivery(table, day, own, samples.root.open) for (day, _), own in by_day.items()
        ]
        try:
            rows = sum(len(batch) for delivery in deliveries for batch in delivery.batches())
        except DataError as error:
            return [f"The samples do not load with this draft yet: {error}"]
        totals = sum(delivery.left_out.totals for delivery in deliveries)
        notes = sum(delivery.left_out.notes for delivery in deliveries)
        parts = [f"{totals:,} as totals"] * bool(totals) + [f"{notes:,} as a footer"] * bool(notes)
        verdict = f"All {count(rows, 'row')} of the samples load with this draft."
        if parts:
            verdict = (
                f"{rows:,} of the samples' {count(rows + totals + notes, 'row')} load with this "
                f"draft, which leaves out {' and '.join(parts)}."
            )
        if line := next(filter(None, (each.left_out.footer_line for each in deliveries)), None):
            verdict += f" That is not counting what load.footer cuts off, from line {line} on."
        if samples.is_outside:
            verdict = (
                "The samples are in neither the project nor a storage root, so load.from does not "
                f"reach them yet. Copy them there, and correct it. Then: {verdict}"
            )
        return [*(warning for delivery in deliveries for warning in delivery.warnings), verdict]
