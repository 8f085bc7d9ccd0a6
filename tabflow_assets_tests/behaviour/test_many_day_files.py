"""Files that hold many days: each row's day comes from its partition column."""

import gzip
import os
import shutil

import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.storage.root import Storage
from tabflow_assets_tests.sandbox import days_in


def ads(box, keep, pattern="ads/*.csv*", every="day", **load):
    box.table(
        "lake.ads",
        "day DATE, cost INT64",
        load={"from": f"landing/{pattern}", "keep": keep, **load},
        partition={"column": "day", "start": "2026-03-01", "every": every},
    )
    sql = "SELECT day, cost FROM lake.ads WHERE day BETWEEN @start_date AND @end_date"
    box.table("mart.ads", "day DATE, cost INT64", sql, partition={"column": "day"})


def export(costs):
    """From the cost on each of some days of March."""
    return "day,cost\n" + "".join(f"2026-03-{day:02},{cost}\n" for day, cost in costs.items())


def costs(box, name="mart.ads"):
    return [(int(day[-2:]), cost) for day, cost in box.rows(name)]


def built(report):
    assert report["errors"] == []
    return days_in(report, "built")


def test_each_day_comes_from_the_newest_export_and_only_changed_days_are_published(anywhere):
    ads(anywhere, "latest")
    anywhere.deliver("ads/a.csv", export({1: 10, 2: 20, 3: 30, 4: 40}))
    assert built(anywhere.run()) == {"lake.ads": [1, 2, 3, 4], "mart.ads": [1, 2, 3, 4]}

    anywhere.deliver("ads/b.csv", export({6: 60, 4: 41, 2: 20}))
    assert anywhere.status()["tables"]["lake.ads"]["current"] == ["2026-03-01", "2026-03-02"]
    assert built(anywhere.run()) == {"lake.ads": [3, 4, 5, 6], "mart.ads": [3, 4, 5, 6]}

    assert costs(anywhere) == [(1, 10), (2, 20), (4, 41), (6, 60)]
    assert anywhere.status()["tables"]["lake.ads"]["waiting"][0] == "2026-03-07"
    assert built(anywhere.run()) == {}
    assert not list(anywhere.folder.glob(".tabflow/*/split/*"))


def test_a_new_export_is_decoded_once(sandbox, monkeypatch):
    ads(sandbox, "latest")
    sandbox.deliver("ads/a.csv", export({1: 10, 2: 20}))
    sandbox.run()
    opened, real = [], Storage.open
    monkeypatch.setattr(
        Storage, "open", lambda own, file: opened.append(file.path) or real(own, file)
    )

    with sandbox.session() as session:
        scheduler = Scheduler(session)
        assert not scheduler.tick().launches
        sandbox.deliver("ads/b.csv", export({2: 21, 3: 30}))
        assert scheduler.tick().launches
    sandbox.status()
    assert built(sandbox.run())["lake.ads"] == [2, 3]
    assert opened == ["landing/ads/b.csv"]


def test_an_export_that_is_overwritten_keeps_the_days_that_it_no_longer_holds(sandbox):
    ads(sandbox, "latest")
    sandbox.deliver("ads/a.csv", export({1: 10, 2: 20}))
    sandbox.run()
    sandbox.deliver("ads/a.csv", export({2: 21, 3: 30}))
    assert built(sandbox.run(force=True))["lake.ads"] == [2, 3]
    assert costs(sandbox) == [(1, 10), (2, 21), (3, 30)]
    assert "so it keeps its rows" in sandbox.why("lake.ads", 1)["chain"][0]["days"][0]["reason"]

    sandbox.deliver("ads/a.csv", "")
    assert "has no bytes" in sandbox.run()["errors"][0]["message"]
    assert costs(sandbox) == [(1, 10), (2, 21), (3, 30)]


def test_latest_never_goes_back_whatever_the_time_stamps_say(sandbox):
    ads(sandbox, "latest")
    landing, first = sandbox.folder / "landing", export({1: 10, 2: 20, 3: 30})
    sandbox.deliver("ads/z.csv", first)
    sandbox.run()
    sandbox.deliver("ads/b.csv", export({1: 10, 3: 31}))
    os.utime(landing / "ads/b.csv", (1e9, 1e9))
    assert built(sandbox.run())["lake.ads"] == [2, 3]

    shutil.copytree(landing / "ads", landing / "copy", copy_function=shutil.copy)
    shutil.rmtree(landing / "ads")
    (landing / "copy").rename(landing / "ads")
    sandbox.deliver("ads/zz.csv.gz", gzip.compress(first.encode()))
    for file in sandbox.folder.glob(".tabflow/local/state.db*"):
        file.unlink()
    assert built(sandbox.run()) == {}

    sandbox.remove("ads/b.csv")
    report = sandbox.run()
    assert built(report) == {}
    assert "does not return to an older export" in str(report["warnings"])
    assert costs(sandbox) == [(1, 10), (3, 31)]

    sandbox.run(first=2, last=3, accept_loss=True)
    assert costs(sandbox) == [(1, 10), (2, 20), (3, 30)]
    assert built(sandbox.run()) == {}


