import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.repository.policy.capabilities import growth
from apex_refinery.repository.subjects import manifests, versions
from apex_refinery.repository.subjects.candidate import Candidate
from apex_refinery.repository.subjects.lines import line_before, replaced_runs, with_line_ends_of


def raised(text, entry="a.yaml", edited=None):
    files = versions.raised(entry, {entry: text.encode()}, {entry: (edited or text).encode()}, 'Said: "no"')
    return files.get(entry, (edited or text).encode()).decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *[
            ("1.0.0", "1.0.1"),
            ("'0.9.9' # é", "'0.9.10' # é"),
            ("2", "3"),
            ("v1.2", "v1.3"),
            ("1.9", '"1.10"'),
        ],
        *[
            ("1.0.0-beta.1", "1.0.0-beta.2"),
            ("1.2.3+build.7", "1.2.4+build.7"),
            ("1.0.0-alpha", "1.0.1-alpha"),
        ],
        *[("stable", "stable"), ("2026-01-31", "2026-01-31"), ("[1]", "[1]"), ("", "")],
    ],
)
@pytest.mark.parametrize(
    "place", ["---\nname: é😀\nversion: {}\n---\nversion: 1\n", "---\nmetadata:\n  version: {}\n---\n"]
)
def test_a_version_rises_and_keeps_its_spelling(place, before, after):
    assert raised(place.format(before), "SKILL.md") == place.format(after)


def test_a_version_that_the_edit_sets_is_left():
    assert raised("version: 1.0.0\n", edited="version: 2.0.0\n") == "version: 2.0.0\n"


@pytest.mark.parametrize(
    "history",
    [
        "\n- version: 1.0.0\n  reason: First.\n\n# About the title\ntitle: T\n",
        "\n    - {version: 1.0.0, reason: First.}  # So\ntitle: T\n",
        "\n  - version: 1.0.0\n    reason: >\n      First.\n\ntitle: T\n",
        "\n- version: 1.0.0",
        " [{version: 1.0.0}, ]\n",
    ],
)
@pytest.mark.parametrize("version", ["version: 1.0.0\n", ""])
def test_the_history_gains_an_entry_and_loses_no_byte(history, version):
    text = f"{version}improvement_history:{history}"
    wanted, after = yaml.safe_load(text.replace("1.0.0", "1.0.1", bool(version))), raised(text)
    wanted["improvement_history"].append({"version": "1.0.1", "reason": 'Said: "no"'})
    assert yaml.safe_load(after) == wanted
    rest = iter(after.replace("1.0.1", "1.0.0"))
    assert all(character in rest for character in text)


def test_a_skill_that_is_a_plugin_and_a_plugin_with_no_manifest():
    own = {"SKILL.md": b"Text", manifests.PLUGIN: b'{"version": "1.0.0"}'}
    assert versions.raised("SKILL.md", own, own, None) == {manifests.PLUGIN: b'{"version": "1.0.1"}'}
    plugins = [
        {"source": "./", "skills": [f"./skills/{it}"], "version": f"{n}.0"} for n, it in enumerate("ab")
    ]
    files = {".claude-plugin/marketplace.json": json.dumps({"plugins": plugins}).encode()}
    assert [it.after for it in manifests.version_bumps("skills/b", files.get)] == ["1.1"]
    assert manifests.version_bumps("skills/c", files.get) == []


def skill(header="", body="", **files):
    return Candidate({"SKILL.md": f"---\n{header}\n---\n{body}".encode(), **files}, frozenset(), "")


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (
            skill("allowed-tools: Read"),
            skill("allowed-tools: Read, Bash(git add:*)"),
            ["tools: may use Bash(git add:*)"],
        ),
        (skill("allowed-tools: Read Grep"), skill("allowed-tools: [Grep]"), []),
        (skill("disallowed-tools: [Bash]"), skill(), ["tools: Bash is no longer denied"]),
        (skill(), skill("hooks: {Stop: []}"), ['hooks: `hooks` becomes {"Stop": []}']),
        (skill("model: small"), skill("model: large"), ['model: `model` becomes "large"']),
        (skill(), skill(run=b"#!/bin/sh"), ["scripts: adds run"]),
        (skill(), skill(body="Now: !`rm -r x`"), ["scripts: runs `rm -r x` when it loads"]),
        (
            skill(body="https://a.example/x"),
            skill(body="https://a.example/y http://u@b.example."),
            ["network: names b.example"],
        ),
        (skill("disable-model-invocation: true"), skill(), ["invocation: the model may now load it unasked"]),
    ],
)
def test_growth_in_capability(before, after, found):
    assert growth("SKILL.md", before, after) == found


LINES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n"]), max_size=12)


@settings(derandomize=True, deadline=None)
@given(LINES, LINES)
def test_a_line_that_is_traced_back_is_the_same_line(old, new):
    before, after = (b"".join(it).replace(b"\r", b"") for it in (old, new))
    for number, line in enumerate(after.splitlines(), 1):
        earlier = line_before(replaced_runs(before, after), number)
        assert earlier is None or before.splitlines()[earlier - 1] == line
    assert with_line_ends_of(b"".join(old), after).replace(b"\r", b"") == after
    assert with_line_ends_of(b"".join(old), before) == b"".join(old)
