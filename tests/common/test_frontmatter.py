import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common import frontmatter


@pytest.mark.parametrize(
    ("yaml", "expected"),
    [
        ("name: a\ndescription: b\n", {"name": "a", "description": "b"}),
        ('description: "a --- b"\n', {"description": "a --- b"}),
        ("description: >-\n  a\n  ---\n  b\n", {"description": "a --- b"}),
        ("tools: [Read, Grep]\nday: 2025-01-02\n", {"tools": ["Read", "Grep"], "day": "2025-01-02"}),
        ("1: a\nb: c\n", {"b": "c"}),
        ("", {}),
        ("- a list\n", {}),
    ],
)
def test_valid_yaml_is_read(yaml, expected):
    text = f"---\n{yaml}---\nBody\n---\nmore\n"
    assert frontmatter.metadata(text) == expected
    assert frontmatter.body(text) == "Body\n---\nmore\n"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Use when: asked", "Use when: asked"),
        ("Use when: asked\n  twice", "Use when: asked twice"),
        ('"Say "hi" first"', 'Say "hi" first'),
        (">-\n  folded\n  text\nother: [", "folded text"),
    ],
)
def test_name_and_description_survive_broken_yaml(typed, meant):
    text = f"---\nname: 'a'\ndescription: {typed}\n---\n"
    assert frontmatter.metadata(text) == {"name": "a", "description": meant}


@pytest.mark.parametrize("text", ["", "# Title\n---\nname: a\n---\n", "---\nname: a\n", "----\na: b\n---\n"])
def test_without_front_matter_all_is_body(text):
    assert frontmatter.metadata(text) == {}
    assert frontmatter.body(text) == text


def test_the_closing_line_may_end_the_file():
    assert frontmatter.metadata("--- \nname: a\n---") == {"name": "a"}


def test_entries_know_their_line_and_spelling():
    found = frontmatter.entries("name: a\n# note\nmetadata:\n  inner: 1\nlast: 'x' \n")
    assert [(entry.key, entry.line) for entry in found] == [("name", 2), ("metadata", 4), ("last", 6)]
    assert found[-1].raw == "'x'"


def test_hostile_yaml_still_gives_the_name():
    assert frontmatter.metadata("---\nname: a\nx: " + "[" * 50_000 + "\n---\n") == {"name": "a"}


@settings(max_examples=200, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["name: ", "!!int ", "&a ", "*a", "<<: ", "? ", *"\n :[]{}\"'#\x00\ud800x1"]))
)
def test_it_never_raises(pieces):
    assert isinstance(frontmatter.metadata(f"---\n{''.join(pieces)}\n---\n"), dict)
