"""Takes erased people's values out of the messages in Dagster's history of runs."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as db

from tabflow_assets.core.erasure import Mentions
from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.history.instance import dagster_home, open_instance
from tabflow_assets.orchestration.history.sqlite_storage import PooledEventLog
from tabflow_assets.orchestration.private import (
    AssetCheckExecutionsTable,
    AssetKeyTable,
    JobTickTable,
    SqlEventLogStorage,
    SqlEventLogStorageTable,
    SqlScheduleStorage,
)
from tabflow_assets.state.scrubbing import compact

# The fields of Dagster's records that hold prose. The others hold names, by which it finds things.
_PROSE = {"data", "description", "md_str", "message", "skip_reason", "text", "user_message"}
_ROWS_AT_ONCE = 2000


def scrub_runs(project: Project, mentions: Mentions) -> None:
    home = dagster_home(project)
    if not (home.exists() or project.environment.state):
        return
    events, files = SqlEventLogStorageTable.c.event, []
    with open_instance(project) as instance:
        log, ticks = instance.event_log_storage, instance.schedule_storage
        assert isinstance(log, SqlEventLogStorage)
        assert isinstance(ticks, SqlScheduleStorage)
        checks, assets = AssetCheckExecutionsTable.c, AssetKeyTable.c
        for column in (events, checks.evaluation_event, assets.last_materialization):
            _scrub(log.index_connection, column, mentions)
        _scrub(ticks.connect, JobTickTable.c.tick_body, mentions)
        if isinstance(log, PooledEventLog):
            shards = {Path(log.path_for_shard(run)): run for run in log.get_all_run_ids()}
            files = [file for file in home.rglob("*.db") if file not in shards]
            for file, run in shards.items():
                _scrub(partial(log.run_connection, run), events, mentions)
                files.append(file)
    # Each of them, since a kill may have come between the scrubbing of one and this.
    for file in files:
        compact(file)


def _scrub(
    connect: Callable[[], AbstractContextManager[db.Connection]],
    column: db.Column[str],
    mentions: Mentions,
) -> None:
    """In short transactions, so that the runs that go on meanwhile can log."""
    table, last = column.table, -1
    while True:
        page = db.select(table.c.id, column).where(table.c.id > last, column.is_not(None))
        with connect() as connection:
            rows = connection.execute(page.order_by(table.c.id).limit(_ROWS_AT_ONCE)).all()
        for last, text in rows:
            stored = json.loads(text)
            if (clean := _scrubbed(stored, mentions)) != stored:
                update = table.update().where(table.c.id == last, column == text)
                with connect() as connection:
                    connection.execute(update.values({column: json.dumps(clean)}))
        if len(rows) < _ROWS_AT_ONCE:
            return


def _scrubbed(value: Any, mentions: Mentions) -> Any:
    if isinstance(value, list):
        return [_scrubbed(item, mentions) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: mentions.scrubbed_json(own) if key in _PROSE else _scrubbed(own, mentions)
        for key, own in value.items()
    }
