import gzip
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tabflow_assets.core.request import Mode
from tabflow_assets_tests.ingest.files import parquet
from tabflow_assets_tests.projects.two_zones import (
    HEADER,
    built_shop,
    define_orders,
    deliver_orders,
    ids,
    order_file,
    orders,
)
from tabflow_assets_tests.sandbox import days_in


@pytest.mark.thorough
def test_a_late_file_rebuilds_its_day_and_exactly_what_depends_on_it(anywhere):
    built_shop(anywhere)
    anywhere.wait(days=400)
    anywhere.deliver(order_file(2, "0_sorts_first"), orders(2, first_id=90))
    assert days_in(anywhere.run(), "built") == {
        "lake.orders": [2],
        "warehouse.sales": [2, 3],
        "mart.total": ["all"],
    }
    assert anywhere.rows("mart.total") == [(8, 8)]


def test_a_file_rewritten_with_the_same_size_and_time_is_noticed(sandbox):
    built_shop(sandbox)
    file = sandbox.folder / "landing" / order_file(1)
    before = file.stat()
    file.write_text(orders(1, quantity=7))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert days_in(sandbox.run(), "built")["lake.orders"] == [1]


@pytest.mark.thorough
def test_the_same_bytes_again_or_renamed_change_nothing(anywhere):
    built_shop(anywhere)
    deliver_orders(anywhere, 1)
    anywhere.remove(order_file(2))
    anywhere.deliver(order_file(2, "renamed"), orders(2))
    anywhere.deliver(order_file(3, "copy"), orders(3))
    report = anywhere.run()
    assert days_in(report, "built") == {}
    (warning,) = report["warnings"]
    assert (warning["day"], "count once" in warning["message"]) == ("2026-03-03", True)

    anywhere.deliver(order_file(2, "renamed"), orders(2, quantity=5))
    assert days_in(anywhere.run("lake.orders"), "built") == {"lake.orders": [2]}


def test_files_that_vanish_never_remove_rows(sandbox):
    built_shop(sandbox)
    sandbox.deliver(order_file(2, "b"), orders(2, first_id=90))
    sandbox.run()
    sandbox.remove(order_file(1))
    sandbox.remove(order_file(2, "b"))
    sandbox.remove("p/products.csv")
    for flags in ({}, {"force": True}, {"accept_loss": True}):
        assert sandbox.run(**flags)["errors"] == []
        assert len(ids(sandbox, "lake.orders")) == 10
        assert sandbox.rows("lake.products") == [("pen", "Pen")]


def test_a_new_file_beside_vanished_ones_fails_until_the_loss_is_accepted(sandbox):
    built_shop(sandbox)
    sandbox.remove(order_file(2))
    sandbox.deliver(order_file(2, "b"), orders(2, first_id=90))
    (error,) = sandbox.run()["errors"]
    assert "--accept-loss" in error["message"]
    assert order_file(2) in error["message"]
    assert 20 in ids(sandbox, "lake.orders")

    assert sandbox.run(accept_loss=True)["errors"] == []
    assert ids(sandbox, "lake.orders") == [10, 11, 30, 31, 40, 41, 90, 91]


def test_an_empty_snapshot_does_not_wipe_an_unpartitioned_table(sandbox):
    built_shop(sandbox)
    sandbox.deliver("p/products.csv", "product,name\n")
    assert days_in(sandbox.run(), "failed") == {"lake.products": ["all"]}
    assert sandbox.rows("lake.products") == [("pen", "Pen")]


def test_a_day_corrected_to_no_rows_becomes_empty(anywhere):
    built_shop(anywhere)
    for day in (2, 3):
        anywhere.deliver(order_file(day), HEADER + "\n" * day)
    anywhere.run()
    assert ids(anywhere, "warehouse.sales") == [11, 40]
    assert days_in(anywhere.run(), "built") == {}


def test_a_day_waits_for_its_marker(anywhere):
    define_orders(anywhere, load={"wait_for": "_SUCCESS"})
    deliver_orders(anywhere, 1, 2)
    anywhere.deliver("orders/dt=2026-03-02/_SUCCESS", "")
    report = anywhere.run()
    assert days_in(report, "built") == {"lake.orders": [2]}
    assert days_in(report, "waiting") == {"lake.orders": [1, 3, 4]}


