"""Any text comes back from every kind of record, and is only text wherever it is shown.

APEX_TEST_TEXTS=50 tries more texts.
"""

import html
import os
import re
import unicodedata
from collections import Counter
from html.parser import HTMLParser
from itertools import count
from typing import NamedTuple

import pyromark
import pytest
from hypothesis import Phase, example, given, settings

from apex_refinery.common import limits
from support import Repo
from text.story import CORRECTION, tell, valid
from text.texts import EVERYTHING, UNSEEN, texts
from web.launching import launched

TEXTS = int(os.environ.get("APEX_TEST_TEXTS", "2"))
# As many lines as a hostile text has, because one line is laid out differently.
PLAIN = "Forgot the name\nof the customer"
GITHUB = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_MATH
GITHUB |= pyromark.Options.ENABLE_FOOTNOTES | pyromark.Options.ENABLE_TASKLISTS


def prose(text):
    """What a person says is stored with LF line ends, composed, and without space around it."""
    return unicodedata.normalize("NFC", valid(text).replace("\r\n", "\n")).strip()


def spelled(text):
    """What an agent will be reminded of is stored with unseen characters as their escapes."""
    return UNSEEN.sub(lambda it: it[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n").strip())


def line(text):
    return spelled(" ".join(text.split()))


class Shown(NamedTuple):
    pages: dict
    terminal: str
    commits: str


class _Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = Counter()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        # These mark an unseen character, a right-to-left line, and a case whose prompt puts it among those held out.
        if dict(attributes).get("class") not in ("unseen", "rtl", "badge plain"):
            self.found[tag, *(name for name, _ in attributes)] += 1


def told(repo, text):
    pages = {}

    def look(story):
        experiment = f"experiments/{story.experiment}"
        with launched(repo.root) as site:
            for path in ("", "experiments", f"proposals/{story.proposal}", experiment):
                pages["site " + re.sub("[0-9a-f]{8}", "", path)] = site.get(path).text
            pages["history"] = site.get("history", skill="greet").text
            pages["case"] = site.get(f"{experiment}/case", name="c0").text
            pages["sheet"] = site.get(f"{experiment}/blind/1").text

    story = tell(repo, text, look)
    report = "experiment", "report", story.experiment
    repo.apex(*report, "--output", "../report.html")
    pages["report"] = (repo.root.parent / "report.html").read_text(encoding="ascii")
    markdown = {re.sub("[0-9a-f]{8}", "", it): repo.read(it) for it in repo.glob("13_skills/skill_*/*/*.md")}
    markdown["report.md"] = repo.apex(*report, "--format", "markdown").out
    pages |= {name: pyromark.html(page, options=GITHUB) for name, page in markdown.items()}
    commands = [["status"], ["memory", "greet"], ["context", "greet"], ["why", "greet"], ["list", "changes"]]
    commands += [[*report], [*report, "--case", "c0"], ["cases", "list", "greet"], ["experiment", "list"]]
    commands += [["show", found[0]["id"]] for found in records_of(repo).values()]
    terminal = "".join(ran.out + ran.err for ran in (repo.apex(*command) for command in commands))
    return Shown(pages, terminal, re.sub("[0-9a-f]{8}", "", repo.git("log", "--format=%B")))


def records_of(repo):
    """By the start of their ids. PyYAML's own loader reads them, as another tool would."""
    found = {}
    for path in repo.glob("[12][38]_*/**/[A-Z][A-Z][A-Z]*-*.yaml"):
        record = repo.load(path)
        found.setdefault(record["id"].partition("-")[0], []).append(record)
    return found


@pytest.fixture(scope="module")
def fresh(_governed, tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("texts"), count()
    return lambda: _governed.copy(folder / str(next(numbers)) / "atlas")


@pytest.fixture(scope="module")
def plainly(fresh):
    return told(fresh(), PLAIN)


def assert_stored(repo: Repo, text):
    records = records_of(repo)
    [proposal] = [it for it in records["PROP"] if it["subject"]["name"] == "greet"]
    [lesson], [mistake], [case], [experiment] = (records[it] for it in ("LES", "MIS", "CASE", "EXP"))
    said = [proposal[key] for key in ("failure", "root_cause", "patch_summary", "regression_test")]
    said += [*proposal["evidence"], *proposal["verification"], experiment["hypothesis"]]
    said += [records[kind][0]["reason"] for kind in ("APR", "REJ", "SEL")]
    said += [records["REV"][0]["ratings"][0]["comment"]]
    said += [it["summary"] for it in records["CHG"] if it["action"] in ("rollback", "record")]
    assert said == [prose(text)] * 13
    assert [lesson[key] for key in ("what", "why", "where", "learned")] == [spelled(text)] * 4
    assert lesson["title"] == line(text)
    # A correction too long to quote loses what looks pasted.
    quote = line(spelled(CORRECTION + text))
    assert (
        mistake["failure"] == quote
        if len(quote) <= limits.QUOTE_CHARACTERS
        else "Forgot" in mistake["failure"]
    )
    # What a subject is asked, and what it answers, is kept to the character.
    assert case["case"]["turns"][0]["content"] == valid(text)
    answer = text.encode(errors="replace").decode()
    assert {it["output"] for it in experiment["trials"]} == {f"Hi: {answer}", f"fix: {answer}"}
    for first, *_ in records.values():
        assert repo.apex("show", first["id"], "--json").json["record"] == first


def assert_views_hold(repo: Repo):
    for path in repo.glob("[12][38]_*/**/*.yaml"):
        repo.load(path)
    assert len(repo.ledger()) == len(records_of(repo)["CHG"])
    assert repo.findings() == []
    repo.apex("sync", "--write")
    assert repo.git("status", "--porcelain") == ""
    # git's check finds conflict markers and trailing space.
    repo.git("diff", "--check", repo.git("rev-list", "--max-parents=0", "HEAD"), "--", "1*", "2*")


@settings(derandomize=True, max_examples=TEXTS, deadline=None, database=None, phases=list(Phase)[:3])
@example(text=EVERYTHING)
@given(text=texts(lines=True))
def test_through_every_record_view_and_report(fresh, plainly, text):
    repo = fresh()
    shown = told(repo, text)
    assert_stored(repo, text)
    assert_views_hold(repo)
    assert shown.commits == plainly.commits
    assert not UNSEEN.search(shown.terminal)
    assert shown.pages.keys() == plainly.pages.keys()
    for name, page in shown.pages.items():
        assert _Elements(page).found == _Elements(plainly.pages[name]).found, name
        assert not UNSEEN.search(page), name
        assert ("Forgot" in plainly.pages[name]) == ("Forgot" in html.unescape(page)), name
