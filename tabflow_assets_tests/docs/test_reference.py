import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest

from tabflow_assets.project.files import parse_yaml

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = ROOT / "tabflow_assets/example/project"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_json_schemas_are_current():
    texts = runpy.run_path(ROOT / "scripts/json_schemas.py")["schema_texts"]()
    stale = [file.name for file, text in texts.items() if file.read_text() != text]
    assert stale == [], "Run python scripts/json_schemas.py"


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("tabflow", "tabflow.yaml"), ("table", "[lwm]*/*.yaml"), ("datasource", "datasources/*.yaml")],
)
def test_the_json_schemas_accept_the_example_and_refuse_an_unknown_key(kind, pattern):
    schema = json.loads((ROOT / f"schemas/{kind}.json").read_text())
    for file in EXAMPLE.glob(pattern):
        content = parse_yaml(file.name, file.read_text()).content
        jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"colour": "red"}, schema)