def test_a_missing_day_may_count_as_empty_once_it_is_complete(sandbox):
    define_orders(sandbox, last=None, load={"if_missing": "empty", "complete_after": "13h"})
    (sandbox.folder / "landing").mkdir()
    report = sandbox.run()
    assert days_in(report, "built") == {"lake.orders": list(range(1, 19))}
    assert days_in(report, "waiting") == {"lake.orders": [19, 20]}
    deliver_orders(sandbox, 5)
    assert days_in(sandbox.run(), "built") == {"lake.orders": [5]}
    sandbox.remove(order_file(5))
    sandbox.run(force=True)
    assert ids(sandbox, "lake.orders") == [50, 51]


def test_only_the_latest_delivery_counts_and_deleting_it_reverts_nothing(sandbox):
    define_orders(sandbox, last=1, load={"keep": "latest"})
    for age, name, first_id in ((30, "z", 10), (20, "b", 20)):
        sandbox.deliver(order_file(1, name), orders(1, first_id=first_id))
        os.utime(sandbox.folder / "landing" / order_file(1, name), (0, 1_700_000_000 - age))
    sandbox.run()
    assert ids(sandbox, "lake.orders") == [20, 21]
    sandbox.remove(order_file(1, "b"))
    assert sandbox.run(force=True)["errors"] == []
    assert ids(sandbox, "lake.orders") == [20, 21]
    sandbox.deliver(order_file(1, "c"), orders(1, first_id=30))
    sandbox.run()
    assert ids(sandbox, "lake.orders") == [30, 31]


def test_the_latest_folder_counts_whole(sandbox):
    define_orders(sandbox, last=1, load={"keep": "latest", "from": "landing/{date}/*/*.csv"})
    for path, first_id in (("v1/a", 10), ("v2/a", 20), ("v2/b", 30)):
        sandbox.deliver(f"2026-03-01/{path}.csv", orders(1, first_id=first_id))
    sandbox.run()
    assert ids(sandbox, "lake.orders") == [20, 21, 30, 31]


def test_losing_the_state_rebuilds_nothing(sandbox):
    built_shop(sandbox)
    home = sandbox.folder / ".tabflow"
    for path in [*(home / "local").glob("state.db*")]:
        path.unlink()
    shutil.rmtree(home / "cache")
    assert days_in(sandbox.run(), "built") == {}


def test_a_project_that_is_moved_rebuilds_nothing(sandbox, tmp_path):
    built_shop(sandbox)
    sandbox.folder = shutil.copytree(sandbox.folder, tmp_path / "it's [a] day=1 *")
    assert days_in(sandbox.run(), "built") == {}
    assert len(ids(sandbox, "warehouse.sales")) == 6


@pytest.mark.parametrize(
    "change", [{"keep": "latest"}, {"from": "landing/orders/dt={date}/b*.csv"}]
)
def test_a_file_that_stops_counting_outdates_its_day(sandbox, change):
    define_orders(sandbox, last=1)
    deliver_orders(sandbox, 1)
    sandbox.deliver(order_file(1, "b"), orders(1, first_id=90))
    sandbox.run()
    define_orders(sandbox, last=1, load=change)
    assert days_in(sandbox.run(mode=Mode.AUTOMATIC), "built") == {}
    assert days_in(sandbox.run(), "built") == {"lake.orders": [1]}
    assert ids(sandbox, "lake.orders") == [90, 91]


def test_the_latest_marked_folder_counts_and_resending_part_of_it_loses_nothing(sandbox):
    load = {"keep": "latest", "from": "landing/{date}/*/*.csv", "wait_for": "_SUCCESS"}
    define_orders(sandbox, last=1, load=load)
    for path, first_id in (("v1/a", 10), ("v1/b", 20), ("v2/a", 30)):
        sandbox.deliver(f"2026-03-01/{path}.csv", orders(1, first_id=first_id))
    sandbox.deliver("2026-03-01/v1/_SUCCESS", "")
    sandbox.run()
    sandbox.remove("2026-03-01/v1/b.csv")
    sandbox.deliver("2026-03-01/v1/a.csv", orders(1))
    sandbox.run()
    assert ids(sandbox, "lake.orders") == [10, 11, 20, 21]


def test_a_day_that_is_empty_because_its_root_is_not_there_is_warned_of(sandbox):
    define_orders(sandbox, last=1, load={"if_missing": "empty"})
    (warning,) = sandbox.run()["warnings"]
    assert "does not exist" in warning["message"]


