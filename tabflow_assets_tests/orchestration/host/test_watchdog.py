"""How `tabflow up` notices that it is stopped, stuck or without its storage."""

import shutil
from contextlib import contextmanager
from datetime import timedelta

import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import (
    GrpcServerCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    SensorInstigatorData,
)

from tabflow_assets.core.errors import TransientError
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.host.watchdog import Pulse, StoredFiles
from tabflow_assets_tests.orchestration.host.up import REPOSITORY, running_up
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver, total
from tabflow_assets_tests.servers.slack import slack_server
from tabflow_assets_tests.servers.tools import wait_until

SENSOR = {**REPOSITORY, "sensorName": "tabflow_arrivals"}
SENSOR_ID = """query($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) {
    ... on Sensor { sensorState { id } } } }"""
STOP = "mutation($id: String!) { stopSensor(id: $id) { __typename } }"
START = "mutation($sensor: SensorSelector!) { startSensor(sensorSelector: $sensor) { __typename } }"
MINUTE, LOOK_EVERY = timedelta(minutes=1), timedelta(seconds=5)


@contextmanager
def stored_files(sandbox):
    with sandbox.session() as session, open_instance(session.project):
        session.state.execute("SELECT 1 FROM state_format")
        stored = StoredFiles(session.project)
        stored.note_open()
        stored.require_sound(now=True)
        yield stored


@pytest.fixture
def instance(sandbox):
    with open_instance(sandbox.load()) as instance:
        yield instance


def store_tick(instance, began, ended, status=InstigatorStatus.RUNNING):
    location = GrpcServerCodeLocationOrigin("localhost", socket="none", location_name="tabflow")
    repository = RemoteRepositoryOrigin(location, "__repository__")
    origin = RemoteInstigatorOrigin(repository, "tabflow_arrivals")
    data = SensorInstigatorData(last_tick_start_timestamp=began, last_tick_success_timestamp=ended)
    state = InstigatorState(origin, InstigatorType.SENSOR, status, data)
    is_new = not instance.all_instigator_state()
    (instance.add_instigator_state if is_new else instance.update_instigator_state)(state)


def watch(pulse, minutes):
    for _ in range(minutes):
        pulse.take(MINUTE, LOOK_EVERY)


@pytest.mark.parametrize(
    ("path", "is_state"),
    [("local/dagster", False), ("local/state.db", True), ("local/locks", True), ("", True)],
)
def test_storage_that_was_deleted_is_named(sandbox, path, is_state):
    with stored_files(sandbox) as stored:
        gone = sandbox.folder / ".tabflow" / path
        gone.unlink() if gone.is_file() else shutil.rmtree(gone)

        with pytest.raises(TransientError, match=f"{gone}.* was deleted or replaced"):
            stored.require_usable()
        assert stored.has_lost_state is is_state


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_database_is_named_with_its_remedy(sandbox, kept):
    with stored_files(sandbox) as stored:
        file = sandbox.folder / ".tabflow/local/dagster/schedules/schedules.db"
        content = file.read_bytes()
        file.write_bytes(content[: int(len(content) * kept)].ljust(len(content), b"x"))

        with pytest.raises(TransientError, match=r"schedules\.db is damaged\. Delete .*dagster,"):
            stored.require_sound(now=True)


def test_ticks_that_stop_coming_are_noticed(instance):
    pulse = Pulse(instance)
    for second in range(1, 10):
        store_tick(instance, float(second), float(second))
        watch(pulse, 1)

    with pytest.raises(TransientError, match="No look for files has begun for 2m 5s"):
        watch(pulse, 3)


def test_a_slow_tick_gets_half_an_hour(instance):
    pulse = Pulse(instance)
    store_tick(instance, 1.0, None)
    watch(pulse, 30)

    with pytest.raises(TransientError, match="for 30m"):
        watch(pulse, 1)


def test_a_stopped_sensor_is_not_taken_for_a_stuck_one_but_a_silent_daemon_is(instance):
    pulse = Pulse(instance)
    store_tick(instance, 1.0, 1.0, InstigatorStatus.STOPPED)
    watch(pulse, 30)

    assert pulse.is_sensor_stopped
    with pytest.raises(TransientError, match="daemon has done nothing"):
        watch(pulse, 1)


def test_up_tells_of_a_stopped_sensor_and_of_lost_storage_until_each_is_mended(sandbox):
    def concerns():
        return [concern["message"] for concern in sandbox.cli_json("status")["attention"]]

    def news():
        (message,) = wait_until(slack.news, "an alert")
        return message

    define_feed(sandbox, last=day(1))
    with slack_server() as slack:
        sandbox.configure(alerts=slack.settings)
        with running_up(sandbox) as up:
            up.wait_for_tick()
            up.ask(STOP, id=up.ask(SENSOR_ID, sensor=SENSOR)["sensorState"]["id"])
            assert "The arrival sensor is stopped" in news()
            assert "The arrival sensor is stopped" in up.output
            assert "Turn on tabflow_arrivals" in concerns()[0]
            sandbox.cli("run")
            assert slack.news() == []

            up.ask(START, sensor=SENSOR)
            assert "The arrival sensor is on again" in news()
            assert concerns() == []

            shutil.rmtree(sandbox.folder / ".tabflow/local/dagster")
            assert up.process.wait(60) == 1
            assert "was deleted or replaced" in up.output.splitlines()[-1]
            assert "Traceback" not in up.output
            assert "Tabflow cannot run" in news()
            wait_until(lambda: not up.processes(), "every process to end", seconds=30)

        with running_up(sandbox) as up:
            assert "Tabflow runs again" in news()
            deliver(sandbox, day(1), 5)
            up.wait_for(lambda: total(sandbox) == 5, "the build")
            up.settle()

            (sandbox.folder / ".tabflow").rename(sandbox.folder / "elsewhere")
            assert up.process.wait(60) == 1
            assert "state.db was deleted or replaced" in news()


def test_up_does_not_start_on_a_damaged_history(sandbox):
    sandbox.write(".tabflow/local/dagster/history/runs.db", "no database " * 500)

    (line,) = sandbox.cli("up", "--port", "0", exit_code=1).stderr.splitlines()

    assert "runs.db is damaged" in line
