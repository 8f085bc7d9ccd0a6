from datetime import UTC, datetime, timedelta

from tabflow_assets.core.request import Request
from tabflow_assets.operations.survey import Work
from tabflow_assets.operations.unattended.dispatch import Lane, Launch
from tabflow_assets.operations.unattended.repeats import Repeats


def test_a_pause_between_repeats_ends_when_the_clock_is_set_back():
    repeats, ahead = Repeats(), datetime(2026, 3, 30, tzinfo=UTC)
    launches = [Launch(Lane.BUILD, Request(), Work(["lake.orders"], None), "same")]
    assert [bool(repeats.admit(launches, (), ahead)) for _ in range(3)] == [True, True, False]
    assert repeats.admit(launches, (), ahead - timedelta(days=10)) == launches
