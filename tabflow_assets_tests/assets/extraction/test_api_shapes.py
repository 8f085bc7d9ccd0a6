"""Replies as ad platforms give them, read with the recipes in the manual."""

import json
import re
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from tabflow_assets.assets.extraction.sources.source import SourceDown
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.extract import HttpSource
from tabflow_assets_tests.servers.api import Reply, in_turn

ROWS = [{"id": number} for number in range(4)]
DOCS = Path(__file__).parents[3] / "docs"


def recipe(host, api):
    """The manual's `http` section for that host, pointed at the test's server."""
    text = "".join(page.read_text() for page in sorted(DOCS.rglob("*.md")))
    (block,) = [b for b in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL) if host in b]
    block = re.sub(r"https://[\w.]+", api.url, re.sub(r"\$\{(\w+)\}", r"given-\1", block))
    return yaml.safe_load(block)["extract"]["http"]


def test_the_google_ads_recipe_reads_every_batch_of_every_customer(api, fetch):
    def answer(asked):
        if asked.path == "/token":
            return {"access_token": "a-token", "expires_in": 3600}
        assert "segments.date = '2026-03-08'" in json.loads(asked.body)["query"]
        if "1234567890" not in asked.path:
            return [{"fieldMask": "campaign.id", "requestId": "r"}]
        return [{"results": ROWS[:2]}, {"results": ROWS[2:]}, {"requestId": "r"}]

    api.answer = answer
    assert fetch(**recipe("googleads.googleapis.com", api)) == ROWS
    assert len(api.asked) == 3


def test_the_meta_recipe_waits_out_a_throttle_and_follows_the_links(api, fetch, pauses):
    cursors = {"cursors": {"before": "a", "after": "b"}}
    api.answer = in_turn(
        {"data": ROWS[:2], "paging": cursors | {"next": f"{api.url}/more"}},
        Reply({"error": {"message": "User request limit reached", "code": 17}}, status=400),
        {"data": ROWS[2:], "paging": cursors},
        {"data": []},
    )
    assert fetch(**recipe("graph.facebook.com", api)) == ROWS
    assert json.loads(api.asked[0].query["time_range"])["since"] == "2026-03-08"
    assert len(pauses) == 1


@pytest.mark.parametrize("paging", [None, {"by": "cursor", "next": "paging.after", "param": "c"}])
@pytest.mark.parametrize(
    ("envelope", "sign"),
    [
        ({"paging": {"cursors": {"after": "b"}, "next": "/more"}}, "paging.next"),
        ({"paging": {"next": {"after": "9"}}}, "paging.next"),
        ({"nextPageToken": "t"}, "nextPageToken"),
        ({"response_metadata": {"next_cursor": "c"}}, "response_metadata.next_cursor"),
        ({"@odata.nextLink": "/more"}, "@odata.nextLink"),
        ({"has_more": True}, "has_more"),
        ({"pageInfo": {"hasNextPage": True}}, "pageInfo.hasNextPage"),
        ({"done": False}, "done"),
        ({"page_info": {"page": 1, "total_page": 2}}, "page_info.total_page"),
    ],
)
def test_a_last_page_that_points_to_another_fails_the_day(api, fetch, paging, envelope, sign):
    api.answer = in_turn({"data": ROWS} | envelope)
    with pytest.raises(DataError, match=f'"{sign}" says that more follow'):
        fetch(paging=paging)
    with pytest.raises(DataError, match="has more pages"):
        fetch(records=None)
    assert fetch(paging={"by": "none"}) == ROWS


@pytest.mark.parametrize(
    "envelope",
    [
        {"next": None, "nextPageToken": "", "next_offset": 0},
        {"next_cursor": "c", "has_more": False},
        {"page_info": {"page": 2, "total_page": 2}},
        {"offset": 0, "total": 1, "summary": {"total": 900}},
    ],
)
def test_a_last_page_that_says_so_ends_the_day(api, fetch, envelope):
    rows = [{"id": 1, "next": "x", "has_more": True}]
    api.answer = in_turn({"data": rows} | envelope)
    assert fetch() == rows


def test_an_only_page_that_counts_more_records_than_it_holds_fails_the_day(api, fetch):
    api.answer = in_turn({"data": ROWS, "startAt": 0, "maxResults": 4, "total": 9})
    with pytest.raises(DataError, match='"total" says that more follow'):
        fetch()
    assert fetch(paging={"by": "none"}) == ROWS


@pytest.mark.parametrize("relation", ['"next last"', '"Next"', "next"])
def test_a_link_header_may_spell_its_relation_in_any_way(api, fetch, relation):
    link = {"Link": f"</more>; rel={relation}"}
    api.answer = in_turn(Reply({"data": ROWS[:2]}, headers=link), {"data": ROWS[2:]})
    assert fetch() == ROWS


