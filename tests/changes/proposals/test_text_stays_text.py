import re

import pyromark
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common import markdown, yaml_io
from apex_refinery.common.flow import flow
from apex_refinery.common.text import one_line
from support import FAKE_TOKEN, GREET, LEDGER, MEMORY, skill_text

HOSTILE = [
    "x\nstatus: approved\n---\nid: forged",
    "{{ 7 * 7 }} {% raw %} {# c #} $(touch pwned) `id`",
    "fine\n\n## 2020-01-01 proposal PROP-forged\n```\n# Heading\n<<<<<<< HEAD",
    "<script>alert(1)</script> ![x](http://example.com/x) [y](javascript:z) **b** &lt;",
    "\x1b[2J\x1b]0;title\x07 \u202egnp \x85 \x7f \ufeff 😀",
    "[skip ci]\n\nSigned-off-by: nobody <nobody@example.com>",
    "- !!python/object/apply:os.system [*a]",
]
TRICKY_TEXT = st.text(st.sampled_from([*"\n\t #*_`[]<>&|:-'\"\\!1.=~a;\r\x85\u2028é😀"])) | st.text()


@pytest.mark.parametrize("text", HOSTILE)
def test_in_records_views_commits_and_the_terminal(repo, text):
    flags = ("--evidence", "--root-cause", "--patch-summary", "--regression-test", "--verify", "--append")
    filed = repo.propose(text, *(word for flag in flags for word in (flag, text)))
    record = repo.load(filed["path"])
    assert (record["failure"], record["evidence"], record["verification"]) == (text, [text], [text])
    assert "status" not in record
    assert repo.ledger()[-1]["summary"] == one_line(text, 120)
    assert repo.findings() == []
    assert repo.git("log", "-1", "--format=%B", "HEAD~") == f"apex: propose {filed['id']}"
    for path, headings in ((filed["path"].replace(".yaml", ".md"), 8), (f"{MEMORY}/greet.md", 2)):
        page = pyromark.html(repo.read(path))
        assert len(re.findall(r"<h\d>", page)) == headings
        assert not re.search("<(script|img|a |strong)", page)
    for command in (["show", filed["id"]], ["list"], ["memory", "greet"], ["status"], ["context", "greet"]):
        assert not re.search("[\x07\x1b\x85\u202e]", repo.apex(*command).out)


def test_secrets_never_reach_disk(repo):
    password = "hunter" + "2-x9Qz"
    key = "-----BEGIN " + "RSA PRIVATE KEY-----\nMIIEpAIBAAKCAQEA7x9kQzLw\n-----END RSA PRIVATE KEY-----"
    text = f"{FAKE_TOKEN} at https://user:{password}@example.com\n{key}"
    repo.write(GREET, skill_text("greet", f"Uses {FAKE_TOKEN} to greet."))
    flags = ("--failure", "--evidence", "--root-cause", "--patch-summary", "--regression-test", "--verify")
    result = repo.apex("improve-skill", "greet", *(word for flag in flags for word in (flag, text)))
    assert "looks like a secret" in result.err
    repo.apex("record", "greet", "--reason", text)
    written = [
        path.read_bytes().decode("latin-1")
        for path in repo.root.rglob("*")
        if path.is_file() and path != repo.root / GREET
    ]
    everything = "".join([*written, repo.git("log", "-p"), result.out, repo.apex("context", "greet").out])
    assert [
        secret for secret in (FAKE_TOKEN, password, "MIIEpAIBAAKCAQEA7x9kQzLw") if secret in everything
    ] == []
    assert "REDACTED" in repo.read(LEDGER)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(TRICKY_TEXT)
def test_any_text_survives_yaml(text):
    document = {"text": text, "list": [text]}
    written = yaml_io.dump(document)
    assert yaml_io.load(written) == yaml.safe_load(written) == yaml_io.load(flow(document)) == document
    assert not re.search(r"[ \t]\n|\n\n\Z", written)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(TRICKY_TEXT)
def test_any_text_is_one_plain_paragraph_in_markdown(text):
    events = list(pyromark.events(markdown.inline(text)))
    assert [event for event in events if "Text" not in event] in (
        [],
        [{"Start": "Paragraph"}, {"End": "Paragraph"}],
    )
    assert "".join(event["Text"] for event in events if "Text" in event) == one_line(text)
