from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabflow_assets.assets.datasource.admission import ReadLimit

CAP = 12


def run_jobs(limit, true_limit, jobs, *, all_fail=False):
    """Full waves of jobs. Returns what was learnt, and the number of each job that failed."""
    failures, done = [], 0
    while done < jobs:
        probe = limit.wants_probe and limit.allowed(CAP) < CAP
        peak = limit.allowed(CAP) + probe
        survivors = 0 if all_fail and peak > true_limit else min(peak, true_limit)
        for _ in range(peak - survivors):
            limit = limit.after_hit(peak)
            failures.append(done)
        for number in range(survivors):
            limit = limit.after_success(peak, probe=probe and number == peak - 1, cap=CAP)
        done += survivors
    return limit, failures


@pytest.mark.parametrize("all_fail", [False, True])
@pytest.mark.parametrize("true_limit", range(1, CAP + 1))
def test_the_level_settles_on_the_true_limit(true_limit, all_fail):
    limit, _ = run_jobs(ReadLimit(), true_limit, 80, all_fail=all_fail)
    assert limit.allowed(CAP) == true_limit


def test_probes_grow_rarer_after_each_that_fails():
    settled, _ = run_jobs(ReadLimit(), 4, 20)
    _, failures = run_jobs(settled, 4, 400)
    gaps = [later - earlier for earlier, later in pairwise(failures)]
    assert gaps == sorted(gaps)
    assert 3 <= len(failures) <= 6


def test_a_limit_that_was_lifted_is_found_again():
    settled, _ = run_jobs(ReadLimit(), 4, 2000)
    assert run_jobs(settled, CAP, 320)[0] == ReadLimit()


def test_probes_that_passed_by_luck_cost_one_step_back_and_make_probes_rarer():
    limit = ReadLimit(level=4, too_many=5, streak=12)
    for _ in range(2):
        limit = limit.after_success(5, probe=True, cap=CAP)
    assert limit.level == 5
    limit = limit.after_hit(5).after_hit(5).after_hit(5)
    assert (limit.level, limit.probe_after) == (4, 24)


def test_one_extract_that_fails_even_alone_does_not_hold_the_level_down():
    limit = ReadLimit().after_hit(4).after_hit(3).after_hit(2).after_hit(1)
    assert run_jobs(limit, CAP, 20)[0].allowed(CAP) >= 4


@given(st.lists(st.tuples(st.booleans(), st.integers(1, CAP), st.booleans()), max_size=60))
def test_some_job_is_always_allowed_and_a_failure_never_raises_the_level(events):
    limit = ReadLimit()
    for hit, peak, probe in events:
        before = limit.allowed(CAP)
        limit = limit.after_hit(peak) if hit else limit.after_success(peak, probe=probe, cap=CAP)
        assert 1 <= limit.allowed(CAP) <= (before if hit else before + 1)