def test_an_error_inside_a_200_never_ends_the_pages(api, fetch):
    settings = {"records": "data.list", "if_no_records": "empty"}
    settings["paging"] = {"by": "page", "param": "page"}
    success, retry_if = {"path": "code", "equals": 0}, {"path": "code", "in": [40100]}

    def script():
        pages = [{"code": 0, "data": {"list": rows}} for rows in (ROWS[:2], ROWS[2:], [])]
        api.answer = in_turn(pages[0], {"code": 40100, "message": "Slow", "data": {}}, *pages[1:])

    script()
    with pytest.raises(DataError, match=r"Page 2: .*40100.*set `success`"):
        fetch(**settings)
    script()
    with pytest.raises(DataError, match=r'Page 2: .* success at "code".*Slow'):
        fetch(**settings, success=success)
    script()
    assert fetch(**settings, success=success, retry_if=retry_if) == ROWS


def test_success_says_what_is_no_error(api, fetch):
    api.answer = in_turn({"ok": True, "error": {"code": "none"}, "data": ROWS})
    assert fetch(success={"path": "ok", "equals": True}) == ROWS


def test_an_error_in_json_does_not_land_as_a_file(api, fetch):
    api.answer = in_turn({"code": 17}, {"code": 5}, b"id\n1\n")
    tests = {"success": {"path": "code", "equals": 0}, "retry_if": {"path": "code", "equals": 17}}
    with pytest.raises(DataError, match="did not report success"):
        fetch(records=None, raw=True, **tests)
    assert fetch(records=None, raw=True, **tests) == b"id\n1\n"


def test_a_quota_by_the_minute_is_waited_out_and_a_longer_one_stops_the_source(api, fetch, pauses):
    api.answer = lambda _: {"data": ROWS} if 61 < sum(pauses) < 200 else Reply(status=429)
    assert fetch() == ROWS
    pauses.append(200)
    with pytest.raises(SourceDown, match="Attempts: 8"):
        fetch()


def test_one_of_several_batches_is_not_taken_for_all_nor_a_broken_stream_for_whole(api, fetch):
    api.answer = in_turn([{"results": ROWS[:2]}, {"results": ROWS[2:]}])
    with pytest.raises(DataError, match=r'Set records: "\*.results"'):
        fetch(records="0.results")
    api.answer = in_turn([{"results": ROWS[:2]}, {"error": {"status": "INTERNAL"}}])
    with pytest.raises(DataError, match="INTERNAL"):
        fetch(records="*.results")


def test_a_star_also_takes_records_that_are_listed_by_their_id(api, fetch):
    api.answer = in_turn({"data": {"a": {"next": "x"}, "b": {"next": "y"}}})
    assert fetch(records="data.*") == [{"next": "x"}, {"next": "y"}]


def test_for_each_asks_for_every_combination_and_keeps_values_as_text(api, fetch):
    api.answer = lambda asked: {"data": [{"path": asked.path, "q": asked.query["q"]}]}
    rows = fetch(
        url=api.url + "/{account}",
        params={"q": "{level}"},
        for_each={"account": ["a/b?", 7], "level": ["{account}", "{date}"]},
        columns={"account": "STRING"},
    )
    assert rows == [
        {"account": account, "path": path, "q": level}
        for account, path in [("a/b?", "/a%2Fb%3F"), ("7", "/7")]
        for level in ["{account}", "{date}"]
    ]


def test_one_failing_account_fails_the_day_by_its_name(api, fetch):
    api.answer = in_turn({"data": ROWS}, Reply(status=403))
    with pytest.raises(DataError, match=r"For account b: Page 1: .*403"):
        fetch(params={"id": "{account}"}, for_each={"account": ["a", "b"]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"for_each": {"acount": ["a"]}}, r"Put \{acount\} in the url"),
        ({"for_each": {"account": ["a", "a"]}}, "each of them once"),
        ({"for_each": {"date": ["a"]}}, "cannot name a placeholder"),
        ({"for_each": {"account": ["a"]}, "params": {"id": {"account": None}}}, "in quotes"),
        ({"success": {"path": "code"}}, "either `equals` or `in`"),
    ],
)
def test_settings_that_would_repeat_or_hide_rows_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        HttpSource.model_validate({"url": "http://127.0.0.1/{account}", "records": "."} | settings)


def test_a_reply_is_utf8_unless_the_settings_say_otherwise(api, fetch):
    api.answer = in_turn('{"data": [{"name": "広告"}]}'.encode("cp932"))
    with pytest.raises(DataError, match=r"Set extract\.http\.encoding"):
        fetch()
    assert fetch(encoding="cp932") == [{"name": "広告"}]
