import time
from email.utils import formatdate
from itertools import islice

import pytest

from tabflow_assets.core.backoff import Backoff, parse_retry_after

BACKOFF = Backoff.of_seconds(2, 30)


@pytest.mark.parametrize(
    ("failures", "jitter", "seconds"),
    [(0, 0, 2), (1, 0, 2), (3, 0, 8), (3, 1, 10), (5, 0, 30), (10**6, 1, 37.5)],
)
def test_a_pause_doubles_up_to_its_limit_and_jitter_adds_a_quarter(failures, jitter, seconds):
    assert BACKOFF.pause(failures, jitter) == seconds


def test_a_series_of_pauses_has_random_jitter():
    pauses = list(islice(BACKOFF.pauses(), 7))
    assert all(
        low <= pause <= low * 1.25
        for low, pause in zip((2, 4, 8, 16, 30, 30, 30), pauses, strict=True)
    )
    assert len(set(pauses)) == 7


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), (" 0.5 ", 0.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)]
    + [(text, None) for text in ("", "soon", "-1", "nan", "1.2.3", "Wed, 41 Oct 2015 07:28 GMT")],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert parse_retry_after(header) == seconds


def test_a_date_in_retry_after_is_counted_from_now():
    header = formatdate(time.time() + 3600, usegmt=True)
    assert parse_retry_after(header) == pytest.approx(3600, abs=300)
