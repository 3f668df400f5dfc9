import re
import runpy

import pytest

from apex_refinery.common import layout
from apex_refinery.common.schemas import Schema, load_configuration
from apex_refinery.repository import templates
from support import PROJECT

PAGES = runpy.run_path(str(PROJECT / "docs/generate.py"))["PAGES"]
MANUAL = sorted(PROJECT.glob("docs/**/*.md"))
PACKAGE = PROJECT / "25_automation/apex_refinery"


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (PROJECT / "docs/reference" / name).read_text("utf-8") == PAGES[name](), "run `make docs`"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))


def links(page):
    """Each relative link of a page, as the path that it leads to and its anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    found = [(page, *link) for page in [PROJECT / "README.md", *MANUAL] for link in links(page)]
    assert sum(bool(anchor) for _, _, anchor in found) > 10
    assert [(page, target) for page, target, _ in found if not target.exists()] == []
    assert [
        (page, anchor) for page, target, anchor in found if anchor and anchor not in anchors(target)
    ] == []


def test_the_readme_leads_to_the_index_and_that_to_every_page():
    index = PROJECT / "docs/README.md"
    assert index in dict(links(PROJECT / "README.md"))
    assert set(MANUAL) - {index} - dict(links(index)).keys() == set()


def test_the_glossary_names_real_code():
    rows = re.findall(r"(?m)^\| .* \| (`[^|]+`) \|$", prose(PROJECT / "docs/glossary.md"))
    assert len(rows) > 20
    for row in rows:
        *classes, place = re.findall(r"`([^`]+)`", row)
        assert (PACKAGE / place).exists(), row
        source = "".join(it.read_text("utf-8") for it in (PACKAGE / place).rglob("*.py"))
        assert set(classes) <= set(re.findall(r"(?m)^class (\w+)", source)), row


def test_what_ships_is_valid_because_the_schema_gate_assumes_so():
    for path in layout.shipped_files():
        text = layout.shipped_text(path)
        if path.endswith(".schema.json"):
            assert Schema.parse(text).violations(None)
        elif path.endswith(".j2"):
            assert templates.compile_template(path, text)
    assert load_configuration(layout.shipped_text(layout.RANKING), layout.RANKING, layout.RANKING_SCHEMA)[
        "ranking"
    ]
