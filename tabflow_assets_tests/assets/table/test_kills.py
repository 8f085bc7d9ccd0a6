"""A migration is stopped at each of its steps in turn, until one runs to its end."""

import os
import signal
import sys
from contextlib import suppress
from functools import partial
from itertools import count

import pytest

from tabflow_assets.assets.table.migrate import undo
from tabflow_assets.core.errors import TabflowError, UsageError
from tabflow_assets_tests.forking import run_forked
from tabflow_assets_tests.projects.orders_and_totals import (
    ORDERS,
    ROWS,
    define_orders,
    history,
    migrate,
    open_shop,
    remove_definition,
    renewed,
    stored,
)
from tabflow_assets_tests.sandbox import Sandbox, days_in
from tabflow_assets_tests.servers.google_proxy import proxy_to, refusal

RETYPED = ORDERS.replace("code STRING", "code INT64")
CONVERTED = [(day, number, int(code), amount) for day, number, code, amount in ROWS]


def die_at_rename(step):
    """Every change that a reader could see is a rename."""
    renames = count()

    def kill(event, arguments):
        if event == "os.rename" and "/local/" in str(arguments[1]) and next(renames) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)


def assert_records_follow_rows(box, before, *, converted):
    after = stored(box, "lake.orders").records
    if converted:
        assert (history(after), renewed(before, after)) == (history(before), [1, 2])
    else:
        assert after == before
    return after


def test_a_local_migration_killed_at_any_step_leaves_the_old_table_or_the_new(sandbox):
    records = stored(open_shop(sandbox), "lake.orders").records
    for day in (1, 2):
        sandbox.remove(f"orders/2026-03-0{day}/a.csv")
    shapes, seen = [(RETYPED, CONVERTED), (ORDERS, ROWS)], set()
    for step in count():
        (schema, new), (_, old) = shapes
        define_orders(sandbox, schema)
        command = ["schema", "apply", "--breaking"]
        process = run_forked(sandbox.folder, command, partial(die_at_rename, step))
        rows = sandbox.rows("lake.orders")
        assert rows in (old, new)
        assert_records_follow_rows(sandbox, records, converted=rows == new)
        migrate(sandbox)
        assert sandbox.rows("lake.orders") == new
        records = assert_records_follow_rows(sandbox, records, converted=True)
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL
        seen.add("old" if rows == old else "new")
        shapes.reverse()
    assert seen == {"old", "new"}


class Line:
    """To the emulator. Once it is cut nothing gets through, which is all that a kill does."""

    def __init__(self, box, proxy):
        self.box = box
        self._proxy = proxy

    def cut_at(self, step, work):
        """Returns whether the work ended before that write, whose reply is the first lost."""
        writes, cut = count(), []

        def intercept(request):
            if not cut and request.method != "GET":
                reply = request.forward()
                if not reply.ok or next(writes) != step:
                    return reply.status_code, reply.json() if reply.content else {}
                cut.append(request)
            return refusal(403, "accessDenied") if cut else None

        self._proxy.intercept = intercept
        with suppress(TabflowError):
            work()
        self._proxy.intercept = lambda request: None
        return not cut


@pytest.fixture
def line(google_cloud, tmp_path):
    with proxy_to(google_cloud.bigquery_url) as proxy:
        box = Sandbox(tmp_path / "project", google_cloud)
        box.configure(bigquery=box.environment["bigquery"] | {"endpoint": proxy.url})
        yield Line(open_shop(box), proxy)


def rows_in_bigquery(box, google_cloud, name="orders"):
    """As any other tool reads them."""
    table = f"{box.environment['bigquery']['datasets']['lake']}.{name}"
    rows = google_cloud.bigquery().list_rows(table)
    return sorted((str(day), *rest) for day, *rest in map(tuple, rows))


def test_a_bigquery_migration_killed_at_any_step_leaves_the_old_table_or_the_new(
    line, google_cloud
):
    box, records = line.box, stored(line.box, "lake.orders").records
    shapes, seen = [(RETYPED, CONVERTED), (ORDERS, ROWS)], set()
    for step in count():
        (schema, new), (_, old) = shapes
        define_orders(box, schema)
        ended = line.cut_at(step, lambda: migrate(box))
        rows = rows_in_bigquery(box, google_cloud)
        assert rows in (old, new)
        assert_records_follow_rows(box, records, converted=rows == new)
        if ended:
            assert rows == new
            break
        seen.add("old" if rows == old else "new")
        # A run finishes a swap that is owed. Else the next attempt starts from what was left.
        with suppress(UsageError):
            box.run()
            records = assert_records_follow_rows(box, records, converted=True)
            shapes.reverse()
    assert seen == {"old", "new"}


@pytest.mark.thorough
def test_a_bigquery_undo_killed_at_any_step_leaves_one_table_or_the_other(line, google_cloud):
    box = line.box
    define_orders(box, RETYPED)
    migrate(box)

    def take_back():
        with box.session() as session:
            undo(session, session.project.tables["lake.orders"])

    for step in count():
        ended = line.cut_at(step, take_back)
        assert rows_in_bigquery(box, google_cloud) in (ROWS, CONVERTED)
        with suppress(UsageError):
            box.run()
        backup = rows_in_bigquery(box, google_cloud, "orders__tabflow_backup")
        assert [rows_in_bigquery(box, google_cloud), backup] in (
            [ROWS, CONVERTED],
            [CONVERTED, ROWS],
        )
        if ended:
            break
    assert step > 4


@pytest.mark.thorough
def test_a_bigquery_rename_killed_at_any_step_is_finished_by_the_next_run(line):
    box, names = line.box, ["lake.orders", "lake.sales"]
    for step in count():
        old, new = names
        remove_definition(box, old)
        define_orders(box, name=new, renamed_from=old)
        ended = line.cut_at(step, box.run)
        report = box.run()
        assert (days_in(report, "built"), report["warnings"]) == ({}, [])
        assert box.rows(new) == ROWS
        if ended:
            break
        names.reverse()
    assert step > 3
