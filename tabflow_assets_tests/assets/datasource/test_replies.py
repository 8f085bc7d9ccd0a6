from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import requests

from tabflow_assets.assets.datasource.simulator.faults import refusal, web_page
from tabflow_assets.assets.datasource.simulator.messages import Reply
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.replies import error_in


def translate(reply):
    response = requests.Response()
    response.status_code, response._content = reply.status, reply.body
    response.headers.update(reply.headers)
    return error_in(response, hide=str)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (refusal("409093"), errors.AlreadyQueued),
        (refusal("409004"), errors.Terminal),
        (refusal("400000"), errors.Terminal),
        (refusal("401001"), errors.SiteUnusable),
        (refusal("401002"), errors.SessionEnded),
        (web_page(403), errors.Forbidden),
        (web_page(429), errors.Throttled),
        (Reply(404, b"\xff\xfe"), errors.Gone),
        (Reply(404, b"[1]"), errors.Gone),
        (web_page(501), errors.Terminal),
        (web_page(503), errors.NoReply),
        (web_page(200), errors.NoReply),
    ],
)
def test_the_code_decides_the_type_whatever_the_body(reply, kind):
    assert type(translate(reply)) is kind


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (web_page(429, retry_after="7"), 7),
        (web_page(429, retry_after="soon"), None),
        (web_page(429, retry_after="-1"), None),
        (Reply(429, b"<html>Limit: 5 in 1 hour</html>"), None),
        (Reply(429, b"<html>Try again in 2 seconds</html>"), 2),
        (refusal("429000", "Please retry after 29 minutes. The limit is 20 in 1 hour."), 1740),
        (refusal("429000", "Bitte nach 3 Sekunden erneut versuchen."), 3),
        (refusal("429000", "29 分後に再試行してください。"), 1740),
        (refusal("429000", "Too many."), None),
    ],
)
def test_the_wait_of_a_429_is_read_from_the_header_or_the_text(reply, seconds):
    assert translate(reply).wait == seconds


def test_retry_after_may_be_a_date():
    at = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert translate(web_page(429, retry_after=at)).wait == pytest.approx(3600, abs=120)