def test_a_file_whose_name_is_not_utf8_loads(sandbox):
    define_orders(sandbox, last=1)
    sandbox.deliver(order_file(1, os.fsdecode("広告".encode("cp932"))), orders(1))
    assert days_in(sandbox.run(), "built") == {"lake.orders": [1]}
    assert days_in(sandbox.run(), "built") == {}


SALES = "id,amount\n1,10\n2,20\n3,30\n"
CORRECTED = SALES.replace("30", "31")
FIRST = {"first": "2026-03-01", "last": "2026-03-01"}


def define_sales(box, load=None, partitioned=True, **settings):
    load = {"from": "landing/s/{date}/*" if partitioned else "landing/s/*", **(load or {})}
    if partitioned:
        settings["partition"] = {"column": "day", "start": "2026-03-01", "end": "2026-03-03"}
    box.table("lake.sales", "day DATE, id INT64, amount INT64", load=load, **settings)


def send(box, day, name, content, age=None):
    path = f"s/2026-03-0{day}/{name}" if day else f"s/{name}"
    box.deliver(path, content)
    if age is not None:
        os.utime(box.folder / "landing" / path, (0, 1_700_000_000 - age))
    return path


def sums(box):
    by_day = "SELECT EXTRACT(DAY FROM day) AS d, SUM(amount) AS total FROM lake.sales GROUP BY d"
    return dict(box.query(by_day))


def loads(box, *names, **flags):
    report = box.run(*names, **flags)
    assert report["errors"] == []
    return days_in(report, "built").get("lake.sales", [])


def fault(box, *names, **flags):
    (error,) = box.run(*names, **flags)["errors"]
    return error["message"]


def forget_notes(box):
    """Leaves the records as they were before they had notes."""
    with box.session() as session:
        table = session.project.tables["lake.sales"]
        records = session.warehouse.records([table])[table.name].values()
        session.warehouse.update_records(
            table, [replace(record, delivery={}) for record in records]
        )


@pytest.mark.thorough
def test_a_file_of_no_bytes_replaces_rows_only_if_the_loss_is_accepted(anywhere):
    define_sales(anywhere)
    send(anywhere, 1, "a.csv", SALES)
    send(anywhere, 1, "b.csv", "id,amount\n4,1\n")
    send(anywhere, 1, "empty_part.csv", "")
    loads(anywhere)
    send(anywhere, 1, "a.csv", "")
    assert "a.csv has no bytes" in fault(anywhere, force=True)
    assert sums(anywhere) == {1: 61}
    assert loads(anywhere, accept_loss=True) == [1]
    assert sums(anywhere) == {1: 1}


@pytest.mark.parametrize("keep", ["all", "latest"])
def test_a_new_delivery_of_no_bytes_does_not_replace_a_table(sandbox, keep):
    define_sales(sandbox, {"keep": keep}, partitioned=False, checks={"min_rows": 0})
    old = send(sandbox, None, "a.csv", SALES)
    loads(sandbox)
    sandbox.remove(old)
    send(sandbox, None, "b.csv", "")
    assert "b.csv has no bytes" in fault(sandbox)
    send(sandbox, None, "b.csv", "id,amount\n")
    loads(sandbox)
    assert sums(sandbox) == {}


def test_accepting_the_loss_empties_a_named_day_whose_only_file_is_gone(sandbox):
    define_sales(sandbox)
    paths = [send(sandbox, day, "a.csv", f"id,amount\n1,{day}\n") for day in (1, 2)]
    loads(sandbox)
    for path in paths:
        sandbox.remove(path)
    assert loads(sandbox, "lake.sales", accept_loss=True, **FIRST) == [1]
    assert sums(sandbox) == {2: 2}
    report = sandbox.run()
    assert (days_in(report, "built"), days_in(report, "waiting")) == ({}, {"lake.sales": [3]})


def test_a_root_that_is_not_there_empties_nothing(sandbox):
    define_sales(sandbox)
    send(sandbox, 1, "a.csv", SALES)
    loads(sandbox)
    shutil.rmtree(sandbox.folder / "landing")
    assert loads(sandbox, accept_loss=True, force=True) == []


