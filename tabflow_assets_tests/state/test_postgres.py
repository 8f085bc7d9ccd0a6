"""What only a database server can do to us: share itself, restart, refuse and vanish."""

import json
import socket
from contextlib import closing

import pytest

from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.state import postgres
from tabflow_assets.state.postgres import PostgresState, schema_name
from tabflow_assets_tests.projects.two_zones import built_shop, order_file, orders
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.servers.postgres import PASSWORD, run_postgres
from tabflow_assets_tests.servers.tools import free_port, wait_until

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def database(url):
    with closing(PostgresState(url, "shop", "prod")) as opened:
        opened.execute("CREATE TABLE t (a TEXT)")
        yield opened


def end_connections(url):
    """As a restart of the server does."""
    run_postgres(
        url,
        "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid != pg_backend_pid()",
    )


def test_environments_and_projects_share_neither_tables_nor_locks(database, url):
    database.execute("INSERT INTO t VALUES (?)", ["nul\0"])
    for names in (("shop", "dev"), ("Shop", "prod"), ('広告"; --' * 20, "prod")):
        with database.lock("up"), closing(PostgresState(url, *names)) as other:
            other.execute("CREATE TABLE t (a TEXT)")
            assert (other.execute("SELECT * FROM t"), other.is_locked("up")) == ([], False)
    assert database.execute("SELECT * FROM t") == [("nul\\0",)]


def test_after_a_restart_statements_go_on_and_locks_are_taken_again(database, url):
    locks = (
        "SELECT 1 FROM pg_locks JOIN pg_database AS d ON d.oid = database "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    with database.lock("up"):
        end_connections(url)
        database.execute("INSERT INTO t VALUES ('once')")
        end_connections(url)
        assert database.execute("SELECT * FROM t") == [("once",)]
        assert wait_until(lambda: run_postgres(url, locks), "the lock", seconds=30)
    assert run_postgres(url, locks) == []


def test_a_holder_learns_that_its_lock_was_taken_during_a_restart(database, url, monkeypatch):
    monkeypatch.setattr(postgres, "_KEEP_SECONDS", 3600)
    with database.lock("taken"), database.lock("kept"):
        end_connections(url)
        with closing(PostgresState(url, "shop", "prod")) as other, other.lock("taken"):
            database.require_held("kept")
        with pytest.raises(TransientError, match='took the lock "taken"'):
            database.require_held("taken")
    with database.lock("taken"):
        database.require_held("taken")


def test_a_transaction_that_a_restart_cuts_is_never_half_done(database, url):
    def write_twice():
        with database.transaction():
            database.execute("INSERT INTO t VALUES ('first')")
            end_connections(url)
            database.execute("INSERT INTO t VALUES ('second')")

    with pytest.raises(TransientError, match="The state database cannot be used"):
        write_twice()
    assert database.execute("SELECT * FROM t") == []


def test_a_live_process_gets_over_the_loss_of_its_tables(database, url):
    run_postgres(url, f"DROP SCHEMA {schema_name('shop', 'prod')} CASCADE")
    assert database.execute("SELECT * FROM failures") == []


@pytest.mark.parametrize(
    ("password", "error", "words"),
    [
        ("wrong-hunter2", TransientError, "password authentication failed"),
        ("x@hunter2", UsageError, "@ as %40"),
        ("x/hunter2", UsageError, "/ as %2F"),
        ("hunter2%zz", UsageError, "% as %25"),
    ],
)
def test_a_bad_password_is_explained_and_not_shown(url, password, error, words):
    with pytest.raises(error, match=words) as raised:
        PostgresState(url.replace(PASSWORD, password), "shop", "prod")
    assert "hunter2" not in str(raised.value)


def test_a_server_that_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://u:pw@127.0.0.1:{silent.getsockname()[1]}/d?connect_timeout=2"
        with pytest.raises(TransientError, match="timeout expired"):
            PostgresState(url, "shop", "prod")


def test_a_run_names_a_server_that_is_down(sandbox):
    built_shop(sandbox).configure(state=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d")
    said = sandbox.cli("run", exit_code=1).stderr
    assert "Connection refused" in said
    assert "hunter2" not in said


def test_losing_the_database_rebuilds_nothing_and_unfreezes_nothing(sandbox, postgres, url):
    sandbox.configure(state=url)
    built_shop(sandbox, freeze_after="7d").configure(state=postgres.new_database())
    sandbox.deliver(order_file(2), orders(2, quantity=5))
    report = sandbox.run()
    assert (days_in(report, "built"), days_in(report, "frozen")) == ({}, {"lake.orders": [2]})
    assert not (sandbox.folder / ".tabflow/local/state.db").exists()


def test_two_processes_share_tableaus_cap(sandbox, tableau, url):
    sandbox.configure(state=url)
    tableau.configure(max_concurrent=2)
    for number in range(6):
        tableau.publish(f"d{number}", seconds=3600)
        tableau.define(f"d{number}", fresh_within="1d")
    processes = [sandbox.start("run", "--json") for _ in range(2)]
    wait_until(lambda: tableau.routes().count("list_tasks") == 2, "both processes")
    wait_until(lambda: len(tableau.jobs) >= 2, "two jobs")
    tableau.site.hurry()
    reports = [json.loads(process.communicate()[0]) for process in processes]
    assert [report["errors"] for report in reports] == [[], []]
    assert (len(tableau.jobs), tableau.site.most_at_once) == (6, 2)
