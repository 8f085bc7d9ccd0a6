import gzip
import random

import pytest

from tabflow_assets.core.errors import DataError
from tabflow_assets_tests.ingest.deliveries import deliver, lake, rows_of
from tabflow_assets_tests.ingest.files import zipped

TABLE = lake("id INT64, name STRING")


def csv(ids):
    return "id,name\n" + "".join(f"{n},item {n}\n" for n in ids)


def count(*files):
    return len(rows_of(deliver(TABLE, {f"{n}.csv": data for n, data in enumerate(files)}), TABLE))


def shuffled(ids):
    return random.Random(0).sample(list(ids), len(ids))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2, 3], [1, 2, 4]),
        ([1, 2], [2, 1]),
        ([1, 2], range(9)),
        (range(100), range(5000)),
        (range(100_000), shuffled(range(30_000, 130_000))),
        ([1, 2] * 50, [1, 2] * 49 + [3]),
    ],
)
def test_files_that_mostly_repeat_each_other_are_both_named(first, second):
    with pytest.raises(DataError, match=r"landing/0\.csv and landing/2\.csv"):
        count(csv(first), csv([-1]), csv(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1], [1, 2]),
        ([1, 2], [1, 3]),
        (range(100_000), range(60_000, 160_000)),
        ([1, 2] * 20, [1, 2, 2] * 10),
    ],
)
def test_files_that_share_some_rows_both_count(first, second):
    assert count(csv(first), csv(second)) == len(first) + len(second)


@pytest.mark.parametrize("choices", [12, 60, 1000])
def test_many_small_files_that_share_rows_by_chance_all_count(choices):
    draw = random.Random(choices)
    files = {tuple(draw.sample(range(choices), draw.randint(1, 4))) for _ in range(200)}
    assert count(*map(csv, sorted(files))) == sum(map(len, files))


def test_rows_that_every_small_file_has_do_not_make_them_copies():
    assert count(*(csv([-1, -2, n]) for n in range(50))) == 150


def test_a_small_correction_is_found_among_many_files():
    files = [csv(range(n, n + 3)) for n in range(0, 600, 3)]
    with pytest.raises(DataError, match=r"landing/1\.csv and landing/200\.csv"):
        count(*files, csv([3, 4, -5]))


def test_members_of_one_archive_are_compared_too():
    with pytest.raises(DataError, match="mostly repeat"):
        count(zipped({"a.csv": csv([1, 2, 3]).encode(), "b.csv": csv([1, 2, 4]).encode()}))


def test_large_copies_count_once_however_they_are_packed_and_a_common_start_is_no_copy():
    data = csv(range(10_000)).encode()
    assert count(data, gzip.compress(data), zipped({"a.csv": data})) == 10_000
    start = list(range(6000))
    both = csv([*start, *range(10_000, 30_000)]), csv([*start, *range(30_000, 50_000)])
    assert count(*both) == 52_000
