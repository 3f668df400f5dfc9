"""The fast path never disagrees with PyYAML."""

import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.flow import load_with_rows, rows

DOCUMENTS = int(os.environ.get("APEX_TEST_DOCUMENTS", "2500"))
KEYS = ["a", "b", "id", "path", "a/b.md", ".x", "...", "null", "true", "1", "1.5", "on", "é", "a b", "<<"]
SCALARS = [
    *(
        "x",
        "two words",
        "it's",
        ".claude/skills",
        ".",
        "...",
        "---",
        "a: b",
        "a:b",
        "a:",
        "a #b",
        "a#b",
        "(x)",
        "日本",
    ),
    *(
        "0",
        "007",
        "0x1f",
        "0x_",
        "1_000",
        "1e3",
        "1.5",
        ".inf",
        "12:30",
        "2026-01-02",
        "null",
        "~",
        "True",
        "no",
    ),
    *(
        "",
        " x",
        "x ",
        "[]",
        "{}",
        "[a]",
        "a, [b]",
        "- x",
        "? x",
        "*a",
        "&a",
        "!t",
        "|",
        "'",
        "''",
        "'a''b'",
        "'a' b",
    ),
    *(
        "a\nb",
        "a\tb",
        "a\xa0b",
        "a\x85b",
        "a\u2028b",
        "a\ufeff",
        "a\x00",
        '"q"',
        '""',
        '"a\\n"',
        '"a" b',
        "\"''\"",
        "%",
        "@",
        "=",
    ),
]


def value(chance, depth=0):
    kind = chance.random() if depth else 0
    if kind < 0.2 and depth < 4:
        keys = KEYS[:4] if chance.random() < 0.8 else KEYS
        return {chance.choice(keys): value(chance, depth + 1) for _ in range(chance.randrange(4))}
    if kind < 0.4 and depth < 4:
        return [value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return chance.choice([*SCALARS, None, True, 3, 0.5] if chance.random() < 0.3 else SCALARS[:5])


def damaged(chance, text):
    lines = text.split("\n")
    at = chance.randrange(len(lines))
    indent = " " * chance.choice((0, 0, 1, 2, 2, 4)) + chance.choice(("", "- "))
    key = chance.choice(("", f"{chance.choice(KEYS)}: ", f"{chance.choice(KEYS)}:"))
    written = indent + key + chance.choice(("", *SCALARS))
    lines[at : at + 1] = chance.choice(
        ([], [written], [written, lines[at]], [lines[at]] * 2, [indent + lines[at]], [lines[at][2:]])
    )
    return "\n".join(lines)


def test_whatever_it_reads_the_parser_reads_alike():
    chance, read = random.Random(1), 0
    for _ in range(DOCUMENTS):
        whole = yaml_io.dump(value(chance))
        for text in (whole, *(damaged(chance, whole) for _ in range(4))):
            try:
                quickly = yaml_io._load_simple(text)
            except yaml_io._NotSimple:
                continue
            read += 1
            assert repr(quickly) == repr(yaml_io._load_with_pyyaml(text)), text
    assert read > DOCUMENTS // 2


def test_documents_share_no_list_or_mapping():
    yaml_io.load("a: []\n")["a"].append(1)
    assert yaml_io.load("a: []\n") == {"a": []}


@pytest.mark.parametrize("text", ["a: |\n  x\n  y\n", "a: x\n  y\n", "a:\n", "a: 1 # note\n", "- 1\n"])
def test_the_rest_goes_to_the_parser(text):
    assert load_with_rows(text) == yaml_io._load_with_pyyaml(text)


FRONT_MATTER_KEYS = ["name", "a-b", "true", "null", "on", "y"]
WORDS = [
    "a",
    "B",
    "é",
    "1",
    "true",
    "NULL",
    "no",
    "\t",
    "\x85",
    "\xa0",
    "\ufeff",
    *" :#\"'\\,[]{}&*!|>%@`-~.",
]
VALUES = st.lists(st.sampled_from(WORDS), max_size=5).map("".join)
LINES = st.builds(
    "{}: {}\n".format,
    st.sampled_from(FRONT_MATTER_KEYS),
    VALUES.map("a{}".format) | VALUES.map('"{}"'.format) | VALUES,
)


def outcome(read, text):
    try:
        return repr(read(text))
    except Unreadable as error:
        return str(error)


@settings(max_examples=600, deadline=None, database=None)
@given(st.lists(LINES, max_size=2).map("".join))
def test_front_matter_is_read_as_pyyaml_reads_it(text):
    assert outcome(yaml_io.load, text) == outcome(yaml_io._load_with_pyyaml, text)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(-9999, 9999).map(lambda it: it / 8) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=9), inner, max_size=3),
    max_leaves=5,
)
ROWS = st.lists(st.dictionaries(st.text(max_size=9), JSON, max_size=2), max_size=2)
BLOCKS = st.builds(rows, st.sampled_from(["cases", "trials", "id", "null"]), ROWS)
OTHER_LINES = st.sampled_from(
    ["id: x\n", "a: |\n  x\n", "a: 'x\n", "{a: 1}\n", "b:\n", "...\n", '- {"a": 1}\n']
)


@settings(max_examples=400, deadline=None, database=None)
@given(st.lists(BLOCKS | OTHER_LINES, max_size=4).map("".join))
def test_rows_are_read_as_pyyaml_reads_them(text):
    assert outcome(load_with_rows, text) == outcome(yaml_io._load_with_pyyaml, text)


def test_a_number_with_an_exponent_in_a_row_stays_a_number():
    """The one difference in what `rows` writes: PyYAML wants a dot, and would give text."""
    assert load_with_rows("id: x\n" + rows("trials", [{"cost": 1e-05}]))["trials"] == [{"cost": 1e-05}]
