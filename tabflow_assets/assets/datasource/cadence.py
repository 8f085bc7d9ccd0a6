"""When a datasource is due, and when it is late. Pure: the caller brings the clock."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tabflow_assets.assets.datasource.policy import MISMATCH
from tabflow_assets.assets.datasource.state import RefreshState
from tabflow_assets.core.backoff import Backoff, is_ahead, wait_left
from tabflow_assets.core.partitions import WHOLE, PartitionKey, describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, digest_of, version_of
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.status import Caveats
from tabflow_assets.core.tableau import (
    DEFAULT_POLL_INTERVAL,
    DEFAULT_RETRY_DELAY,
    Datasource,
    Hours,
    TableauSettings,
)

NEVER_REFRESHED = "it has not been refreshed yet"
FAILS_FOR_GOOD = "it fails in a way that another job cannot mend"

# For a sensor to notice that a refresh is due, and for its run to start.
_LAUNCH_TIME = timedelta(minutes=1)
_LONGEST_IN_DELAYS = 64
_AFTER_A_LASTING_FAILURE = Backoff(timedelta(hours=1), timedelta(hours=8))
_BETWEEN_CHECKS = Backoff(timedelta(minutes=5), timedelta(hours=8))
# New rows seldom mend a failed job, and may come every few minutes.
_TRIES_FOR_NEW_ROWS = 3


@dataclass(frozen=True)
class RefreshDecision:
    due: bool
    reason: str
    held: bool = False
    """Whether a table that failed or waits keeps it from being refreshed."""
    causes: frozenset[str] = frozenset()
    """That table, where it is known."""
    check_only: bool = False
    """Whether all that is due is to verify the last refresh, which takes no job."""


def tables_version(datasource: Datasource, records: Mapping[str, Records]) -> str | None:
    """Changes whenever the rows of a table that it reads do. None while one was never built."""
    if not all(records[name] for name in datasource.reads):
        return None
    versions = [f"{name}:{version_of(records[name])}" for name in sorted(datasource.reads)]
    return digest_of(versions) if versions else ""


def decide_refresh(
    datasource: Datasource,
    state: RefreshState,
    tables_version: str | None,
    *,
    now: datetime,
    zone: ZoneInfo,
    tableau: TableauSettings | None,
    automatic: bool,
) -> RefreshDecision:
    """`tables_version` is "" if it reads no table, and None if one was never built."""
    if tables_version is None:
        return RefreshDecision(False, "a table that it reads has not been built yet", held=True)
    need = _need(datasource, state, tables_version, now, tableau)
    if need.check_only and automatic and state.checked_at:
        wait = wait_left(_BETWEEN_CHECKS.delay(state.failed_checks), state.checked_at, now)
        return RefreshDecision(not wait, need.reason, check_only=True)
    if need.check_only or not need.due:
        return need
    if rest := _rest(datasource, state, tables_version, now, automatic=automatic):
        return RefreshDecision(
            False,
            f"{FAILS_FOR_GOOD}, so it is tried again in {format_duration(rest)}, or by "
            f"`tabflow refresh`: {state.failure}",
        )
    hours = datasource.settings.hours
    if hours and Hours.parse(hours).open_for(now, zone) is None:
        return RefreshDecision(False, f"{need.reason}, but it waits for its hours, {hours}")
    if automatic and state.failed_at and state.failed_runs:
        delay = tableau.retry_delay if tableau else DEFAULT_RETRY_DELAY
        backoff = Backoff(delay, delay * _LONGEST_IN_DELAYS)
        if wait := wait_left(backoff.delay(state.failed_runs), state.failed_at, now):
            left = format_duration(wait)
            return RefreshDecision(False, f"{need.reason}, and it is tried again in {left}")
    return need


def settings_digest(datasource: Datasource) -> str:
    return digest_of([datasource.settings.model_dump_json()])


def _rest(
    datasource: Datasource, state: RefreshState, version: str, now: datetime, *, automatic: bool
) -> timedelta | None:
    """What is left of the wait after a lasting failure, unless something has changed since."""
    setback = state.setback
    if not (setback and setback.lasting_runs and state.failed_at):
        return None
    # The job behind a mismatch does bring the new rows.
    rows_count = setback.signature == MISMATCH or setback.lasting_runs <= _TRIES_FOR_NEW_ROWS
    is_new = rows_count and version != setback.tables_version
    is_first = setback.repeats == 1 and not automatic
    if is_new or is_first or setback.settings != settings_digest(datasource):
        return None
    return wait_left(_AFTER_A_LASTING_FAILURE.delay(setback.lasting_runs), state.failed_at, now)


def is_full_due(datasource: Datasource, state: RefreshState, now: datetime) -> bool:
    """After the clock was set back, it falls due once a refresh has been noted by the new one."""
    every = datasource.settings.full_every
    if every is None or state.full_at is None:
        return every is not None
    is_unknown = is_ahead(state.succeeded_at or now, now)
    return not (is_unknown or wait_left(every, state.full_at, now))


def behind_notice(datasource: Datasource, behind: str) -> str:
    return (
        f"{behind}, and an incremental refresh cannot mend that. If the tables hold all of its "
        f"history, allow full refreshes with `full_every` in {datasource.file}. To keep the "
        f"extract as it is, use `tabflow run {datasource.name} --accept-loss`"
    )


def is_urgent(
    datasource: Datasource, state: RefreshState, *, now: datetime, tableau: TableauSettings | None
) -> bool:
    """Whether a refresh must start now to keep `fresh_within`."""
    limit = datasource.settings.fresh_within
    if limit is None:
        return False
    if state.succeeded_at is None:
        return True
    return not wait_left(limit - _head_start(limit, state, tableau), state.succeeded_at, now)


def overdue_by(
    datasource: Datasource, state: RefreshState, *, now: datetime, zone: ZoneInfo
) -> timedelta | None:
    """How far it is past `fresh_within`, or None if it is not, or was never refreshed.

    Age that `hours` forces on it is no fault, so when they begin it has time to catch up.
    """
    limit, hours = datasource.settings.fresh_within, datasource.settings.hours
    if limit is None or state.succeeded_at is None:
        return None
    age = now - state.succeeded_at
    if age <= limit:
        return None
    if hours:
        window = Hours.parse(hours)
        open_for = window.open_for(now, zone)
        missed_a_whole_day = age > limit + timedelta(days=1)
        catching_up = open_for is None or open_for < min(limit, window.length) / 2
        if catching_up and not missed_a_whole_day:
            return None
    return age - limit


def _need(
    datasource: Datasource,
    state: RefreshState,
    tables_version: str,
    now: datetime,
    tableau: TableauSettings | None,
) -> RefreshDecision:
    settings = datasource.settings
    if state.failed_runs:
        return RefreshDecision(True, "its last refresh failed")
    if not (settings.reads or settings.fresh_within or settings.full_every):
        return RefreshDecision(
            False, "it has neither `reads` nor `fresh_within`, so only `tabflow refresh` starts one"
        )
    if state.succeeded_at is None:
        return RefreshDecision(True, NEVER_REFRESHED)
    if settings.fresh_within and is_ahead(state.succeeded_at, now):
        return RefreshDecision(True, "the clock was set back, so its age is not known")
    age = max(now - state.succeeded_at, timedelta(0))
    if settings.fresh_within and is_urgent(datasource, state, now=now, tableau=tableau):
        limit = format_duration(settings.fresh_within)
        return RefreshDecision(
            True, f"it is {format_duration(age)} old, and must be fresh within {limit}"
        )
    if is_full_due(datasource, state, now):
        return RefreshDecision(True, "`full_every` asks for a full refresh")
    if not settings.reads or tables_version == state.tables_version:
        return _need_without_change(datasource, state)
    if wait := wait_left(settings.min_interval or timedelta(0), state.succeeded_at, now):
        left = format_duration(wait)
        return RefreshDecision(False, f"its tables changed, but `min_interval` holds it for {left}")
    return RefreshDecision(True, "a table that it reads has published")


def _need_without_change(datasource: Datasource, state: RefreshState) -> RefreshDecision:
    if state.behind and datasource.settings.allows_full:
        return RefreshDecision(True, f"{state.behind}, which takes a full refresh")
    if state.behind:
        return RefreshDecision(False, behind_notice(datasource, state.behind))
    if state.unverified and datasource.settings.verify:
        return RefreshDecision(
            True, f"refreshed, not verified: {state.unverified}", check_only=True
        )
    return RefreshDecision(False, "it is up to date")


def _head_start(
    limit: timedelta, state: RefreshState, tableau: TableauSettings | None
) -> timedelta:
    """Time for the queue, a job that fails, and one that succeeds; at most half of the limit."""
    if state.typical_duration is None:
        return limit / 2
    pauses = (
        tableau.retry_delay + tableau.poll_interval
        if tableau
        else DEFAULT_RETRY_DELAY + DEFAULT_POLL_INTERVAL
    )
    queue = max(state.typical_wait or timedelta(0), limit / 10)
    return min(limit / 2, _LAUNCH_TIME + queue + 2 * state.typical_duration + pauses)


def disagreement(
    project: Project, datasource: Datasource, caveats: Caveats
) -> RefreshDecision | None:
    """The decision to wait, if one of its tables has taken in a delivery that another failed on."""
    for failed in project.upstream_of(datasource.reads):
        missed = {day: c.missed for day, c in caveats.get(failed.name, {}).items() if c.missed}
        for day, inputs in missed.items():
            origins = {table.name for table in project.upstream_of(inputs)}
            for other in datasource.reads:
                if _reaches(project, other, origins, failed.name) and not _is_held(
                    caveats, other, day
                ):
                    on = f" on {describe_keys([day])}" if day else ""
                    how = f"{failed.name} failed{on} with data that {other} has taken in"
                    return RefreshDecision(
                        False, f"its tables disagree: {how}", True, frozenset([failed.name])
                    )
    return None


def _reaches(project: Project, name: str, origins: Collection[str], avoided: str) -> bool:
    """Whether the table is one of the origins, or reads one other than through `avoided`."""
    reached = set(origins)
    for table in project.upstream_of([name]):
        if table.name != avoided and not reached.isdisjoint(table.inputs):
            reached.add(table.name)
    return name in reached


def _is_held(caveats: Caveats, name: str, day: PartitionKey) -> bool:
    own = caveats.get(name, {})
    return any(caveat.holds for key, caveat in own.items() if day is WHOLE or key in (day, WHOLE))
