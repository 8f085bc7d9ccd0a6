import json

import pytest

from tabflow_assets.assets.extraction.sources import api as api_module
from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn

ROWS = [{"id": number} for number in range(5)]


def test_numbers_land_digit_for_digit(api, fetch):
    row = '{"cost":0.10,"id":123456789012345678901234567890,"rate":1E-7,"in":[{"名":"広告\\n"}]}'
    api.answer = in_turn(f'{{"data": [{row}]}}'.encode())
    assert fetch(raw=True) == f"{row}\n".encode()


def test_the_day_is_filled_in_and_other_braces_are_left(api, fetch):
    api.answer = in_turn({"data": []})
    params = {
        "range": '{"since":"{date}","until":"{next_date}"}',
        "from": "{start_time}",
        "to": "{end_time:%s}",
        "all": True,
    }
    fetch(url=api.url + "/{date:%Y/%m/%d}?v=2", params=params, headers={"X-Day": "{date}"})
    (asked,) = api.asked
    assert (asked.path, asked.headers["X-Day"]) == ("/2026/03/08", "2026-03-08")
    assert asked.query == {
        "v": "2",
        "range": '{"since":"2026-03-08","until":"2026-03-09"}',
        "from": "2026-03-07T15:00:00Z",
        "to": "1772982000",
        "all": "true",
    }


def _two_from(start):
    return {"data": ROWS[start : start + 2], "total": 5, "more": start + 2 < 5}


def _by_cursor(asked):
    start = int(asked.query.get("after", 0))
    return _two_from(start) | {"page": {"next": str(start + 2) if start < 3 else None}}


def _by_link(asked):
    start = int(asked.query.get("after", 0))
    return _two_from(start) | ({"@odata.next": f"/ads?after={start + 2}"} if start < 3 else {})


def _by_header(asked):
    start = int(asked.query.get("after", 0))
    link = {"Link": f'</ads?after={start + 2}>; rel="next"'} if start < 3 else {}
    return Reply(_two_from(start), headers=link)


@pytest.mark.parametrize(
    ("paging", "answer", "requests"),
    [
        (None, _by_header, 3),
        ({"by": "link", "next": "@odata.next"}, _by_link, 3),
        ({"by": "cursor", "param": "after", "next": "page.next"}, _by_cursor, 3),
        (
            {"by": "cursor", "param": "after", "next": "data.-1.id", "more": "more"},
            lambda asked: _two_from(int(asked.query.get("after", -1)) + 1),
            3,
        ),
        ({"by": "page", "param": "p"}, lambda asked: _two_from(int(asked.query["p"]) * 2 - 2), 4),
        (
            {"by": "page", "param": "p", "first": 0, "total": "total"},
            lambda asked: _two_from(int(asked.query["p"]) * 2),
            3,
        ),
        ({"by": "offset", "param": "skip"}, lambda asked: _two_from(int(asked.query["skip"])), 4),
    ],
)
def test_every_page_is_read_once(api, fetch, paging, answer, requests):
    api.answer = answer
    assert fetch(paging=paging) == ROWS
    assert len(api.asked) == requests


def test_a_cursor_goes_in_the_body_of_a_post_and_an_empty_page_is_not_the_end(api, fetch):
    api.answer = in_turn({"data": [], "next": "c2"}, {"data": ROWS})
    paging = {"by": "cursor", "param": "variables.after", "next": "next"}
    assert fetch(body={"variables": {"day": "{date}"}}, paging=paging) == ROWS
    assert api.asked[1].method == "POST"
    assert json.loads(api.asked[1].body) == {"variables": {"day": "2026-03-08", "after": "c2"}}


def test_a_next_link_gets_the_key_that_it_left_out_and_no_other_parameter(api, fetch):
    api.answer = _by_header
    fetch(params={"api_key": "k-123456", "since": "{date}"})
    assert api.asked[1].query == {"after": "2", "api_key": "k-123456"}


def test_a_next_link_to_another_host_is_refused(api, fetch):
    with api_server(in_turn({"data": []})) as other:
        api.answer = in_turn({"data": ROWS, "next": f"{other.url}/more"})
        with pytest.raises(DataError, match=f"leads to {other.url}"):
            fetch(token="t-123456", paging={"by": "link", "next": "next"})
    assert other.asked == []


@pytest.mark.parametrize(
    ("paging", "reply", "message"),
    [
        ({"by": "page", "param": "p"}, {"data": ROWS}, "Page 2: .* an earlier page again"),
        ({"by": "cursor", "param": "c", "next": "n"}, {"data": [], "n": "x"}, "without end"),
        ({"by": "link", "more": "more"}, {"data": ROWS, "more": True}, "leads to none"),
        ({"by": "link", "more": "mroe"}, {"data": ROWS, "more": True}, "no true or false"),
        ({"by": "link", "total": "n"}, {"data": ROWS, "n": 9}, "held 5 records, .* counted 9"),
        (None, {"rows": ROWS}, r'no list at "data" \(its keys: rows\)'),
        (None, {"data": [1]}, "more than JSON objects"),
        (None, {"data": ROWS, "errors": [{"message": "shard down"}]}, "shard down"),
        (None, b"<!DOCTYPE html><p>Sign in", "sent a web page"),
        (None, b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pages_that_do_not_add_up_fail_by_name(api, fetch, paging, reply, message):
    api.answer = in_turn(reply)
    with pytest.raises((DataError, TransientError), match=message):
        fetch(paging=paging)


def test_a_missing_list_can_mean_no_rows_but_an_error_never_does(api, fetch):
    api.answer = in_turn({"fieldMask": "id"}, {"error": {"code": 17}})
    assert fetch(if_no_records="empty") == []
    with pytest.raises(DataError, match="reported an error"):
        fetch(if_no_records="empty")


def test_an_oversized_page_is_refused(api, fetch, monkeypatch):
    monkeypatch.setattr(api_module, "LARGEST_PAGE_BYTES", 1 << 20)
    api.answer = in_turn({"data": [{"text": "x" * (1 << 20)}]})
    with pytest.raises(DataError, match="over the limit of 1 MB"):
        fetch()


def test_a_file_lands_byte_for_byte_even_if_its_first_download_breaks_off(api, fetch):
    report = "日付,費用\r\n".encode("cp932") * 1000
    api.answer = in_turn(Reply(report, cut_after=5000), report)
    assert fetch(records=None, raw=True) == report


def test_the_first_of_several_pages_is_not_taken_for_a_whole_file(api, fetch):
    api.answer = _by_header
    with pytest.raises(DataError, match="has more pages"):
        fetch(records=None)


def test_a_key_given_twice_is_refused_as_it_is_in_a_file(api, fetch):
    api.answer = in_turn(Reply(b'{"data": [{"cost": 1, "cost": 2}]}'))
    with pytest.raises(DataError, match="one key twice"):
        fetch()