def test_a_packed_copy_counts_once_and_either_of_the_two_may_go(sandbox):
    define_sales(sandbox)
    plain = send(sandbox, 1, "a.csv", SALES)
    send(sandbox, 1, "a.csv.gz", gzip.compress(SALES.encode()))
    assert "count once" in sandbox.run()["warnings"][0]["message"]
    sandbox.remove(plain)
    send(sandbox, 1, "b.csv", "id,amount\n4,1\n")
    assert loads(sandbox) == [1]
    assert sums(sandbox) == {1: 61}


@pytest.mark.parametrize(
    ("answer", "total"), [({"keep": "latest"}, 61), ({"duplicates": "keep"}, 121)]
)
def test_a_correction_under_a_new_name_fails_until_a_setting_says_what_is_meant(
    sandbox, answer, total
):
    define_sales(sandbox)
    send(sandbox, 1, "sales.csv", SALES)
    loads(sandbox)
    send(sandbox, 1, "sales (1).csv", CORRECTED)
    message = fault(sandbox)
    assert "/sales.csv" in message
    assert "/sales (1).csv" in message
    assert sums(sandbox) == {1: 60}
    define_sales(sandbox, answer)
    assert loads(sandbox) == [1]
    assert sums(sandbox) == {1: total}


def test_keeping_duplicates_counts_equal_files_and_rebuilds_only_the_days_that_have_some(sandbox):
    define_sales(sandbox)
    for day, till in ("1a", "1b", "2a"):
        send(sandbox, day, f"{till}.csv", f"id,amount\n{day},3\n")
    loads(sandbox)
    define_sales(sandbox, {"duplicates": "keep"})
    assert loads(sandbox, outdated=True) == [1]
    third = send(sandbox, 1, "c.csv", "id,amount\n1,3\n")
    assert loads(sandbox) == [1]
    sandbox.remove(third)
    assert loads(sandbox, force=True, **FIRST) == []
    assert sums(sandbox) == {1: 9, 2: 3}
    define_sales(sandbox)
    assert loads(sandbox, outdated=True) == [1]
    assert sums(sandbox) == {1: 3, 2: 3}


def test_backup_copies_are_passed_over(sandbox):
    define_sales(sandbox)
    send(sandbox, 1, "a.csv", CORRECTED)
    for name in ("a.csv.bak", "a.csv~"):
        send(sandbox, 1, name, SALES)
    loads(sandbox)
    assert sums(sandbox) == {1: 61}


def misfiled(box, **settings):
    """A file that was loaded for day 1, and then moved to day 2."""
    define_sales(box, **settings)
    send(box, 1, "a.csv", SALES)
    wrong = send(box, 1, "oops.csv", "id,amount\n9,1000\n")
    loads(box)
    box.remove(wrong)
    send(box, 2, "right.csv", "id,amount\n9,1000\n")


def test_a_file_that_moves_to_another_day_fails_it_until_its_rows_may_move(sandbox):
    misfiled(sandbox)
    second = {"first": "2026-03-02", "last": "2026-03-02"}
    for flags in ({}, second, second | {"accept_loss": True}):
        assert "loaded for 2026-03-01 as landing/s/2026-03-01/oops.csv" in fault(sandbox, **flags)
    assert sums(sandbox) == {1: 1060}
    assert loads(sandbox, accept_loss=True) == [1, 2]
    assert sums(sandbox) == {1: 60, 2: 1000}
    assert loads(sandbox) == []


def test_an_accepted_move_that_was_left_half_done_is_finished_unasked(sandbox):
    misfiled(sandbox)
    sandbox.write("landing/s/2026-03-01/bad.csv", "id,amount\nx,y\n")
    assert "bad.csv" in fault(sandbox, accept_loss=True)
    sandbox.remove("s/2026-03-01/bad.csv")
    assert loads(sandbox) == [1]
    assert sums(sandbox) == {1: 60, 2: 1000}


def test_rows_do_not_move_out_of_a_frozen_day(sandbox):
    misfiled(sandbox, frozen_through="2026-03-01")
    assert "tabflow restate" in fault(sandbox, accept_loss=True)
    assert sums(sandbox) == {1: 1060}


def test_content_that_several_days_were_loaded_from_is_not_taken_for_a_move(sandbox):
    define_sales(sandbox)
    paths = [send(sandbox, day, "a.csv", SALES) for day in (1, 2)]
    loads(sandbox)
    for path in paths:
        sandbox.remove(path)
    send(sandbox, 3, "a.csv", SALES)
    assert loads(sandbox) == [3]


