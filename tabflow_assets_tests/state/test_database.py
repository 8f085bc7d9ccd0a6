"""What every store relies on, in SQLite and in Postgres."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.state.database import LockBusy
from tabflow_assets_tests.servers.tools import wait_until


def test_values_come_back_as_they_went_in(state):
    state.execute("CREATE TABLE t (a TEXT, b BIGINT, c DOUBLE PRECISION)")
    rows = [("100% ? %s '; \\ 広告 🎉", 2**62, 1774000000.1234567), (None, -1, 0.0)] * 600
    state.execute_many("INSERT INTO t VALUES (?, ?, ?)", rows)
    assert state.execute("SELECT * FROM t") == rows
    assert state.execute("SELECT '?%', COUNT(*) FROM t WHERE b = ?", [-1]) == [("?%", 600)]


def test_a_transaction_that_raises_leaves_nothing_even_from_one_inside_it(state):
    state.execute("CREATE TABLE t (n BIGINT)")

    def write_and_fail():
        with state.transaction():
            state.execute_many("INSERT INTO t VALUES (?)", [[1], [2]])
            raise KeyError

    with pytest.raises(KeyError):
        write_and_fail()
    assert state.execute("SELECT * FROM t") == []


def test_transactions_exclude_each_other_across_threads_and_connections(state, connect):
    state.execute("CREATE TABLE t (n BIGINT)")
    state.execute("INSERT INTO t VALUES (0)")

    def count(database):
        for _ in range(25):
            with database.transaction():
                ((n,),) = database.execute("SELECT n FROM t")
                database.execute("UPDATE t SET n = ?", [n + 1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [state, state, connect(), connect()]))
    assert state.execute("SELECT n FROM t") == [(100,)]


def test_first_openings_may_coincide(connect):
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(lambda _: connect(), range(4)))
    assert databases[0].execute("SELECT * FROM state_format") == [(2,)]


def test_locks_nest_and_exclude_their_own_process_too(state, connect):
    other = connect()
    with state.lock("a"):
        with state.lock("b"):
            assert [other.is_locked(name) for name in "abc"] == [True, True, False]
        assert [other.is_locked(name) for name in "ab"] == [True, False]
        with pytest.raises(LockBusy), state.lock("a", wait=False):
            pass
    assert not other.is_locked("a")


def test_a_thread_that_waits_for_a_lock_holds_up_no_other(state):
    def take():
        with state.lock("a"):
            return "taken"

    with ThreadPoolExecutor(1) as pool:
        with state.lock("a"):
            waiting = pool.submit(take)
            wait_until(waiting.running, "the thread")
            with state.lock("b"):
                assert state.execute("SELECT 1") == [(1,)]
            assert not waiting.done()
        assert waiting.result() == "taken"


def hold_for_ever(kind, arguments):
    with kind(*arguments).lock("a"):
        time.sleep(300)


def test_a_lock_dies_with_its_holder(state, opening):
    holder = multiprocessing.get_context("spawn").Process(target=hold_for_ever, args=opening)
    holder.start()
    try:
        wait_until(lambda: state.is_locked("a"), "the other process's lock")
    finally:
        holder.kill()
    assert wait_until(lambda: not state.is_locked("a"), "its release", seconds=20)


def test_a_newer_format_is_refused(state, connect):
    state.execute("INSERT INTO state_format VALUES (99)")
    with pytest.raises(UsageError, match="A newer Tabflow"):
        connect()
