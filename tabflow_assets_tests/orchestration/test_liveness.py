"""Which unfinished runs the sensor fails, and which it lets hold work."""

import dagster as dg
import pytest

from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.liveness import LivenessLocks, one_process_tags
from tabflow_assets.orchestration.runs import RunMonitor
from tabflow_assets_tests.projects.feeds import day, define_feed

STARTED = dg.DagsterRunStatus.STARTED


@pytest.fixture
def watched(sandbox):
    define_feed(sandbox, last=day(1))
    with sandbox.session() as session, open_instance(session.project) as instance:
        yield session, instance, RunMonitor(session)


def add_run(instance, run_id, tags):
    orders = frozenset([dg.AssetKey(["lake", "orders"])])
    instance.add_run(
        dg.DagsterRun("job", run_id, asset_selection=orders, status=STARTED, tags=tags)
    )


def holds_work_after(sandbox, monitor, instance, **duration):
    monitor.active(instance)
    sandbox.wait(**duration)
    return bool(monitor.active(instance))


def test_a_run_in_one_process_is_failed_once_its_lock_is_gone(sandbox, watched):
    session, instance, monitor = watched
    add_run(instance, "one", one_process_tags(session.project, "one"))

    with LivenessLocks(session.state).holding("one"):
        assert holds_work_after(sandbox, monitor, instance, hours=1)

    assert not holds_work_after(sandbox, monitor, instance, seconds=5)
    assert instance.get_run_by_id("one").status is dg.DagsterRunStatus.FAILURE


def test_a_run_with_a_process_for_each_step_is_never_failed_and_holds_work_while_it_stirs(
    sandbox, watched
):
    session, instance, monitor = watched
    # As a re-execution would, it bears the tags of a run that had one process.
    add_run(instance, "many", one_process_tags(session.project, "parent"))

    assert holds_work_after(sandbox, monitor, instance, minutes=4)
    with LivenessLocks(session.state).holding("many"):
        assert holds_work_after(sandbox, monitor, instance, hours=1)

    assert not holds_work_after(sandbox, monitor, instance, minutes=6)
    assert instance.get_run_by_id("many").status is STARTED