def price(amount):
    return f"id,amount\n1,{amount}\n"


def superseded_once(box):
    define_sales(box, {"keep": "latest"})
    for number in (1, 2):
        send(box, 1, f"p{number}.csv", price(number))
        loads(box)


def test_the_latest_never_goes_back_to_superseded_content_unless_asked(sandbox):
    superseded_once(sandbox)
    send(sandbox, 1, "p1.csv", price(1))
    report = sandbox.run()
    assert (days_in(report, "built"), report["warnings"]) == ({}, [])
    send(sandbox, 1, "p3.csv", price(1))
    assert "p3.csv holds content that was superseded" in sandbox.run()["warnings"][0]["message"]
    assert sums(sandbox) == {1: 2}
    assert loads(sandbox, accept_loss=True, **FIRST) == [1]
    assert loads(sandbox) == []
    assert sums(sandbox) == {1: 1}


def test_the_latest_file_overwritten_with_superseded_content_fails_its_day(sandbox):
    superseded_once(sandbox)
    send(sandbox, 1, "p2.csv", price(1))
    assert "superseded" in fault(sandbox)
    assert loads(sandbox, accept_loss=True) == [1]


@pytest.mark.parametrize("has_notes", [True, False])
def test_the_latest_is_told_by_content_whatever_the_time_stamps(sandbox, has_notes):
    superseded_once(sandbox)
    if not has_notes:
        forget_notes(sandbox)
    for number in (1, 2):
        send(sandbox, 1, f"p{number}.csv", price(number), age=number)
    assert loads(sandbox) == []
    send(sandbox, 1, "p0.csv", price(3), age=1000)
    assert loads(sandbox) == [1]
    assert loads(sandbox) == []
    assert sums(sandbox) == {1: 3}


def test_packing_a_superseded_file_does_not_bring_it_back(sandbox):
    define_sales(sandbox, {"keep": "latest"})
    old = send(sandbox, 1, "p1.csv", price(1), age=9)
    send(sandbox, 1, "p2.csv", price(2))
    loads(sandbox)
    sandbox.remove(old)
    send(sandbox, 1, "p1.csv.gz", gzip.compress(price(1).encode()), age=9)
    assert loads(sandbox) == []


def test_a_folder_that_repeats_the_last_one_file_by_file_ends_up_whole(sandbox):
    define_sales(sandbox, {"keep": "latest", "from": "landing/s/{date}/*/*.csv"})
    send(sandbox, 1, "v1/a.csv", price(1))
    for name, amount, total in (("v1/b", 2, 3), ("v2/a", 1, 1), ("v2/b", 2, 3)):
        send(sandbox, 1, f"{name}.csv", price(amount))
        loads(sandbox)
        assert sums(sandbox) == {1: total}
    send(sandbox, 1, "v3/a.csv", price(5))
    loads(sandbox)
    send(sandbox, 1, "v1/straggler.csv", price(7))
    assert loads(sandbox) == []


@pytest.mark.parametrize("has_notes", [True, False])
def test_a_column_that_stops_coming_fails_the_day_until_it_may_be_lacking(sandbox, has_notes):
    define_sales(sandbox)
    send(sandbox, 1, "a.csv", SALES)
    loads(sandbox)
    if not has_notes:
        forget_notes(sandbox)
    send(sandbox, 2, "a.parquet", parquet(id=[4]))
    send(sandbox, 3, "a.json", '{"id": 5}\n')
    assert 'a.parquet, column "amount"' in fault(sandbox)
    define_sales(sandbox, {"may_lack": ["amount"]})
    assert loads(sandbox, outdated=True) == [2]
    assert sums(sandbox) == {1: 60, 2: None, 3: None}


def test_a_column_may_start_coming_but_not_stop_within_one_run(sandbox):
    define_sales(sandbox)
    for day, content in ((1, "id\n1\n"), (2, '{"id": 2, "amount": 2}'), (3, "id\n3\n")):
        send(sandbox, day, "a", content)
    assert "the files of 2026-03-02 had it" in fault(sandbox)
    assert loads(sandbox, force=True, **FIRST) == [1]


def test_a_column_that_an_unpartitioned_table_had_may_not_vanish(sandbox):
    define_sales(sandbox, partitioned=False)
    send(sandbox, None, "a.csv", SALES)
    loads(sandbox)
    send(sandbox, None, "a.csv", "id\n1\n")
    assert "load.may_lack" in fault(sandbox)


