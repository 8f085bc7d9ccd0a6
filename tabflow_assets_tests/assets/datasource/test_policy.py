import pytest

from tabflow_assets.assets.datasource.policy import Policy, RetryCounts
from tabflow_assets.assets.datasource.tableau import errors

POLICY = Policy(poll_interval=15, retry_delay=60, timeout=7200, max_attempts=4)


def pauses(error, most=500):
    """Each pause, while the same error keeps coming, until the policy gives up."""
    counts, found = RetryCounts(), []
    while len(found) < most:
        counts, pause = POLICY.after_failure(error, counts, now=sum(found), jitter=0)
        if pause is None:
            break
        found.append(pause)
    return found


def test_failed_jobs_wait_twice_as_long_each_time_until_the_attempts_are_used():
    assert pauses(errors.JobFailed("")) == [60, 120, 240]


def test_a_terminal_error_is_not_retried():
    assert pauses(errors.Forbidden("")) == []


def test_the_read_limit_uses_up_no_attempt():
    assert pauses(errors.ReadLimitHit(""), most=9) == [60] * 9


@pytest.mark.parametrize(
    ("error", "least"),
    [
        (errors.AlreadyQueued(""), POLICY.timeout),
        (errors.Throttled("", "429", wait=None), POLICY.timeout),
        (errors.Throttled("", "429", wait=1740), POLICY.timeout),
        (errors.Unreachable(""), POLICY.patience),
    ],
)
def test_a_refusal_uses_up_no_attempt_but_is_not_borne_for_ever(error, least):
    assert least < sum(pauses(error)) < 3 * least


def test_jitter_only_lengthens_a_pause():
    assert (POLICY.retry_pause(1, jitter=0), POLICY.retry_pause(1, jitter=1)) == (60, 75)


def test_looks_are_close_together_only_when_the_job_usually_ends():
    assert [POLICY.poll_pause(at, typical=200) for at in (0, 170, 185, 400)] == [15, 10, 3, 15]
