import dagster as dg

from tabflow_assets.engine.results import AssetResult, Notice, RunReport
from tabflow_assets.orchestration.run_log import RunLog, record_warnings
from tabflow_assets_tests.sandbox import key_of


def test_a_failed_run_says_what_failed_and_why():
    @dg.asset(key=["lake", "good"])
    def good():
        pass

    @dg.asset(key=["lake", "bad"])
    def bad():
        raise dg.Failure("lake.bad: a.csv, line 2:\n  It is no number.")

    with dg.DagsterInstance.ephemeral() as instance:
        told = {}
        for asset in (good, bad):
            result = dg.materialize([asset], instance=instance, raise_on_error=False)
            run = instance.get_run_by_id(result.run_id)
            told[asset.key.path[1]] = RunLog(instance, "http://ui").describe(run).splitlines()

    assert len(told["good"]) == 1
    assert told["bad"][0].startswith("failure: ")
    assert told["bad"][1:] == ["  lake.bad: a.csv, line 2:", "    It is no number."]


def test_a_standing_warning_is_shown_once_a_day_and_a_new_one_at_once():
    @dg.asset(key=["lake", "orders"])
    def orders():
        pass

    with dg.DagsterInstance.ephemeral() as instance:
        now = [0]
        log = RunLog(instance, "http://ui", lambda: now[0])

        def shown(hour, *texts):
            now[0] = hour * 3600
            run = dg.materialize([orders], instance=instance).dagster_run
            result = AssetResult("lake.orders", "tables", ("build", "built"))
            result.warn(Notice(key_of(1), text) for text in texts)
            record_warnings(instance, run, RunReport(["tables"], {result.name: result}))
            return log.describe(run).splitlines()[1:]

        assert shown(0, "a copy") == ["  warning: lake.orders 2026-03-01: a copy"]
        assert shown(23, "a copy", "drift") == ["  warning: lake.orders 2026-03-01: drift"]
        assert shown(25, "a copy", "drift") == ["  warning: lake.orders 2026-03-01: a copy"]
