import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest

from scripts.reference import page_texts
from tabflow_assets.project.files import parse_yaml

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("tabflow_assets/**/README.md"), *MANUAL]
EXAMPLE = ROOT / "tabflow_assets/example/project"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_in_the_manual_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_lists_of_keys_and_commands_are_current():
    stale = [file.name for file, text in page_texts().items() if file.read_text() != text]
    assert stale == [], "Run python -m scripts.reference"


def test_the_json_schemas_are_current():
    texts = runpy.run_path(ROOT / "scripts/json_schemas.py")["schema_texts"]()
    stale = [file.name for file, text in texts.items() if file.read_text() != text]
    assert stale == [], "Run python scripts/json_schemas.py"


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("tabflow", "tabflow.yaml"),
        *(("table", f"{layer}/*.yaml") for layer in ("lake", "warehouse", "mart")),
        ("datasource", "datasources/*.yaml"),
        ("workbook", "workbooks/*.yaml"),
    ],
)
def test_the_json_schemas_accept_the_example_and_refuse_an_unknown_key(kind, pattern):
    schema = json.loads((ROOT / f"schemas/{kind}.json").read_text())
    for file in EXAMPLE.glob(pattern):
        content = parse_yaml(file.name, file.read_text()).content
        jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"colour": "red"}, schema)