def test_an_unpartitioned_table_keeps_its_rows_when_only_some_files_go(sandbox):
    define_sales(sandbox, partitioned=False)
    paths = [send(sandbox, None, f"{month}.csv", price(month)) for month in (1, 2)]
    loads(sandbox)
    sandbox.remove(paths[0])
    assert "1.csv can no longer be found" in sandbox.run()["warnings"][0]["message"]
    paths.append(send(sandbox, None, "4.csv", price(4)))
    assert "--accept-loss" in fault(sandbox)
    assert sums(sandbox) == {None: 3}
    loads(sandbox, accept_loss=True)
    assert sums(sandbox) == {None: 6}

    for path in paths[1:]:
        sandbox.remove(path)
    send(sandbox, None, "wholly_new.csv", price(8))
    loads(sandbox)
    assert sums(sandbox) == {None: 8}


def test_automation_waits_for_a_file_that_was_changed_a_moment_ago(sandbox):
    define_sales(sandbox)
    send(sandbox, 1, "a.csv", SALES)
    os.utime(sandbox.folder / "landing/s/2026-03-01/a.csv", (0, sandbox.now.timestamp()))
    assert loads(sandbox, mode=Mode.AUTOMATIC) == []
    sandbox.wait(seconds=3)
    assert loads(sandbox, mode=Mode.AUTOMATIC) == [1]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="Open files are read from /proc.")
def test_automation_waits_for_a_file_that_is_open_for_writing(sandbox):
    define_sales(sandbox)
    path = sandbox.folder / "landing" / send(sandbox, 1, "a.csv", SALES)
    loads(sandbox)
    with path.open("w") as writer:
        for part in ("", CORRECTED[:-2], CORRECTED[-2:]):
            print(part, end="", file=writer, flush=True)
            assert loads(sandbox, mode=Mode.AUTOMATIC) == []
    with path.open():
        assert loads(sandbox, mode=Mode.AUTOMATIC) == [1]
    assert sums(sandbox) == {1: 61}


def test_the_rules_hold_for_files_in_s3(sandbox, s3):
    bucket = s3.new_bucket()
    sandbox.configure(storage={"landing": f"s3://{bucket}"})
    sandbox.deliver = lambda key, body: s3.client().put_object(Bucket=bucket, Key=key, Body=body)
    define_sales(sandbox)
    path = send(sandbox, 1, "a.csv", SALES)
    send(sandbox, 1, "a.csv.gz", gzip.compress(SALES.encode()))
    send(sandbox, 2, "a.csv", price(5))
    loads(sandbox)
    send(sandbox, 2, "a.csv", "")
    assert "no bytes" in fault(sandbox)
    s3.client().delete_object(Bucket=bucket, Key=path)
    s3.client().delete_object(Bucket=bucket, Key="s/2026-03-02/a.csv")
    send(sandbox, 3, "a.csv", price(5))
    assert "was loaded for 2026-03-02" in fault(sandbox)
    assert sums(sandbox) == {1: 60, 2: 5}
    loads(sandbox, accept_loss=True)
    assert sums(sandbox) == {1: 60, 3: 5}


def copy_sales(box, load=None, **files):
    box.configure(storage={"landing": "./landing", "vendor": "./vendor"})
    define_sales(box, load, extract={"files": {"from": "vendor/{date}/*.csv", **files}})


def test_an_extraction_of_the_latest_file_never_goes_back(sandbox):
    copy_sales(sandbox, keep="latest")
    for number, total in ((1, 1), (2, 2), (1, 2), (0, 0)):
        sandbox.write(f"vendor/2026-03-01/p{number}.csv", price(number))
        if not number:
            os.utime(sandbox.folder / "vendor/2026-03-01/p0.csv", (0, 0))
        loads(sandbox)
        assert sums(sandbox) == {1: total}


def test_an_extraction_keeps_duplicates_and_copies_no_failed_upload(sandbox):
    copy_sales(sandbox, {"duplicates": "keep"})
    for till in "ab":
        sandbox.write(f"vendor/2026-03-01/{till}.csv", price(3))
        loads(sandbox)
    sandbox.write("vendor/2026-03-01/b.csv", "")
    assert "no bytes" in fault(sandbox)
    assert sums(sandbox) == {1: 6}
