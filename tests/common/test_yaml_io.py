import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import OverLimit, Unreadable

PIECES = [
    "a",
    "b: ",
    "1",
    "1.5",
    "null",
    "true",
    "~",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "'x'",
    '"1"',
    "|\n",
    "? ",
]
RARE = ["&n ", "*n", "<<: ", "!!str ", "---\n", " #", "0x1f", ": "]


def outcome(load, text):
    try:
        return repr(load(text))
    except Unreadable:
        return "refused"


def whole_loader(text):
    with yaml_io._as_unreadable(text):
        yaml_io._refuse_over_limit(text)
        return yaml.load(text, yaml_io._Loader)


@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES * 2 + RARE), max_size=8).map("".join))
def test_the_quick_path_agrees_with_the_whole_loader(text):
    assert outcome(yaml_io.load, text) == outcome(whole_loader, text)


def test_dates_and_words_stay_text_and_anchors_work():
    loaded = yaml_io.load("a: &x {day: 2026-01-02, no: off}\nb: {<<: *x, n: 1, t: true}")
    assert loaded["b"] == {"day": "2026-01-02", "no": "off", "n": 1, "t": True}


@pytest.mark.parametrize(
    ("text", "line"), [("a: 1\nb: 2\na: 3", 3), ("a: 1\nb: \x00", 2), ("a: 1\n---\nb: 2", 2)]
)
def test_a_refusal_has_its_line(text, line):
    with pytest.raises(Unreadable) as refused:
        yaml_io.load(text)
    assert refused.value.line == line


@pytest.mark.parametrize("text", ["[" * 100_000, "- " * 100_000, "&a [*a]"])
def test_hostile_shapes_are_over_the_limit(text):
    with pytest.raises(OverLimit):
        yaml_io.load(text)
