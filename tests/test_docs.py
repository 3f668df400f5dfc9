import re
import runpy

import pytest

from apex_refinery.common import layout
from apex_refinery.common.schemas import Schema, load_configuration
from apex_refinery.repository import templates
from support import PROJECT

PAGES = runpy.run_path(str(PROJECT / "docs/generate.py"))["PAGES"]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (PROJECT / "docs" / name).read_text("utf-8") == PAGES[name](), "run `make docs`"


def test_links_lead_somewhere():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_links_to_sections_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, page.parent / file if file else page, anchor)
        for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
        for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 10
    assert [(page.name, anchor) for page, target, anchor in links if anchor not in anchors(target)] == []


def test_the_readme_leads_to_every_page():
    readme = (PROJECT / "README.md").read_text("utf-8")
    assert [page.name for page in PROJECT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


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
