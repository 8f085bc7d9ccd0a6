import pytest
from dagster._utils.schedules import is_valid_cron_string
from pydantic import ValidationError

from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets_tests.projects.feeds import define_feed


@pytest.mark.parametrize(
    "cron",
    ["0 4 * * *", "*/15 9-17 * * MON-fri", "05 04 1,15 jan,7 *", "0 0 29 2 *", "5/20 0 * * 7"],
)
def test_every_cron_that_we_accept_is_one_that_dagster_accepts(cron):
    assert is_valid_cron_string(Schedule(cron=cron).cron)


@pytest.mark.parametrize(
    ("cron", "fault"),
    [
        ("daily", "is not a cron expression"),
        ("0 24 * * *", "the hour in"),
        ("*/0 * * * *", "is not a cron expression"),
        ("0 4 * * fri-mon", "the day of the week in"),
        ("0 4 30 feb *", "day of the month .* never comes"),
        ("0 4 30 feb mon", "day of the month .* never comes"),
        ("0 4 L * *", "is not a cron expression"),
        ("0 0 4 * * *", "is not a cron expression"),
    ],
)
def test_a_faulty_cron_is_refused_by_its_field(cron, fault):
    with pytest.raises(ValidationError, match=fault):
        Schedule(cron=cron)


def test_a_schedule_of_an_unknown_table_names_the_nearest(sandbox):
    define_feed(sandbox)
    sandbox.head["schedules"] = {"weekly": {"cron": "0 5 * * mon", "run": ["mart.order_daily"]}}
    sandbox.configure()

    with pytest.raises(InvalidProject, match=r'tabflow\.yaml, line \d+: .*"mart\.orders_daily"'):
        sandbox.load()


def test_forcing_the_whole_project_is_refused():
    faults = Schedule(cron="0 4 * * *", force=True).faults("nightly", [])

    assert [key for key, _ in faults] == ["force"]
