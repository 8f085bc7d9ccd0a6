import pytest
from pydantic import ValidationError

from tabflow_assets.core.tableau import DatasourceSettings, TableauSettings

SITE = {"server": "https://tableau.example.com", "token_name": "t", "token_secret": "hunter22"}
VERIFY = {"field": "Day", "column": "day"}


def test_an_address_with_no_scheme_is_encrypted():
    assert TableauSettings(**SITE | {"server": "tableau.example.com/"}).server == SITE["server"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"server": "https://tableau.example.com/#/site/acme/home"}, "address of a page"),
        ({"server": "https://me:hunter22@tableau.example.com"}, "must not hold"),
        ({"server": "ftp://tableau.example.com"}, "write the address like"),
        ({"server": "https://tableau.example.com:port"}, "write the address like"),
        ({"server": "https://tableau example.com"}, "write the address like"),
        ({"server": ""}, "write the address like"),
        ({"token_secret": None}, "go together"),
        ({"token_secret": " "}, "this is empty"),
        ({"token_name": None, "token_secret": None}, "exactly one way"),
        ({"username": "me", "password": "hunter22"}, "exactly one way"),
        ({"poll_interval": "0s"}, "longer than 0"),
    ],
)
def test_a_faulty_site_is_refused_without_showing_its_secret(change, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        TableauSettings(**SITE | change)
    assert "hunter22" not in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": None}, "add `name`"),
        ({"hours": "9-21"}, "not a range of hours"),
        ({"hours": "09:00-24:30"}, "not a range of hours"),
        ({"hours": "09:00-09:00"}, "holds no time"),
        ({"project": {"a": "b"}}, "a list of names"),
        ({"verify": VERIFY}, "Add `reads`"),
        ({"verify": VERIFY, "reads": "mart.a", "kind": "workbook"}, "workbook"),
    ],
)
def test_a_faulty_datasource_is_refused(change, words):
    with pytest.raises(ValidationError, match=words):
        DatasourceSettings(**{"name": "Sales"} | change)
