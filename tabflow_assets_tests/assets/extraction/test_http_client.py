import time
from email.utils import formatdate

import pytest

from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets.core.errors import DataError, TransientError, UsageError
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn

PAGE = {"data": [{"id": 1}]}


@pytest.mark.parametrize(
    "fault",
    [
        Reply({"data": [{"id": 2}, {"id": 3}]}, cut_after=22),
        Reply(b'{"data": [{"id": 2}, {"i'),
        Reply(status=500),
        Reply(status=429),
        Reply(status=202),
    ],
)
def test_a_fault_in_mid_page_repeats_that_page_alone(api, fetch, fault):
    api.answer = in_turn(PAGE | {"next": "b"}, fault, {"data": [{"id": 2}, {"id": 3}]})
    rows = fetch(paging={"by": "cursor", "param": "c", "next": "next"})
    assert [row["id"] for row in rows] == [1, 2, 3]
    assert [asked.query.get("c") for asked in api.asked] == [None, "b", "b"]


def test_pauses_grow_until_the_attempts_run_out(api, fetch, pauses):
    api.answer = in_turn(Reply(b"busy", 503))
    with pytest.raises(TransientError, match=r"answered 503: busy\. Attempts: 4"):
        fetch(max_attempts=4, retry_delay="2s")
    assert len(pauses) == 3
    assert all(low <= pause <= low * 1.25 for low, pause in zip((2, 4, 8), pauses, strict=True))


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": "300"},
        lambda: {"Retry-After": formatdate(time.time() + 300, usegmt=True)},
        lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time() + 300)},
    ],
)
def test_a_wait_that_the_api_asks_for_is_kept_and_costs_no_attempt(api, fetch, pauses, headers):
    api.answer = in_turn(Reply(status=429, headers=headers()), PAGE)
    assert fetch(max_attempts=1) == PAGE["data"]
    assert pauses == [pytest.approx(300, abs=30)]


@pytest.mark.parametrize("seconds", [0, 7200])
def test_throttling_that_never_ends_fails(api, fetch, seconds):
    api.answer = in_turn(Reply(status=429, headers={"Retry-After": seconds}))
    with pytest.raises(SourceDown, match="It asks for a wait"):
        fetch()


def test_requests_are_spaced_by_the_rate_limit(api, fetch, pauses):
    api.answer = in_turn(PAGE, {"data": []})
    fetch(paging={"by": "page", "param": "p"}, max_requests_per_minute=0.5)
    assert pauses == [0, pytest.approx(120, abs=20)]


def test_a_refusal_is_not_repeated_and_its_echo_of_secrets_is_masked(api, fetch):
    api.answer = lambda asked: Reply({"no": [asked.query, asked.headers]}, 400)
    with pytest.raises(DataError, match="answered 400") as error:
        fetch(token="t-123456", params={"api_key": "k/123456"}, headers={"X-Token": "d-123456"})
    assert len(api.asked) == 1
    assert str(error.value).count("***") == 3
    assert "123456" not in str(error.value)


def test_replies_are_not_quoted_where_the_table_has_personal_columns(api, fetch):
    api.answer = in_turn(Reply(b"bad row for ann@example.com", 400))
    with pytest.raises(DataError, match=r"answered 400\.$"):
        fetch(personal=["email"])


def test_a_wrong_token_stops_at_once(api, fetch):
    api.answer = in_turn(Reply(status=401))
    with pytest.raises(SourceDown, match="Check the credentials"):
        fetch(token="t-123456")
    assert len(api.asked) == 1


def test_a_header_that_http_forbids_is_refused_without_being_shown(fetch):
    with pytest.raises(UsageError, match="line break") as error:
        fetch(headers={"X-Key": "123456\n7"})
    assert "123456" not in str(error.value)


def test_a_redirect_keeps_secrets_on_its_own_host_and_takes_none_to_another(api, fetch):
    with api_server(in_turn(PAGE)) as other:
        api.answer = in_turn(
            Reply(status=301, headers={"Location": "/v2", "Set-Cookie": "session=123456"}),
            Reply(status=302, headers={"Location": f"{other.url}/report?signed=1"}),
        )
        rows = fetch(token="t-123456", headers={"X-Key": "h-123456"}, params={"key": "k-123456"})
    assert rows == PAGE["data"]
    assert api.asked[1].headers["Authorization"] == "Bearer t-123456"
    assert "123456" not in repr(other.asked)


@pytest.mark.parametrize(
    ("status", "query", "settings"),
    [(302, "?key=k-123456", {"params": {"key": "k-123456"}}), (307, "", {"body": {"a": 1}})],
)
def test_a_redirect_that_would_carry_a_secret_away_is_refused(api, fetch, status, query, settings):
    with api_server(in_turn(PAGE)) as other:
        api.answer = in_turn(Reply(status=status, headers={"Location": f"{other.url}/{query}"}))
        with pytest.raises(DataError, match="was not followed"):
            fetch(**settings)
    assert other.asked == []


@pytest.mark.parametrize("status", [301, 302])
def test_a_post_that_has_moved_is_not_asked_again_without_its_body(api, fetch, status):
    api.answer = in_turn(Reply(status=status, headers={"Location": "/v2/ads"}), PAGE)
    with pytest.raises(DataError, match="redirected a POST"):
        fetch(body={"date": "{date}"})
    assert len(api.asked) == 1


def test_a_post_may_point_to_its_result(api, fetch):
    with api_server(in_turn(PAGE)) as other:
        for status, place in [(303, "/result"), (302, f"{other.url}/report")]:
            api.answer = in_turn(Reply(status=status, headers={"Location": place}), PAGE)
            assert fetch(body={"date": "{date}"}) == PAGE["data"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Cookie": "session=s-123456; lang=en"},
        {"Authorization": 'Token token="s-123456", user="bob"'},
        {"Authorization": "Bearer s-123456"},
    ],
)
def test_each_value_in_a_secret_header_is_masked(api, fetch, headers):
    api.answer = in_turn(Reply(b"Bearer token or session s-123456 expired", 400))
    with pytest.raises(DataError, match=r"Bearer token or session \*\*\* expired"):
        fetch(headers=headers)