def test_a_folder_is_one_export_where_the_pattern_has_a_wildcard_in_its_name(sandbox):
    ads(sandbox, "latest", "ads/*/*.csv")
    sandbox.deliver("ads/1/east.csv", export({1: 1, 2: 2}))
    sandbox.deliver("ads/2/east.csv", export({2: 3}))
    sandbox.run()
    sandbox.deliver("ads/2/west.csv", export({2: 4}))
    sandbox.deliver("ads/1/west.csv", export({1: 5, 2: 6}))
    sandbox.run()
    assert costs(sandbox) == [(1, 1), (1, 5), (2, 3), (2, 4)]


def test_files_that_add_up_count_no_row_twice_and_lose_none_unasked(sandbox):
    ads(sandbox, "all")
    first = export({1: 10, 3: 30})
    sandbox.deliver("ads/a.csv", first)
    sandbox.deliver("ads/copy.csv.gz", gzip.compress(first.encode()))
    sandbox.deliver("ads/b.csv", export({3: 1, 4: 2}))
    assert built(sandbox.run())["lake.ads"] == [1, 2, 3, 4]
    assert costs(sandbox) == [(1, 10), (3, 1), (3, 30), (4, 2)]

    sandbox.deliver("ads/c.csv", export({4: 2, 5: 3}))
    report = sandbox.run()
    assert (days_in(report, "failed"), days_in(report, "built")["lake.ads"]) == (
        {"lake.ads": [4]},
        [5],
    )
    assert "ads/b.csv and landing/ads/c.csv" in report["errors"][0]["message"]

    sandbox.deliver("ads/b.csv", export({3: 2}))
    assert built(sandbox.run())["lake.ads"] == [3]
    sandbox.deliver("ads/c.csv", export({4: 2, 2: 3}))
    assert days_in(sandbox.run(), "failed") == {"lake.ads": [5]}
    sandbox.run(accept_loss=True)
    assert costs(sandbox) == [(1, 10), (2, 3), (3, 2), (3, 30), (4, 2)]

    sandbox.remove("ads/b.csv")
    assert built(sandbox.run()) == {}
    ads(sandbox, "all", duplicates="keep")
    sandbox.run()
    assert costs(sandbox)[:2] == [(1, 10), (1, 10)]


def test_a_bad_file_fails_the_days_that_it_spans_until_a_newer_one_does(sandbox):
    ads(sandbox, "latest")
    sandbox.deliver("ads/a.csv", export({1: 10, 2: 20, 3: 30}))
    sandbox.run()
    sandbox.deliver("ads/b.csv", export({2: 21, 3: "many"}) + ",5\n")
    report = sandbox.run()
    assert days_in(report, "failed") == {"lake.ads": [2, 3]}
    assert 'landing/ads/b.csv, line 3, column "cost"' in report["errors"][0]["message"]
    assert costs(sandbox) == [(1, 10), (2, 20), (3, 30)]

    ads(sandbox, "latest", max_rejected_rows=2)
    assert built(sandbox.run())["lake.ads"] == [2]
    assert sandbox.query("SELECT line FROM rejected.ads ORDER BY line") == [(3,), (4,)]

    ads(sandbox, "latest")
    sandbox.deliver("ads/c.csv", export({2: 22, 3: 30}))
    assert built(sandbox.run())["lake.ads"] == [2]


def test_one_mistyped_date_does_not_empty_the_days_between(sandbox):
    ads(sandbox, "latest")
    sandbox.deliver("ads/a.csv", export({1: 10, 2: 20}))
    sandbox.run()
    sandbox.deliver("ads/b.csv", export({3: 30}) + "2025-03-04,40\n")
    report = sandbox.run()
    assert "has no rows between 2025-03-04 and 2026-03-03" in report["errors"][0]["message"]
    assert costs(sandbox) == [(1, 10), (2, 20), (3, 30)]
    assert "2025-03-04 has rows outside its range" in str(sandbox.status()["attention"])

    sandbox.run(accept_loss=True)
    assert (costs(sandbox), built(sandbox.run())) == ([(3, 30)], {})


def test_a_month_takes_each_of_its_days_from_the_newest_export(sandbox):
    ads(sandbox, "latest", every="month")
    sandbox.deliver("ads/a.csv", export({1: 10, 2: 20, 3: 30}))
    sandbox.run()
    sandbox.deliver("ads/b.csv", export({2: 21, 4: 40}))
    sandbox.run()
    assert costs(sandbox) == [(1, 10), (2, 21), (4, 40)]

    sandbox.remove("ads/a.csv")
    sandbox.deliver("ads/c.csv", export({5: 50}))
    assert "would lose rows" in sandbox.run()["errors"][0]["message"]
    assert costs(sandbox, "lake.ads") == [(1, 10), (2, 21), (4, 40)]


def test_a_path_with_no_date_must_say_how_its_files_count(sandbox):
    ads(sandbox, "all")
    sandbox.amend("lake.ads", load={"from": "landing/ads/*.csv"})
    with pytest.raises(InvalidProject, match=r"write load\.keep in its place"):
        sandbox.load()
