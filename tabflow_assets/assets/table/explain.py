"""What people are told of a table: in the UI, in a run's warnings, in `status` and in `why`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from tabflow_assets.assets.table.checks import check_descriptions
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.assets.table.watch import watch_descriptions
from tabflow_assets.core.export import export_named_by
from tabflow_assets.core.load import Load
from tabflow_assets.core.partitions import (
    WHOLE,
    PartitionKey,
    Period,
    consecutive_ranges,
    describe_keys,
    in_order,
    named,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import State
from tabflow_assets.core.table import PythonSource, SqlSource, Table
from tabflow_assets.engine.asset import Action, Attention, Command, Presentation
from tabflow_assets.engine.results import Notice
from tabflow_assets.storage.deliveries import distinct_files
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.root import Storage

_MOST_DAYS = {Period.DAY: 1, Period.WEEK: 7, Period.MONTH: 31}
_LANGUAGES = {SqlSource: "sql", PythonSource: "pandas", type(None): "file"}


def presentation(project: Project, table: Table) -> Presentation:
    source, settings, days = table.source, table.settings, table.partitioning
    metadata = {
        "dagster/table_name": table.name,
        f"{days.every}s": f"by {days.column}, in {days.zone.key}" if days else None,
        "kind": _kind(table),
        "file pattern": settings.load and settings.load.path,
        "runs once per day": source.per_day_reason if isinstance(source, SqlSource) else None,
    }
    text = source.text if source else ""
    if isinstance(source, SqlSource):
        text = source.written or text
    lineage = project.lineage.get(table.name)
    # The receiver cannot read the owner's project, so the folder's name stands for the export.
    export = (
        export_named_by(settings.load.path) if settings.load and settings.load.handoff else None
    )
    # A day can be built as it begins, and the next is not late until `due` after its end.
    two = timedelta(2 * _MOST_DAYS[days.every])
    silence = None if settings.due is None or (days and days.end) else two + settings.due
    return Presentation(
        # Dagster's groups nest by slashes, and take only ASCII words between them.
        group=re.sub(r"[^A-Za-z0-9/]", "_", table.file("").rpartition("/")[0]),
        description=settings.description,
        kinds=["bigquery" if project.environment.bigquery else "duckdb", _LANGUAGES[type(source)]],
        metadata={key: value for key, value in metadata.items() if value},
        code={"sql" if isinstance(source, SqlSource) else "python": text} if text else {},
        code_version=table.fingerprint,
        schema=table.schema,
        personal=table.personal,
        lineage={
            name: sorted({o[:2] for o in origins}) for name, origins in lineage.columns.items()
        }
        if lineage
        else None,
        checks=check_descriptions(table) | watch_descriptions(table),
        warning_checks=watch_descriptions(table),
        outside_deps=[export] if export and export not in project.exports else [],
        longest_silence=silence,
    )


def _kind(table: Table) -> str | None:
    settings = table.settings
    if merge := settings.merge:
        return f"{'latest' if settings.latest else 'history'} of {merge.of}"
    return "view" if table.is_view else "cumulative" if table.is_cumulative else None


def warnings(table: Table, plans: Sequence[TablePlan], request: Request) -> Iterator[Notice]:
    yield from _about_files(table, plans)
    yield from _about_lost_inputs(table, plans)
    for plan in plans:
        if plan.inputs.vanished and request.forces(table.name, plan.key):
            yield Notice(plan.key, f"It was not rebuilt: {plan.reason}.")
    if days := [plan.key for plan in plans if plan.is_outdated and plan.action is not Action.RUN]:
        message = "outdated, since the definition changed. Run with --outdated to rebuild."
        yield Notice(WHOLE, f"{describe_keys(days)}: {message}")


def notifications(table: Table, plans: Sequence[TablePlan]) -> dict[str, Notice]:
    found = about_data([*_about_files(table, plans), *_about_lost_inputs(table, plans)])
    for plan in plans:
        day, inputs = plan.key, plan.inputs
        if plan.action is Action.HOLD and plan.record and inputs.change:
            seen = [plan.record.version, *(file.digest for file in inputs.files)]
            # Not inputs that are read whole, whose daily changes would repeat this for ever.
            seen += (read.digest for read in inputs.inputs.values() if read.days)
            found[f"frozen {day} {digest_of(sorted(set(seen)))}"] = Notice(
                day,
                f"It is frozen, so it keeps its figures although {inputs.change}. To take that "
                f"in, run `tabflow restate {table.name} --from {day} --to {day} --reason TEXT`.",
            )
    return found


def about_data(notices: Iterable[Notice]) -> dict[str, Notice]:
    """The warnings as notifications, so that alerts and `status` pass them on."""
    return {
        f"data {notice.key.value_or_none} {digest_of([notice.message])}": notice
        for notice in notices
    }


def _about_lost_inputs(table: Table, plans: Sequence[TablePlan]) -> Iterator[Notice]:
    """Of the days that miss something new, since other days that they read are gone."""
    held = [
        plan
        for plan in plans
        if plan.inputs.lost
        and plan.inputs.vanished
        and not plan.inputs.has_only_lost
        and plan.state is not State.FROZEN
        and (plan.inputs.change or plan.record is None)
    ]
    if held:
        days = [plan.key for plan in held]
        flags = f" --from {days[0]} --to {days[-1]}" if days[0] else ""
        yield Notice(
            WHOLE,
            f"{named(table.name, days)} is not brought up to date, since {held[-1].inputs.lost}. "
            f"To build it from what is left, run `tabflow run {table.name}{flags} --accept-loss`. "
            f"To do so always, set bigquery.allow_expired_inputs in {table.file('.yaml')}.",
        )


def _about_files(table: Table, plans: Sequence[TablePlan]) -> Iterator[Notice]:
    counts_copies = table.settings.load and table.settings.load.counts_copies
    for plan in plans:
        if plan.inputs.warning:
            yield Notice(plan.key, plan.inputs.warning)
        if (plan.action is Action.RUN or plan.inputs.renamed) and not counts_copies:
            first, repeats = distinct_files(plan.inputs.files)
            for repeat in (file for file in repeats if file.size):
                twin = next(file for file in first if file.digest == repeat.digest)
                message = (
                    f"{repeat.path} has the same bytes as {twin.path}, so they count once. "
                    "To count both, set load.duplicates to keep."
                )
                yield Notice(plan.key, message)


def unsettled_days(
    table: Table, plans: Sequence[TablePlan], stored: Records
) -> Iterator[Attention]:
    if advice := monthly_rows(table, stored):
        yield Attention(table.name, f"{table.name} looks monthly", advice)
    last_built = max(stored, default=WHOLE)
    kinds = {
        "is a gap among built days": [
            plan
            for plan in plans
            if table.source is None and plan.state is State.WAITING and plan.key < last_built
        ],
        "is outdated": [p for p in plans if p.is_outdated and p.action is not Action.RUN],
        "is frozen, and its inputs have changed": [p for p in plans if p.action is Action.HOLD],
    }
    for words, found in kinds.items():
        if days := [plan.key for plan in found]:
            yield Attention(
                table.name, f"{named(table.name, days)} {words}", found[-1].reason, days
            )


def monthly_rows(table: Table, stored: Records) -> str | None:
    """What to tell a daily table whose rows are all on the first of a month, if it is one."""
    if not table.partitioning or table.partitioning.every is not Period.DAY:
        return None
    filled = [day for day, record in stored.items() if day and record.rows]
    if len(filled) < 2 or any(day.value.day != 1 for day in filled):
        return None
    return (
        "Its rows are all on the first of a month, but it is partitioned by day. "
        f"Add `every: month` to `partition` in {table.file('.yaml')}, and run "
        "`tabflow schema apply --breaking`."
    )


def outside_the_range(storage: Storage, table: Table, stored: Records) -> Iterator[Attention]:
    """The stored days and the files that a written `start` or `end` leaves out."""
    name, own, load = table.name, table.partitioning, table.settings.load
    if not own:
        return
    setting = f"the `start` or `end` in {table.file('.yaml')} leaves"
    if days := [day for day in stored if day and not own.has(day)]:
        cause = f"{setting} it out, so it is no longer kept up to date, but queries still see it"
        yield Attention(name, f"{named(name, days)} is stored outside its range", cause, days)
    listed = _days_of_files(storage, load, own.every) if load and not load.handoff else {}
    if files := {path: day for path, day in listed.items() if not (own.has(day) or day in stored)}:
        days = in_order(files.values())
        more = f" and {len(files) - 1} more" if len(files) > 1 else ""
        headline = f"{named(name, days)} has files outside its range"
        yield Attention(name, headline, f"{setting} out {max(files)}{more}", days)


def rows_outside_the_range(
    table: Table, files: Mapping[str, Sequence[PartitionKey]]
) -> Iterator[Attention]:
    """The days in files of many days that a written `start` or `end` leaves out."""
    own = table.partitioning
    left_out = {
        day: path
        for path, days in files.items()
        for day in days
        if not own.has(day.within(own.every))
    }
    if days := in_order(left_out):
        cause = (
            f"the `start` or `end` in {table.file('.yaml')} leaves out those rows of "
            f"{left_out[days[-1]]}"
        )
        yield Attention(
            table.name, f"{named(table.name, days)} has rows outside its range", cause, days
        )


def _days_of_files(storage: Storage, load: Load, every: Period) -> dict[str, PartitionKey]:
    pattern, root, days = PathPattern(load.path), storage.root_of(load.path), {}

    def note(path: str) -> bool:
        matches, day = pattern.day_of(path, every)
        if matches and day:
            days[path] = day
        return False  # Only the names matter, so no file is read for its digest.

    if not root.absence():
        root.list(pattern.prefix(), note)
    return days


def advice(
    project: Project, table: Table, plans: Sequence[TablePlan], command: Command
) -> Iterator[str]:
    name, load = table.name, table.settings.load
    if outdated := [plan.key for plan in plans if plan.is_outdated]:
        run = command("run", name, "--outdated")
        yield f"To give {named(name, outdated)} the new definition, run {run}."
    for days in consecutive_ranges(plan.key for plan in plans if plan.action is Action.HOLD):
        restate = command("restate", name, f"--from {days.first} --to {days.last} --reason TEXT")
        yield f"To let the frozen figures change, run {restate}."
    waiting = [plan for plan in plans if plan.state is State.WAITING]
    over = [plan for plan in waiting if plan.inputs.complete and not plan.inputs.being_written]
    if waiting and project.is_external(table):
        lacking = describe_keys(plan.key for plan in waiting)
        yield f"See to the tool that writes {table.settings.external}: it lacks {lacking}."
    elif over and load:
        marker = f", with the {load.wait_for} marker" if load.wait_for else ""
        where = PathPattern(load.path).for_day(over[0].key) if len(over) == 1 else load.path
        yield f"Deliver the files of {named(name, (p.key for p in over))} to {where}{marker}."
